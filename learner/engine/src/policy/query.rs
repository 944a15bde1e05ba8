//! The PromQL that a policy or a graph wants asked.

use crate::policy::Head;

#[derive(Clone, Debug, PartialEq)]
pub struct Query {
    template: String,
    namespace: String,
    name: String,
    /// The only namespace whose series it may read. A `NodePolicy` is for the whole cluster, and so is its query.
    pub confined_to: Option<String>,
}

impl Query {
    /// `template` is from the object `owner`, and is asked about the workload or graph `name`.
    pub(crate) fn new(owner: &Head, template: &str, namespace: &str, name: &str) -> Self {
        Self {
            template: template.to_owned(),
            namespace: namespace.to_owned(),
            name: name.to_owned(),
            confined_to: owner.namespace.clone(),
        }
    }

    /// With `$namespace` and `$name` filled in.
    pub fn text(&self) -> Result<String, String> {
        // A pod may give any text as its owner's name, quotes included.
        if !self.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-._".contains(&byte)) {
            return Err("its name has characters that cannot stand in a query".into());
        }
        Ok(self.template.replace("$namespace", &self.namespace).replace("$name", &self.name))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_cannot_end_the_string_that_it_stands_in() {
        let about = |name| Query::new(&Head::default(), r#"lag{of="$namespace/$name"}"#, "shop", name).text();
        assert_eq!(about("cart-v1.2").unwrap(), r#"lag{of="shop/cart-v1.2"}"#);
        assert!(about(r#"cart"} or payroll{of=""#).is_err());
    }
}

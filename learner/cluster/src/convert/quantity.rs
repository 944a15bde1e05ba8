//! Kubernetes quantities, to and from millicores and bytes.

use k8s_openapi::{api::core::v1::ResourceRequirements, apimachinery::pkg::api::resource::Quantity};
use kube_quantity::ParsedQuantity;
use std::collections::BTreeMap;
use trimtab_common::units::{Bytes, Millicores, Resource, Size};
use trimtab_engine::resources::{Field, Resources};

pub type List = Option<BTreeMap<String, Quantity>>;

/// In the resource's own unit; `None` unless it is a quantity from zero to about a pebibyte.
pub fn parse(resource: Resource, text: &str) -> Option<u64> {
    // The library's decimal arithmetic panics on overflow, so the number is weighed first.
    let number: f64 = text.trim_end_matches(|c: char| c.is_ascii_alphabetic()).parse().ok()?;
    let unit = &text[text.trim_end_matches(|c: char| c.is_ascii_alphabetic()).len()..];
    let amount = number * ParsedQuantity::try_from(format!("1{unit}").as_str()).ok()?.to_bytes_f64()?;
    (0.0..2e15).contains(&amount).then(|| match resource {
        Resource::Cpu => Millicores::from_cores(amount).0,
        Resource::Memory => amount.round() as u64,
    })
}

pub fn format(resource: Resource, amount: u64) -> Quantity {
    Quantity(match resource {
        Resource::Cpu => format!("{amount}m"),
        Resource::Memory if amount.is_multiple_of(Bytes::mib(1).0) => format!("{}Mi", amount >> 20),
        Resource::Memory => amount.to_string(),
    })
}

pub fn look_up(list: &List, resource: Resource) -> Option<u64> {
    parse(resource, &list.as_ref()?.get(&resource.to_string())?.0)
}

pub fn amounts(list: &List) -> Size {
    let amount = |resource| look_up(list, resource).unwrap_or(0);
    Size { cpu: Millicores(amount(Resource::Cpu)), memory: Bytes(amount(Resource::Memory)) }
}

/// Kubernetes takes an amount of zero for none.
pub fn resources(requirements: &ResourceRequirements) -> Resources {
    Resources::from_fn(|field| {
        let list = if matches!(field, Field::Request(_)) { &requirements.requests } else { &requirements.limits };
        look_up(list, field.resource()).filter(|amount| *amount > 0)
    })
}

/// Holds only the fields that are set, so that as a patch it leaves the others alone.
pub fn requirements(resources: &Resources) -> ResourceRequirements {
    let mut requirements = ResourceRequirements::default();
    for (field, amount) in resources.fields() {
        let list =
            if matches!(field, Field::Request(_)) { &mut requirements.requests } else { &mut requirements.limits };
        list.get_or_insert_default().insert(field.resource().to_string(), format(field.resource(), amount));
    }
    requirements
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quantities_are_read_in_every_spelling_and_nonsense_is_not() {
        for (text, millicores) in [("250m", 250), ("0.5", 500), ("2", 2000), ("1e3", 1_000_000), ("5000000n", 5)] {
            assert_eq!(parse(Resource::Cpu, text), Some(millicores), "{text}");
        }
        for (text, bytes) in [("1.5Gi", 3 << 29), ("100M", 100_000_000), ("64Ki", 65_536), ("129e6", 129_000_000)] {
            assert_eq!(parse(Resource::Memory, text), Some(bytes), "{text}");
        }
        for text in ["", "lots", "-1Gi", "5 Gi", "5GB", "5gi", "1e400", "99999999999999999999999Ei", "NaN"] {
            assert_eq!(parse(Resource::Memory, text), None, "{text}");
        }
    }
}

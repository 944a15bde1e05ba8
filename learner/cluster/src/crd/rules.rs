//! What the API server refuses in a policy, beyond its types.

use serde_json::{Value, json};

fn cel(rules: &[(&str, &str)]) -> Value {
    let rules = rules.iter().map(|(rule, message)| json!({"rule": rule, "message": message}));
    json!({"x-kubernetes-validations": rules.collect::<Value>()})
}

/// A pattern, since CEL cannot see a field that may be the number 0.5.
fn cpu_amount() -> Value {
    json!({"pattern": r"^([0-9]+m|[0-9]*\.?[0-9]+)$", "minimum": 0})
}

fn memory_amount() -> Value {
    let rule =
        "isQuantity(string(self)) && (string(self) == '0' || !quantity(string(self)).isLessThan(quantity('1Mi')))";
    let mut amount =
        json!({"x-kubernetes-int-or-string": true, "x-kubernetes-preserve-unknown-fields": null, "maxLength": 32});
    merge(&mut amount, cel(&[(rule, "must be an amount of memory of 1Mi or more, such as 512Mi or 6Gi")]));
    amount
}

fn quota() -> Value {
    let mut quota = cel(&[
        (
            "!has(self.ofCapacity) || (self.ofCapacity > 0.0 && self.ofCapacity <= 1.0)",
            "ofCapacity is a share above 0 and up to 1, such as 0.8",
        ),
        (
            "!has(self.ofUsage) || (self.ofUsage > 0.0 && self.ofUsage <= 10.0)",
            "ofUsage is a share above 0 and up to 10, such as 0.85",
        ),
        ("!(has(self.ofUsage) && has(self.ofCapacity))", "give exactly one of limit, ofCapacity and ofUsage"),
    ]);
    merge(&mut quota, json!({"minProperties": 1, "maxProperties": 1}));
    quota
}

fn merge(schema: &mut Value, more: Value) {
    json_patch::merge(schema, &more);
}

/// Adds the rules to the schema of a `spec`, wherever it has their field.
pub fn add(spec: &mut Value) {
    let manage = json!({"enum": ["Requests", "RequestsAndLimits", "Off", false, null]});
    let ordered = "!has(self.min) || !has(self.max) || !isQuantity(string(self.min)) || !isQuantity(string(self.max)) \
                   || !quantity(string(self.max)).isLessThan(quantity(string(self.min)))";
    let one_source = "[has(self.query), has(self.preset), has(self.probe)].filter(given, given).size() <= 1";
    let rules = [
        ("quota.cpu", quota()),
        ("quota.memory", quota()),
        ("quota.cpu.limit", cpu_amount()),
        ("bounds.cpu.min", cpu_amount()),
        ("bounds.cpu.max", cpu_amount()),
        ("quota.memory.limit", memory_amount()),
        ("protect.reserve", memory_amount()),
        ("bounds.memory.min", memory_amount()),
        ("bounds.memory.max", memory_amount()),
        ("bounds.memory", cel(&[(ordered, "min must not be above max")])),
        ("manage.cpu", manage.clone()),
        ("manage.memory", manage),
        (
            "latency",
            cel(&[
                (one_source, "give at most one of query, preset and probe"),
                ("!has(self.maxIncrease) || self.maxIncrease > 0.0", "maxIncrease is a share above 0, such as 0.2"),
            ]),
        ),
    ];
    // A graph's latency is not a policy's.
    if let Some(services) = spec.pointer_mut("/properties/services") {
        let ordered = cel(&[("self.minReplicas <= self.maxReplicas", "minReplicas must not be above maxReplicas")]);
        return merge(services, json!({"items": ordered}));
    }
    for (path, rule) in rules {
        let pointer: String = path.split('.').map(|name| format!("/properties/{name}")).collect();
        spec.pointer_mut(&pointer).into_iter().for_each(|schema| merge(schema, rule.clone()));
    }
}

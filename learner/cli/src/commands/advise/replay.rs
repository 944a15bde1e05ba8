//! Advice from a history that the learner has not seen, by the same sizer and the same rounding.

use crate::source::Usage;
use std::collections::BTreeMap;
use trimtab_common::{forecast::Forecaster, units::Millicores};
use trimtab_engine::{
    Settings,
    report::{Advice, Current, Target},
    resources::{PerResource, RESOURCES},
    view::{self, Span},
};
use trimtab_sizing::sizer::Sizer;

/// One for each name in either trace, in the order of their columns.
pub fn advice(usage: &Usage, model: &Forecaster) -> Vec<Advice> {
    let mut columns = BTreeMap::<_, PerResource<Option<_>>>::new();
    let mut names = Vec::new();
    for resource in RESOURCES {
        for column in &usage.traces[resource].columns {
            names.extend((!columns.contains_key(&column.name)).then_some(&column.name));
            columns.entry(&column.name).or_default()[resource] = Some(column);
        }
    }
    let warm_up = Settings::default().warm_up;
    let of_name = |name: &String| {
        let sizers = PerResource::from_fn(|resource| {
            let mut sizer = Sizer::new(resource);
            let samples = usage.traces[resource].samples(columns[name][resource]?);
            samples.for_each(|(at, value)| sizer.observe(at, value, Some(model)));
            Some(sizer)
        });
        let sizers = PerResource::from_fn(|resource| sizers[resource].as_ref());
        let current = usage.current.get(name).map(|current| Current {
            cpu_request: current.cpu_request.map(Millicores::cores),
            cpu_limit: None,
            memory_request: current.memory_request,
            memory_limit: current.memory_limit,
        });
        let target = target(name, usage.kinds.get(name));
        Advice {
            current,
            target,
            ..Advice::new(name.clone(), sizers, view::sizes(sizers, warm_up, Span::Lasting), warm_up)
        }
    };
    names.into_iter().map(of_name).collect()
}

/// Only a name such as `shop/cart/app` says where it runs.
fn target(name: &str, kind: Option<&String>) -> Option<Target> {
    let [namespace, workload, container] = name.split('/').map(str::to_owned).collect::<Vec<_>>().try_into().ok()?;
    Some(Target { namespace, kind: kind.cloned(), workload, container, ..Target::default() })
}

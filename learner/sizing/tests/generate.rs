//! Generated workloads, and the training examples drawn from a trace.

use trimtab_common::{
    forecast::HORIZON,
    units::{DAY, HOUR, MINUTE, Resource, Time},
};
use trimtab_sizing::{examples::examples, generate::workloads, trace::Values};

#[test]
fn a_workload_depends_on_the_seed_but_not_on_how_much_is_generated() {
    let small = workloads(Resource::Cpu, 3, HOUR, MINUTE, 1);
    let large = workloads(Resource::Cpu, 9, DAY, MINUTE, 1);
    assert_eq!(small.columns[2].values, large.columns[2].values.iter().take(60).collect::<Values>());
    assert_ne!(small, workloads(Resource::Cpu, 3, HOUR, MINUTE, 2));
}

#[test]
fn cpu_and_memory_share_distinct_names() {
    let names = |resource| workloads(resource, 40, HOUR, MINUTE, 1).columns.into_iter().map(|column| column.name);
    assert!(names(Resource::Cpu).eq(names(Resource::Memory)));
    assert_eq!(names(Resource::Cpu).collect::<std::collections::BTreeSet<_>>().len(), 40);
}

#[test]
fn most_workloads_are_the_size_of_a_container() {
    for (resource, usual) in [(Resource::Cpu, 0.01..0.8), (Resource::Memory, 2e7..6.3e8)] {
        let trace = workloads(resource, 64, DAY, 5 * MINUTE, 3);
        let values: Vec<_> =
            trace.columns.iter().flat_map(|column| trace.samples(column)).map(|(_, value)| value).collect();
        assert!(values.iter().all(|value| value.is_finite() && *value >= 0.0));
        assert!(values.iter().filter(|value| usual.contains(*value)).count() > values.len() * 3 / 4);
    }
}

#[test]
fn a_jump_shows_in_the_outcomes_before_it_and_in_no_features_before_it() {
    let load = |jump: f64| (0..100).map(move |row| (Time(row * 300), if row < 50 { 1.0 } else { jump }));
    let [flat, jumping] = [1.0, 3.0].map(|jump| examples(Resource::Cpu, load(jump), |_| true));
    assert_eq!(flat.len(), 100 - HORIZON);
    assert!((0..50).all(|row| flat[row].features == jumping[row].features));
    assert_ne!(flat[50].features, jumping[50].features);
    assert_eq!(jumping[47].outcomes.map(|outcome| outcome > 1.0)[..4], [false, false, true, true]);
}

#[test]
fn features_do_not_depend_on_the_size_of_the_workload() {
    let trace = workloads(Resource::Memory, 1, 2 * DAY, 5 * MINUTE, 4);
    let [small, large] = [100.0, 10_000.0].map(|scale| {
        examples(Resource::Memory, trace.samples(&trace.columns[0]).map(|(at, bytes)| (at, bytes * scale)), |_| true)
    });
    let (small, large) = (small[500].features, large[500].features);
    assert!(small.iter().zip(large).all(|(small, large)| (small - large).abs() < 0.02), "{small:?} {large:?}");
}

//! The agent's predictor, tested here because this crate has the shipped model.

use trimtab_common::{
    forecast::{Basis, Demand, Forecaster},
    units::{DAY, MINUTE, Resource},
};
use trimtab_sizing::{generate::workloads, shipped_forecaster};

fn models() -> [Option<Forecaster>; 2] {
    [Some(shipped_forecaster().expect("the shipped model")), None]
}

fn after(loads: &[(f64, usize)], model: Option<&Forecaster>) -> Option<f64> {
    let mut demand = Demand::default();
    for &(cores, ticks) in loads {
        (0..ticks).for_each(|_| demand.observe(cores, model));
    }
    demand.forecast()
}

#[test]
fn a_constant_load_is_forecast_closely() {
    for model in models() {
        for (cores, ticks) in [(0.0, 5), (0.02, 1), (0.5, 30), (16.0, 5000)] {
            let forecast = after(&[(cores, ticks)], model.as_ref()).unwrap();
            assert!((cores..cores * 1.06 + 0.001).contains(&forecast), "{forecast} for {cores}");
        }
    }
}

#[test]
fn a_step_up_is_followed_at_once_and_a_step_down_within_fifteen_ticks() {
    for model in models() {
        assert!((2.0..2.2).contains(&after(&[(0.1, 100), (2.0, 1)], model.as_ref()).unwrap()));
        assert!((0.1..0.11).contains(&after(&[(2.0, 100), (0.1, 15)], model.as_ref()).unwrap()));
    }
}

#[test]
fn unusable_readings_are_ignored() {
    assert_eq!(after(&[(f64::NAN, 1), (-1.0, 1)], None), None);
    assert_eq!(after(&[(0.3, 9), (f64::INFINITY, 1)], None), after(&[(0.3, 9)], None));
}

#[test]
fn a_varying_load_stays_under_the_forecast_most_of_the_time() {
    let trace = workloads(Resource::Cpu, 1, 2 * DAY, MINUTE, 11);
    for model in models() {
        let (mut demand, mut over) = (Demand::default(), 0);
        for (_, cores) in trace.samples(&trace.columns[0]) {
            over += usize::from(demand.forecast().is_some_and(|forecast| cores > forecast));
            demand.observe(cores, model.as_ref());
        }
        assert!((0.05..0.25).contains(&(over as f64 / trace.times.len() as f64)), "{over} overruns");
        assert_eq!(demand.basis() == Basis::Model, model.is_some());
    }
}

#[test]
fn a_containers_state_fits_in_a_kibibyte() {
    assert!(size_of::<Demand>() <= 1024 && !std::mem::needs_drop::<Demand>());
}

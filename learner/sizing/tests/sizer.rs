//! The sizer's promises, with the shipped model and without one.

use proptest::{prelude::*, test_runner::RngSeed};
use std::time::Duration;
use trimtab_common::{
    forecast::{FEATURES, Forecaster, TAILS},
    model::{Kind, Layer, Network},
    units::{DAY, HOUR, MINUTE, Resource, Time},
};
use trimtab_sizing::{
    generate::workloads,
    shipped_forecaster,
    sizer::{Basis, CHANGES_PER_DAY, Fallback, Sizer},
};

const MIB: f64 = 1_048_576.0;

/// A sizer with its clock, and the times at which its request or its limit changed.
struct Rig {
    sizer: Sizer,
    model: Option<Forecaster>,
    now: Time,
    changes: Vec<Time>,
}

impl Rig {
    fn new(resource: Resource, model: Option<Forecaster>) -> Self {
        Self { sizer: Sizer::new(resource), model, now: Time(1_800_000_123), changes: Default::default() }
    }

    fn both(resource: Resource) -> [Self; 2] {
        [Self::new(resource, Some(shipped_forecaster().expect("the shipped model"))), Self::new(resource, None)]
    }

    fn sample(&mut self, after: Duration, value: f64) {
        let sizes = |sizer: &Sizer| [sizer.request(), sizer.limit()];
        let before = sizes(&self.sizer);
        self.now = self.now + after;
        self.sizer.observe(self.now, value, self.model.as_ref());
        self.changes.extend((before != sizes(&self.sizer)).then_some(self.now));
    }

    fn hold(&mut self, value: f64, span: Duration) {
        (0..span.as_secs() / 60).for_each(|_| self.sample(MINUTE, value));
    }

    fn request(&self) -> f64 {
        self.sizer.request().expect("a request")
    }

    fn limit(&self) -> f64 {
        self.sizer.limit().expect("a limit")
    }

    fn keeps_to_the_budget(&self) -> bool {
        self.changes.windows(CHANGES_PER_DAY + 1).all(|run| run[CHANGES_PER_DAY].since(run[0]) > DAY)
    }
}

/// A model that multiplies every feature by `weight` and adds `bias`.
fn flat_model(weight: f32, bias: f32) -> Option<Forecaster> {
    let layer = Layer { weights: vec![weight; FEATURES * TAILS.len()], biases: vec![bias; TAILS.len()] };
    Network::new(Kind::Forecaster, vec![layer]).and_then(Forecaster::new).ok()
}

fn feed_generated(rig: &mut Rig, span: Duration) {
    let trace = workloads(Resource::Cpu, 1, span, MINUTE, 7);
    trace.samples(&trace.columns[0]).for_each(|(_, value)| rig.sample(MINUTE, value));
}

#[test]
fn sizes_exist_from_the_first_sample_and_cover_it() {
    for mut rig in Rig::both(Resource::Memory) {
        assert_eq!((rig.sizer.request(), rig.sizer.limit()), (None, None));
        rig.sample(MINUTE, 100.0 * MIB);
        assert!(100.0 * MIB < rig.request() && rig.request() < rig.limit());
    }
}

#[test]
fn a_steady_load_of_any_size_has_a_tight_request_after_ten_quick_samples() {
    let cpu = [0.0, 0.001, 0.05, 1.0, 48.0].map(|cores| (Resource::Cpu, cores, 0.01));
    let memory = [0.2, 30.0, 65_536.0].map(|mib| (Resource::Memory, mib * MIB, MIB));
    for (resource, value, spare) in cpu.into_iter().chain(memory) {
        for mut rig in Rig::both(resource) {
            for wobble in [0.0, 1.0, -1.0, 0.5, 0.0, -0.5, 1.0, -1.0, 0.0, 0.5] {
                rig.sample(Duration::from_secs(2), value * (1.0 + 0.01 * wobble));
            }
            assert!((value * 1.01..value * 1.25 + spare).contains(&rig.request()), "{} for {value}", rig.request());
        }
    }
}

#[test]
fn a_busy_start_is_forgotten_within_two_hours() {
    for mut rig in Rig::both(Resource::Cpu) {
        rig.sample(MINUTE, 2.0);
        rig.hold(0.05, 2 * HOUR);
        assert!(rig.request() < 0.08, "{}", rig.request());
    }
}

#[test]
fn a_constant_load_comes_to_rest_at_any_step() {
    for step in [10, 60, 300, 3600] {
        for (resource, value) in [(Resource::Cpu, 0.3), (Resource::Memory, 200.0 * MIB)] {
            for mut rig in Rig::both(resource) {
                let settled = rig.now + 4 * DAY;
                (0..8 * DAY.as_secs() / step).for_each(|_| rig.sample(Duration::from_secs(step), value));
                assert!(rig.changes.iter().filter(|at| **at > settled).count() <= 1, "{resource} every {step} s");
                assert!((value..value * 1.1).contains(&rig.request()), "{resource} every {step} s: {}", rig.request());
            }
        }
    }
}

#[test]
fn demand_that_doubles_after_a_quiet_week_is_covered_from_the_next_sample() {
    for mut rig in Rig::both(Resource::Memory) {
        rig.hold(100.0 * MIB, 7 * DAY);
        rig.sample(MINUTE, 200.0 * MIB);
        assert!(rig.request() >= 200.0 * MIB && rig.limit() >= 240.0 * MIB);
    }
}

#[test]
fn the_limit_remembers_a_peak_for_two_weeks_and_the_request_does_not() {
    for mut rig in Rig::both(Resource::Memory) {
        rig.hold(500.0 * MIB, HOUR);
        rig.hold(100.0 * MIB, 13 * DAY);
        assert!(rig.request() < 115.0 * MIB && rig.limit() > 550.0 * MIB);
        rig.hold(100.0 * MIB, 2 * DAY);
        assert!(rig.limit() < 250.0 * MIB);
    }
}

#[test]
fn a_load_that_invites_many_cuts_is_still_raised_at_once() {
    for mut rig in Rig::both(Resource::Cpu) {
        for step in 0..40 {
            rig.hold(50.0 * 0.85_f64.powi(step), 15 * MINUTE);
        }
        assert!(rig.changes.len() > 8, "the falling load must have drawn cuts");
        rig.sample(MINUTE, 60.0);
        assert!(rig.request() >= 60.0);
    }
}

#[test]
fn a_load_that_never_stops_growing_is_never_left_far_behind() {
    for mut rig in Rig::both(Resource::Memory) {
        for minute in 0..3 * 1440 {
            let value = 10.0 * MIB * (f64::from(minute) / 300.0).exp2();
            assert!(minute == 0 || rig.request() > 0.8 * value && rig.limit() > value, "minute {minute}");
            rig.sample(MINUTE, value);
        }
        assert!(rig.keeps_to_the_budget());
    }
}

#[test]
fn at_night_the_request_falls_and_the_lasting_one_still_covers_the_day() {
    for mut rig in Rig::both(Resource::Cpu) {
        rig.hold(1.0, 8 * HOUR);
        rig.hold(0.1, 10 * HOUR);
        assert!(rig.request() < 0.2 && (1.0..1.15).contains(&rig.sizer.lasting_request().expect("a request")));
    }
}

#[test]
fn the_lasting_request_covers_one_busy_day_of_the_week_until_it_has_twice_stayed_away() {
    for mut rig in Rig::both(Resource::Cpu) {
        rig.hold(0.1, 2 * DAY);
        rig.hold(1.0, 3 * HOUR);
        rig.hold(0.1, 7 * DAY);
        assert!(rig.sizer.lasting_request() > Some(0.99));
        rig.hold(0.1, 7 * DAY);
        assert!(rig.sizer.lasting_request() < Some(0.15));
    }
}

#[test]
fn a_gap_is_neither_observed_time_nor_idleness() {
    for mut rig in Rig::both(Resource::Cpu) {
        rig.hold(1.0, HOUR);
        rig.sample(3 * DAY, 1.0);
        rig.hold(1.0, HOUR);
        assert_eq!(rig.sizer.observed(), 2 * HOUR);
        assert!((1.0..1.25).contains(&rig.request()));
    }
}

#[test]
fn unusable_samples_leave_no_trace() {
    let [mut rig, _] = Rig::both(Resource::Cpu);
    rig.hold(0.2, HOUR);
    let before = format!("{:?}", rig.sizer);
    for (at, value) in [(0, 9.0), (-60, 9.0), (60, f64::NAN), (60, f64::INFINITY), (60, -1.0)] {
        rig.sizer.observe(Time(rig.now.0 + at), value, rig.model.as_ref());
    }
    assert_eq!(format!("{:?}", rig.sizer), before);
}

#[test]
fn the_basis_says_why_the_rule_stands_in() {
    for (model, basis) in [
        (shipped_forecaster().ok(), Basis::Model),
        (None, Basis::Rule(Fallback::Missing)),
        (flat_model(f32::MAX, f32::MAX), Basis::Rule(Fallback::NotFinite)),
        (flat_model(0.0, -5.0), Basis::Rule(Fallback::WorseInShadow)),
        (flat_model(0.0, 9.0), Basis::Rule(Fallback::WorseInShadow)),
    ] {
        let mut rig = Rig::new(Resource::Cpu, model);
        feed_generated(&mut rig, DAY);
        assert_eq!(rig.sizer.basis(), basis);
    }
}

#[test]
fn a_new_model_does_not_inherit_a_bad_record() {
    let mut rig = Rig::new(Resource::Cpu, flat_model(0.0, -5.0));
    feed_generated(&mut rig, DAY);
    rig.model = shipped_forecaster().ok();
    feed_generated(&mut rig, HOUR);
    assert_eq!(rig.sizer.basis(), Basis::Model);
}

#[test]
fn an_absurd_model_is_bounded_before_it_is_found_out() {
    for bias in [-1e30, 1e30] {
        let mut rig = Rig::new(Resource::Cpu, flat_model(0.0, bias));
        for _ in 0..30 {
            rig.sample(MINUTE, 1.0);
            assert!((1.0..2.1).contains(&rig.request()), "{}", rig.request());
        }
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_load_draws_more_than_24_changes_in_24_hours(
        spells in prop::collection::vec((0.0..8.0f64, 1..60u32, -8.0..8.0f64, 0.9..1.2f64), 50..200),
    ) {
        for mut rig in Rig::both(Resource::Cpu) {
            for &(log_step, samples, log_value, growth) in &spells {
                for sample in 0..samples {
                    rig.sample(Duration::from_secs(log_step.exp() as u64), log_value.exp() * growth.powi(sample as i32));
                    prop_assert!(rig.request() > 0.0 && rig.request() <= rig.limit() && rig.limit().is_finite());
                }
            }
            prop_assert!(rig.keeps_to_the_budget());
        }
    }

    #[test]
    fn extreme_times_and_values_give_finite_sizes(mut samples in prop::collection::vec(any::<(i64, f64)>(), 1..60)) {
        samples.extend([(i64::MIN, 0.0), (i64::MAX, 1e18)]);
        samples.sort_by_key(|(at, _)| *at);
        for mut rig in Rig::both(Resource::Memory) {
            for &(at, value) in &samples {
                rig.sizer.observe(Time(at), value, rig.model.as_ref());
            }
            prop_assert!(rig.request().is_finite() && rig.limit().is_finite());
        }
    }
}

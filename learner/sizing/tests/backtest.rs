//! Replay, the baselines and the scores, against figures worked out by hand and on workloads that training never saw.

use std::time::Duration;
use trimtab_common::units::{DAY, HOUR, MINUTE, Resource, Time};
use trimtab_sizing::{
    backtest::{Score, Strategy, Tally, Target, decide},
    generate::workloads,
    shipped_forecaster,
    trace::{Column, Trace},
};

const TARGETS: [Target; 3] = [Target::CpuRequest, Target::MemoryRequest, Target::MemoryLimit];

fn trace(step: Duration, values: impl IntoIterator<Item = Option<f32>>) -> Trace {
    let column = Column { name: "web".into(), values: values.into_iter().collect() };
    let times = (0..column.values.iter().len() as u32).map(|row| Time(0) + row * step).collect();
    Trace { times, columns: vec![column] }
}

fn sizes(trace: &Trace, strategy: Strategy, target: Target) -> Vec<Option<f64>> {
    decide(trace, &trace.columns[0], strategy, target, shipped_forecaster().ok().as_ref())
}

fn score(trace: &Trace, strategy: Strategy, target: Target) -> Score {
    let (model, mut tally) = (shipped_forecaster().ok(), Tally::default());
    for column in &trace.columns {
        tally.add(trace, column, &decide(trace, column, strategy, target, model.as_ref()));
    }
    tally.score().expect("scored samples")
}

#[track_caller]
fn assert_near(size: Option<f64>, expected: f64) {
    assert!(size.is_some_and(|size| (size / expected - 1.0).abs() < 1e-4), "{size:?} is not {expected}");
}

#[test]
fn a_row_depends_on_earlier_rows_only() {
    for target in TARGETS {
        let whole = workloads(target.resource(), 1, 3 * DAY, 2 * MINUTE, 5);
        for (strategy, row) in
            Strategy::FOLLOWING.into_iter().flat_map(|strategy| [1, 30, 1440].map(|row| (strategy, row)))
        {
            let earlier = whole.columns[0].values.iter().take(row);
            let cut = trace(2 * MINUTE, earlier.chain([Some(1e12)]));
            assert_eq!(sizes(&cut, strategy, target), sizes(&whole, strategy, target)[..=row], "{strategy}");
        }
    }
}

#[test]
fn a_size_starts_after_the_first_sample_and_holds_through_missing_ones() {
    let holed = trace(HOUR, [None, Some(2.0)].into_iter().chain([None; 60]));
    for strategy in Strategy::FOLLOWING {
        let sizes = sizes(&holed, strategy, Target::CpuRequest);
        assert_eq!(sizes[..2], [None, None]);
        assert!(sizes[2] >= Some(2.0) && sizes[2..].iter().all(|size| *size == sizes[2]), "{strategy}");
    }
}

#[test]
fn a_lasting_size_is_taken_from_all_of_the_first_half_and_from_nothing_later() {
    let load =
        trace(5 * MINUTE, (0..200).map(|row| Some([1e8, 2e8, 9e8][usize::from(row >= 99) + usize::from(row >= 100)])));
    for strategy in [Strategy::Lasting, Strategy::VpaLasting, Strategy::KrrLasting] {
        let sizes = sizes(&load, strategy, Target::MemoryLimit);
        assert_eq!(sizes[..100], [None; 100]);
        assert!((2e8..6e8).contains(&sizes[100].unwrap()) && sizes[100] == sizes[199], "{strategy}: {:?}", sizes[100]);
    }
}

#[test]
fn vpa_takes_the_upper_edge_of_the_90th_percentile_bucket_each_hour() {
    // 0.5 and 2 cores fall in the buckets that end at 0.2 × (1.05ⁿ − 1) for n = 26 and 50.
    let (low, high) = (0.511_135 * 1.15, 2.093_480 * 1.15);
    let load = |busy: usize| trace(MINUTE, (0..200).map(|row| Some(if (1..=busy).contains(&row) { 2.0 } else { 0.5 })));
    assert_near(sizes(&load(5), Strategy::Vpa, Target::CpuRequest)[61], low);
    assert_near(sizes(&load(8), Strategy::Vpa, Target::CpuRequest)[60], low);
    assert_near(sizes(&load(8), Strategy::Vpa, Target::CpuRequest)[61], high);
}

#[test]
fn vpa_drops_a_memory_peak_once_its_day_weighs_under_a_tenth() {
    let spiked = trace(HOUR, (0..120).map(|row| Some(if row == 5 { 2e9 } else { 5e8 })));
    let sizes = sizes(&spiked, Strategy::Vpa, Target::MemoryRequest);
    // The first day weighs 1/7 on the third day, and 1/15 on the fourth.
    assert_near(sizes[72], 2.093_480e9 * 1.15);
    assert_near(sizes[73], 0.511_135e9 * 1.15);
}

#[test]
fn krr_looks_back_two_weeks_once_a_day() {
    let spiked = trace(HOUR, (0..400).map(|row| Some(if row == 5 { 300.0 } else { 100.0 })));
    let memory = sizes(&spiked, Strategy::Krr, Target::MemoryLimit);
    for (row, expected) in [(24, 115.0), (25, 345.0), (15 * 24, 345.0), (15 * 24 + 1, 115.0)] {
        assert_near(memory[row], expected);
    }
    let ramp = trace(MINUTE, (0..1500).map(|row| Some(row as f32)));
    assert_near(sizes(&ramp, Strategy::Krr, Target::CpuRequest)[1441], 0.95 * 1440.0);
}

#[test]
fn window_follows_the_last_hours_peak_when_it_moves_over_three_percent() {
    let load = trace(20 * MINUTE, [1.0, 1.02, 2.0, 1.0, 1.0, 1.0, 1.0].map(Some));
    let sizes = sizes(&load, Strategy::Window, Target::CpuRequest);
    for (size, expected) in sizes[1..].iter().zip([1.07, 1.07, 2.13, 2.13, 2.13, 1.07]) {
        assert_near(*size, expected);
    }
}

#[test]
fn scores_skip_the_first_quarter_and_missing_samples() {
    let load = trace(12 * HOUR, [Some(9.0), Some(9.0), Some(1.0), Some(3.0), None, Some(2.0), Some(4.0), Some(1.0)]);
    let mut tally = Tally::default();
    assert_eq!(tally.score(), None);
    tally.add(&load, &load.columns[0], &[1.0, 2.0, 2.0, 2.0, 2.0, 4.0, 4.0, 4.0].map(Some));
    let expected = Score { slack: 6.0 / 16.0, overrun_samples: 0.2, overrun_days: 1.0 / 3.0, changes_per_day: 0.4 };
    assert_eq!(tally.score(), Some(expected));
}

#[test]
fn strategies_are_parsed_from_the_names_that_they_show() {
    for strategy in Strategy::ALL {
        assert_eq!(strategy.to_string().parse(), Ok(strategy));
    }
    assert!("hpa".parse::<Strategy>().unwrap_err().to_string().contains("`hpa`"));
}

#[test]
fn on_unseen_cpu_the_model_beats_vpa_the_window_and_its_own_rule() {
    let unseen = workloads(Resource::Cpu, 48, 6 * DAY, 5 * MINUTE, 2024);
    let [trimtab, rule, vpa, _, window] =
        Strategy::FOLLOWING.map(|strategy| score(&unseen, strategy, Target::CpuRequest));
    assert!(rule.slack > 1.05 * trimtab.slack && trimtab.overrun_samples < 1.25 * rule.overrun_samples, "{rule:?}");
    for other in [vpa, window] {
        assert!(trimtab.slack < other.slack, "{trimtab:?} against {other:?}");
        assert!(trimtab.overrun_samples < other.overrun_samples, "{trimtab:?} against {other:?}");
    }
}

#[test]
fn on_unseen_memory_the_request_is_tighter_than_vpa_and_the_limit_safer() {
    let unseen = workloads(Resource::Memory, 48, 6 * DAY, 5 * MINUTE, 2024);
    let vpa = score(&unseen, Strategy::Vpa, Target::MemoryLimit);
    let request = score(&unseen, Strategy::Trimtab, Target::MemoryRequest);
    let limit = score(&unseen, Strategy::Trimtab, Target::MemoryLimit);
    assert!(request.slack < 0.6 * vpa.slack && request.overrun_samples < 0.005, "{request:?} against {vpa:?}");
    assert!(limit.overrun_days < 0.6 * vpa.overrun_days && limit.slack < 0.55, "{limit:?} against {vpa:?}");
}

//! What an experiment measures, and how sure its means are.

use serde::Serialize;
use std::time::Duration;

/// Sums over the pods that run, and over the nodes that they keep on.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Moment {
    pub second: u64,
    pub pods: usize,
    pub latency: Duration,
    pub foreign: usize,
    pub within_soft: usize,
    pub past_hard: usize,
    pub nodes: usize,
    pub price: f64,
}

/// Of one run, or with [`Estimate`] of many. Shares are from 0 to 1.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Figures<T = f64> {
    pub rejected: T,
    pub latency_ms: T,
    pub nodes_per_pod: T,
    pub other_tenants: T,
    pub price_per_pod: T,
    /// Placements past a hard limit.
    pub hard_limits_broken: T,
    pub moves: T,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct Estimate {
    pub mean: f64,
    /// Half the width of the 95% confidence interval. One run has none.
    pub ci95: Option<f64>,
}

impl Figures {
    /// Takes counts, and adds what is per pod.
    pub(super) fn over(self, arrivals: usize, moments: &[Moment]) -> Self {
        let pods = moments.iter().map(|moment| moment.pods).sum::<usize>().max(1) as f64;
        let per_pod = |of: fn(&Moment) -> f64| moments.iter().map(of).sum::<f64>() / pods;
        Self {
            rejected: self.rejected / arrivals.max(1) as f64,
            latency_ms: per_pod(|it| it.latency.as_secs_f64() * 1e3),
            nodes_per_pod: per_pod(|it| it.nodes as f64),
            other_tenants: per_pod(|it| it.foreign as f64),
            price_per_pod: per_pod(|it| it.price),
            ..self
        }
    }

    pub fn estimate(runs: &[Self]) -> Figures<Estimate> {
        let of = |figure: fn(&Self) -> f64| Estimate::of(&runs.iter().map(figure).collect::<Vec<_>>());
        Figures {
            rejected: of(|it| it.rejected),
            latency_ms: of(|it| it.latency_ms),
            nodes_per_pod: of(|it| it.nodes_per_pod),
            other_tenants: of(|it| it.other_tenants),
            price_per_pod: of(|it| it.price_per_pod),
            hard_limits_broken: of(|it| it.hard_limits_broken),
            moves: of(|it| it.moves),
        }
    }
}

impl Estimate {
    fn of(values: &[f64]) -> Self {
        let (count, freedom) = (values.len() as f64, values.len() as f64 - 1.0);
        let mean = values.iter().sum::<f64>() / count;
        let variance = values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / freedom;
        // Student's t at 97.5%, to within 0.5% for any degrees of freedom.
        let t = if freedom < 2.0 {
            12.706
        } else {
            1.96 + 2.372 / freedom + 2.823 / freedom.powi(2) + 3.6 / freedom.powi(3)
        };
        Self { mean, ci95: (freedom > 0.0).then(|| t * (variance / count).sqrt()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn intervals_are_those_of_students_t() {
        for (count, t) in [(2, 12.706), (3, 4.303), (4, 3.182), (10, 2.262), (35, 2.032)] {
            let values: Vec<_> = (1..=count).map(f64::from).collect();
            let error = (f64::from(count + 1) / 12.0).sqrt();
            assert!((Estimate::of(&values).ci95.unwrap() / (t * error) - 1.0).abs() < 0.01, "{count}");
        }
        assert_eq!(Estimate::of(&[3.0]), Estimate { mean: 3.0, ci95: None });
    }
}

//! The strategies that Trimtab is measured against, without their minimum sizes, which would flatter it.
//!
//! Each takes a sample and returns the size for the samples after it.

use crate::peaks::Peaks;
use std::{collections::VecDeque, time::Duration};
use trimtab_common::units::{DAY, HOUR, Resource, Time};

struct Timer {
    period: Duration,
    fired: Option<Time>,
}

impl Timer {
    fn new(period: Duration) -> Self {
        Self { period, fired: None }
    }

    /// True at the first call, and then whenever a period has passed since it last was.
    fn due(&mut self, at: Time) -> bool {
        let due = self.fired.is_none_or(|fired| at.since(fired) >= self.period);
        if due {
            self.fired = Some(at);
        }
        due
    }
}

/// The Vertical Pod Autoscaler's recommender: the 90th percentile of a decaying histogram, plus 15%.
pub struct Vpa {
    resource: Resource,
    /// CPU: the weight in each bucket, as of `aged_at`.
    weights: Vec<f64>,
    aged_at: Option<Time>,
    /// Memory: when each of the last days began, and its peak.
    peaks: VecDeque<(Time, f64)>,
    days: Timer,
    refresh: Timer,
    size: Option<f64>,
}

impl Vpa {
    const GROWTH: f64 = 1.05;
    const MEMORY_DAYS: u32 = 8;

    pub fn new(resource: Resource) -> Self {
        let (days, refresh) = (Timer::new(DAY), Timer::new(HOUR));
        Self { resource, weights: Vec::new(), aged_at: None, peaks: VecDeque::new(), days, refresh, size: None }
    }

    /// Its size right after the last of these samples.
    pub fn once(resource: Resource, samples: &[(Time, f64)]) -> Option<f64> {
        let (mut vpa, (last, earlier)) = (Self::new(resource), samples.split_last()?);
        earlier.iter().for_each(|(at, value)| _ = vpa.observe(*at, *value));
        vpa.refresh.fired = None;
        vpa.observe(last.0, last.1)
    }

    pub fn observe(&mut self, at: Time, value: f64) -> Option<f64> {
        let refresh = self.refresh.due(at);
        match self.resource {
            Resource::Cpu => {
                if refresh {
                    let kept = halved(at.since(self.aged_at.replace(at).unwrap_or(at)));
                    self.weights.iter_mut().for_each(|weight| *weight *= kept);
                }
                self.add(value, 1.0 / halved(at.since(self.aged_at.unwrap_or(at))));
            }
            Resource::Memory => {
                let new_day = self.days.due(at);
                match self.peaks.back_mut() {
                    Some((_, peak)) if !new_day => *peak = peak.max(value),
                    _ => self.peaks.push_back((at, value)),
                }
                if refresh {
                    self.peaks.retain(|(day, _)| at.since(*day) < Self::MEMORY_DAYS * DAY);
                    self.weights.clear();
                    for (day, peak) in self.peaks.clone() {
                        self.add(peak, halved(at.since(day)));
                    }
                }
            }
        }
        if refresh {
            self.size = Some(self.percentile(0.9) * 1.15);
        }
        self.size
    }

    fn first_bucket(&self) -> f64 {
        match self.resource {
            Resource::Cpu => 0.01,
            Resource::Memory => 1e7,
        }
    }

    fn add(&mut self, value: f64, weight: f64) {
        // A value on a bucket's edge may lie a hair under it as an `f32`.
        let value = value * (1.0 + 1e-6);
        let bucket = (value * (Self::GROWTH - 1.0) / self.first_bucket() + 1.0).log(Self::GROWTH) as usize;
        if bucket >= self.weights.len() {
            self.weights.resize(bucket + 1, 0.0);
        }
        self.weights[bucket] += weight;
    }

    /// The upper edge of the bucket that holds the percentile.
    fn percentile(&self, share: f64) -> f64 {
        let mut left = share * self.weights.iter().sum::<f64>();
        let below = self.weights.iter().take_while(|weight| {
            left -= *weight;
            left > 0.0
        });
        self.first_bucket() * (Self::GROWTH.powi(below.count() as i32 + 1) - 1.0) / (Self::GROWTH - 1.0)
    }
}

/// What is left of a weight that halves every day.
fn halved(age: Duration) -> f64 {
    (-age.div_duration_f64(DAY)).exp2()
}

/// Robusta KRR's simple strategy: over 14 days, the 95th percentile of CPU, or peak memory plus 15%.
pub struct Krr {
    resource: Resource,
    samples: VecDeque<(Time, f64)>,
    refresh: Timer,
    size: Option<f64>,
}

impl Krr {
    pub fn new(resource: Resource) -> Self {
        Self { resource, samples: VecDeque::new(), refresh: Timer::new(DAY), size: None }
    }

    /// Its size right after the last of these samples.
    pub fn once(resource: Resource, samples: &[(Time, f64)]) -> Option<f64> {
        let (last, earlier) = samples.split_last()?;
        Self { samples: earlier.iter().copied().collect(), ..Self::new(resource) }.observe(last.0, last.1)
    }

    pub fn observe(&mut self, at: Time, value: f64) -> Option<f64> {
        self.samples.push_back((at, value));
        if self.refresh.due(at) {
            while self.samples.pop_front_if(|(taken, _)| at.since(*taken) >= 14 * DAY).is_some() {}
            let mut values: Vec<f64> = self.samples.iter().map(|(_, value)| *value).collect();
            let (share, margin) = match self.resource {
                Resource::Cpu => (0.95, 1.0),
                Resource::Memory => (1.0, 1.15),
            };
            let rank = (share * (values.len() - 1) as f64).round() as usize;
            self.size = Some(*values.select_nth_unstable_by(rank, f64::total_cmp).1 * margin);
        }
        self.size
    }
}

/// The recent peak plus a margin, changed when it moves by over 3%.
pub struct Window {
    peaks: Peaks,
    margin: f64,
    pad: f64,
    size: Option<f64>,
}

impl Window {
    pub fn new(resource: Resource) -> Self {
        let (span, margin, pad) = match resource {
            Resource::Cpu => (HOUR, 1.06, 0.01),
            Resource::Memory => (6 * HOUR, 1.05, 0.0),
        };
        Self { peaks: Peaks::new(span), margin, pad, size: None }
    }

    pub fn observe(&mut self, at: Time, value: f64) -> Option<f64> {
        let wanted = self.peaks.push(at, value) * self.margin + self.pad;
        if self.size.is_none_or(|size| (wanted - size).abs() > 0.03 * size) {
            self.size = Some(wanted);
        }
        self.size
    }
}

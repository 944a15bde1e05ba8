//! What a simulated container wants.

use std::{rc::Rc, time::Duration};
use trimtab_common::units::{Bytes, Time};

pub type Load = Rc<dyn Fn(Moment) -> Demand>;

#[derive(Clone, Copy, Debug)]
pub struct Moment {
    pub now: Time,
    /// Since the container last started.
    pub age: Duration,
    pub limit_at_start: Option<Bytes>,
    /// The CPU time that it has had since.
    pub worked: Duration,
    /// Pods of its workload that share the load.
    pub replicas: u32,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Demand {
    /// Steady use.
    pub cores: f64,
    /// Work on top of that, wanted all at once on one core every second.
    pub burst: Duration,
    /// Memory that cannot be reclaimed.
    pub held: Bytes,
    /// The part of that which it does not touch for now.
    pub idle: Bytes,
    /// Active cache, as far as the limit leaves room.
    pub cache: Bytes,
    /// Of cache, each second. These move the counters, whatever the cache does.
    pub refaults: Bytes,
    pub deactivations: Bytes,
    /// Its process is a JVM.
    pub jvm: bool,
    /// Its readiness probe fails.
    pub starting: bool,
    /// Of a request, with all the CPU that it wants.
    pub latency: Option<Latency>,
}

#[derive(Clone, Copy, Debug)]
pub struct Latency {
    pub seconds: f64,
    /// The power of the slowdown by which it grows: 1 for plain computing.
    pub sensitivity: f64,
}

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
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Demand {
    /// Steady use.
    pub cores: f64,
    /// Work on top of that, wanted all at once on one core every second.
    pub burst: Duration,
    /// Memory that cannot be reclaimed.
    pub held: Bytes,
    /// Active cache, as far as the limit leaves room.
    pub cache: Bytes,
}

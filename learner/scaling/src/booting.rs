//! Replicas that take some steps to start, and none to stop.

use std::collections::VecDeque;

/// The latest orders, oldest first. A replica serves once every one of them has wanted it.
#[derive(Clone, Debug)]
pub struct Booting(VecDeque<u32>);

impl Booting {
    pub fn new(boot: usize, running: u32) -> Self {
        Self(vec![running; boot + 1].into())
    }

    pub fn order(&mut self, replicas: u32) {
        self.0.pop_front();
        self.0.push_back(replicas);
    }

    pub fn ordered(&self) -> u32 {
        self.0[self.0.len() - 1]
    }

    pub fn running(&self) -> u32 {
        self.0.iter().copied().fold(u32::MAX, u32::min)
    }

    /// Those that serve in the next step, if they are kept.
    pub fn ready(&self) -> u32 {
        self.0.iter().skip(1).copied().fold(self.ordered(), u32::min)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_replica_serves_in_the_third_step_after_its_order_and_stops_at_once() {
        let mut replicas = Booting::new(2, 1);
        let running = [4, 4, 4, 2, 4].map(|order| {
            replicas.order(order);
            replicas.running()
        });
        assert_eq!(running, [1, 1, 4, 2, 2]);
    }
}

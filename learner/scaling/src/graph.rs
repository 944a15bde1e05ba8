//! Services, and the load that each passes to those that it calls.

use serde::{Deserialize, Serialize};
use trimtab_common::scaling::Profile;

pub const MOST_SERVICES: usize = 64;
/// Ten minutes.
pub const LONGEST_BOOT: usize = 120;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Graph {
    /// Callers come before those that they call.
    pub services: Vec<Service>,
    /// The steps for which a new replica is billed before it serves.
    pub boot: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Service {
    pub name: String,
    pub profile: Profile,
    /// With none, it is an entry.
    pub callers: Vec<Call>,
    /// The load that it has whatever its callers do.
    pub idle: f32,
    /// The standard deviation of what each call carries.
    pub call_noise: f32,
    /// Its highest load.
    pub peak: f32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Call {
    pub caller: usize,
    pub ratio: f32,
}

impl Service {
    /// What the loads of its callers imply for it.
    pub fn upstream(&self, load: impl Fn(usize) -> f32) -> Option<f32> {
        self.callers.iter().map(|call| call.ratio * load(call.caller)).reduce(|a, b| a + b).map(|sum| sum + self.idle)
    }
}

/// An order of `count` services with every caller before its callees, or else the services of one cycle.
/// A call is (caller, callee).
pub fn callers_first(count: usize, calls: &[(usize, usize)]) -> Result<Vec<usize>, Vec<usize>> {
    let mut order = Vec::new();
    let waits_for = |order: &[usize], service| {
        calls.iter().find(|(caller, callee)| *callee == service && !order.contains(caller)).map(|call| call.0)
    };
    while let Some(next) = (0..count).find(|it| !order.contains(it) && waits_for(&order, *it).is_none()) {
        order.push(next);
    }
    let Some(stuck) = (0..count).find(|service| !order.contains(service)) else { return Ok(order) };
    // So many steps against the calls must end within a cycle.
    let mut path = std::iter::successors(Some(stuck), |service| waits_for(&order, *service)).skip(count);
    let first = path.next().unwrap_or(stuck);
    let mut cycle: Vec<_> = path.take_while(|service| *service != first).chain([first]).collect();
    cycle.reverse();
    Err(cycle)
}

/// These calls, without each that would close a cycle with those before it.
pub fn without_cycles<T: PartialEq + Copy>(calls: impl IntoIterator<Item = (T, T)>) -> Vec<(T, T)> {
    let mut kept = Vec::<(T, T)>::new();
    for (caller, callee) in calls {
        let (mut reached, mut next) = (vec![callee], 0);
        while let Some(&service) = reached.get(next) {
            for &(from, to) in &kept {
                if from == service && !reached.contains(&to) {
                    reached.push(to);
                }
            }
            next += 1;
        }
        if !reached.contains(&caller) {
            kept.push((caller, callee));
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn callers_come_first_and_a_cycle_is_named_without_its_bystanders() {
        assert_eq!(callers_first(3, &[(2, 0), (0, 1)]), Ok(vec![2, 0, 1]));
        assert_eq!(callers_first(5, &[(4, 1), (1, 2), (2, 3), (3, 1), (3, 0)]), Err(vec![2, 3, 1]));
        assert_eq!(callers_first(1, &[(0, 0)]), Err(vec![0]));
    }

    #[test]
    fn only_the_call_that_closes_a_cycle_is_left_out() {
        assert_eq!(without_cycles([(0, 1), (1, 2), (2, 0), (0, 2), (3, 3)]), [(0, 1), (1, 2), (0, 2)]);
    }
}

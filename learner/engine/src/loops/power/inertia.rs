//! Which nodes stay off without a new plan being asked.
//!
//! Many plans are about as good as the best, and each has other nodes on. Following each would switch nodes for nothing.

use crate::view::NEAR_PERIODS;
use std::cmp::Reverse;
use trimtab_power::{Pod, Problem};

/// A node stays off while this share of the spare room is left, so that demand which wavers does not switch it.
const WAKES_AT: f64 = 0.5;

/// Millicores, bytes and pods.
type Load = [u64; 3];

#[derive(Clone)]
struct Packing<'a> {
    problem: &'a Problem,
    /// By node. `None` is off.
    room: Vec<Option<Load>>,
    /// By pod.
    homes: Vec<Option<usize>>,
}

fn load(pod: &Pod) -> Load {
    let sizes = (0..NEAR_PERIODS).filter(|period| pod.lists(*period)).map(|period| pod.size(period));
    sizes.fold([0; 3], |[cpu, memory, _], size| [cpu.max(size.cpu.0), memory.max(size.memory.0), 1])
}

fn capacity(node: &trimtab_power::Node) -> Load {
    [node.capacity.cpu.0, node.capacity.memory.0, node.max_pods.map_or(u64::MAX, u64::from)]
}

impl Packing<'_> {
    /// On the first of the `nodes` that can take it.
    fn put(&mut self, pod: usize, nodes: &[usize]) -> Option<()> {
        let (problem, load) = (self.problem, load(&self.problem.pods[pod]));
        let rivals = || problem.apart.iter().filter(|group| group.contains(&pod)).flatten();
        let node = nodes.iter().copied().find(|node| {
            self.room[*node].is_some_and(|room| (0..3).all(|it| load[it] <= room[it]))
                && problem.pods[pod].allows(*node)
                && rivals().all(|rival| self.homes[*rival] != Some(*node))
        })?;
        self.room[node] = self.room[node].map(|room| std::array::from_fn(|it| room[it] - load[it]));
        self.homes[pod] = Some(node);
        Some(())
    }
}

/// Those of the `candidates` nodes that the near periods can do without, spare room included. The earlier has precedence.
pub fn dispensable(problem: &Problem, candidates: &[usize]) -> Vec<usize> {
    let mut pods: Vec<_> = (0..problem.pods.len()).filter(|pod| load(&problem.pods[*pod]) != [0; 3]).collect();
    pods.sort_by_cached_key(|pod| Reverse(load(&problem.pods[*pod])));
    let others = (0..problem.nodes.len()).filter(|node| !candidates.contains(node));
    let order: Vec<_> = others.chain(candidates.iter().rev().copied()).collect();
    let room = problem.nodes.iter().map(|node| Some(capacity(node))).collect();
    let mut packing = Packing { problem, room, homes: vec![None; problem.pods.len()] };
    let homeless: Vec<_> =
        pods.iter().filter(|pod| packing.put(**pod, problem.pods[**pod].current.as_slice()).is_none()).collect();
    // One that fits nowhere may still fit once others have moved, which is for the planner to find.
    homeless.into_iter().for_each(|pod| _ = packing.put(*pod, &order));

    let demand = [0, 1].map(|it| pods.iter().map(|pod| load(&problem.pods[*pod])[it] as f64).sum::<f64>());
    let mut on = [0, 1].map(|it| problem.nodes.iter().map(|node| capacity(node)[it] as f64).sum::<f64>());
    let is_packed = pods.iter().all(|pod| packing.homes[*pod].is_some());
    let mut can_go = |node: usize| {
        let left = [0, 1].map(|it| on[it] - capacity(&problem.nodes[node])[it] as f64);
        let spare = problem.spare * if problem.nodes[node].on_now == Some(false) { WAKES_AT } else { 1.0 };
        let mut without = (0..2).all(|it| left[it] >= (1.0 + spare) * demand[it]).then(|| packing.clone())?;
        without.room[node] = None;
        pods.iter().filter(|pod| packing.homes[**pod] == Some(node)).try_for_each(|pod| without.put(*pod, &order))?;
        (packing, on) = (without, left);
        Some(node)
    };
    candidates.iter().filter(|_| is_packed).filter_map(|node| can_go(*node)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use trimtab_common::units::{Bytes, Millicores, Size};
    use trimtab_power::{Demand, Node};

    fn problem(nodes: &[u64], pods: &[(u64, Option<usize>)], spare: f64) -> Problem {
        let size = |cores: u64| Size { cpu: Millicores(cores * 1000), memory: Bytes::mib(cores) };
        let pod = |&(cores, current)| Pod { current, ..Pod::new("", Demand::Steady(size(cores))) };
        let nodes = nodes.iter().map(|cores| Node { capacity: size(*cores), ..Node::default() }).collect();
        Problem { nodes, pods: pods.iter().map(pod).collect(), spare, ..Problem::default() }
    }

    #[test]
    fn the_first_candidate_comes_first_and_spare_room_is_kept() {
        let pods = [(2, Some(0)), (2, Some(1))];
        assert_eq!(dispensable(&problem(&[4, 4, 4], &pods, 0.0), &[2, 1]), [2, 1]);
        assert_eq!(dispensable(&problem(&[4, 4, 4], &pods, 0.2), &[2, 1]), [2]);
        assert_eq!(dispensable(&problem(&[4, 4, 4], &pods, 0.2), &[1, 2]), [1]);
    }

    #[test]
    fn a_node_that_is_off_stays_so_until_half_of_the_spare_room_is_used() {
        for (spare, on_now, expected) in [(0.5, true, 0), (0.5, false, 1), (0.7, false, 0)] {
            let mut problem = problem(&[4, 4], &[(3, Some(0))], spare);
            problem.nodes[1].on_now = Some(on_now);
            assert_eq!(dispensable(&problem, &[1]).len(), expected);
        }
    }

    #[test]
    fn a_node_is_needed_for_a_pod_that_fits_or_may_use_no_other() {
        assert_eq!(dispensable(&problem(&[4, 4, 4, 6], &[(5, None)], 0.0), &[3, 2]), [2]);
        let apart = Problem { apart: vec![vec![0, 1]], ..problem(&[4, 4, 4], &[(1, Some(0)), (1, None)], 0.0) };
        assert_eq!(dispensable(&apart, &[2, 1]), [2]);
    }
}

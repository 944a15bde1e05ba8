use crate::{day_and_night, during, node, owned, pod, rented};
use trimtab_common::units::{HOUR, Millicores};
use trimtab_power::{Cap, Node, Objective, Pod, Problem, Step, check};

fn example() -> (Problem, Vec<Step>) {
    let nodes = vec![
        rented(node("own", 4, 5.0), [Some("acme"), None]),
        node("big", 8, 10.0),
        Node { on_now: Some(true), ..node("idle", 4, 7.0) },
    ];
    let pods = vec![
        Pod { movable: true, ..owned(pod("web", 3, 2), "acme") },
        during(owned(pod("spilled", 2, 4), "acme"), &[0]),
        Pod { current: Some(2), ..pod("db", 2, 4) },
    ];
    let step = |on: [bool; 3], placement: [Option<usize>; 3]| Step { on: on.into(), placement: placement.into() };
    let steps = vec![
        step([true, true, false], [Some(0), Some(1), Some(1)]),
        step([false, true, false], [Some(1), None, Some(1)]),
    ];
    (day_and_night(nodes, pods), steps)
}

#[test]
fn the_figures_are_those_worked_out_on_paper() {
    let (problem, steps) = example();
    let figures = check(&problem, &steps).unwrap();
    // Energy, shared nodes, idle CPU and memory, switches, spilled CPU and memory, moves.
    let expected = [15.0 * 16.0 + 80.0, 1.0, 4.0 * 16.0 + 3.0 * 8.0, 8.0 * 16.0 + 10.0 * 8.0, 2.0, 32.0, 64.0, 2.0];
    assert_eq!(Objective::ALL.map(|it| figures.objectives[it]), expected);
    assert_eq!((figures.cpu_utilisation, figures.memory_utilisation), (Some(13.0 / 24.0), Some(11.0 / 24.0)));
}

#[test]
fn each_broken_rule_is_caught() {
    type Fault = fn(&mut Problem, &mut Vec<Step>);
    let faults: [(Fault, &str); 17] = [
        (|_, steps| _ = steps.pop(), "another problem"),
        (|_, steps| steps[1].placement[2] = None, "does not run"),
        (|_, steps| steps[1].placement[1] = Some(1), "outside its periods"),
        (|_, steps| steps[1].on[1] = false, "which is off"),
        (|it, _| it.pods[0].movable = false, "moves"),
        (|it, _| it.pods[0].tenant = None, "may not use node own"),
        (|it, _| it.pods[1].shared = false, "may not use node big"),
        (|it, _| it.pods[2].allowed = Some(vec![2]), "not allowed"),
        (|it, _| it.pods[2].duration = Some(25 * HOUR), "stops early"),
        (|it, _| it.pods[2].duration = Some(16 * HOUR), "after it is done"),
        (|it, _| it.nodes[1].capacity.cpu.0 = 4999, "over its cpu"),
        (|it, _| it.nodes[1].capacity.memory.0 = (8 << 30) - 1, "over its memory"),
        (|it, _| it.nodes[1].max_pods = Some(1), "too many pods"),
        (|it, _| it.nodes[2].always_on = true, "fixed state"),
        (|it, _| it.apart = vec![vec![0, 2]], "not apart"),
        (|it, _| it.spare = 0.65, "spare"),
        (|it, _| it.caps.push(Cap { tenant: "acme".into(), cpu: Some(Millicores(4999)), memory: None }), "its cap"),
    ];
    for (fault, words) in faults {
        let (mut problem, mut steps) = example();
        fault(&mut problem, &mut steps);
        let message = check(&problem, &steps).unwrap_err().to_string();
        assert!(message.contains(words), "{words}: {message}");
    }
}

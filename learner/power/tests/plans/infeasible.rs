use crate::{day_and_night, during, node, owned, plan, plan_within, pod, rented};
use trimtab_common::units::{Bytes, HOUR};
use trimtab_power::{Cap, Demand, Node, PlanError, Pod, Problem, Settings};

#[track_caller]
fn assert_says(problem: Problem, words: &str) {
    let error = plan(&problem, &Settings::default()).expect_err("it has a plan");
    assert!(matches!(error, PlanError::Infeasible(_)) && error.to_string().contains(words), "{error}");
}

fn pis(count: usize) -> Vec<Node> {
    (0..count).map(|it| node(&format!("pi-{it}"), 4, 6.0)).collect()
}

#[test]
fn a_pod_that_fits_no_node_is_named_with_its_period_and_resource() {
    let with = |pod| day_and_night(pis(2), vec![crate::pod("small", 1, 1), pod]);
    assert_says(with(during(pod("etl", 1, 9), &[1])), "pod etl lacks memory in period night: it needs 9.0 GiB");
    assert_says(with(pod("etl", 5, 1)), "pod etl lacks cpu in period day: it needs 5000m");
    assert_says(
        with(Pod { shared: false, ..pod("etl", 1, 1) }),
        "pod etl lacks a node in period day: it may not use shared",
    );
    assert_says(
        with(Pod { duration: Some(9 * HOUR), ..during(pod("etl", 1, 1), &[1]) }),
        "pod etl lacks time in period night",
    );
}

#[test]
fn a_pinned_pod_cannot_follow_a_dedication_that_moves() {
    let nodes = vec![rented(node("a", 4, 6.0), [Some("acme"), None]), rented(node("b", 4, 6.0), [None, Some("acme")])];
    let mut problem = day_and_night(nodes, vec![Pod { shared: false, ..owned(pod("web", 1, 1), "acme") }]);
    assert_says(problem.clone(), "pod web lacks a node in period night: it keeps one node");
    problem.pods[0].movable = true;
    assert_eq!(plan(&problem, &Settings::default()).unwrap().steps[1].placement, [Some(1)]);
}

#[test]
fn a_tenant_is_named_when_it_outgrows_its_nodes_or_its_cap() {
    let nodes = vec![rented(node("own", 4, 6.0), [Some("acme"); 2]), node("shared", 16, 20.0)];
    let private = |pod| Pod { shared: false, ..owned(pod, "acme") };
    let mut problem =
        day_and_night(nodes, vec![private(pod("a", 3, 1)), during(private(pod("b", 2, 1)), &[1]), pod("other", 1, 1)]);
    assert_says(problem.clone(), "tenant acme lacks cpu in period night: 2 of its pods, a among them, need 5000m");
    problem.pods[1].shared = true;
    problem.caps.push(Cap { tenant: "acme".into(), cpu: None, memory: Some(Bytes::mib(1536)) });
    assert_says(problem, "tenant acme lacks memory in period night: its pods need 2.0 GiB, and its cap is 1.5 GiB");
}

#[test]
fn counting_proves_it_where_the_model_is_too_large_to_solve() {
    let many = |count, cores| (0..count).map(|it| during(pod(&format!("p{it}"), cores, 1), &[1])).collect();
    assert_says(
        day_and_night(pis(50), many(201, 1)),
        "lacks cpu in period night: 201 pods, it among them, need 201000m",
    );
    assert_says(day_and_night(pis(50), many(51, 3)), "hold 50 such");
    assert_says(Problem { apart: vec![(0..51).collect()], ..day_and_night(pis(50), many(51, 1)) }, "must be apart");
}

#[test]
fn a_packing_that_only_the_model_rules_out_still_names_a_pod() {
    let pods = vec![pod("wide", 3, 1), pod("tall", 1, 7), during(pod("square", 2, 4), &[1])];
    let problem = Problem { apart: vec![vec![0, 1]], ..day_and_night(pis(2), pods) };
    assert_says(problem, "in period night: the pods cannot all be packed");
}

#[test]
fn what_is_not_proven_is_not_called_infeasible() {
    // A wide pod and a tall one cannot share a node, which no count of one resource shows.
    let shapes = [(3, 2); 20].into_iter().chain([(1, 7); 21]);
    let problem = day_and_night(pis(40), shapes.map(|(cores, memory)| pod("p", cores, memory)).collect());
    let error = plan_within(&problem, &Settings::default(), 50_000).0.unwrap_err();
    assert!(matches!(error, PlanError::NotFound(Some(_))) && !error.to_string().contains("infeasible"), "{error}");
}

#[test]
fn a_malformed_problem_is_refused() {
    let faults: [fn(&mut Problem); 6] = [
        |it| it.periods.clear(),
        |it| it.nodes[0].watts = f64::NAN,
        |it| it.pods[0].allowed = Some(vec![1, 0]),
        |it| it.pods[0].current = Some(2),
        |it| it.pods[0].demand = Demand::ByPeriod(Vec::new()),
        |it| it.apart = vec![vec![0, 1]],
    ];
    for fault in faults {
        let mut problem = day_and_night(pis(2), vec![pod("web", 1, 1)]);
        fault(&mut problem);
        assert!(matches!(plan(&problem, &Settings::default()), Err(PlanError::Invalid(_))), "{problem:?}");
    }
}

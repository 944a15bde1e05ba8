use super::Sizing;
use crate::{fixture::*, view::MOST_SERIES};

fn wanted(fixture: &mut Fixture) -> Option<Resources> {
    match fixture.changes(&mut Sizing).pop()? {
        Change::Resize { sizes, .. } => Some(sizes["app"]),
        other => panic!("{other:?}"),
    }
}

/// Its CPU request has been cut to 120m.
fn cut(mut fixture: Fixture) -> Fixture {
    fixture.edit_container(|container| container.spec.cpu_request = Some(Millicores(120)));
    fixture.edit_pod(|pod| pod.originals = sizes(CPU_REQUEST, 500));
    fixture
}

#[test]
fn requests_are_cut_only_as_far_as_history_goes() {
    let after = |span| {
        let mut fixture = Fixture::managed();
        fixture.learn(span);
        wanted(&mut fixture)
    };
    assert_eq!(after(10 * MINUTE), None);
    assert_eq!(after(HOUR).unwrap().cpu_request, Some(Millicores(450)));

    let size = after(2 * DAY).unwrap();
    assert!((100..150).contains(&size.request(Resource::Cpu)), "{size:?}");
    assert_eq!((size.cpu_limit, size.memory_limit), (None, None));
}

#[test]
fn a_rescue_comes_before_right_sizing() {
    let mut fixture = Fixture::managed();
    fixture.learn(HOUR);
    fixture.report_memory(|memory| memory.rescued = Some(Bytes::mib(640)));
    assert_eq!(fixture.changes(&mut Sizing), [resize(MEMORY_LIMIT, 640 * MIB)]);
}

#[test]
fn a_kill_doubles_the_memory_limit() {
    let mut fixture = Fixture::managed();
    fixture.edit_container(|it| it.last_kill = Some(Kill { run: it.running.clone().unwrap(), at: START }));
    assert_eq!(fixture.changes(&mut Sizing), [resize(MEMORY_LIMIT, 1024 * MIB)]);
}

#[test]
fn a_cut_is_undone_once_no_policy_manages_the_pod() {
    assert_eq!(cut(Fixture::managed()).changes(&mut Sizing), []);
    assert_eq!(cut(Fixture::new()).changes(&mut Sizing), [resize(CPU_REQUEST, 500)]);
}

#[test]
fn a_ban_that_another_learner_noted_on_the_pod_takes_the_cut_back() {
    let mut fixture = cut(Fixture::managed());
    let ban = CutBan { until: Some(START + HOUR), reason: Some("it was slow".into()), memory_limit: None };
    fixture.edit_pod(|pod| pod.safeguards.bans = [("app".into(), ban)].into());
    let (change, reason) = (resize(CPU_REQUEST, 500), Reason::Harm("it was slow".into()));
    assert_eq!(fixture.run(&mut Sizing), [Proposal { change, reason }]);
}

#[test]
fn one_off_owners_do_not_crowd_a_deployment_out_of_the_history() {
    let mut fixture = Fixture::new();
    let containers: Vec<_> = (0..100).map(|it| Container { name: it.to_string(), ..Container::default() }).collect();
    for index in 0..MOST_SERIES / containers.len() {
        let mut run = Pod { containers: containers.clone(), ..pod(&format!("run{index}-0"), "b") };
        run.workload.kind = "Workflow".into();
        fixture.put(Object::Pod(run.into()));
    }
    fixture.view.review_memos("b", &mut Vec::new());

    fixture.add_pod("db-0", "a");
    assert!(fixture.pod("db-0").containers[0].series.is_some());
    assert_eq!(fixture.view.history.series().len(), MOST_SERIES / 4 + 2);
}

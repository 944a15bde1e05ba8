use crate::{adviser::*, fixture::*, loops::Loops, report::Reporter};

fn advice(fixture: &Fixture) -> Vec<Advice> {
    Reporter::new(&fixture.view, &Loops::default()).advice()
}

fn learned(span: Duration) -> Fixture {
    let mut fixture = Fixture::new();
    fixture.learn(span);
    fixture
}

fn says(advice: &Advice, words: &str) -> bool {
    advice.notes.iter().any(|note| note.contains(words))
}

fn declare_template(fixture: &mut Fixture) {
    let template = Template { containers: pod(WEB, "").containers, ..Template::default() };
    fixture.edit_workload(|workload| workload.template = Some(template));
}

#[test]
fn requests_follow_use_and_a_memory_limit_falls_only_on_a_week_of_history() {
    let [young, old] = [2 * DAY, 7 * DAY].map(|span| advice(&learned(span)).remove(0));
    assert_eq!((young.cpu_request, young.memory_request), (Some(0.138), Some(Bytes::mib(69))));
    assert_eq!((young.cpu_limit, young.memory_limit), (Some(1.0), Some(Bytes::mib(512))));
    assert!(says(&young, "only on 7 days"), "{young:?}");
    assert!((Some(Bytes::mib(70))..Some(Bytes::mib(80))).contains(&old.memory_limit), "{old:?}");
    assert_eq!(
        old.why.unwrap(),
        "used at most 100m of cpu and 50.0 MiB of memory in 7 days, and requests 500m and 256.0 MiB"
    );
}

#[test]
fn a_guaranteed_pod_stays_so_and_keeps_its_cpu() {
    let mut fixture = learned(7 * DAY);
    fixture.edit_container(|it| it.spec = Resources { cpu_request: None, memory_request: None, ..it.spec }.defaulted());
    let sizes = advice(&fixture)[0].sizes();
    assert!(sizes.is_guaranteed() && sizes.memory_limit < Some(Bytes::mib(80)), "{sizes:?}");
    assert_eq!(sizes.cpu_limit, Some(Millicores(1000)));
}

#[test]
fn a_container_that_is_not_in_the_template_is_left_out() {
    let mut fixture = learned(DAY);
    declare_template(&mut fixture);
    fixture.edit_pod(|pod| pod.containers.push(Container { name: "mesh".into(), ..pod.containers[0].clone() }));
    let left_out: Vec<_> = advice(&fixture).iter().map(|advice| advice.left_out).collect();
    assert_eq!(left_out, [None, Some(LeftOut::Injected)]);
}

#[test]
fn a_rescued_limit_is_advised_before_and_after_it_is_in_the_manifest() {
    let mut fixture = learned(DAY);
    fixture.report_memory(|memory| memory.rescued = Some(Bytes::mib(1024)));
    assert_eq!(advice(&fixture)[0].memory_limit, Some(Bytes::mib(1024)));

    fixture.edit_container(|container| container.spec.memory_limit = Some(Bytes::mib(1024)));
    fixture.report_memory(|_| {});
    assert_eq!(advice(&fixture)[0].memory_limit, Some(Bytes::mib(1024)));
}

#[test]
fn a_workload_with_no_pod_keeps_its_advice() {
    let mut fixture = learned(DAY);
    declare_template(&mut fixture);
    let before = advice(&fixture);
    fixture.event(Event::Removed(Object::Pod(pod(WEB, "a").into())));
    assert_eq!(advice(&fixture), before);
    assert_eq!(Reporter::new(&fixture.view, &Loops::default()).workload(&deployment("web")).unwrap().advice, before);
}

#[test]
fn a_namespace_bounds_cuts_and_raises() {
    let mut fixture = learned(DAY);
    fixture.edit_container(|container| container.spec.cpu_request = Some(Millicores(50)));
    let mut limits =
        Limits { left: Resources { cpu_request: Some(Millicores(60)), ..Resources::default() }, ..Limits::default() };
    limits.ratio.memory = Some(4.0);
    fixture.put(Object::Limits(("shop".into(), "limits".into()), limits));

    let advice = advice(&fixture).remove(0);
    assert_eq!((advice.cpu_request, advice.memory_request), (Some(0.08), Some(Bytes::mib(128))));
    assert!(says(&advice, "ratio") && says(&advice, "no room"), "{advice:?}");
}

#[test]
fn the_status_sums_the_same_advice_and_names_what_enforce_would_set_apart() {
    let fixture = learned(DAY);
    let (advice, reserved) =
        (advice(&fixture).remove(0), Reporter::new(&fixture.view, &Loops::default()).status().reserved);
    assert_eq!(Some(reserved.advised.cpu), advice.cpu_request);
    assert_eq!(Some(reserved.if_enforced.cpu), advice.now.unwrap().cpu_request);
    assert!(reserved.if_enforced.cpu < reserved.advised.cpu);
}

#[test]
fn an_explanation_names_the_policy_and_the_cap_or_why_there_is_neither() {
    let explain =
        |fixture: &Fixture| Reporter::new(&fixture.view, &Loops::default()).explain(&deployment("web")).unwrap();
    let mut fixture = Fixture::new();
    assert!(explain(&fixture).governed[0].contains("no policy covers it"));

    fixture.policy(|policy| policy.head.name = "tight".into());
    fixture.report("a", |report| report.containers[0].cpu.as_mut().unwrap().cap = Some(Millicores(1500)));
    let explanation = explain(&fixture);
    assert_eq!(
        explanation.governed,
        ["WorkloadPolicy tight manages it.", "Nothing is resized until there is more history."]
    );
    assert!(explanation.agent[0].starts_with("web-0/app on a: capped at 1500m"), "{explanation:?}");
    assert_eq!(fixture.view.counts.throttles, 1);
}

#[test]
fn under_an_autoscaler_a_request_is_advised_with_its_target_and_is_patched_only_once_that_is_an_amount() {
    let mut fixture = learned(DAY);
    let mut advice_under = |utilization, average_value| {
        let thresholds = vec![Threshold { utilization, average_value, ..Threshold::percent(Resource::Cpu, 0) }];
        let (name, target) = ("hpa".into(), deployment("web"));
        fixture.put(Object::Autoscaler(Autoscaler { name, target, thresholds, ..Autoscaler::default() }));
        let advice = advice(&fixture).remove(0);
        (advice.cpu_request, advice.with_autoscaler)
    };
    let (autoscaler, resource) = ("hpa".into(), Resource::Cpu);
    let pair = Pair { autoscaler, resource, request: 0.22, average_value: 0.2, average_utilization: Some(91) };
    assert_eq!(advice_under(Some(40), None), (Some(0.5), vec![pair.clone()]));
    // The manifest still has the percentage that Trimtab has changed.
    assert_eq!(advice_under(Some(40), Some(200)), (Some(0.5), vec![pair]));
    assert_eq!(advice_under(None, Some(200)), (Some(0.22), vec![]));
    assert_eq!(advice_under(Some(90), None), (Some(0.5), vec![]));
}

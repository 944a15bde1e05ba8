#![allow(clippy::unwrap_used)]

use proptest::{prelude::*, test_runner::RngSeed};
use trimtab_common::{
    offload::{Outcome, Situation},
    scaling::{Profile, Trend, View},
    topic::Channel,
    units::{Bytes, Millicores},
    wire::*,
};

fn messages() -> Vec<Message> {
    let container = ContainerReport {
        id: "c1".into(),
        pod_uid: "p1".into(),
        name: Some("app".into()),
        cpu: Some(CpuReport {
            usage: Millicores(250),
            demand: Millicores(900),
            throttled: 800,
            cap: Some(Millicores(251)),
            pressure: Some(12),
        }),
        memory: Some(MemoryReport {
            usage: Bytes::mib(90),
            working_set: Bytes::mib(70),
            held: Bytes::mib(60),
            held_peak: Bytes::mib(61),
            limit: Some(Bytes::mib(128)),
            oom_kills: 1,
            braked: true,
            rescued: Some(Bytes::mib(127)),
            obstacle: Some(Obstacle::NodeQuota),
            reclaimed: Bytes::mib(3),
            pressure: None,
        }),
    };
    let node = NodeReport {
        cpu_usage: Some(Millicores(1200)),
        memory_total: Bytes::mib(4096),
        memory_available: Bytes::mib(1024),
        lacks: vec![
            MissingFeature::MemoryController,
            MissingFeature::CpuBandwidth,
            MissingFeature::Pressure,
            MissingFeature::Brake,
            MissingFeature::Reclaim,
        ],
        reapplied: 2,
        dropped: Dropped { malformed: 3, oversized: 4, unknown_version: 5 },
        sensors: Sensors {
            celsius: Some(61.5),
            throttled: Some(true),
            undervoltage: Some(false),
            gpu_load: Some(0.25),
            watts: Some(7.0),
        },
        ceiling_quota: Some(Millicores(1500)),
        disk_refuses: true,
        cannot_renew: false,
    };
    let order = ContainerOrder {
        pod_uid: "p1".into(),
        name: "app".into(),
        id: Some("c1".into()),
        under_quota: true,
        cpu_floor: Some(Millicores(50)),
        weight: 2,
        memory_limit: Some(Bytes::mib(64)),
        rescue_ceiling: Some(Bytes::mib(128)),
        resizing: false,
        workload: "shop/deployment/cart".into(),
        cpu_cap: Some(Millicores(300)),
        memory_cap: Some(Bytes::mib(100)),
    };
    let (profile, mut trend) =
        (Profile { per_replica: 0.5, exponent: 1.0, least: 1, most: 9, noise: 0.25 }, Trend::default());
    [1.0, 2.0].into_iter().for_each(|load| trend.observe(load, Some(3.0), &profile));
    let hosted = HostedService {
        workload: "w".into(),
        pods: vec!["p1".into()],
        actor: Some(9),
        in_charge: true,
        view: View { profile, trend, ready: 2, ordered: 3 },
        upstream: Some(1.5),
        unseen: 0.75,
        counts_cpu: true,
    };
    let containers = vec![container];
    let usage = vec![Usage { key: Usage::key("p1", "app"), millicores: Some(900), kibibytes: Some(70_000) }];
    let report = Report {
        orders: 7,
        released: false,
        model: Some(9),
        specialists: Some(8),
        span_ms: 10_000,
        node,
        containers,
        latencies: vec![Latency { pod_uid: "p1".into(), micros: 1500 }],
        trial: Some(TrialScore { model: 10, forecasts: 11, loss: 1.0, current_loss: 2.0 }),
    };
    vec![
        Message::Report(report.clone()),
        Message::Online { agent_version: "0.1.0".into(), board: Some("Pi".into()) },
        Message::Offline,
        Message::Orders(Orders {
            sequence: 7,
            cpu_quota: Some(Millicores(3200)),
            memory_quota: Some(Bytes::mib(2048)),
            containers: vec![order],
            probes: vec![Probe { pod_uid: "p1".into(), address: ([10, 42, 0, 7], 8080).into(), path: "/".into() }],
            ceiling: Ceiling { celsius: Some(70.0), watts: Some(10.0) },
            retired: true,
        }),
        Message::Forecaster(vec![1, 2, 3]),
        Message::Specialists(Specialists { meta: vec![4], by_workload: vec![("w".into(), vec![5])] }),
        Message::Recall { seconds: 600 },
        Message::Backfill(vec![UsageSummary { age_ms: 5000, span_ms: 30_000, usage }]),
        Message::Candidate(vec![6]),
        Message::Relay(Relay { sequence: 12, services: vec![hosted] }),
        Message::Votes(vec![Vote {
            workload: "w".into(),
            sequence: 12,
            load: 0.5,
            served: 0.25,
            replicas: 1,
            desired: Some((9, 4)),
        }]),
        Message::Actor(vec![7]),
        Message::Survey(vec!["a:1".into()]),
        Message::Distances(vec![Distance { address: "a:1".into(), micros: Some(5) }]),
        Message::ShutDown,
        Message::CannotShutDown,
        Message::Details(Details {
            services: Some(Services { held: Bytes(1), code: Bytes(2) }),
            containers: vec![ContainerDetails {
                id: "c".into(),
                jvm: true,
                cache: CacheUse::Disposable,
                slowed: Some(Shortage::OwnQuota),
                offload: Some(OffloadDetails {
                    anonymous: Bytes(9),
                    out: Bytes(4),
                    compression: 0.25,
                    can_stay_out: Some(0.5),
                    watched_seconds: 5,
                    is_moving: true,
                }),
            }],
            briefing: 3,
            zram: Some(Ok(Zram { size: Bytes(8), stored: Bytes(4), compressed: Bytes(1), used: Bytes(2) })),
            measures_idle: true,
            outcomes: vec![Outcome {
                situation: Situation {
                    out: 0.25,
                    cold: Some(0.5),
                    known: 0.75,
                    work: 1.0,
                    last_return: 0.0,
                    jvm: true,
                },
                returned: 0.125,
            }],
            has_clock_alarm: true,
        }),
        Message::Briefing(Briefing {
            declared_cpu: DeclaredCpu(vec![DeclaredRequest {
                pod_uid: "p".into(),
                name: "a".into(),
                request: Millicores(100),
            }]),
            protection: Some(Protection { enforce: true, reserve: Some(Bytes(1)) }),
            memory: vec![PodMemory {
                pod_uid: "p".into(),
                priority: -1,
                is_system: true,
                is_spared: false,
                is_leaving: true,
                containers: vec![("a".into(), ContainerMemory { floor: Bytes(2), request: Bytes(3), usual: Bytes(4) })],
            }],
            guarded: vec![GuardedPod {
                pod_uid: "p".into(),
                usual_latency: Some(std::time::Duration::from_secs(5)),
                tolerated: 0.5,
                minds_throttling: true,
                cpu_limits: vec![("a".into(), Some(Millicores(6)))],
            }],
            offload: vec![OffloadOrder {
                pod_uid: "p".into(),
                name: "a".into(),
                known: 0.5,
                busy_cpu: Millicores(8),
                rests: true,
            }],
            offload_model: vec![9],
        }),
        Message::ShortReport(Names::default().shorten(report)),
        Message::ResendNames,
        Message::Interventions(vec![Intervention {
            number: 1,
            age_seconds: 2,
            pod_uid: "p".into(),
            container: "a".into(),
            measure: Measure::Ended(Danger::Stalling),
            is_advice: true,
            figures: MemoryFigures { held: Bytes(3), request: Bytes(4), usual: Bytes(5), spare: Bytes(6) },
        }]),
        Message::Journalled(7),
        Message::Connections(Connections {
            calls: vec![([10, 42, 0, 7].into(), ([10, 43, 0, 9], 80).into())],
            pods: vec![PodNetwork { pod_uid: "p".into(), listening: vec![81], bytes: 5 }],
        }),
        Message::ShutDownFor { seconds: 60 },
    ]
}

fn report_of(ids: &[&str]) -> Report {
    let Message::Report(report) = messages().remove(0) else { unreachable!() };
    let containers = ids.iter().map(|id| ContainerReport { id: id.to_string(), ..report.containers[0].clone() });
    Report { containers: containers.collect(), ..report }
}

#[test]
fn short_reports_expand_to_the_same_as_containers_come_and_go() {
    let (mut agent, mut learner) = (Names::default(), Names::default());
    // These two have the same checksum.
    let (one, other) = ("plumless", "buckeroo");
    for ids in [&["a", "b"][..], &["a", "b"], &["c", "a"], &[one, other], &[one, other], &[one], &[other], &[]] {
        assert_eq!(learner.expand(agent.shorten(report_of(ids))), Some(report_of(ids)));
    }
}

#[test]
fn a_name_is_sent_once_and_a_learner_that_missed_it_notices() {
    let (mut agent, id) = (Names::default(), "f".repeat(64));
    let [first, second] = [(); 2].map(|()| agent.shorten(report_of(&[&id])));
    assert_eq!(Names::default().expand(second.clone()), None);
    let [first, second] = [first, second].map(|short| Message::ShortReport(short).encode().len());
    assert_eq!(first - second, 73);
}

#[test]
fn version_1_messages_keep_their_bytes() {
    let sample: Vec<_> = include_str!("samples/wire-v1.hex").lines().collect();
    let hex = |bytes: Vec<u8>| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>();
    assert_eq!(messages().iter().map(|message| hex(message.encode())).collect::<Vec<_>>(), sample);
    for message in messages() {
        assert_eq!(Message::decode(message.channel(), &message.encode()), Ok(message));
    }
}

#[test]
fn each_kind_of_bad_payload_is_told_apart() {
    let offline = Message::Offline.encode();
    assert_eq!(Message::decode(Channel::Presence, &[]), Err(WireError::Malformed));
    assert_eq!(Message::decode(Channel::Presence, &[9, 2]), Err(WireError::UnknownVersion(9)));
    assert_eq!(Message::decode(Channel::Presence, &[1, 2, 0]), Err(WireError::Malformed));
    assert_eq!(Message::decode(Channel::Orders, &offline), Err(WireError::Malformed));
    assert_eq!(Message::decode(Channel::Reports, &vec![1; MAX_BYTES + 1]), Err(WireError::Oversized(MAX_BYTES + 1)));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_truncated_message_is_refused(which in 0..24usize, cut in any::<prop::sample::Index>()) {
        let message = &messages()[which];
        let bytes = message.encode();
        prop_assert!(Message::decode(message.channel(), &bytes[..cut.index(bytes.len())]).is_err());
    }
}

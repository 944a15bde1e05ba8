//! What is stored comes back, from this release and from every earlier one.
#![allow(clippy::unwrap_used)]

use serde_json::{Value, json};
use std::{path::PathBuf, time::Duration};
use tempfile::TempDir;
use trimtab_common::{
    remedy::{Action, Lesson, Meta, Squeeze, Teaching},
    units::{BitsPerSecond, Bytes, DAY, Millicores, Time},
};
use trimtab_engine::{
    cluster::{Attempt, Harm, WorkloadId},
    effect::{Baseline, Facts, Placed, Record, StoredModel},
    policy::Switch,
    resources::{Floor, PerResource, Quota, Resources},
    view::{
        Cause, Entry, Goal, Memo, Outcome, Plan, ReplicaHistory, Sample, SeriesKey, Step, Trend, Trial, WorkloadState,
    },
};
use trimtab_history::{Error, Reader, Writer, backup};
use trimtab_placement::{fleet, model::Model};
use trimtab_scaling::shadow::GraphModel;

fn key(name: &str) -> SeriesKey {
    let workload = WorkloadId { namespace: "shop".into(), kind: "DaemonSet".into(), name: name.into() };
    SeriesKey { workload, container: "app".into(), node_class: Some("4cpu-8Gi".into()) }
}

fn sample(name: &str, at: i64) -> (SeriesKey, Sample) {
    (key(name), Sample { at: Time(at), amounts: PerResource { cpu: Some(0.25), memory: (at > 60).then_some(5e7) } })
}

/// One of each kind with every field set, in the order of [`contents`].
fn records() -> Vec<Record> {
    let floor = |amount| Some(Floor { amount, until: Time(900) });
    let memo = Memo {
        images: vec!["app@sha256:1".into()],
        new_image_at: Some(Time(10)),
        tag: "app:1".into(),
        start_cpu: floor(5),
        rolled_back_for: Some("it slowed".into()),
        last_kill: Some(Time(20)),
        rolled_back_until: Some(Time(800)),
        limit_floors: PerResource { cpu: floor(1), memory: floor(2) },
        wanted_by_kills: floor(3),
        killed_at_start: true,
        kills: 4,
        known_kills: vec![("c1".into(), 4)],
        ..Memo::default()
    };
    let sizes = |n| {
        let (cpu, memory) = (Some(Millicores(n)), Some(Bytes::mib(n)));
        [("app".into(), Resources { cpu_request: cpu, cpu_limit: cpu, memory_request: memory, memory_limit: memory })]
            .into()
    };
    let causes = [
        Cause::Revert,
        Cause::Rescue,
        Cause::Rollback,
        Cause::Kill,
        Cause::Withdrawal,
        Cause::Start,
        Cause::Quota,
        Cause::Sizing,
        Cause::Admission,
    ];
    let outcomes = [Outcome::Pending, Outcome::Applied, Outcome::Failed("refused".into())].into_iter().cycle();
    let moved = Step::Move { uid: "u0".into(), from: "pi".into(), to: Some("jetson".into()) };
    let steps = [Step::Scale { from: 3, to: 2, original: None }, moved, Step::Evict, Step::Cap, Step::Uncap];
    let entries = causes.into_iter().zip(outcomes).zip(1..).map(|((cause, outcome), id)| {
        let (workload, pod, pod_uid, reason) = (key("logs").workload, "logs-x".into(), "u1".into(), "why".into());
        Record::Entry(Entry {
            id,
            at: Time(100),
            workload,
            pod,
            pod_uid,
            cause,
            reason,
            from: sizes(500),
            to: sizes(100),
            outcome,
            step: steps.get(id as usize - 1).cloned(),
            reapplied: id == 1,
        })
    });
    let baseline =
        Baseline { policy_uid: "p".into(), node: "pi".into(), usage: PerResource { cpu: Some(7), memory: None } };
    let model = trimtab_common::forecast::Forecaster::from_bytes(include_bytes!("samples/forecaster-v1.ttm")).unwrap();
    let squeeze = Squeeze { replicas: 2, cpu: [1.0, 0.5], memory: [64.0; 2], latency: [0.25; 2], held: Some(0.75) };
    let state = |name, goal| {
        let action = Action::ScaleDown;
        let lessons = [Teaching::Outcome(2.0), Teaching::Best(0.5)].into_iter().cycle().zip(Action::ALL);
        let state = WorkloadState {
            calls: Vec::new(),
            runs: Vec::new(),
            plan: Some(Plan {
                goal,
                at: Time(1),
                squeeze,
                action,
                reason: "why".into(),
                replicas: Some(1),
                sizes: sizes(9),
                in_force: true,
            }),
            baselines: PerResource { cpu: Some(("p".into(), 1000)), memory: None },
            latency: Some(0.25),
            harm: Some(Harm {
                at: Time(2),
                what: "it slowed".into(),
                increase: Some(0.5),
                tried: vec![Attempt {
                    action,
                    share: 0.5,
                    quotas: PerResource { cpu: Some(Quota::Limit(7)), memory: None },
                }],
                high_priority: true,
            }),
            trial: Some(Trial { at: Time(3), squeeze, action }),
            lessons: lessons.map(|(teaching, action)| (Time(4), Lesson { squeeze, action, teaching })).collect(),
        };
        Record::WorkloadState(key(name).workload, state.into())
    };
    let rest = [
        state("a", Goal::Workload(PerResource { cpu: Some(Quota::OfUsage(0.5)), memory: Some(Quota::Limit(7)) })),
        state(
            "b",
            Goal::Node { name: "pi".into(), quota: PerResource { cpu: Some(Quota::OfCapacity(0.5)), memory: None } },
        ),
        Record::Meta(Meta::from_bytes(include_bytes!("samples/meta-v1.ttm")).unwrap().into()),
        Record::Memo(key("logs"), memo),
        Record::Samples(vec![sample("logs", 60), sample("logs", 120)]),
        Record::Baselines(vec![baseline]),
        Record::GraphModel(
            "shop/web".into(),
            Some(GraphModel { shape: "maddpg a b<0".into(), reach: vec![1.0, 2.0], file: vec![1, 2] }),
        ),
        Record::Model(StoredModel { model, checked: Time(50) }),
        Record::Node(
            "pi".into(),
            Some(Facts {
                version: Some("0.1.0".into()),
                board: Some("Pi 4".into()),
                silent_since: Some(Time(70)),
                switch: None,
                ..Facts::default()
            }),
        ),
    ];
    entries.chain(rest).collect()
}

/// Those, and what version 2 added.
fn records_2() -> Vec<Record> {
    let demand = fleet::Amounts { cpu: Millicores(1), memory: Bytes(2), bandwidth: BitsPerSecond(3) };
    let [soft, hard, latency] = [4, 5, 6].map(|count| Some(Duration::from_millis(count)));
    let asked = fleet::Pod { demand, intent: fleet::Intent { soft, hard } };
    let placed = Placed {
        at: Time(80),
        workload: key("a").workload,
        pod: "a-1".into(),
        node: "pi".into(),
        site: "s".into(),
        latency,
        asked,
    };
    let model = Model::from_bytes(include_bytes!("../../placement/tests/samples/placement-v1.ttm")).unwrap();
    let switch = Some(Switch::WakeOnLan { mac: [1; 6], to: "192.0.2.255:9".parse().unwrap() });
    let [usage, forecast, request, limit] =
        [1.0, 3.0, 5.0, 7.0].map(|cpu| PerResource { cpu: Some(cpu), memory: Some(cpu + 1.0) });
    let trends =
        Record::Trends(Time(900), vec![(key("logs"), Trend { usage, forecast, request, limit, latency: Some(9.0) })]);
    let mut replicas = ReplicaHistory::default();
    (replicas.replicas, replicas.requests) = (vec![0, 3], PerResource { cpu: 4, memory: 5 });
    let (node, replicas) = (
        Record::Node("quiet".into(), Some(Facts { switch, ..Facts::default() })),
        Record::ReplicaHistory(key("a").workload, Some(replicas)),
    );
    [records(), vec![node, Record::Placed(placed.into()), Record::PlacementModel(model.into()), replicas, trends]]
        .concat()
}

struct Database(PathBuf, TempDir);

fn database(sql: &str) -> Database {
    let folder = TempDir::new().unwrap();
    let path = folder.path().join("trimtab.db");
    rusqlite::Connection::open(&path).unwrap().execute_batch(sql).unwrap();
    Database(path, folder)
}

fn contents(database: &Database) -> Vec<Record> {
    let (reader, mut samples) = (Reader::open(&database.0).unwrap(), Vec::new());
    reader.samples(|key, sample| samples.push((key.clone(), sample))).unwrap();
    let (restored, chart) =
        (reader.restore().unwrap(), reader.chart(&key("logs"), Time(1000), 2 * DAY, Duration::from_secs(60)).unwrap());
    let entries = restored.entries.into_iter().map(Record::Entry);
    let memos = restored.memos.into_iter().map(|(key, memo)| Record::Memo(key, memo));
    let rest = [Record::Samples(samples), Record::Baselines(restored.baselines)];
    let states = restored.workloads.into_iter().map(|(id, state)| Record::WorkloadState(id, state.into()));
    entries
        .chain(states)
        .chain(restored.meta.map(|meta| Record::Meta(meta.into())))
        .chain(memos)
        .chain(rest)
        .chain(restored.graph_models.into_iter().map(|(key, model)| Record::GraphModel(key, Some(model))))
        .chain(restored.model.map(Record::Model))
        .chain(restored.nodes.into_iter().map(|(name, facts)| Record::Node(name, Some(facts))))
        .chain(reader.placements(9).unwrap().into_iter().map(|placed| Record::Placed(placed.into())))
        .chain(restored.placement.map(|model| Record::PlacementModel(model.into())))
        .chain(restored.replica_histories.into_iter().map(|(id, replicas)| Record::ReplicaHistory(id, Some(replicas))))
        .chain(
            chart
                .into_iter()
                .filter(|(_, it)| it.latency.is_some())
                .map(|(at, it)| Record::Trends(at, vec![(key("logs"), it)])),
        )
        .collect()
}

#[test]
fn what_is_stored_comes_back_even_if_the_writer_never_closed() {
    let database = database("");
    let mut writer = Writer::open(&database.0).unwrap();
    writer.store(&records_2()).unwrap();
    assert_eq!(contents(&database), records_2());
}

/// What these later samples add to that of version 1.
fn later_database(sql: &[&str]) -> Database {
    let database = database(&[include_str!("samples/v1.sql"), &sql.concat()].concat());
    let file = include_bytes!("../../placement/tests/samples/placement-v1.ttm").as_slice();
    let connection = rusqlite::Connection::open(&database.0).unwrap();
    connection.execute("INSERT INTO models VALUES ('placement', ?, 0)", [file]).unwrap();
    database
}

#[test]
fn databases_of_versions_2_and_3_open_whole() {
    let samples = [include_str!("samples/v2.sql"), include_str!("samples/v3.sql")];
    for database in [later_database(&samples[..1]), later_database(&samples)] {
        drop(Writer::open(&database.0).unwrap());
        assert_eq!(contents(&database), records_2());
    }
}

#[test]
fn a_damaged_row_is_named_and_costs_only_itself_also_in_a_backup() {
    let damage = [
        ("nodes", "facts = 'x' WHERE name = 'pi'"),
        ("standings", "workload = x'ff' WHERE rowid = 1"),
        ("rhythms", "rhythm = 7"),
        ("graph_models", "model = '{}'"),
        ("journal", "entry = '{}' WHERE id = 2"),
        ("models", "file = 'x' WHERE name = 'meta'"),
        ("baselines", "baselines = ''"),
        ("series", "memo = 'x'"),
    ];
    for (table, change) in damage {
        let database = database("");
        Writer::open(&database.0).unwrap().store(&records_2()).unwrap();
        let connection = rusqlite::Connection::open(&database.0).unwrap();
        connection.execute(&format!("UPDATE {table} SET {change}"), []).unwrap();
        drop(connection);

        let file = database.0.with_extension("upload");
        backup::copy(&database.0, &file).unwrap();
        backup::stage(&file, &database.0).unwrap();
        drop(Writer::open(&database.0).unwrap());

        let (reader, kept) = (Reader::open(&database.0).unwrap(), contents(&database));
        reader.restore().unwrap();
        assert!(reader.damage()[0].starts_with(&format!("table {table}, rowid ")), "{:?}", reader.damage());
        assert_eq!(records_2().iter().filter(|record| !kept.contains(record)).count(), 1, "{table}");
    }
}

#[test]
fn a_start_notices_an_emptied_database_and_clears_away_a_killed_backup() {
    let database = database("");
    let (_, partial) = backup::partial_file(&database.0).unwrap().keep().unwrap();
    assert!(Writer::open(&database.0).unwrap().was_emptied);
    assert!(!partial.exists());

    assert!(!Writer::open(&database.0).unwrap().was_emptied);
    assert!(!Writer::open(&database.0.with_file_name("new.db")).unwrap().was_emptied);
}

#[test]
fn resizes_do_not_crowd_other_changes_out_of_a_start() {
    let (database, Record::Entry(scaling)) = (database(""), records().remove(0)) else { unreachable!() };
    let resizes = (2..10_010).map(|id| Entry { id, step: None, ..scaling.clone() });
    let entries: Vec<_> = resizes.chain([scaling.clone()]).map(Record::Entry).collect();
    Writer::open(&database.0).unwrap().store(&entries).unwrap();

    let restored = Reader::open(&database.0).unwrap().restore().unwrap().entries;
    assert_eq!((&restored[0], restored.len()), (&scaling, 10_001));
}

#[test]
fn an_export_has_only_the_chosen_series_and_their_times() {
    let database = database("");
    let samples = vec![sample("a", 60), sample("b", 120), sample("c", 180), sample("a", 240)];
    Writer::open(&database.0).unwrap().store(&[Record::Samples(samples)]).unwrap();

    let (reader, mut text) = (Reader::open(&database.0).unwrap(), Vec::new());
    reader.export(&reader.select(|key| key.workload.name != "b", 9, Time(300)).unwrap(), &mut text).unwrap();
    let trace = |a: [Option<f64>; 3], c: [Option<f64>; 3]| {
        let columns =
            [("a", a), ("c", c)].map(|(name, values)| json!({"name": key(name).to_string(), "values": values}));
        json!({"times": [60, 180, 240], "columns": columns})
    };
    let cpu = trace([Some(0.25), None, Some(0.25)], [None, Some(0.25), None]);
    let memory = trace([None, None, Some(5e7)], [None, Some(5e7), None]);
    assert_eq!(serde_json::from_slice::<Value>(&text).unwrap(), json!({"left_out": 0, "cpu": cpu, "memory": memory}));
}

#[test]
fn a_version_1_database_opens_whole() {
    let database = database(include_str!("samples/v1.sql"));
    drop(Writer::open(&database.0).unwrap());
    assert_eq!(contents(&database), records());
}

#[test]
fn an_expired_series_leaves_no_sample_for_the_one_that_takes_its_number() {
    let database = database("");
    let records = [
        Record::Samples(vec![sample("kept", 60), sample("kept", 120), sample("gone", 120)]),
        Record::Expiry { now: Time(120), retention: Duration::from_secs(20), series: vec![key("gone")] },
        Record::Samples(vec![sample("new", 180)]),
    ];
    let mut writer = Writer::open(&database.0).unwrap();
    writer.store(&records[..1]).unwrap();
    writer.store(&records[1..]).unwrap();
    assert!(contents(&database).contains(&Record::Samples(vec![sample("kept", 120), sample("new", 180)])));
}

#[test]
fn a_newer_or_foreign_database_and_a_second_learner_are_refused() {
    let open = |sql: &str| Writer::open(&database(sql).0).err();
    assert!(matches!(open("CREATE TABLE notes (text)"), Some(Error::Foreign)));
    assert!(matches!(open("PRAGMA user_version = 99"), Some(Error::TooNew { found: 99, .. })));
    let database = database("");
    let _first = Writer::open(&database.0).unwrap();
    assert!(matches!(Writer::open(&database.0), Err(Error::Locked(_))));
}

#[test]
fn a_step_that_is_stored_twice_is_one_sample_with_the_higher_amounts() {
    let database = database("");
    let step =
        |cpu, memory| Record::Samples(vec![(key("a"), Sample { at: Time(60), amounts: PerResource { cpu, memory } })]);
    Writer::open(&database.0)
        .unwrap()
        .store(&[step(Some(2.0), None), step(Some(1.0), Some(5.0)), step(None, Some(4.0))])
        .unwrap();
    assert!(contents(&database).contains(&step(Some(2.0), Some(5.0))));
}

#[test]
fn a_backup_comes_back_whole_and_a_cut_or_foreign_one_changes_nothing() {
    let (source, target) = (database(""), database(""));
    let mut writer = Writer::open(&source.0).unwrap();
    writer.store(&records()).unwrap();
    Writer::open(&target.0).unwrap().store(&[Record::Samples(vec![sample("old", 60)])]).unwrap();
    let (before, file) = (contents(&target), target.0.with_extension("upload"));
    backup::copy(&source.0, &file).unwrap();
    backup::add_authority(&file, "secret").unwrap();
    assert_eq!(backup::inspect(&file).unwrap().as_deref(), Some("secret"));

    let whole = std::fs::read(&file).unwrap();
    for (bytes, is_whole) in [(&whole[..whole.len() / 2], false), (b"", false), (b"time,cpu\n", false), (&whole, true)]
    {
        std::fs::write(&file, bytes).unwrap();
        assert_eq!(backup::stage(&file, &target.0).is_ok(), is_whole);
        drop(Writer::open(&target.0).unwrap());
        assert_eq!(contents(&target), if is_whole { records() } else { before.clone() });
    }
    assert_eq!(backup::inspect(&target.0).unwrap(), None);
    assert_eq!(contents(&Database(target.0.with_extension("replaced"), target.1)), before);
}

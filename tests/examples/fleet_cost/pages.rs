//! How long each page of the dashboard takes, and what it weighs with all that it loads.

use std::{process::Command, time::Instant};
use trimtab_e2e::{http::Api, lab::Lab, stdout};

const LOADS: usize = 15;

/// Beside the running learner, which would only take longer to start on it. The journal is filled to its bound.
fn add_history(lab: &Lab, days: usize) {
    let every = |step: usize| format!("(unixepoch() / {step} - {0} + value) * {step}, id", days * 86_400 / step);
    let times = |step: usize| format!("FROM generate_series(0, {}) CROSS JOIN series", days * 86_400 / step - 1);
    let used = "0.035 + abs(random() % 20) / 1e3, 52e6 + abs(random() % 1e6)";
    let script = format!(
        "PRAGMA synchronous = OFF;
         INSERT OR IGNORE INTO samples SELECT {}, {used} {};
         INSERT OR IGNORE INTO trends SELECT {}, {used}, {used}, 0.2, 134e6, NULL, 268e6, 0.02 {};
         INSERT OR IGNORE INTO journal SELECT value * 10000 + id, json_object('id', value * 10000 + id, 'at', unixepoch() - 86400, 'workload', key -> 'workload',
           'pod', 'p', 'pod_uid', 'u', 'cause', 'sizing', 'reason', 'the forecast calls for it', 'outcome', json('{{\"state\": \"applied\"}}'), 'reapplied', json('false'),
           'from', json('{{\"app\": {{\"cpu_request\": 200}}}}'), 'to', json('{{\"app\": {{\"cpu_request\": 60}}}}')) FROM generate_series(1, 20) CROSS JOIN series;
         PRAGMA wal_checkpoint(TRUNCATE)",
        every(300), times(300), every(900), times(900)
    );
    let database = lab.data.path().join("trimtab.db");
    stdout(Command::new("sqlite3").args(["-cmd", ".timeout 60000"]).arg(&database).arg(script));
    println!("the database has {:.1} GB", database.metadata().unwrap().len() as f64 / 1e9);
}

/// `route` gets the number of the load, so that each can ask for something else.
fn time(name: &str, api: &Api, route: impl Fn(usize) -> String) {
    let load = |number| {
        let (began, answer) = (Instant::now(), api.get(&route(number)));
        assert_eq!(answer.status, 200, "{}", answer.text);
        (began.elapsed(), answer.text)
    };
    let mut loads: Vec<_> = (0..LOADS).map(load).collect();
    loads.sort();
    let (page, slowest) = (&loads[LOADS / 2], loads[LOADS - 1].0);
    let assets = page.1.split('"').filter(|part| part.starts_with("/assets/")).map(|asset| api.get(asset).text.len());
    println!("{name:<28} {:>8.0?} {slowest:>8.0?} {:>6} kB", page.0, (page.1.len() + assets.sum::<usize>()) / 1000);
}

pub fn measure(lab: &Lab, api_server: &Api, days: usize) {
    add_history(lab, days);
    let (api, namespace) = (lab.api(), &lab.namespace);
    println!("{:<28} {:>8} {:>8} {:>9}", "PAGE", "MEDIAN", "SLOWEST", "WEIGHT");
    for page in ["/", "/workloads", "/nodes", "/policies", "/graphs", "/power", "/models", "/journal"] {
        time(page, &api, |_| page.into());
    }
    for hours in [24, 720] {
        time(&format!("a workload, {hours} h"), &api, |n| {
            format!("/workloads/{namespace}/Deployment/app-{}-3?hours={hours}", 7 * n)
        });
    }
    time("a preview of them all", &api, |_| format!("/policies/draft?namespace={namespace}&resize=true&enforce=true"));
    time("the API server's list of them", api_server, |_| {
        format!("/apis/apps/v1/namespaces/{namespace}/deployments?limit=0")
    });
}

use std::time::Duration;
use trimtab_common::units::{BitsPerSecond, Bytes, DAY, HOUR, Millicores};
use trimtab_scenario::{Dedication, MOST_BYTES, MOST_PERIODS, Scenario, quantity};

const FULL: &str = "\
sites: [{name: plant, tenant: acme, latency: 6ms}, {name: far, hidden: true}]
periods: [{name: day, hours: 16}, {name: night, hours: 7.5}]
tenants: [{name: acme, cpu: 3}]
nodes:
  - {name: pi-1, cpu: 4, memory: 8Gi, watts: 6, price: 0.02, bandwidth: 1G, site: plant, dedicatedTo: acme}
  - {name: 1.10, cpu: 4, memory: 8Gi, site: far, dedicatedTo: {night: acme}}
pods:
  - {name: web-0, cpu: 500m, memory: 512Mi, tenant: acme, latency: {soft: 10ms, hard: 30ms},
     periods: [day], shared: false, movable: true}
  - {name: no, cpu: 1, memory: 1G, duration: 2h, nodes: [1.10]}
";

#[test]
fn every_field_is_read() {
    let it = Scenario::parse(FULL).unwrap();
    let (pi, web, job) = (&it.nodes[0], &it.pods[0], &it.pods[1]);
    assert_eq!(it.site_of(pi).unwrap().latency, Some(Duration::from_millis(6)));
    assert_eq!((it.is_hidden(pi), it.is_hidden(&it.nodes[1])), (false, true));
    assert_eq!((it.periods[1].length, it.tenants[0].cpu), (HOUR * 15 / 2, Some(Millicores(3000))));
    assert_eq!((pi.cpu, pi.memory, pi.watts, pi.price), (Millicores(4000), Bytes::mib(8192), Some(6.0), Some(0.02)));
    assert_eq!((pi.bandwidth, pi.dedicated_to.during(1)), (Some(BitsPerSecond(1_000_000_000)), Some("acme")));
    assert_eq!(it.nodes[1].dedicated_to, Dedication::ByPeriod(vec![(1, "acme".into())]));
    assert_eq!((web.cpu, web.latency.hard), (Millicores(500), Some(Duration::from_millis(30))));
    assert_eq!((&web.periods, web.shared, web.movable), (&Some(vec![0]), false, true));
    assert_eq!((&job.periods, job.shared, job.movable), (&None, true, false));
    assert_eq!((job.name.as_str(), job.duration, &job.nodes), ("no", Some(2 * HOUR), &Some(vec![1])));
}

#[test]
fn json_with_only_what_is_required_is_enough() {
    let it = Scenario::parse(r#"{"nodes":[{"name":"a","cpu":2,"memory":1073741824,"site":"shed"}]}"#).unwrap();
    assert_eq!((it.nodes[0].memory, it.periods[0].length), (Bytes::mib(1024), DAY));
    assert_eq!(it.site_of(&it.nodes[0]).unwrap().name, "shed");
}

#[test]
fn spelling_does_not_change_the_meaning() {
    let spellings = [("\n", "\r\n"), ("512Mi", "512 MiB"), ("6ms", "6 ms"), ("500m", "0.5"), ("7.5", "7h 30m")];
    let respelled = spellings.iter().fold(format!("\u{feff}---\n{FULL}"), |text, (old, new)| text.replace(old, new));
    assert_eq!(Scenario::parse(&respelled).unwrap(), Scenario::parse(FULL).unwrap());
    for text in ["100M", "100Mbps", "100 Mbit/s", "100 Mb/s", "12.5 MB/s", "0.1G", "1e8", "100mbps"] {
        assert_eq!(quantity::bandwidth(text), Ok(BitsPerSecond(100_000_000)), "{text}");
    }
    for text in ["1.5ms", "1500us", "1500 µs", "0.0015s"] {
        assert_eq!(quantity::duration(text), Ok(Duration::from_micros(1500)), "{text}");
    }
}

#[test]
fn a_fault_is_named_with_its_place() {
    for (old, new, words) in [
        ("watts", "wats", &["wats", "line 5"][..]),
        ("name: no", "name: web-0", &["line 10: pod `web-0`", "line 8 has the same name"]),
        ("[day]", "[noon]", &["pod `web-0`", "`noon` is not among the periods"]),
        ("{night: acme}", "{noon: acme}", &["line 6", "dedicatedTo: `noon`"]),
        ("site: far", "site: moon", &["node `1.10`", "`moon` is not among the sites"]),
        ("watts: 6", "watts: -6", &["node `pi-1`: watts: `-6` is negative"]),
        ("price: 0.02", "price: .nan", &["price", "finite"]),
        ("hours: 16", "hours: 1e999", &["period `day`: hours", "finite"]),
        ("hours: 16", "hours: 0", &["period `day`", "at least a second"]),
        ("soft: 10ms", "soft: 1s", &["pod `web-0`", "above hard"]),
        ("latency: 6ms", "latency: 6", &["site `plant`: latency: `6` needs a unit"]),
        ("memory: 512Mi", "memory: 512", &["memory: `512` needs a unit"]),
        ("memory: 512Mi", "memory: 512m", &["memory: `512m` has a unit"]),
        ("bandwidth: 1G", "bandwidth: 100", &["bandwidth: `100` needs a unit"]),
        ("cpu: 500m, ", "", &["pod `web-0`: cpu is missing"]),
        ("cpu: 500m", "cpu: 1e30", &["100,000 cores"]),
    ] {
        let message = Scenario::parse(&FULL.replace(old, new)).unwrap_err().to_string();
        assert!(words.iter().all(|word| message.contains(word)), "{new}: {message}");
    }
}

#[test]
fn what_is_empty_or_too_large_is_refused() {
    let periods: String = (0..=MOST_PERIODS).map(|it| format!("- name: p{it}\n")).collect();
    for (text, cause) in [
        ("# nothing\n".to_owned(), "empty"),
        ("pods: []".to_owned(), "no nodes"),
        (format!("{FULL}---\n{FULL}"), "2 documents"),
        (format!("periods:\n{periods}"), "1001 periods"),
        (" ".repeat(MOST_BYTES + 1), "32 MiB"),
    ] {
        let message = Scenario::parse(&text).unwrap_err().to_string();
        assert!(message.contains(cause), "{message}");
    }
}

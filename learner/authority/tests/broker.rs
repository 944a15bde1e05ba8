//! What a real Mosquitto lets each certificate do, with the chart's configuration and the authority's files.
#![allow(clippy::unwrap_used)]

use std::{fs, process::Output};
use trimtab_authority::Authority;
use trimtab_common::units::Time;
use trimtab_e2e::{Broker, Process, eventually};
use trimtab_link::tls::Identity;

const FAR: Time = Time(4_000_000_000);

fn authority() -> Authority {
    Authority::create(&"home".parse().unwrap()).unwrap()
}

fn hand_out(broker: &Broker, who: &str, identity: Identity) {
    fs::write(broker.files().join(format!("{who}.pem")), identity.certificate + &identity.key).unwrap();
}

fn fleet() -> (Authority, Broker) {
    let (authority, mut broker) = (authority(), Broker::secured());
    broker.restart_with(authority.broker_files().unwrap());
    hand_out(&broker, "learner", authority.learner().unwrap());
    ["pi", "nano"].into_iter().for_each(|node| hand_out(&broker, node, authority.node(node, FAR).unwrap()));
    (authority, broker)
}

fn publish(broker: &Broker, who: &str, topic: &str) -> Output {
    broker
        .client("mosquitto_pub", who, &format!("trimtab/{topic}"))
        .args(["-q", "1", "-r", "-m", who])
        .output()
        .unwrap()
}

/// What is retained, as far as `who` may see it, as topic and sender.
fn seen_by(broker: &Broker, who: &str) -> Vec<String> {
    let output = broker.client("mosquitto_sub", who, "trimtab/#").args(["-v", "-W", "2"]).output().unwrap();
    let mut lines: Vec<_> =
        String::from_utf8(output.stdout).unwrap().lines().map(|line| line.replace("trimtab/", "")).collect();
    lines.sort();
    lines
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_node_reports_only_as_itself_reads_only_its_own_orders_and_gives_none() {
    let (_, broker) = fleet();
    for node in ["pi", "nano"] {
        publish(&broker, "learner", &format!("home.{node}/orders"));
        for channel in ["reports", "presence", "orders", "model", "specialists", "requests"] {
            publish(&broker, "pi", &format!("home.{node}/{channel}"));
        }
    }
    let all = ["home.nano/orders learner", "home.pi/orders learner", "home.pi/presence pi", "home.pi/reports pi"];
    assert_eq!(seen_by(&broker, "learner"), all);
    assert_eq!(seen_by(&broker, "pi"), ["home.pi/orders learner"]);
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_node_cannot_take_over_the_session_of_another() {
    let (_, broker) = fleet();
    let nano =
        Process::start(broker.client("mosquitto_sub", "nano", "trimtab/home.nano/orders").args(["-i", "home.nano"]));
    let log = || broker.process.as_ref().unwrap().log();
    eventually(log, |log| log.contains("as home.nano"));
    broker
        .client("mosquitto_pub", "pi", "trimtab/home.pi/reports")
        .args(["-i", "home.nano", "-m", "x"])
        .output()
        .unwrap();
    publish(&broker, "learner", "home.nano/orders");
    eventually(|| nano.log(), |heard| heard.contains("learner"));
    assert_eq!(log().matches("as home.nano").count(), 1, "{}", log());
}

#[test]
#[ignore = "needs Mosquitto"]
fn a_missing_foreign_expired_or_revoked_certificate_is_refused() {
    let (mut ours, mut broker) = fleet();
    hand_out(&broker, "foreign", authority().node("pi", FAR).unwrap());
    hand_out(&broker, "expired", ours.node("nano", Time(1_000_000_000)).unwrap());
    let is_let_in = |broker: &Broker, who| publish(broker, who, "home.pi/reports").status.success();
    assert!(is_let_in(&broker, "pi"));

    ours.revoke("pi");
    ours.admit("pi");
    hand_out(&broker, "admitted", ours.node("pi", FAR).unwrap());
    broker.restart_with(ours.broker_files().unwrap());
    for who in ["nobody", "foreign", "expired", "pi", "nano", "admitted"] {
        assert_eq!(is_let_in(&broker, who), matches!(who, "nano" | "admitted"), "{who}");
    }
}

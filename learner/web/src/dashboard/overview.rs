//! What needs attention, and then what is saved.

use super::{
    frame::{self, Page},
    session::Visitor,
    words::{self, both, cores, count},
};
use crate::Question;
use maud::{Markup, html};
use trimtab_common::units::Bytes;
use trimtab_engine::{
    policy::Phase,
    report::{Capacity, Loss, Offloaded, Status, Totals},
};

const SHOWN: usize = 12;
const HOURS_IN_A_MONTH: f64 = 730.0;

fn attention(status: &Status, capacity: &Capacity) -> Markup {
    let doomed = status.nodes.iter().filter_map(|node| Some((node, node.out_of_memory_in?))).map(|(node, seconds)| {
        let when = if seconds == 0 { "is out of memory".into() } else { format!("runs out of memory in about {}", words::span(seconds)) };
        html! { li.bad { a href="/nodes" { (node.name) } " " (when) "; " (words::or_dash(node.first_to_die.as_ref())) " would die first." } }
    });
    let loss = capacity.loss.iter().filter(|_| status.nodes.len() > 1).map(|Loss { node, without_room, tied }| {
        html! { li.bad[*without_room > 0] { "If " (node) " were lost, " (count(*without_room, "pod")) " would find no room, and " (tied) " could run nowhere else." } }
    });
    let policies = status
        .policies
        .iter()
        .filter(|it| it.conflict.is_some() || it.unmet.is_some() || it.phase == Phase::Conflicting)
        .map(|it| {
            html! { li { a href="/policies" { "Policy " (it.name) } ": " (it.unmet.as_ref().unwrap_or(&it.reason)) } }
        });
    let risks = status.risks.iter().filter(|risk| !risk.text.ends_with("would die first")).map(|risk| {
        html! { li { @match &risk.workload { Some(id) => (words::workload(id)), None => a href="/nodes" { (risk.subject) } } ": " (risk.text) } }
    });
    let all: Vec<_> = doomed.chain(loss).chain(policies).chain(risks).collect();
    html! {
        h2 { "Needs attention" }
        @if all.is_empty() { p.notice.good { "Nothing does." } } @else { ul.findings { @for item in all.iter().take(SHOWN) { (item) } } }
        @if all.len() > SHOWN { p.quiet { (all.len() - SHOWN) " more are in " code { "trimtab status" } "." } }
        @if status.nodes.len() == 1 { p.quiet { "There is one node, so nothing would outlast its loss." } }
        @else if capacity.loss.is_none() && !status.nodes.is_empty() { p.quiet { "Everything would still fit with one node lost." } }
    }
}

fn bars(title: &str, status: &Status, capacity: &Capacity, of: fn(Totals) -> f64, show: fn(f64) -> String) -> Markup {
    let reserved = status.reserved;
    let rows = [
        ("Declared", reserved.declared),
        ("Reserved now", reserved.now),
        ("Advised", reserved.advised),
        ("If enforced now", reserved.if_enforced),
        ("Used", capacity.used),
    ];
    let most =
        rows.iter().map(|(_, totals)| of(*totals)).fold(of(capacity.allocatable), f64::max).max(f64::MIN_POSITIVE);
    html! {
        .card {
            h3 { (title) " " span.quiet { "of " (show(of(capacity.allocatable))) } }
            .bars { @for (index, (label, totals)) in rows.into_iter().enumerate() {
                span { (label) }
                svg height="14" aria-hidden="true" {
                    rect.track width="100%" height="14" rx="3" {}
                    rect class={ "bar-" (index) } width={ (format!("{:.1}%", 100.0 * of(totals) / most)) } height="14" rx="3" {}
                }
                span.number { (show(of(totals))) }
            } }
        }
    }
}

fn freed(title: &str, from: Totals, to: Totals, capacity: &Capacity) -> Markup {
    let freed = Totals { cpu: (from.cpu - to.cpu).max(0.0), memory: from.memory - to.memory };
    let whole = capacity.allocatable;
    let share = (freed.cpu / whole.cpu.max(1e-9) + freed.memory.0 as f64 / whole.memory.0.max(1) as f64) / 2.0;
    let money =
        capacity.price_per_hour.map(|price| format!("{:.2} a month at their prices", share * price * HOURS_IN_A_MONTH));
    let worth: Vec<_> =
        money.into_iter().chain(capacity.watts.map(|watts| format!("{:.1} W", share * watts))).collect();
    html! {
        .card {
            h3 { (title) }
            p.figure { (both(freed)) }
            p.quiet { (format!("{:.0}%", 100.0 * share)) " of the nodes" @if !worth.is_empty() { ", worth " (worth.join(" and ")) " once nodes are switched off or put to other use" } "." }
        }
    }
}

/// Unlike a reservation, this is memory that is no longer in use.
fn ram(offload: Offloaded) -> Markup {
    html! { @if let Some(sentence) = offload.sentence() {
        .card { h3 { "RAM really freed" } p.figure { (offload.freed) } p.quiet { (sentence.replace('`', "")) } }
    } }
}

pub async fn page(visitor: Visitor) -> Page {
    let (status, capacity) = (visitor.ask(Question::Status).await?, visitor.ask(Question::Capacity).await?);
    let content = html! { #overview data-live {
        (attention(&status, &capacity))
        h2 { "Reserved against used" }
        @if status.pods == 0 { (frame::empty(html! { "There are no pods yet." })) } @else {
            .cards {
                (bars("CPU", &status, &capacity, |it| it.cpu, cores))
                (bars("Memory", &status, &capacity, |it| it.memory.0 as f64, |bytes| Bytes(bytes as u64).to_string()))
                (freed("Freed so far", status.reserved.declared, status.reserved.now, &capacity))
                (freed("Could still be freed", status.reserved.now, status.reserved.advised, &capacity))
                (ram(status.offload))
            }
            p { (status.managed_pods) " of " (count(status.pods, "pod")) " on " (count(status.nodes.len(), "node")) " are managed. " a href="/workloads" { "See where most could be freed" } "." }
            @if let Some(power) = &status.power { p { a href="/power" { "Power" } ": " (power.status.reason) "." } }
        }
    } };
    visitor.page("Overview", "Overview", content)
}

//! Service graphs: their replicas, and how their models fare in shadow.

use super::{
    frame::{self, Page},
    session::Visitor,
    words::{self, count, or_dash},
};
use crate::Question;
use axum::extract::Query;
use maud::{Markup, html};
use serde::Deserialize;
use trimtab_engine::report::{GraphStatus, ServiceStatus};

const BOX: (usize, usize) = (150, 52);
const PITCH: (usize, usize) = (210, 70);

/// Each service's corner: a column to the right of its furthest caller.
fn layout(services: &[ServiceStatus]) -> Vec<(usize, usize)> {
    let mut depths = vec![0; services.len()];
    for (caller, service) in (0..services.len()).flat_map(|_| services.iter().enumerate()) {
        let callees = services.iter().enumerate().filter(|(_, it)| service.calls.contains(&it.name));
        callees.for_each(|(callee, _)| depths[callee] = depths[callee].max(depths[caller] + 1));
    }
    let corner = |(at, depth): (usize, &usize)| {
        (2 + depth * PITCH.0, 2 + depths[..at].iter().filter(|it| *it == depth).count() * PITCH.1)
    };
    depths.iter().enumerate().map(corner).collect()
}

fn picture(services: &[ServiceStatus]) -> Markup {
    let corners = layout(services);
    let (width, height) =
        corners.iter().fold((0, 0), |most, (x, y)| (most.0.max(x + BOX.0 + 2), most.1.max(y + BOX.1 + 2)));
    let placed = || services.iter().zip(corners.iter().copied());
    html! { .table role="region" aria-label="Who calls whom" tabindex="0" {
        svg.graph width=(width) height=(height) aria-hidden="true" {
            @for (caller, (x, y)) in placed() { @for (_, (to_x, to_y)) in placed().filter(|(it, _)| caller.calls.contains(&it.name)) {
                @let (x, y, to_y) = (x + BOX.0, y + BOX.1 / 2, to_y + BOX.1 / 2);
                path d=(format!("M{x} {y}C{0} {y} {0} {to_y} {to_x} {to_y}m-7 -4l7 4l-7 4", (x + to_x) / 2)) {}
            } }
            @for (service, (x, y)) in placed() {
                rect x=(x) y=(y) width=(BOX.0) height=(BOX.1) rx="6" {}
                text.name x=(x + 10) y=(y + 21) { (format!("{:.17}", service.name)) }
                text x=(x + 10) y=(y + 40) { (count(service.replicas as usize, "replica")) @if service.wanted != service.replicas { ", " (service.wanted) " wanted" } }
            }
        }
    } }
}

fn graph(GraphStatus { status, shadow, services, model_in_charge, .. }: &GraphStatus) -> Markup {
    let rows = html! { @for it in services { tr {
        th scope="row" { (it.name) }
        td.number { (it.replicas) } td.number { (it.wanted) } td.number { (or_dash(it.vote)) } td { (it.by) }
        td.number { (or_dash(it.load.map(|load| format!("{load:.2}")))) } td { (it.calls.join(", ")) }
    } } };
    html! {
        p { (frame::phase(status.phase)) " " (words::sentence(&status.reason)) }
        (picture(services))
        (frame::table("Services", frame::columns(&["Service", "#Replicas", "#Wanted", "#The model's vote", "Decided by", "#Load", "Calls"]), rows))
        h2 { "In shadow" }
        @match shadow {
            None => (frame::empty(html! { "There is no score yet. A model is trained on the graph's history, and then replayed beside the HPA rule on the load that follows." })),
            Some(it) => (frame::table("The model against the rule, replayed", frame::columns(&["On its recent load", "#Overloads", "#Replica-seconds"]), html! {
                @for (name, score, leads) in [("The model", it.model, *model_in_charge), ("The HPA rule", it.rule, !model_in_charge)] { tr {
                    th scope="row" { (name) @if leads { " " span.badge.good { "in charge" } } }
                    td.number { (format!("{:.0}", score.violations)) } td.number { (format!("{:.0}", score.replica_seconds)) }
                } }
            })),
        }
    }
}

#[derive(Deserialize)]
pub struct Asked {
    graph: Option<String>,
}

pub async fn page(visitor: Visitor, Query(asked): Query<Asked>) -> Page {
    let graphs = visitor.ask(Question::Status).await?.graphs;
    let key = |graph: &GraphStatus| format!("{}/{}", or_dash(graph.status.namespace.as_ref()), graph.status.name);
    let shown = graphs.iter().find(|graph| Some(key(graph)) == asked.graph).or(graphs.first());
    let content = html! { #graphs data-live { @match shown {
        None => (frame::empty(html! { "There is no " code { "ServiceGraph" } ". One names Deployments that call each other, and scales them together ahead of their load." })),
        Some(shown) => {
            nav.tabs aria-label="Graphs" { @for it in &graphs { a href=(frame::link("/graphs", [("graph", key(it))])) aria-current=[(key(it) == key(shown)).then_some("true")] { (key(it)) } } }
            (graph(shown))
        },
    } } };
    visitor.page("Graphs", "Service graphs", content)
}

//! The calls that agents have seen, for one namespace at a time.

use super::{
    diagram::{Service, diagram},
    frame,
    words::or_dash,
};
use maud::{Markup, html};
use std::collections::BTreeSet;
use trimtab_common::units::Bytes;
use trimtab_engine::report::Call;

/// A diagram of more cannot be read.
const MOST_DRAWN: usize = 200;

fn picture(calls: &[&Call]) -> Markup {
    let names = Vec::from_iter(calls.iter().flat_map(|call| [&call.from, &call.to]).collect::<BTreeSet<_>>());
    let services = names.iter().map(|full| {
        let (namespace, name) = full.split_once('/').unwrap_or_default();
        Service { name, caption: namespace.into() }
    });
    let place = |name: &String| names.binary_search(&name).ok();
    let arrows: Vec<_> = calls.iter().filter_map(|call| place(&call.from).zip(place(&call.to))).collect();
    diagram("The calls that were seen", &services.collect::<Vec<_>>(), &arrows)
}

pub fn section(all: &[Call], asked: Option<&str>) -> Markup {
    let namespaces: BTreeSet<_> = all.iter().flat_map(Call::namespaces).collect();
    let Some(shown) = asked.filter(|asked| namespaces.contains(asked)).or(namespaces.first().copied()) else {
        return frame::empty(html! { "None so far. Agents report their pods' TCP connections within a minute." });
    };
    let calls: Vec<_> = all.iter().filter(|call| call.namespaces().contains(&shown)).collect();
    let rows = html! { @for call in &calls { tr {
        th scope="row" { (call.from) } td { (call.to) }
        td.number { (or_dash(call.bytes_a_second.map(|bytes| format!("{}/s", Bytes(bytes))))) }
    } } };
    html! {
        nav.tabs aria-label="Namespaces" { @for namespace in &namespaces {
            a href=(frame::link("/graphs", [("namespace", namespace.to_string())])) aria-current=[(*namespace == shown).then_some("true")] { (namespace) }
        } }
        @if calls.len() <= MOST_DRAWN { (picture(&calls)) }
        (frame::table("Calls", frame::columns(&["Caller", "Callee", "#Traffic, estimated"]), rows))
    }
}

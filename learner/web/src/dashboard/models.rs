//! The models in use, and how they were trained.

use super::{
    frame::{self, Page},
    session::Visitor,
    words::{self, count},
};
use crate::Question;
use maud::html;

/// The asset, and what it is the curve of.
const CURVES: [(&str, &str); 6] = [
    ("forecaster", "The forecaster"),
    ("meta", "The meta model"),
    ("placement", "Placement"),
    ("maddpg", "MADDPG"),
    ("semaddpg", "SEMADDPG"),
    ("sac", "SAC"),
];

pub async fn page(visitor: Visitor) -> Page {
    let (status, now) = (visitor.ask(Question::Status).await?, visitor.banner.now);
    let (model, holders) =
        (&status.model, status.nodes.iter().filter(|node| node.model == Some(status.model.id)).count());
    let mut forecaster = format!(
        "On {}. It makes {} forecasts, and the plain rule stands in for {}.",
        count(holders, "node"),
        model.forecasts_by_model,
        model.forecasts_by_rule
    );
    forecaster.extend(model.stale.then_some(" It is stale, so the rule decides everywhere."));
    forecaster.extend(
        model
            .canary
            .iter()
            .map(|it| format!(" The candidate {:08x} is on trial on {}.", it.id, count(it.nodes.len(), "node"))),
    );
    forecaster.extend(model.rolled_back.map(|id| format!(" The candidate {id:08x} was rolled back.")));
    let fixed = [
        ("Forecaster".to_owned(), model.id, forecaster),
        (
            "Meta model".into(),
            status.meta_model,
            format!("Ranks the ways to meet a quota, with {}.", count(status.specialists, "specialist")),
        ),
        ("Placement".into(), status.placement_model, "Picks the site and the node.".into()),
    ];
    let offload = status
        .offload_model
        .map(|id| ("Offload".into(), id, "Paces the steps of offload. It was trained on this cluster.".into()));
    let graphs = status
        .graphs
        .iter()
        .filter_map(|it| Some((format!("Graph {}", it.status.name), it.model?, words::sentence(&it.status.reason))));
    let retrainings = html! { @for it in model.retrainings.iter().rev() { tr {
        td { (words::ago(it.at, now)) } td.number { (format!("{:.4}", it.current_loss)) } td.number { (format!("{:.4}", it.loss)) }
        td { (if it.loss < it.current_loss { "sent to canaries" } else { "dropped" }) }
    } } };
    let content = html! {
        #models data-live {
            (frame::table("Models in use", frame::columns(&["Model", "ID", "State"]), html! {
                @for (name, id, state) in fixed.into_iter().chain(offload).chain(graphs) { tr { th scope="row" { (name) } td { code { (format!("{id:08x}")) } } td.text { (state) } } }
            }))
            h2 { "The forecaster on this cluster" }
            @if model.retrainings.is_empty() { (frame::empty(html! { "It has not been retrained since the learner started. That takes a few hours of history." })) }
            @else { (frame::table("Retrainings", frame::columns(&["Retrained", "#Loss of the one in use", "#Loss of the new one", "Outcome"]), retrainings)) }
        }
        h2 { "Learning curves of the shipped models" }
        @for (index, (asset, title)) in CURVES.into_iter().enumerate() {
            details.card open[index == 0] { summary { (title) } img.curve src={ "/assets/" (asset) ".svg" } alt={ (title) ": its learning curve, step by step" } loading="lazy"; }
        }
    };
    visitor.page("Models", "Models", content)
}

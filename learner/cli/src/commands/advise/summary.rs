//! What `--write` has done, in Markdown for a pull request.

use crate::output::plain;
use std::collections::BTreeMap;
use trimtab_engine::{
    adviser::{Advice, Confidence},
    resources::{RESOURCES, Resources, show},
};
use trimtab_repository::{Change, Plan, Unchanged};

/// A name is the user's, and must not become a link, a mention, a tag or another cell.
fn text(text: &str) -> String {
    let mut escaped = String::new();
    for character in plain(text).chars() {
        escaped.extend(r"\`*_[]<>|@#&".contains(character).then_some('\\'));
        escaped.push(character);
    }
    escaped
}

pub fn markdown(plan: &Plan, workloads: &[Advice]) -> String {
    let advice: BTreeMap<_, _> = workloads.iter().map(|advice| (&advice.name, advice)).collect();
    let mut parts = vec![headline(plan)];
    if !plan.changed.is_empty() {
        let titles = Advice::COLUMNS.map(|(_, title)| title).join(" | ");
        let rows = plan.changed.iter().map(|change| row(change, advice[&change.name]));
        parts.push(format!(
            "| Container | {titles} | Why |\n|---|---|---|---|---|---|\n{}",
            rows.collect::<Vec<_>>().join("\n")
        ));
    }

    let mut notes = Vec::new();
    if plan.changed.iter().any(|change| advice[&change.name].confidence < Confidence::High) {
        notes.push("Some of this rests on less than a week, so it may miss a weekly peak.".to_owned());
    }
    for change in &plan.changed {
        let unchecked = change.unchecked.then(|| "its chart is not at hand, so its key was chosen by name".to_owned());
        notes.extend(
            advice[&change.name].notes.iter().cloned().chain(unchecked).map(|note| format!("{}: {note}", change.name)),
        );
    }
    parts.extend(list("Notes", notes));
    parts.extend(list("Not placed", grouped(&plan.unplaced).chain(plan.troubles.iter().cloned())));
    parts.extend(list("Left as they are", grouped(&plan.skipped)));
    parts.join("\n\n")
}

fn headline(plan: &Plan) -> String {
    if plan.changed.is_empty() {
        return "No size changes.".into();
    }
    let totals = RESOURCES.map(|resource| {
        let total = |of: fn(&Change) -> Resources| {
            show(resource, plan.changed.iter().map(|it| of(it).defaulted().request(resource)).sum())
        };
        format!("{} → {} of {resource}", total(|it| it.from.into()), total(|it| it.to.into()))
    });
    let files: Vec<_> = plan.edits.iter().map(|edit| text(&edit.name)).collect();
    let count =
        if plan.changed.len() == 1 { "1 container".into() } else { format!("{} containers", plan.changed.len()) };
    format!(
        "## Right-size {count}\n\nOne replica of each requests {}.\nEdited: {}.",
        totals.join(" and "),
        files.join(", ")
    )
}

fn row(change: &Change, advice: &Advice) -> String {
    let cells = Advice::COLUMNS.map(|(field, _)| {
        let [from, to] = [change.from, change.to].map(|sizes| Resources::from(sizes).get(field));
        let [before, after] =
            [from, to].map(|amount| amount.map_or("-".into(), |amount| show(field.resource(), amount)));
        if from == to { after } else { format!("{before} → **{after}**") }
    });
    format!(
        "| {} | {} | {} |",
        text(&change.name),
        cells.join(" | "),
        text(advice.why.as_deref().unwrap_or("see below"))
    )
}

/// One line for each cause.
fn grouped(all: &[Unchanged]) -> impl Iterator<Item = String> {
    let mut names = BTreeMap::<_, Vec<_>>::new();
    for Unchanged { name, why } in all {
        names.entry(why).or_default().push(name.as_str());
    }
    names.into_iter().map(|(why, names)| format!("{}: {why}", names.join(", ")))
}

fn list(title: &str, lines: impl IntoIterator<Item = String>) -> Option<String> {
    let lines: String = lines.into_iter().map(|line| format!("\n- {}", text(&line))).collect();
    (!lines.is_empty()).then(|| format!("### {title}\n{lines}"))
}

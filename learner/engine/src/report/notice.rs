//! What is worth telling a person at once: conflicts, rollbacks, unmet quotas, leaks and containers that were ended.

use crate::{
    effect::{Effect, Operation, Record},
    loops::protection::LEAK,
    policy::Phase,
    view::{Cause, ENDED, Outcome},
};
use serde::Serialize;
use std::collections::BTreeMap;
use trimtab_common::units::{HOUR, Time};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Conflict,
    Rollback,
    QuotaUnmet,
    Leak,
    Ended,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Notice {
    pub kind: Kind,
    pub subject: String,
    pub detail: String,
}

/// When each was last told.
#[derive(Default)]
pub struct Notices(BTreeMap<(Kind, String), Time>);

fn of(effect: &Effect) -> Vec<Notice> {
    match effect {
        Effect::Persist(Record::Entry(entry))
            if entry.cause == Cause::Rollback && entry.outcome == Outcome::Applied =>
        {
            vec![Notice {
                kind: Kind::Rollback,
                subject: entry.workload.to_string(),
                detail: format!("{entry}: {}", entry.reason),
            }]
        }
        Effect::Cluster(Operation::Event { pod, reason: reason @ (LEAK | ENDED), note, .. }) => {
            let kind = if *reason == LEAK { Kind::Leak } else { Kind::Ended };
            vec![Notice { kind, subject: format!("{}/pod/{}", pod.namespace, pod.name), detail: note.clone() }]
        }
        Effect::Cluster(Operation::PolicyStatus(status) | Operation::GraphStatus(status)) => {
            let subject =
                status.namespace.iter().fold(status.name.clone(), |name, namespace| format!("{namespace}/{name}"));
            let conflict =
                status.conflict.clone().or((status.phase == Phase::Conflicting).then(|| status.reason.clone()));
            let found = [(Kind::Conflict, conflict), (Kind::QuotaUnmet, status.unmet.clone())];
            found
                .into_iter()
                .filter_map(|(kind, detail)| Some(Notice { kind, subject: subject.clone(), detail: detail? }))
                .collect()
        }
        _ => Vec::new(),
    }
}

impl Notices {
    /// One of a kind for a subject in an hour, since a status changes with every figure in it.
    pub fn among(&mut self, effects: &[Effect], now: Time) -> Vec<Notice> {
        let mut notices: Vec<_> = effects.iter().flat_map(of).collect();
        if !notices.is_empty() {
            self.0.retain(|_, at| now.since(*at) < HOUR);
        }
        notices.retain(|it| {
            !self.0.contains_key(&(it.kind, it.subject.clone()))
                && self.0.insert((it.kind, it.subject.clone()), now).is_none()
        });
        notices
    }
}

//! Answers the questions of the HTTP API.

use super::Learner;
use trimtab_cluster::{lease, manifests, operations::apply_policy};
use trimtab_common::{remedy::Action, units::Time};
use trimtab_engine::{FeedbackError, Prediction};
use trimtab_history::Reader;
use trimtab_web::{
    AdviceList, EntryList, History, Installation, Masthead, PlacedList, Policy, Question, Refusal, Reply,
};

/// Bounds on what one answer holds in memory.
const MOST_ENTRIES: usize = 1000;
const MOST_SERIES: usize = 1000;

impl Learner {
    pub fn answer(&mut self, question: Question, now: Time) {
        match question {
            Question::Ready(reply) => {
                drop(reply.send(self.engine.awaits().map_or(Ok(()), |what| Err(Refusal::Unavailable(what.into())))));
            }
            Question::Backup(reply) => self.back_up(reply),
            Question::Restore(upload, reply) => self.stage_restore(upload, reply),
            Question::Status(reply) => {
                let mut status = self.engine.status(now);
                status.risks.splice(..0, self.storage.risk());
                drop(reply.send(Ok(status)));
            }
            Question::Installation(reply) => self.installation(reply),
            Question::Advice(reply) => drop(reply.send(Ok(AdviceList { workloads: self.engine.advice(now) }))),
            Question::History(selection, reply) => self.read(reply, move |reader| {
                let mut keys = reader.keys()?;
                keys.retain(|key| selection.selects(&key.to_string()));
                let traces = reader.traces(&keys, MOST_SERIES, now)?;
                Ok(History { left_out: keys.len() - traces.cpu.columns.len(), traces })
            }),
            Question::Masthead(reply) => {
                let (paused, is_demo, awaits) = (self.engine.is_paused(), self.client.is_none(), self.engine.awaits());
                drop(reply.send(Ok(Masthead { now, paused, is_demo, awaits })));
            }
            Question::Capacity(reply) => drop(reply.send(Ok(self.engine.capacity(now)))),
            Question::Workloads(reply) => drop(reply.send(Ok(self.engine.workloads(now)))),
            Question::Workload(id, container, span, reply) => self.detail(id, container, span, now, reply),
            Question::Policies(reply) => drop(reply.send(Ok(self.engine.policies(now)))),
            Question::Preview(manifest, reply) => {
                let preview = |policy| {
                    self.engine.preview(policy, now).ok_or("only a WorkloadPolicy or NodePolicy has a preview".into())
                };
                drop(reply.send(manifests::policy(&manifest).and_then(preview).map_err(Refusal::Invalid)));
            }
            Question::Change(change, reply) => self.change(change, now, reply),
            Question::Journal(workload, reply) => {
                self.read(reply, move |reader| Ok(EntryList { entries: reader.journal(&workload, MOST_ENTRIES)? }));
            }
            Question::Predict(name, squeeze, reply) => drop(reply.send(Ok(self.engine.predict(&name, squeeze)))),
            Question::Feedback(name, action, reward, reply) => {
                drop(reply.send(self.feedback(&name, action, reward, now)))
            }
            Question::Simulation(key, reply) => {
                drop(reply.send(self.engine.simulation(&key).map_err(Refusal::NotFound)))
            }
            Question::GraphModel(key, model, reply) => {
                let offered = self.engine.offer_model(&key, model).map_err(Refusal::Invalid);
                let store =
                    |effects: Vec<_>| self.store(&effects).map_err(|it| Refusal::Unavailable(format!("{it:#}")));
                drop(reply.send(offered.and_then(store)));
            }
            Question::Suggest(inquiry, reply) => {
                drop(reply.send(self.engine.suggest(&inquiry, now).map_err(Refusal::Invalid)))
            }
            Question::PowerOutlook(reply) => drop(reply.send(Ok(self.engine.power_outlook(now)))),
            Question::Placed(reply) => {
                self.read(reply, |reader| Ok(PlacedList { placements: reader.placements(MOST_ENTRIES)? }))
            }
            Question::PlacementMaterial(reply) => drop(reply.send(self.material(now))),
            Question::PlacementModel(model, reply) => drop(reply.send(self.offer_placement_model(*model, now))),
            Question::SetLimits(policy, reply) => self.set_limits(policy, reply),
        }
    }

    fn feedback(&mut self, name: &str, action: Action, reward: f64, now: Time) -> Result<Prediction, Refusal> {
        let (prediction, effects) = self.engine.feedback(name, action, reward, now).map_err(|error| match error {
            FeedbackError::NoCase => {
                Refusal::NotFound("id: nothing has been predicted for it; call /predict first".into())
            }
            FeedbackError::Impossible => {
                Refusal::Invalid("correct_label: a single replica cannot be scaled down".into())
            }
            FeedbackError::Full => Refusal::Invalid("id: there is no room for another specialist".into()),
        })?;
        self.store(&effects).map(|()| prediction).map_err(|error| Refusal::Unavailable(format!("{error:#}")))
    }

    fn installation(&self, reply: Reply<Option<Installation>>) {
        let Some((client, namespace)) = self.client.clone() else { return drop(reply.send(Ok(None))) };
        tokio::spawn(async move {
            let lease_uid = lease::uid(&client, &namespace).await.map_err(super::pages::refusal);
            reply.send(lease_uid.map(|uid| uid.map(|lease_uid| Installation { namespace, lease_uid })))
        });
    }

    fn set_limits(&self, Policy { namespace, name, spec }: Policy, reply: Reply<()>) {
        let Some((client, _)) = self.client.clone() else {
            return drop(reply.send(Err(Refusal::Unavailable("the demo has no cluster to write a policy to".into()))));
        };
        tokio::spawn(async move {
            let applied = apply_policy(&client, namespace.as_deref(), &name, spec).await;
            reply.send(applied.map_err(super::pages::refusal))
        });
    }

    pub(super) fn read<T: Send + 'static>(
        &self,
        reply: Reply<T>,
        query: impl FnOnce(&Reader) -> Result<T, trimtab_history::Error> + Send + 'static,
    ) {
        let database = self.database.clone();
        tokio::task::spawn_blocking(move || {
            let answer = Reader::open(&database).and_then(|reader| query(&reader));
            drop(reply.send(answer.map_err(|error| Refusal::Unavailable(error.to_string()))));
        });
    }
}

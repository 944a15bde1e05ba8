//! The line from an event to its effects. It owns the parts, and nothing else.

mod requests;
mod rounds;
mod start;

pub use start::{Checkpoint, Restored, Shipped};

use crate::{
    Settings,
    apply::{Apply, Attempts},
    effect::Effect,
    event::Event,
    gate,
    loops::{Loop, Loops, Outbox, Output},
    report::{PostedStatuses, Reporter},
    view::{Observation, Sample, SeriesKey, View},
};
use rounds::Rounds;
use trimtab_common::units::{DAY, Time};

#[derive(Debug)]
pub struct Engine {
    view: View,
    loops: Loops,
    attempts: Attempts,
    rounds: Rounds,
    statuses: PostedStatuses,
    effects: Vec<Effect>,
}

impl Engine {
    pub fn new(settings: Settings, mut restored: Restored, shipped: Shipped, now: Time) -> Self {
        let graph_models = std::mem::take(&mut restored.graph_models);
        let view = View::new(settings, restored, shipped, now);
        let (attempts, rounds, statuses, effects) = Default::default();
        Self { loops: Loops::new(&view, graph_models), view, attempts, rounds, statuses, effects }
    }

    pub fn last_sample(&self) -> Option<Time> {
        self.view.history.last_sample
    }

    /// `None` until there has been a sample.
    pub fn checkpoint(&self) -> Option<Checkpoint> {
        let (history, step) = (&self.view.history, self.view.settings.step);
        let (series, graphs) = (history.checkpoint(), self.loops.scaling.histories());
        Some(Checkpoint { last_sample: history.last_sample?, step, series, graphs })
    }

    /// Takes a checkpoint back, and returns the time of its last sample. Only later ones are then to be replayed.
    /// `None` if all are: the step has changed, or a clock that is wrong or a long pause has left a gap.
    pub fn resume(&mut self, checkpoint: Checkpoint) -> Option<Time> {
        let Checkpoint { last_sample, step, series, graphs } = checkpoint;
        self.loops.scaling.resume(graphs);
        if step != self.view.settings.step || !(self.view.now - DAY..=self.view.now).contains(&last_sample) {
            return None;
        }

        self.view.history.resume(series, last_sample, step);
        Some(last_sample)
    }

    /// Learns from a stored sample. They must come oldest first, with long gaps closed:
    /// the time since the last one counts towards the expiry of its series.
    pub fn replay(&mut self, key: &SeriesKey, sample: Sample) {
        self.view.replay(key, sample);
    }

    pub fn settings(&self) -> &Settings {
        &self.view.settings
    }

    /// Answers questions, as of the last event.
    pub fn report(&self) -> Reporter<'_> {
        Reporter::new(&self.view, &self.loops)
    }

    /// Whether a change is waiting for the next tick to reach the nodes.
    pub fn has_news(&self) -> bool {
        self.view.is_synced && self.rounds.has_news()
    }

    pub fn handle(&mut self, event: Event, now: Time) -> Vec<Effect> {
        self.view.now = now;
        match event {
            Event::Tick if self.view.is_synced => self.tick(),
            Event::Tick => {}
            Event::Answered { entry, result } => self.apply().answered(entry, result),
            event => {
                if let Some(observation) = self.view.take_event(event, &mut self.effects) {
                    self.observe(&observation);
                }
            }
        }
        std::mem::take(&mut self.effects)
    }

    fn observe(&mut self, observation: &Observation) {
        self.rounds.observe(observation);
        self.apply().observe(observation);
        if matches!(observation, Observation::Report { .. }) && !self.view.is_synced {
            return;
        }
        self.run_loops(None, |each, view, out| each.observe(observation, view, out));
        if let Observation::Report { node } = observation {
            self.visit(node, self.view.report_of(node).map(|report| report.orders));
        }
    }

    fn tick(&mut self) {
        let mut tick = self.rounds.next_tick(self.view.cluster.pod_count());
        self.view.tick(&mut self.effects);
        self.run_loops(None, |each, view, out| each.each_tick(view, out));

        if tick.is_next_due() {
            self.view.sweep(&mut self.effects);
        }
        self.apply().follow_up();
        self.run_loops(None, |each, view, out| {
            if tick.is_next_due() {
                each.each_round(view, out);
            }
        });

        for name in self.view.cluster.nodes().map(|node| node.name.clone()).collect::<Vec<_>>() {
            if tick.is_next_due() {
                self.visit(&name, None);
                self.apply().annotate_pods(&name);
            } else if tick.has_stale_orders(&name) {
                self.issue_orders(&name);
            }
        }
        if tick.is_next_due() {
            self.statuses.post(&Reporter::new(&self.view, &self.loops), &mut self.effects);
        }
    }

    /// Looks at every pod of a node. `answered_orders` are those that its report has just this moment answered.
    fn visit(&mut self, name: &str, answered_orders: Option<u64>) {
        let Some(node) = self.view.cluster.node(name).cloned() else { return };
        self.view.review_memos(name, &mut self.effects);
        self.run_loops(answered_orders, |each, view, out| each.each_node(&node, view, out));
        Apply { answered_orders, ..self.apply() }.end_resizes(name);
        self.issue_orders(name);
    }

    fn issue_orders(&mut self, name: &str) {
        let (mut out, Some(node)) = (Outbox::default(), self.view.cluster.node(name)) else { return };
        self.loops.orders.each_node(node, &self.view, &mut out);
        carry_out(out, &mut self.apply());
    }

    fn run_loops(&mut self, answered_orders: Option<u64>, mut call: impl FnMut(&mut dyn Loop, &View, &mut Outbox)) {
        let mut apply =
            Apply { view: &mut self.view, attempts: &mut self.attempts, effects: &mut self.effects, answered_orders };
        for each in self.loops.all() {
            let mut out = Outbox::default();
            call(each, apply.view, &mut out);
            carry_out(out, &mut apply);
        }
    }

    fn apply(&mut self) -> Apply<'_> {
        Apply { view: &mut self.view, attempts: &mut self.attempts, effects: &mut self.effects, answered_orders: None }
    }
}

/// Each proposal meets the view as the one before has left it. A loop that still wants a refused one proposes it again.
fn carry_out(out: Outbox, apply: &mut Apply<'_>) {
    for output in out.into_outputs() {
        match output {
            Output::Proposal(proposal) => {
                if let Ok(approved) = gate::admit(proposal, apply.view) {
                    apply.change(approved);
                }
            }
            Output::Update(update) => apply.view.update(update, apply.effects),
            Output::Effect(effect) => apply.effects.push(effect),
        }
    }
}

#[cfg(test)]
mod tests;

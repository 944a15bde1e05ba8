use super::Models;
use crate::{event::Candidate, fixture::*};
use trimtab_common::wire::TrialScore;

#[test]
fn a_node_that_lacks_the_forecaster_gets_it_once_for_each_connection() {
    let mut fixture = Fixture::new();
    let (mut models, id) = (Models::new(&fixture.view), fixture.view.models.forecaster.model.id());
    fixture.report("b", |report| report.model = Some(id));
    for (reconnects, expected) in [(false, "a"), (false, ""), (true, "a")] {
        if reconnects {
            fixture.event(Event::Connected);
        }
        fixture.run(&mut models);
        assert_eq!(fixture.sent(|message| matches!(message, Message::Forecaster(_))).concat(), expected);
    }
}

#[test]
fn a_retrained_forecaster_is_taken_only_if_it_does_no_worse_on_a_canary() {
    for (loss, is_taken) in [(6.0, true), (9.0, false)] {
        let mut fixture = Fixture::new();
        let (mut models, model) = (Models::new(&fixture.view), fixture.view.models.forecaster.model.clone());
        let trial = TrialScore { model: model.id(), forecasts: 60, loss, current_loss: 6.0 };
        fixture.event(Event::Retrained(Some(Candidate { model, loss: 0.1, current_loss: 0.2 })));
        fixture.run(&mut models);
        assert_eq!(fixture.sent(|message| matches!(message, Message::Candidate(_))), ["a"]);

        fixture.report("a", |report| report.trial = Some(trial));
        fixture.wait(15 * MINUTE);
        fixture.run(&mut models);
        assert_eq!(fixture.effects.iter().any(|it| matches!(it, Effect::Persist(Record::Model(_)))), is_taken);
        assert_eq!(models.rolled_back().is_none(), is_taken);
    }
}

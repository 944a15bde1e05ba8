use super::{SURVEY_EVERY, Surveys};
use crate::fixture::*;

#[test]
fn three_agents_of_a_site_are_asked_and_those_that_never_answer_give_way() {
    let (mut fixture, mut surveys) = (Fixture::new(), Surveys::default());
    fixture.view.settings.users.named.insert("office".into(), "gateway.example:443".into());
    fixture.add_node("c");
    fixture.add_node("d");

    let survey = Message::Survey(vec!["gateway.example:443".into()]);
    for expected in ["abc", "abc", "abc", "d"] {
        fixture.run(&mut surveys);
        assert_eq!(fixture.sent(|message| *message == survey).concat(), expected);
        fixture.wait(SURVEY_EVERY);
    }
}

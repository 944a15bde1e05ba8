//! What decodes is encoded stably, and an agent can take it.
#![no_main]

use std::time::Duration;
use trimtab_agent_core::{Agent, Models, Stored};
use trimtab_common::{topic::Channel, wire::Message};

libfuzzer_sys::fuzz_target!(|payload: &[u8]| {
    for channel in Channel::UP.into_iter().chain(Channel::DOWN) {
        if let Ok(message) = Message::decode(channel, payload) {
            let encoded = message.encode();
            assert_eq!(Message::decode(channel, &encoded).map(|again| again.encode()), Ok(encoded));
            _ = Agent::new(Stored::default(), Models::default(), Duration::from_secs(10))
                .handle_message(channel, payload);
        }
    }
});

//! What travels over MQTT: one version byte, then a [`Message`] in postcard.
//!
//! postcard is positional, so released types never change. Something new is a new variant at the end
//! of an enum, and a reader that does not know it drops that message.

mod backfill;
mod briefing;
mod connections;
mod details;
mod intervention;
mod offload;
mod orders;
mod report;
mod short;
mod survey;
mod votes;

pub use backfill::{Usage, UsageSummary};
pub use briefing::{
    Briefing, ContainerMemory, DeclaredCpu, DeclaredRequest, GuardedPod, LATENCY_NOISE, NODE_CRITICAL, PodMemory,
    Protection,
};
pub use connections::{Connections, MOST_CALLS, MOST_LISTENING_PORTS, PodNetwork};
pub use details::{CacheUse, ContainerDetails, Details, Services};
pub use intervention::{Danger, Intervention, MOST_INTERVENTIONS, Measure, MemoryFigures, Shortage};
pub use offload::{MOST_OUT, NoOffload, OffloadDetails, OffloadOrder, Setback, USUAL_COMPRESSION, Zram};
pub use orders::{Ceiling, ContainerOrder, Orders, Probe, Specialists};
pub use report::{
    ContainerReport, CpuReport, Latency, MemoryReport, MissingFeature, NodeReport, Obstacle, Report, Sensors,
    TrialScore,
};
pub use short::{Names, ShortReport};
pub use survey::{Distance, MOST_USERS, SURVEY_PATIENCE};
pub use votes::{HostedService, Relay, Vote};

use crate::topic::Channel;
use serde::{Deserialize, Serialize};

pub const VERSION: u8 = 1;
/// Room for some 1,500 containers in a report; a kubelet runs 110 pods by default.
pub const MAX_BYTES: usize = 256 * 1024;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Message {
    Report(Report),
    Online {
        agent_version: String,
        board: Option<String>,
    },
    /// The agent's last will.
    Offline,
    Orders(Orders),
    /// A forecaster's model file.
    Forecaster(Vec<u8>),
    Specialists(Specialists),
    /// Asks for a [`Self::Backfill`] of so many of the last seconds.
    Recall {
        seconds: u32,
    },
    /// Oldest first.
    Backfill(Vec<UsageSummary>),
    /// A forecaster's file, to be scored beside the one in use. An empty one ends the trial.
    Candidate(Vec<u8>),
    Relay(Relay),
    Votes(Vec<Vote>),
    /// The file of an actor that the last relay names.
    Actor(Vec<u8>),
    /// Asks for the [`Self::Distances`] to these addresses, each `HOST:PORT`.
    Survey(Vec<String>),
    Distances(Vec<Distance>),
    /// Asks for a clean shutdown of the node. Only a refusal is answered.
    ShutDown,
    CannotShutDown,
    Details(Details),
    Briefing(Briefing),
    ShortReport(ShortReport),
    /// Asks for a report at once, with the name of every container.
    ResendNames,
    /// Oldest first. Also with none in it, it asks for [`Self::Journalled`], which shows that a learner is there.
    Interventions(Vec<Intervention>),
    /// The learner has the interventions up to this number.
    Journalled(u32),
    Connections(Connections),
    /// As [`Self::ShutDown`], with the board's clock alarm set to wake it.
    ShutDownFor {
        seconds: u32,
    },
}

#[derive(Clone, Copy, Debug, thiserror::Error, PartialEq, Eq)]
pub enum WireError {
    #[error("{0} bytes is over the limit of {MAX_BYTES}")]
    Oversized(usize),
    #[error("wire version {0} is unknown; this build reads version {VERSION}")]
    UnknownVersion(u8),
    #[error("not a well-formed message for its topic")]
    Malformed,
}

/// How many messages were dropped, by cause.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Dropped {
    pub malformed: u64,
    pub oversized: u64,
    pub unknown_version: u64,
}

impl Dropped {
    pub fn count(&mut self, error: WireError) {
        *match error {
            WireError::Malformed => &mut self.malformed,
            WireError::Oversized(_) => &mut self.oversized,
            WireError::UnknownVersion(_) => &mut self.unknown_version,
        } += 1;
    }

    pub fn total(&self) -> u64 {
        self.malformed.saturating_add(self.oversized).saturating_add(self.unknown_version)
    }
}

impl Message {
    pub fn channel(&self) -> Channel {
        match self {
            Self::Report(_)
            | Self::Backfill(_)
            | Self::Votes(_)
            | Self::Distances(_)
            | Self::CannotShutDown
            | Self::Details(_)
            | Self::ShortReport(_)
            | Self::Connections(_)
            | Self::Interventions(_) => Channel::Reports,
            Self::Online { .. } | Self::Offline => Channel::Presence,
            Self::Orders(_) => Channel::Orders,
            Self::Forecaster(_) => Channel::Model,
            Self::Specialists(_) => Channel::Specialists,
            Self::Recall { .. }
            | Self::Candidate(_)
            | Self::Relay(_)
            | Self::Actor(_)
            | Self::Survey(_)
            | Self::ShutDown
            | Self::ShutDownFor { .. }
            | Self::Briefing(_)
            | Self::ResendNames
            | Self::Journalled(_) => Channel::Requests,
        }
    }

    pub fn encode(&self) -> Vec<u8> {
        postcard::to_extend(self, vec![VERSION]).expect("wire types have known lengths and a Vec has room")
    }

    /// Reads a payload that arrived on `channel`.
    pub fn decode(channel: Channel, payload: &[u8]) -> Result<Self, WireError> {
        match payload {
            _ if payload.len() > MAX_BYTES => Err(WireError::Oversized(payload.len())),
            [VERSION, body @ ..] => match postcard::take_from_bytes::<Self>(body) {
                Ok((message, [])) if message.channel() == channel => Ok(message),
                _ => Err(WireError::Malformed),
            },
            [version, ..] => Err(WireError::UnknownVersion(*version)),
            [] => Err(WireError::Malformed),
        }
    }
}

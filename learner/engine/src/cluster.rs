//! Kubernetes objects, in the learner's own terms.

mod autoscaler;
mod job;
mod limits;
mod node;
mod placement;
mod pod;
mod safeguards;
mod selector;
mod service;
mod workload;

pub use autoscaler::{Autoscaler, Scope, Threshold};
pub(crate) use autoscaler::{is_worth_retargeting, least_request};
pub use job::{Job, JobState};
pub use limits::Limits;
pub use node::{DEDICATED_TO, Node, Offer, PowerNote, PowerState, TENANT};
pub(crate) use placement::ARCH;
pub use placement::{Hints, Placement, Taint};
pub use pod::{Container, Kill, Pod, Run};
pub use safeguards::{Attempt, Budget, CutBan, Drains, Harm, Safeguards, UndoneDrain};
pub use selector::{Labels, Selector, Term};
pub use service::Service;
pub use workload::{Scaled, Template, Workload, WorkloadId};

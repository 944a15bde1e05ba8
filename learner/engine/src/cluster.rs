//! Kubernetes objects, in the learner's own terms.

mod limits;
mod node;
mod placement;
mod pod;
mod safeguards;
mod selector;
mod workload;

pub use limits::Limits;
pub use node::{Node, Offer, PowerNote, PowerState, TENANT};
pub(crate) use placement::ARCH;
pub use placement::{Hints, Placement, Taint};
pub use pod::{Container, Kill, Pod, Run};
pub use safeguards::{Attempt, Budget, CutBan, Drains, Harm, Safeguards, UndoneDrain};
pub use selector::{Labels, Selector, Term};
pub use workload::{Autoscaler, Scaled, Template, Workload, WorkloadId};

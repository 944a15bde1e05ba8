//! Why a field gets another amount than was proposed, where a user should know.

use crate::resources::{Field, show};
use std::fmt;
use trimtab_common::units::Bytes;

#[derive(Clone, Debug, PartialEq)]
pub struct Note {
    pub container: String,
    pub field: Field,
    pub wanted: u64,
    pub granted: u64,
    pub limitation: Limitation,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Limitation {
    WouldRestart,
    UpperBound,
    LimitRangeMinimum,
    LimitRangeRatio,
    ResourceQuota,
    NodeRoom,
    NodeQuota,
    OldKubernetes,
    SizedItself,
    Holds(Bytes),
    UsesWithCache(Bytes),
    UnknownUse,
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (field, resource) = (self.field, self.field.resource());
        let (wanted, granted) = (show(resource, self.wanted), show(resource, self.granted));
        let (stays, needs) =
            (format!("its {field} stays at {granted}, because"), format!("needs a {field} of {wanted}, for which"));
        write!(f, "{}: ", self.container)?;
        match self.limitation {
            Limitation::WouldRestart => write!(f, "its resizePolicy would restart it, so its {resource} is left alone"),
            Limitation::UpperBound => {
                write!(f, "the bound of {granted} is too low for the {field} of {wanted} that it needs")
            }
            Limitation::LimitRangeMinimum => write!(f, "a LimitRange keeps its {field} at {granted}"),
            Limitation::LimitRangeRatio => write!(f, "a LimitRange's ratio keeps its {field} at {granted}"),
            Limitation::ResourceQuota => write!(f, "{needs} a ResourceQuota has no room"),
            Limitation::NodeRoom => write!(f, "{needs} the node has no room"),
            Limitation::NodeQuota => write!(f, "{needs} the node's quota has no room"),
            Limitation::OldKubernetes => write!(f, "{stays} Kubernetes 1.33 cannot lower it"),
            Limitation::SizedItself => write!(f, "{stays} it has sized itself by that limit"),
            Limitation::Holds(held) => write!(f, "{stays} it holds {held}"),
            Limitation::UsesWithCache(usage) => write!(f, "{stays} with its cache it uses {usage}"),
            Limitation::UnknownUse => write!(f, "{stays} its memory use is unknown"),
        }
    }
}

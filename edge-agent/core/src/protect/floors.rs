//! The memory that the kernel is to leave a cgroup when others want more.

use crate::mark;
use trimtab_common::units::Bytes;

/// An empty one undoes them all.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Floors {
    /// Of the host's services, which then also get their share of CPU. `None` while the node is not protected.
    pub services: Option<Bytes>,
    pub containers: Vec<Floor>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Floor {
    pub id: String,
    pub amount: Bytes,
    /// What the cgroups above its pod need for it. The kernel shares any more among all pods, also one that leaks.
    pub in_use: Bytes,
}

impl Floor {
    pub fn new(id: &str, amount: Bytes, current: Bytes) -> Self {
        Self { id: id.to_owned(), amount, in_use: amount.min(current.times(1.2)) }
    }
}

/// `None` if the file can stay as it is. A floor that someone else has set always does.
pub fn floor_to_write(found: Bytes, wanted: Bytes) -> Option<Bytes> {
    let is_ours = found == Bytes(0) || mark::is_marked(found);
    let wanted = if wanted == Bytes(0) { wanted } else { mark::marked(wanted) };
    let is_close = found.0.abs_diff(wanted.0) <= wanted.0 / 20;
    (is_ours && !is_close).then_some(wanted)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_floor_is_set_and_undone_but_that_of_someone_else_stays() {
        let ours = floor_to_write(Bytes(0), Bytes::mib(100)).unwrap();
        assert_eq!(ours.floor_to(Bytes::mib(1)), Bytes::mib(100));
        assert_eq!(floor_to_write(ours, Bytes::mib(102)), None);
        assert_eq!(floor_to_write(ours, Bytes(0)), Some(Bytes(0)));
        assert_eq!(floor_to_write(Bytes(0), Bytes(0)), None);
        assert_eq!(floor_to_write(Bytes::mib(300), Bytes(0)), None);
    }
}

//! How much of each container's anonymous memory is idle, by the kernel's multi-generational LRU. No page moves.
//!
//! An *aging* puts the pages that were touched since the last one into a new generation. What is left in the older
//! ones is idle. It takes a write to debugfs, which only the watchdog may make.
//!
//! ```text
//! memcg    58 /kubepods.slice/…/cri-containerd-<id>.scope
//!  node     0
//!           4     600310       6820        5561      number, age in ms, anonymous pages, pages of files
//! ```

use crate::cgroup::pages;
use std::{fs, io, path::Path, time::Duration};
use trimtab_common::units::Bytes;

const GENERATIONS: &str = "sys/kernel/debug/lru_gen";
/// Of `/sys/kernel/mm/lru_gen/enabled`: it is on, and the CPU marks the pages that are touched. A Pi 4's does not.
const WALKS_PAGE_TABLES: u64 = 0b11;

/// One cgroup on one NUMA node.
#[derive(Debug, Default)]
pub struct Lists {
    cgroup: String,
    pub path: String,
    node: String,
    /// Oldest first.
    generations: Vec<Generation>,
}

#[derive(Clone, Copy, Debug)]
struct Generation {
    number: u64,
    age: Duration,
    anonymous: Bytes,
}

impl Lists {
    pub fn since_last_aging(&self) -> Duration {
        self.generations.last().map_or(Duration::MAX, |youngest| youngest.age)
    }

    /// What had not been touched for this long at the last aging. `None` if its generations do not go back so far.
    pub fn idle_for(&self, span: Duration) -> Option<Bytes> {
        let pairs = self.generations.windows(2);
        let idle = pairs.filter(|pair| pair[1].age.saturating_sub(self.since_last_aging()) >= span);
        idle.map(|pair| pair[0].anonymous).reduce(|sum, more| sum + more)
    }
}

pub fn is_supported(root: &Path) -> bool {
    let enabled = fs::read_to_string(root.join("sys/kernel/mm/lru_gen/enabled")).unwrap_or_default();
    let bits = u64::from_str_radix(enabled.trim().trim_start_matches("0x"), 16).unwrap_or(0);
    bits & WALKS_PAGE_TABLES == WALKS_PAGE_TABLES && root.join(GENERATIONS).exists()
}

/// Those of pods that have anonymous memory.
pub fn read(root: &Path) -> Vec<Lists> {
    parse(&fs::read_to_string(root.join(GENERATIONS)).unwrap_or_default())
}

pub fn age(root: &Path) -> io::Result<()> {
    for Lists { cgroup, node, generations, .. } in read(root) {
        let Some(Generation { number, .. }) = generations.last() else { continue };
        // With anonymous pages, and of every process, however long it has slept.
        match fs::write(root.join(GENERATIONS), format!("+ {cgroup} {node} {number} 1 1")) {
            // The cgroup has just gone.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => {}
            written => written?,
        }
    }
    Ok(())
}

fn parse(text: &str) -> Vec<Lists> {
    let (mut all, mut cgroup, mut path) = (Vec::<Lists>::new(), "", "");
    for line in text.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["memcg", id, its_path, ..] => (cgroup, path) = (id, its_path),
            ["node", node] => {
                all.push(Lists { cgroup: cgroup.into(), path: path.into(), node: node.into(), ..Lists::default() });
            }
            [number, age, anonymous, _] => {
                if let (Some(lists), Ok(number), Ok(age)) = (all.last_mut(), number.parse(), age.parse()) {
                    let (age, anonymous) = (Duration::from_millis(age), pages(anonymous.parse().ok()));
                    lists.generations.push(Generation { number, age, anonymous });
                }
            }
            _ => {}
        }
    }
    all.retain(|it| it.path.contains("kubepods") && it.generations.iter().any(|it| it.anonymous > Bytes(0)));
    all
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_pages_that_agings_long_apart_have_found_untouched_are_idle() {
        let text = "memcg 4 /system.slice\n node 0\n 0 9 5 5\nmemcg 7 /kubepods/pod1\n node 0\n 0 9 0 5\n\
                    memcg 8 /kubepods/pod1/app\n node 0\n 4 900000 700 1\n 5 602000 20 1\n 6 302000 50 1\n 7 2000 3 1";
        let [lists] = &parse(text)[..] else { panic!("{:?}", parse(text)) };
        let idle_for = |seconds| lists.idle_for(Duration::from_secs(seconds));
        assert_eq!([300, 450, 700].map(idle_for), [Some(pages(Some(720))), Some(pages(Some(700))), None]);
        assert_eq!((&*lists.cgroup, lists.since_last_aging()), ("8", Duration::from_secs(2)));
    }
}

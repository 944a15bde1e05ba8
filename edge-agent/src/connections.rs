//! Whom the node's pods connect to over TCP, from the kernel's tables. Reading those takes no privilege.
//!
//! A connection that has ended stays in the socket table of the end that closed it for a minute, and in the host's
//! connection tracking for two. So a look every 50 s also finds the short ones.

use crate::{
    host::Host,
    processes::{self, Listed},
};
use std::{
    collections::{BTreeMap, BTreeSet},
    fs::{self, File},
    io::{BufRead, BufReader},
    net::{IpAddr, SocketAddr},
    os::unix::fs::MetadataExt,
    path::Path,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};
use trimtab_common::wire::{Connections, MOST_CALLS, MOST_LISTENING_PORTS, PodNetwork};

/// Of one table. A busy pod's other lines only repeat its calls.
const MOST_LINES: usize = 5000;

/// Of one pod, in each direction. An ingress has a caller for each device on the network.
const MOST_OF_A_POD: usize = 200;

/// The states of a socket, as its table writes them.
const ESTABLISHED: &str = "01";
const TIME_WAIT: &str = "06";
const CLOSE_WAIT: &str = "08";
const LISTEN: &str = "0A";

type Call = (IpAddr, SocketAddr);

/// Reads on another thread, since a large table must not hold up a rescue.
pub struct Reader {
    period: Duration,
    next: Instant,
    thread: Option<JoinHandle<Connections>>,
}

impl Reader {
    pub fn new(report_every: Duration) -> Self {
        Self { period: (5 * report_every).min(Duration::from_secs(50)), next: Instant::now(), thread: None }
    }

    /// Begins a look if one is due, and returns what the last has found, once.
    pub fn poll(&mut self, root: &Path, host: &Host) -> Option<Connections> {
        if self.thread.is_none() && Instant::now() >= self.next {
            self.next = Instant::now() + self.period;
            let (root, containers) = (root.to_owned(), host.list_processes(|_| true));
            self.thread = thread::Builder::new().spawn(move || read(&root, &containers)).ok();
        }
        self.thread.take_if(|thread| thread.is_finished())?.join().ok().filter(|found| !found.pods.is_empty())
    }
}

fn read(root: &Path, containers: &[Listed]) -> Connections {
    let host = root.join("proc/1/net");
    // Each network namespace has files of its own. A pod on the host's has the host's connections.
    let inode = |net: &Path| fs::metadata(net.join("tcp")).map(|file| file.ino()).ok();
    let mut nets = BTreeMap::new();
    for (listed, folders) in containers.iter().zip(processes::folders(root, containers)) {
        if let Some(net) = folders.first().map(|process| process.join("net"))
            && inode(&net).is_some_and(|own| Some(own) != inode(&host))
        {
            nets.insert(&listed.container.pod_uid, net);
        }
    }

    let (mut calls, mut pods) = (BTreeSet::new(), Vec::new());
    for (pod_uid, net) in nets {
        let mut table = SocketTable::default();
        lines(&net.join("tcp")).chain(lines(&net.join("tcp6"))).for_each(|line| _ = table.add(&line));
        calls.extend(table.outgoing.into_iter().chain(table.incoming).take(MOST_CALLS - calls.len()));

        let listening = table.listening.into_iter().take(MOST_LISTENING_PORTS).collect();
        let bytes = lines(&net.join("dev")).filter_map(|line| bytes_of_device(&line)).fold(0, u64::wrapping_add);
        pods.push(PodNetwork { pod_uid: pod_uid.clone(), listening, bytes });
    }
    for call in lines(&host.join("nf_conntrack")).filter_map(|line| ended_call(&line)) {
        if is_within_cluster(&call) && calls.len() < MOST_CALLS {
            calls.insert(call);
        }
    }
    Connections { calls: calls.into_iter().collect(), pods }
}

fn lines(path: &Path) -> impl Iterator<Item = String> + use<> {
    File::open(path).into_iter().flat_map(|file| BufReader::new(file).lines().map_while(Result::ok)).take(MOST_LINES)
}

#[derive(Default)]
struct SocketTable {
    listening: BTreeSet<u16>,
    outgoing: BTreeSet<Call>,
    incoming: BTreeSet<Call>,
}

impl SocketTable {
    /// The kernel lists the sockets that listen first.
    fn add(&mut self, line: &str) -> Option<()> {
        let mut fields = line.split_whitespace().skip(1);
        let (local, remote, state) = (address(fields.next()?)?, address(fields.next()?)?, fields.next()?);
        if state == LISTEN && !local.ip().is_loopback() {
            self.listening.insert(local.port());
        }

        let (calls, call) = match (self.listening.contains(&local.port()), state) {
            (false, ESTABLISHED | TIME_WAIT | CLOSE_WAIT) => (&mut self.outgoing, (local.ip(), remote)),
            // An open one is in the caller's table. Here it can outlast a caller whose address is now another pod's.
            (true, TIME_WAIT) => (&mut self.incoming, (remote.ip(), local)),
            _ => return None,
        };
        if is_within_cluster(&call) && calls.len() < MOST_OF_A_POD {
            calls.insert(call);
        }
        Some(())
    }
}

/// Such as `0700A8C0:1F90`. The address is in words of 32 bits, each in the CPU's order of bytes.
fn address(text: &str) -> Option<SocketAddr> {
    let (words, port) = text.split_once(':')?;
    let word = |index: usize| Some(u32::from_str_radix(words.get(8 * index..8 * index + 8)?, 16).ok()?.to_ne_bytes());
    let ip = match words.len() {
        8 => IpAddr::from(word(0)?),
        _ => IpAddr::from(<[u8; 16]>::try_from([word(0)?, word(1)?, word(2)?, word(3)?].as_flattened()).ok()?),
    };
    Some(SocketAddr::new(ip.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

/// From a line of connection tracking. Unlike the callee's table, it has the caller from before any masquerade.
fn ended_call(line: &str) -> Option<Call> {
    let has_ended = line.contains(" TIME_WAIT ") || line.contains(" CLOSE ");
    if !has_ended || !line.contains("[ASSURED]") {
        return None;
    }
    let value = |key: &str| line.split_whitespace().find_map(|field| field.strip_prefix(key));
    let callee = SocketAddr::new(value("dst=")?.parse().ok()?, value("dport=")?.parse().ok()?);
    Some((value("src=")?.parse().ok()?, callee))
}

/// Whom a pod talks to on the IPv4 internet is nobody's business, and can be thousands.
fn is_within_cluster((caller, callee): &Call) -> bool {
    [*caller, callee.ip()].iter().all(|ip| match ip {
        IpAddr::V4(ip) => {
            ip.is_private() || matches!(ip.octets(), [100, 64..128, ..] | [198, 18..20, ..] | [240..=255, ..])
        }
        IpAddr::V6(ip) => !ip.is_loopback(),
    })
}

/// From a line of `net/dev`, which has eight counts of what was received and then those of what was sent.
fn bytes_of_device(line: &str) -> Option<u64> {
    let (_, counts) = line.split_once(':').filter(|(device, _)| device.trim() != "lo")?;
    Some(counts.split_whitespace().step_by(8).flat_map(str::parse).fold(0, u64::wrapping_add))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(caller: &str, callee: &str) -> Call {
        (caller.parse().unwrap(), callee.parse().unwrap())
    }

    #[test]
    fn a_socket_table_tells_who_called_whom() {
        let text = "  sl  local_address rem_address   st tx_queue rx_queue
            0: 00000000:1F90 00000000:0000 0A 00000000:00000000
            1: 0100007F:2382 00000000:0000 0A 00000000:00000000
            2: 07002A0A:9C40 09002B0A:18EB 01 00000000:00000000
            3: 07002A0A:9C41 0A002B0A:0050 06 00000000:00000000
            4: 07002A0A:1F90 05002A0A:9C42 06 00000000:00000000
            5: 07002A0A:1F90 06002A0A:9C43 01 00000000:00000000
            6: 07002A0A:9C44 0B002B0A:0050 02 00000000:00000000
            7: 07002A0A:9C45 077100CB:01BB 01 00000000:00000000
            8: 0100007F:9C46 0100007F:2382 01 00000000:00000000
            9: 0000000000000000FFFF000007002A0A:9C47 0000000000000000FFFF00000C002B0A:1538 01 00000000:00000000";
        let mut table = SocketTable::default();
        text.lines().for_each(|line| _ = table.add(line));

        assert_eq!(table.listening, [8080].into());
        let own = ["10.43.0.9:6379", "10.43.0.10:80", "10.43.0.12:5432"].map(|callee| call("10.42.0.7", callee));
        assert_eq!(table.outgoing, own.into());
        assert_eq!(table.incoming, [call("10.42.0.5", "10.42.0.7:8080")].into());
    }

    #[test]
    fn connection_tracking_gives_the_calls_that_were_answered_and_have_ended() {
        let line = "ipv4     2 tcp      6 117 TIME_WAIT src=10.42.0.5 dst=10.43.0.20 sport=40000 dport=80 \
                    src=10.42.0.6 dst=10.42.0.1 sport=8080 dport=40000 [ASSURED] mark=0 zone=0 use=2";
        assert_eq!(ended_call(line), Some(call("10.42.0.5", "10.43.0.20:80")));
        assert_eq!(ended_call(&line.replace("TIME_WAIT", "ESTABLISHED")), None);
        assert_eq!(ended_call(&line.replace("TIME_WAIT", "CLOSE").replace("[ASSURED]", "")), None);
    }

    #[test]
    fn a_pods_bytes_are_those_of_both_ways_without_its_loopback() {
        assert_eq!(bytes_of_device("  eth0: 1000 9 0 0 0 0 0 0 234 7 0 0 0 0 0 0"), Some(1234));
        assert_eq!(bytes_of_device("    lo: 1000 9 0 0 0 0 0 0 1000 9 0 0 0 0 0 0"), None);
    }
}

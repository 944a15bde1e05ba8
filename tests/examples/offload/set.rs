//! One copy of the seven applications, and what is done to its memory.

use std::{
    thread,
    time::{Duration, Instant},
};
use trimtab_e2e::{
    apps::{MANIFEST, wait_until},
    lab::policy,
    traffic::{APPS, Client, PATIENCE},
    vm::{Vm, container_status},
};

const EVERY: Duration = Duration::from_millis(600);
/// Between the first requests of one application and the next, so that they do not wait for each other.
const STAGGER: Duration = Duration::from_millis(230);

pub struct Set {
    pub number: u16,
    pub treatment: String,
    /// In the order of [`APPS`].
    cgroups: Vec<String>,
}

/// Of one container, in MiB and seconds.
#[derive(Clone, Copy, Debug, Default)]
pub struct Use {
    pub anonymous: f64,
    pub out: f64,
    pub cpu: f64,
}

impl Set {
    pub fn start(vm: &Vm, number: u16, treatment: String) -> Self {
        let mut manifest = MANIFEST.replace("nodePort: 3010", &format!("nodePort: 301{number}"));
        for (app, _) in APPS {
            manifest = manifest
                .replace(
                    &format!("{{name: {app}}}"),
                    &format!("{{name: {app}-{number}, labels: {{copy: '{number}'}}}}"),
                )
                .replace(&format!("{{app: {app}}}"), &format!("{{app: {app}-{number}, copy: '{number}'}}"));
        }
        // What a node can serve is the question, not what its scheduler admits.
        for request in ["100m, memory: 64Mi", "100m, memory: 128Mi", "100m, memory: 256Mi", "250m, memory: 256Mi"] {
            manifest = manifest.replace(&format!("requests: {{cpu: {request}}}"), "requests: {cpu: 40m, memory: 32Mi}");
        }
        vm.lab.apply(manifest);

        for (app, _) in APPS {
            wait_until(|| Client::of_copy(app, number).request().is_ok());
        }
        for (app, _) in APPS {
            Client::of_copy(app, number).fill().unwrap();
        }
        let cgroups = APPS.iter().map(|(app, _)| vm.cgroup(&format!("{app}-{number}"))).collect();
        Self { number, treatment, cgroups }
    }

    pub fn treat(&self, vm: &Vm) {
        let number = self.number;
        if let Some(percent) = self.treatment.strip_prefix("fixed=") {
            let (micros, cgroups) = (percent.parse::<f64>().unwrap() * 1e4, self.cgroups.join(" "));
            let start = format!("systemd-run --quiet --unit fixed-{number} bash /tmp/fixed {micros:.0} {cgroups}");
            assert_eq!(vm.node.shell(&start), "");
        } else if self.treatment == "trimtab" {
            let spec = format!("{{mode: Enforce, allow: [Offload], selector: {{matchLabels: {{copy: '{number}'}}}}}}");
            vm.lab.apply(policy("WorkloadPolicy", &format!("copy-{number}"), &spec));
        } else {
            assert_eq!(self.treatment, "off");
        }
    }

    /// Returns how long each request to each application took. One that failed counts as the longest wait.
    pub fn be_busy(&self, span: Duration, period: usize, sets: usize) -> [Vec<Duration>; APPS.len()] {
        let requests = |place: usize| {
            // The sets take turns at being first.
            thread::sleep(STAGGER * (sets * place + (usize::from(self.number) + period) % sets) as u32);
            let (mut client, began, mut times) =
                (Client::of_copy(APPS[place].0, self.number), Instant::now(), Vec::new());
            while began.elapsed() < span {
                let asked = Instant::now();
                times.push(client.fetch(1000 * period + times.len() + 1).map_or(PATIENCE, |()| asked.elapsed()));
                thread::sleep(EVERY.saturating_sub(asked.elapsed()));
            }
            times
        };
        thread::scope(|scope| {
            std::array::from_fn(|place| scope.spawn(move || requests(place))).map(|thread| thread.join().unwrap())
        })
    }

    /// In the order of [`APPS`]. That of a container that has restarted is zero.
    pub fn uses(&self, vm: &Vm) -> Vec<Use> {
        let program = "/^(anon|shmem) / { resident += $2 } /^swapcached / { out -= $2 } NF == 1 { out += $1 } \
                       /^usage_usec / { cpu = $2 } END { print (resident + out) / 2^20, out / 2^20, cpu / 1e6 }";
        let files = "$cgroup/{memory.stat,memory.swap.current,cpu.stat}";
        let script =
            format!("for cgroup in {}; do cat {files} 2>/dev/null | awk '{program}'; done", self.cgroups.join(" "));
        let parse = |line: &str| {
            let numbers: Vec<f64> = line.split(' ').map(|number| number.parse().unwrap()).collect();
            Use { anonymous: numbers[0], out: numbers[1], cpu: numbers[2] }
        };
        vm.node.shell(&script).lines().map(parse).collect()
    }

    pub fn restarts(&self, vm: &Vm) -> u64 {
        let pods = APPS.map(|(app, _)| vm.lab.pod(&format!("{app}-{}", self.number)));
        pods.iter().map(|pod| container_status(pod)["restartCount"].as_u64().unwrap()).sum()
    }
}

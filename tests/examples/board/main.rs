//! Seven real applications on the lab's board: unmanaged, and with the chart and the README's policy.
//! It prints them side by side, and fails if a target is missed. `bench/board` starts it.
#![allow(clippy::unwrap_used)]

mod table;

use serde_json::Value;
use std::{
    process::{Command, ExitCode},
    thread,
    time::{Duration, Instant},
};
use table::{Column, Measurement};
use trimtab_e2e::{
    Broker,
    apps::{Apps, wait_until},
    chart::{self, HOME},
    lab::Lab,
    program, stdout,
    traffic::{APPS, Traffic},
    vm::{Node, Vm},
};

const POLICY: &str = include_str!("../../../deploy/examples/right-size.yaml");
const SHORT_WAITS: &str = "--set=learner.args={--warm-up=2m,--full-cuts-after=3m}";
/// Both runs begin with cold containers, and then measure twice at the same ages, so that neither has warmer caches.
const WARMS_UP_FOR: Duration = Duration::from_secs(150);
/// In the managed run, the policy is applied as the first begins, so that one has the first resizes in it.
const MEASUREMENTS: [Duration; 2] = [Duration::from_secs(120), Duration::from_secs(360)];
/// Long enough for the kubelet to report a container that has died.
const SETTLES_IN: Duration = Duration::from_secs(12);

/// Far from what Redis uses, so that Trimtab changes it again.
const OTHER_WRITERS_CPU: &str = "400m";
const GROWTH: &str = "Redis outgrows its limit";
const POWER_CUT: &str = "power cut, which ends each container once";

struct Run {
    apps: Apps,
    began: Instant,
    /// What is being filled in.
    column: Column,
}

fn kubectl_at_home(arguments: &[&str]) {
    stdout(Command::new("kubectl").arg(HOME).args(arguments));
}

fn wait_for_agent() {
    let fleet = || Command::new(program("trimtab")).args(["fleet", "-o", "json"]).output().unwrap().stdout;
    wait_until(|| serde_json::from_slice::<Value>(&fleet()).is_ok_and(|it| it["nodes"][0]["orders_taken"] == true));
}

impl Run {
    fn say(&self, what: &str) {
        eprintln!("{:>5} s  {what}", self.began.elapsed().as_secs());
    }

    fn measure(&mut self, traffic: &Traffic) {
        for length in MEASUREMENTS {
            self.say("measuring");
            let (cpu_before, resizes_before) = (self.apps.cpu_seconds(), self.apps.resizes());
            traffic.take_times();
            thread::sleep(length);
            let times = traffic.take_times();

            let cpu = self.apps.cpu_seconds();
            let cores = std::array::from_fn(|user| (cpu[user] - cpu_before[user]) / length.as_secs_f64());
            let (sizes, resizes) = (self.apps.sizes_in_force(), self.apps.resizes() - resizes_before);
            self.column.measurements.push(Measurement { sizes, times, cores, resizes });
        }
    }

    /// Counts the restarts that follow.
    fn disturb(&mut self, title: &str, act: impl FnOnce(&mut Self)) {
        let before = self.apps.restarts();
        act(self);
        thread::sleep(SETTLES_IN);
        self.apps.wait_for_answers();
        let restarts = self.apps.restarts() - before;
        self.say(&format!("{title}: {restarts} restarts"));
        self.column.restarts.push((title.into(), restarts));
    }

    fn cut_power(&self) {
        let before = self.apps.restarts();
        self.apps.vm.node.cut_power();
        wait_until(|| self.apps.restarts() >= before + APPS.len() as u64);
        self.apps.wait_for_answers();
    }

    fn unmanaged(&mut self) -> Column {
        self.apps.wait_for_answers();
        let traffic = Traffic::start();
        thread::sleep(WARMS_UP_FOR);
        self.measure(&traffic);
        drop(traffic);
        self.disturb(GROWTH, |run| run.apps.fill_redis());
        self.disturb(POWER_CUT, |run| run.cut_power());
        std::mem::take(&mut self.column)
    }

    fn managed(&mut self) -> Column {
        let traffic = Traffic::start();
        self.disturb("installing and right-sizing", |run| {
            chart::prepare(&run.apps.vm);
            chart::release("install", &[SHORT_WAITS]);
            wait_for_agent();
            run.say("installed");
            thread::sleep(WARMS_UP_FOR);
            run.apps.vm.lab.apply(POLICY);
            run.measure(&traffic);
        });
        self.rescue_offline();
        self.come_back_online();
        drop(traffic);
        self.disturb(POWER_CUT, |run| {
            run.cut_power();
            wait_for_agent();
        });
        self.disturb("trimtab uninstall", |_| eprint!("{}", stdout(Command::new(program("trimtab")).arg("uninstall"))));
        std::mem::take(&mut self.column)
    }

    fn rescue_offline(&mut self) {
        self.disturb("broker outage", |_| {
            kubectl_at_home(&["scale", "deployment/trimtab-broker", "--replicas=0"]);
            let broker = "--selector=app.kubernetes.io/name=trimtab-broker";
            kubectl_at_home(&["wait", "--for=delete", "pod", broker, "--timeout=5m"]);
        });
        self.disturb(GROWTH, |run| run.apps.fill_redis());
        for command in ["systemctl daemon-reload", "systemctl restart kubelet", "systemctl restart containerd"] {
            self.disturb(command, |run| drop(run.apps.vm.node.shell(command)));
        }
        self.disturb("another writer resizes Redis", |run| run.apps.resize_redis(OTHER_WRITERS_CPU));
    }

    fn come_back_online(&mut self) {
        let limit = |run: &Self| run.apps.size_of("redis")["limits"]["memory"].take();
        assert_eq!(limit(self), "256Mi", "the limit of Redis was changed while the broker was down");
        self.disturb("the broker returns, and the rescue goes into the spec", |run| {
            kubectl_at_home(&["scale", "deployment/trimtab-broker", "--replicas=1"]);
            // A Redis that has restarted is empty, and has no rescue. The table will show that.
            wait_until(|| limit(run) != "256Mi" || run.apps.redis_is_empty());
        });
        self.disturb("Trimtab resizes Redis", |run| wait_until(|| run.apps.cpu_in_force("redis") != OTHER_WRITERS_CPU));
    }
}

fn main() -> ExitCode {
    let vm = Vm { node: Node::bare(1), lab: Lab::bare("home", Broker::secured()) };
    let mut run = Run { apps: Apps::deploy(vm), began: Instant::now(), column: Column::default() };
    let (unmanaged, managed) = (run.unmanaged(), run.managed());
    let mut missed = table::print(&unmanaged, &managed);

    let sizes = run.apps.sizes_in_force();
    let as_declared =
        sizes.iter().zip(&unmanaged.measurements[0].sizes).filter(|(now, declared)| now == declared).count();
    println!("| Sizes as declared after that | | | | {as_declared} of {} |", APPS.len());
    if as_declared < APPS.len() {
        missed.push(format!("sizes as declared: {}", Value::from(sizes.to_vec())));
    }

    if missed.is_empty() {
        return ExitCode::SUCCESS;
    }
    eprintln!("Missed: {}", missed.join("; "));
    ExitCode::FAILURE
}

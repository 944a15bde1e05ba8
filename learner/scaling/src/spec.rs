//! A service graph as its user declares it.

use crate::{
    graph::{self, Call, Graph, LONGEST_BOOT, MOST_SERVICES, Service},
    model::{Algorithm, MOST_SAC_SERVICES},
    presets,
};
use std::time::Duration;
use trimtab_common::scaling::{Profile, STEP};

pub const USUAL_BOOT: Duration = Duration::from_secs(10);
pub const MOST_REPLICAS: u32 = 10_000;
/// However tight the latency goal, so much of a replica is used.
const LEAST_USABLE: f32 = 0.3;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Spec {
    pub algorithm: Algorithm,
    /// Once it is [`Self::checked`], callers come first.
    pub members: Vec<Member>,
    pub latency_goal: Option<Duration>,
    /// PromQL for the latency in seconds.
    pub latency_query: Option<String>,
    /// Until boots have been seen.
    pub boot: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Member {
    /// Of its Deployment.
    pub name: String,
    pub least: u32,
    pub most: u32,
    /// Those that it calls, each with how often for one request of its own.
    pub calls: Vec<(String, f32)>,
    /// PromQL for its requests a second. With none, its load is CPU.
    pub rate: Option<String>,
    /// The load that saturates a replica.
    pub capacity: Option<f32>,
    pub service_time: Option<Duration>,
}

pub(crate) fn boot_steps(boot: Duration) -> usize {
    (boot.div_duration_f32(STEP).ceil() as usize).clamp(1, LONGEST_BOOT)
}

impl Spec {
    pub fn most_members(&self) -> usize {
        if self.algorithm == Algorithm::Sac { MOST_SAC_SERVICES } else { MOST_SERVICES }
    }

    /// Puts callers first, or says what is wrong.
    pub fn checked(&self) -> Result<Self, String> {
        let members = &self.members;
        let most = self.most_members();
        if !(1..=most).contains(&members.len()) {
            return Err(format!("services: {} takes from 1 to {most}, not {}", self.algorithm, members.len()));
        }
        let (place, mut calls) = (|name: &String| members.iter().position(|it| it.name == *name), Vec::new());
        for (index, Member { name, least, most, calls: callees, capacity, .. }) in members.iter().enumerate() {
            let fault = |what: &str| Err(format!("service {name}: {what}"));
            if place(name) != Some(index) {
                return fault("it is listed twice");
            } else if *least < 1 || least > most || *most > MOST_REPLICAS {
                return fault("minReplicas must be at least 1, and maxReplicas from that to 10000");
            } else if capacity.is_some_and(|capacity| !(1e-3..=1e9).contains(&capacity)) {
                return fault("capacity must be from 0.001 to 1e9");
            }
            for (callee, ratio) in callees {
                match place(callee) {
                    None => return fault(&format!("it calls {callee}, which is not among the services")),
                    Some(place) if calls.contains(&(index, place)) => {
                        return fault(&format!("it calls {callee} twice"));
                    }
                    Some(_) if !(1e-3..=1e3).contains(ratio) => {
                        return fault("a call's ratio must be from 0.001 to 1000");
                    }
                    Some(place) => calls.push((index, place)),
                }
            }
        }
        let order = graph::callers_first(members.len(), &calls).map_err(|cycle| {
            let names: Vec<_> = cycle.iter().chain(&cycle[..1]).map(|it| members[*it].name.as_str()).collect();
            format!("its calls form a cycle: {}", names.join(" → "))
        })?;
        Ok(Self { members: order.into_iter().map(|it| members[it].clone()).collect(), ..self.clone() })
    }

    pub(crate) fn callers(&self, service: usize) -> Vec<Call> {
        let ratio =
            |caller: &Member| caller.calls.iter().find(|call| call.0 == self.members[service].name).map(|call| call.1);
        self.members.iter().enumerate().filter_map(|(caller, it)| Some(Call { caller, ratio: ratio(it)? })).collect()
    }

    /// What history and a model depend on. They outlast any other change.
    pub fn shape(&self) -> String {
        let members = self.members.iter().enumerate().map(|(index, member)| {
            let callers = self.callers(index).iter().map(|call| format!("<{}", call.caller)).collect::<String>();
            format!(" {}{}{callers}", member.name, if member.rate.is_some() { "/s" } else { "" })
        });
        format!("{}{}", self.algorithm, members.collect::<String>())
    }

    /// Seconds along the slowest chain of calls when nothing waits, if any service time is given.
    pub(crate) fn idle_latency(&self) -> Option<f32> {
        let mut until = Vec::<f32>::new();
        for (index, member) in self.members.iter().enumerate() {
            let before = self.callers(index).iter().map(|call| until[call.caller]).fold(0.0, f32::max);
            until.push(before + member.service_time.unwrap_or_default().as_secs_f32());
        }
        until.into_iter().reduce(f32::max).filter(|seconds| *seconds > 0.0)
    }

    /// The share of a replica that can be used within the goal, if latency grows as 1 / (1 − utilisation).
    pub(crate) fn usable(&self, idle_latency: Option<f32>) -> f32 {
        let both = self.latency_goal.zip(idle_latency);
        both.map_or(1.0, |(goal, idle)| (1.0 - idle / goal.as_secs_f32()).clamp(LEAST_USABLE, 1.0))
    }

    /// A simulation from the declaration alone. Load peaks where the tightest service needs 80% of its replicas.
    pub fn imagine(&self) -> Graph {
        let services = self.members.iter().enumerate().map(|(index, member)| Service {
            name: member.name.clone(),
            profile: Profile { per_replica: 1.0, exponent: 1.0, least: member.least, most: member.most, noise: 0.0 },
            callers: self.callers(index),
            idle: 0.0,
            call_noise: 0.005 * presets::ENTRY_PEAK * self.callers(index).iter().map(|it| it.ratio).fold(1.0, f32::min),
            peak: presets::ENTRY_PEAK,
        });
        let mut graph = presets::calibrated(Graph {
            services: services.collect(),
            boot: boot_steps(self.boot.unwrap_or(USUAL_BOOT)),
        });
        let speeds: Vec<_> =
            self.members.iter().map(|it| it.service_time.map(|time| time.as_secs_f32().recip())).collect();
        let scales =
            graph.services.iter().zip(&speeds).filter_map(|(it, speed)| Some(it.profile.per_replica / (*speed)?));
        let scale = scales.fold(0.0, f32::max);
        for (service, speed) in graph.services.iter_mut().zip(speeds) {
            service.profile.per_replica = speed.map_or(service.profile.per_replica, |speed| speed * scale);
        }
        graph
    }
}

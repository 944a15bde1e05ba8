//! What to say when another writer keeps undoing a change: who it is, and how to end the fight.

use crate::cluster::{Pod, Workload};

pub fn over_sizes(pod: &Pod) -> String {
    let manager = pod.resized_by.as_deref().unwrap_or("another writer");
    let fix = match manager {
        _ if manager.contains("vpa") || manager == "updater" => {
            "set its VerticalPodAutoscaler's updateMode to Off, or exclude the workload here"
        }
        _ => "stop it, or exclude the workload here",
    };
    format!("{manager} keeps undoing its size, so Trimtab backs off for a day; {fix}")
}

pub fn over_replicas(workload: &Workload) -> String {
    let manager = workload.scaled_by.as_deref().unwrap_or("another writer");
    let fix = match manager {
        _ if manager.starts_with("argocd") => {
            "give its Application ignoreDifferences with jsonPointers: [/spec/replicas], and RespectIgnoreDifferences=true"
        }
        "kustomize-controller" | "helm-controller" => "remove replicas from the manifest that Flux applies",
        _ => "remove replicas from its manifest, or take Scale out of the policy's allow",
    };
    format!("{manager} keeps undoing its replicas, so Trimtab backs off for a day; {fix}")
}

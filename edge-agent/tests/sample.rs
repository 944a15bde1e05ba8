//! `trimtab-agent sample` on made-up hosts of each layout, and the agent's settings.
#![allow(clippy::unwrap_used)]

use serde_json::{Value, json};
use std::fs;
use trimtab_e2e::{
    host::{Driver, Host, MIB},
    refusal, stdout,
};

fn sample(host: &Host) -> Value {
    serde_json::from_str(&stdout(host.command().args(["sample", "--output", "json"]))).unwrap()
}

#[test]
fn both_cgroup_versions_under_both_drivers_read_alike() {
    for host in [Driver::Cgroupfs, Driver::Systemd].into_iter().flat_map(|driver| [Host::v1(driver), Host::v2(driver)])
    {
        host.add("1f-2e", "aaa", Some("my-app"));
        host.add("1f-2e", "bbb", None);
        let containers = sample(&host)["containers"].take();
        let expected = json!({
            "id": "aaa", "pod_uid": "1f-2e", "name": "my-app", "working_set": 21 * MIB, "held": 20 * MIB,
            "memory_limit": 64 * MIB, "cpu_limit": 0.5, "cpu_seconds": 2.0, "throttled_seconds": 0.5,
        });
        for (key, value) in expected.as_object().unwrap() {
            assert_eq!(&containers[0][key], value, "{key}");
        }
        assert_eq!((&containers[1]["id"], &containers[1]["name"]), (&json!("bbb"), &Value::Null));
    }
}

#[test]
fn what_the_kernel_lacks_is_unknown_and_never_zero_and_the_fix_is_named() {
    for (file, field, fix) in [
        ("memory.current", "working_set", "cgroup_enable=memory"),
        ("cpu.max", "cpu_limit", "CONFIG_CFS_BANDWIDTH"),
        ("cpu.pressure", "cpu_pressure", "psi=1"),
    ] {
        let host = Host::v2(Driver::Systemd);
        let container = host.add("p", "aaa", Some("app"));
        assert_eq!(sample(&host)["lacks"], json!([]));
        fs::remove_file(container.path(file)).unwrap();
        let sample = sample(&host);
        assert_eq!(
            (&sample["containers"][0][field], &sample["containers"][0]["cpu_seconds"]),
            (&Value::Null, &json!(2.0))
        );
        assert!(sample["lacks"][0].as_str().unwrap().contains(fix), "{sample}");
    }
}

#[test]
fn a_mistaken_setting_is_named() {
    let host = Host::v2(Driver::Cgroupfs);
    let file = host.root().join("agent.toml");
    fs::write(&file, "node = 'pi'\nbrokr = 'x'\n").unwrap();
    let message = refusal(host.command().arg("--config").arg(&file));
    assert!(["agent.toml", "line 2", "brokr"].iter().all(|part| message.contains(part)), "{message}");
    assert!(refusal(host.command().env("TRIMTAB_REPORT_EVERY", "5m")).contains("from 1s to 60s"));
    assert!(refusal(host.command().args(["--node", "Pi/1"])).contains("kubectl get nodes"));
    fs::remove_dir_all(host.root().join("sys")).unwrap();
    assert!(refusal(host.command().arg("sample")).contains("--root"));
}

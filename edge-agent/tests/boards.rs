//! `doctor` on made-up boards.
#![allow(clippy::unwrap_used)]

use serde_json::{Value, json};
use std::fs;
use trimtab_e2e::{
    host::{Driver, Host},
    refusal,
};

const TREE: &str = "sys/firmware/devicetree/base";

fn doctor(host: &Host, files: &[(&str, &str)]) -> (Value, bool) {
    files.iter().for_each(|(path, text)| host.put(path, text));
    let output = host.command().args(["doctor", "-o", "json"]).output().unwrap();
    (serde_json::from_slice(&output.stdout).unwrap(), output.status.success())
}

#[test]
fn a_board_is_known_by_its_model_its_compatible_list_or_its_cpuinfo() {
    let (model, compatible) = (format!("{TREE}/model"), format!("{TREE}/compatible"));
    for (path, text, board) in [
        (&*model, "Raspberry Pi 5 Model B Rev 1.0\0", json!("Raspberry Pi 5 Model B Rev 1.0")),
        (&model, "NVIDIA Orin NX Developer Kit\0", json!("NVIDIA Orin NX Developer Kit")),
        (&compatible, "nvidia,p3701-0005\0nvidia,tegra234\0", json!("NVIDIA Jetson")),
        ("proc/cpuinfo", "Hardware        : BCM2709\nRevision        : 1a01040", json!("Raspberry Pi")),
        ("proc/cpuinfo", "Hardware\t: jetson_tx1", json!("NVIDIA Jetson")),
        ("proc/cpuinfo", "model\t\t: 1\nmodel name\t: A server", Value::Null),
    ] {
        assert_eq!(doctor(&Host::v2(Driver::Systemd), &[(path, text)]).0["board"], board);
    }
}

#[test]
fn a_pi_out_of_the_box_is_told_its_boot_flags_even_before_it_has_a_pod() {
    let (answer, is_fit) = doctor(
        &Host::v2(Driver::Systemd),
        &[
            (&format!("{TREE}/model"), "Raspberry Pi 4 Model B Rev 1.1\0"),
            ("sys/fs/cgroup/cgroup.controllers", "cpuset cpu io pids"),
            ("sys/class/thermal/thermal_zone0/type", "cpu-thermal"),
            ("sys/class/thermal/thermal_zone0/temp", "81500"),
            ("sys/class/hwmon/hwmon1/name", "rpi_volt"),
            ("sys/class/hwmon/hwmon1/in0_lcrit_alarm", "1"),
            ("sys/devices/platform/soc/soc:firmware/get_throttled", "50004"),
        ],
    );
    let sensors = json!({"celsius": 81.5, "throttled": true, "undervoltage": true, "gpu_load": null, "watts": null});
    assert_eq!((&answer["sensors"], is_fit), (&sensors, false));
    for fix in ["`cgroup_enable=memory` to the one line of /boot/firmware/cmdline.txt", "`psi=1`", "supply"] {
        assert!(answer["findings"].to_string().contains(fix), "{answer}");
    }
}

#[test]
fn a_jetson_gives_its_power_and_gpu_load_by_either_driver() {
    let hwmon = |name: &str| format!("sys/bus/i2c/devices/1-0040/hwmon/hwmon2/{name}");
    let iio = |name: &str| format!("sys/bus/i2c/devices/6-0040/iio:device0/{name}");
    let orin = [("in1_label", "VDD_IN"), ("in1_input", "5000"), ("curr1_input", "1500"), ("in2_label", "VDD_SOC")];
    let nano = [
        ("rail_name_0", "POM_5V_IN"),
        ("in_power0_input", "7500"),
        ("rail_name_1", "POM_5V_GPU"),
        ("in_power1_input", "9"),
    ];
    for rails in [orin.map(|(name, text)| (hwmon(name), text)), nano.map(|(name, text)| (iio(name), text))] {
        let host = Host::v1(Driver::Cgroupfs);
        rails.iter().for_each(|(path, text)| host.put(path, text));
        for (n, (kind, temp)) in
            [("CPU-therm", 45_000), ("GPU-therm", 47_500), ("PMIC-Die", 100_000), ("soc2-thermal", -256_000)]
                .into_iter()
                .enumerate()
        {
            host.put(&format!("sys/class/thermal/thermal_zone{n}/type"), kind);
            host.put(&format!("sys/class/thermal/thermal_zone{n}/temp"), temp);
        }
        fs::remove_file(host.add("pod-a", "aaa", Some("app")).path("cpu.cfs_quota_us")).unwrap();
        let (answer, is_fit) = doctor(
            &host,
            &[
                (&format!("{TREE}/compatible"), "nvidia,tegra210\0"),
                ("sys/class/devfreq/57000000.gpu/device/load", "250"),
            ],
        );
        let sensors = json!({"celsius": 47.5, "throttled": null, "undervoltage": null, "gpu_load": 0.25, "watts": 7.5});
        assert_eq!((&answer["sensors"], is_fit), (&sensors, false));
        assert!(
            ["CONFIG_CFS_BANDWIDTH", "extlinux.conf"].iter().all(|fix| answer["findings"].to_string().contains(fix)),
            "{answer}"
        );
    }
}

#[test]
fn tls_with_no_certificate_is_refused_and_a_bad_file_is_not_quoted() {
    let host = Host::v2(Driver::Systemd);
    assert!(refusal(host.command().args(["--node", "pi", "--broker", "mqtts://127.0.0.1:1"])).contains("needs TLS"));
    host.put("agent.toml", "node = 'pi'\nbroker-password = hunter2");
    let refused = refusal(host.command().arg("--config").arg(host.root().join("agent.toml")));
    assert!(refused.contains("line 2") && !refused.contains("hunter2"), "{refused}");
}

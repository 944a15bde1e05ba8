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
    host.put("proc/cmdline", "rootwait");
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
        assert!(answer["findings"].to_string().contains("CONFIG_CFS_BANDWIDTH"), "{answer}");
    }
}

#[test]
fn a_jetsons_power_is_the_sum_of_all_of_its_modules_rails_or_unknown() {
    for (rails, watts) in [
        (&["GPU", "CPU", "SOC", "CV", "VDDRQ", "SYS5V"][..], json!(30.0)),
        (&["VDD_GPU_SOC", "VDD_CPU_CV", "VIN_SYS_5V0", "NC", "VDDQ_VDD2_1V8AO"], json!(15.0)),
        (&["VDD_GPU", "VDD_CPU_SOC_MSS", "VIN_SYS_5V0"], json!(15.0)),
        (&["VDD_IN", "VDD_CPU_GPU_CV", "VDD_SOC"], json!(5.0)),
        (&["VDD_OF_A_LATER_MODULE", "VIN_SYS_5V0"], Value::Null),
    ] {
        let host = Host::v2(Driver::Systemd);
        for (index, rail) in rails.iter().enumerate() {
            let (chip, n) = (format!("sys/bus/i2c/devices/1-004{0}/hwmon/hwmon{0}", index / 3), index % 3 + 1);
            host.put(&format!("{chip}/in{n}_label"), rail);
            host.put(&format!("{chip}/in{n}_input"), 5000);
            host.put(&format!("{chip}/curr{n}_input"), 1000);
        }
        assert_eq!(doctor(&host, &[]).0["sensors"]["watts"], watts, "{rails:?}");
    }
}

#[test]
fn a_pis_throttling_is_seen_wherever_its_kernel_has_the_flags_and_also_without_them() {
    let throttled = |millicelsius: &str, more: &[(&str, &str)]| {
        let pi = [
            ("proc/cpuinfo", "Model : Raspberry Pi 5"),
            ("sys/class/thermal/thermal_zone0/type", "cpu-thermal"),
            ("sys/class/thermal/thermal_zone0/temp", millicelsius),
            ("sys/class/hwmon/hwmon1/name", "rpi_volt"),
        ];
        doctor(&Host::v2(Driver::Systemd), &[&pi, more].concat()).0["sensors"]["throttled"].take()
    };
    for device in ["soc@107c000000/soc@107c000000:firmware", "firmware/firmware:rpi-firmware", "firmware"] {
        let flags = format!("sys/devices/platform/{device}/get_throttled");
        assert_eq!(throttled("60000", &[(&flags, "80008")]), true, "{device}");
        assert_eq!(throttled("81000", &[(&flags, "80000")]), false, "{device}");
    }
    assert_eq!(throttled("60000", &[]), false);
    assert_eq!(throttled("81000", &[]), true);
    assert_eq!(throttled("60000", &[("sys/class/hwmon/hwmon1/in0_lcrit_alarm", "1")]), true);
}

#[test]
fn a_boot_flag_that_is_already_set_is_not_asked_for() {
    let flags = "cgroup_enable=memory psi=1";
    for (running, file, says) in [
        (format!("cgroup_disable=memory {flags}"), flags.to_owned(), "update the kernel and firmware"),
        (format!("{flags} cgroup_disable=memory"), flags.to_owned(), "remove `cgroup_disable=memory`"),
        ("rootwait".into(), format!("rootwait {flags}\n"), "already in /boot/firmware/cmdline.txt; reboot"),
        ("rootwait".into(), format!("rootwait\n{flags}\n"), "move it to the first line"),
    ] {
        let files = [
            ("proc/cpuinfo", "Model : Raspberry Pi 5"),
            ("sys/fs/cgroup/cgroup.controllers", "cpuset cpu io pids"),
            ("proc/cmdline", &running),
            ("boot/firmware/cmdline.txt", &file),
        ];
        let findings = doctor(&Host::v2(Driver::Systemd), &files).0["findings"].to_string();
        assert!(findings.contains(says) && !findings.contains("add `"), "{findings}");
    }
}

#[test]
fn a_jetson_is_asked_only_for_flags_that_help_on_its_jetpack() {
    for (host, kernel, can_switch_to_v2) in [
        (Host::v1(Driver::Systemd), "4.9.337-tegra", false),
        (Host::v1(Driver::Systemd), "5.10.216-tegra", true),
        (Host::v2(Driver::Systemd), "5.15.148-tegra", false),
    ] {
        drop(fs::remove_file(host.add("pod-a", "aaa", Some("app")).path("cpu.pressure")));
        let files = [("proc/cpuinfo", "Model : NVIDIA Jetson"), ("proc/sys/kernel/osrelease", kernel)];
        let findings = doctor(&host, &files).0["findings"].to_string();
        assert_eq!(findings.contains("hierarchy=1` to the APPEND line"), can_switch_to_v2, "{findings}");
        assert!(findings.contains("CONFIG_PSI=y") && !findings.contains("add `psi=1`"), "{findings}");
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

#[test]
fn offload_needs_all_swap_in_zram_and_each_board_is_told_its_own_way_there() {
    const ZRAM: &str = "Filename Type Size Used Priority\n/zram0 partition 1048572 0 100";
    let and_a_file = format!("{ZRAM}\n/var/swap file 102396 0 -2");
    let and_a_partition = format!("{ZRAM}\n/dev/mmcblk0p3 partition 102396 0 -2");
    let writes_back = ("sys/block/zram0/backing_dev", "/dev/loop0");
    for (files, step) in [
        (vec![("proc/swaps", ZRAM)], None),
        (vec![("proc/swaps", ZRAM), ("proc/sys/kernel/osrelease", "6.8.0")], Some("Linux 6.11")),
        (vec![], Some("systemd-zram-generator")),
        (vec![("proc/swaps", &*and_a_file), ("etc/dphys-swapfile", "")], Some("disable --now dphys-swapfile")),
        (vec![("proc/swaps", &*and_a_partition)], Some("/etc/fstab")),
        (vec![("proc/swaps", ZRAM), writes_back, ("etc/rpi/swap.conf", "")], Some("Mechanism=zram")),
    ] {
        let host = Host::v2(Driver::Systemd);
        host.put("proc/sys/kernel/osrelease", "6.12.47+rpt-rpi-2712");
        host.put("sys/block/zram0/mm_stat", "4096 59 20480 0 20480 0 0 0 0");
        let offload = doctor(&host, &files).0["offload"].take();
        assert_eq!(offload["possible"], step.is_none());
        assert!(offload["steps"].to_string().contains(step.unwrap_or("[]")), "{offload}");
    }
}

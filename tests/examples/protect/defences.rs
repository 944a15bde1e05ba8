//! What can stand between a leak and its node. The peers are tuned to act early.

use std::{thread, time::Duration};
use trimtab_e2e::{eventually, vm::Vm};

pub struct Defence {
    pub name: &'static str,
    start: &'static str,
    /// Prints something once the defence is at work.
    check: &'static str,
    stop: &'static str,
}

pub const DEFENCES: [Defence; 5] = [
    Defence { name: "trimtab", start: "systemctl start trimtab-agent", check: "grep -vx 0 /sys/fs/cgroup/system.slice/memory.min", stop: "systemctl stop trimtab-agent" },
    // By default it also waits until the swap is full, which pods cannot use.
    Defence { name: "earlyoom", start: "systemd-run --quiet --unit peer earlyoom -s 100,100", check: "pgrep earlyoom", stop: "systemctl stop peer" },
    Defence {
        name: "systemd-oomd",
        start: "printf '[OOM]\\nDefaultMemoryPressureDurationSec=1s\\n' >/etc/systemd/oomd.conf
            systemd-sysusers 2>/dev/null; systemctl daemon-reload; systemctl reload dbus; systemctl start systemd-oomd
            systemctl set-property --runtime kubepods.slice ManagedOOMMemoryPressure=kill ManagedOOMMemoryPressureLimit=10%",
        check: "oomctl 2>/dev/null | grep 'Path: /kubepods.slice'",
        stop: "systemctl set-property --runtime kubepods.slice ManagedOOMMemoryPressure=auto
            systemctl stop systemd-oomd.socket systemd-oomd",
    },
    Defence {
        name: "eviction",
        start: "sed -i 's/^evictionHard: {/&memory.available: 100Mi, /' /etc/kubelet.yaml; systemctl restart kubelet",
        check: "busybox wget -qO- http://127.0.0.1:10248/healthz 2>/dev/null",
        stop: "sed -i 's/memory.available: 100Mi, //' /etc/kubelet.yaml; systemctl restart kubelet",
    },
    Defence { name: "nothing", start: "", check: "echo ready", stop: "" },
];

impl Defence {
    pub fn start(&self, vm: &Vm) {
        assert_eq!(vm.node.shell(self.start), "");
        eventually(|| vm.node.shell(self.check), |output| !output.is_empty());
        thread::sleep(Duration::from_secs(10));
    }

    pub fn stop(&self, vm: &Vm) {
        vm.node.shell(self.stop);
    }
}

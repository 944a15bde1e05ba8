//! Pods that take a node's memory.

use crate::vm::NODE;
use serde_json::{Value, json};

const FUNCTIONS: &str = r#"
import os, signal, sys, time
noise, kept = os.urandom(1 << 20), []

def available():
    return int(open("/proc/meminfo").read().split("MemAvailable:")[1].split()[0]) >> 10

def take_all_but(mebibytes):
    while available() > mebibytes:
        kept.extend(bytearray(noise) for _ in range(8))

def leak(mebibytes_a_second):
    while True:
        due = time.monotonic() + 1 / mebibytes_a_second
        kept.append(bytearray(noise))
        time.sleep(max(0, due - time.monotonic()))

# What follows can then be ended by signal.alarm, which works on a node that hangs, and which process 1 would ignore.
# The pod succeeds if that is how it ends.
def go_on_in_a_child():
    if os.fork():
        sys.exit(os.wait()[1] != signal.SIGALRM)

def flood_the_cache(mebibytes):
    with open("/tmp/file", "wb+") as file:
        for _ in range(mebibytes):
            file.write(noise)
        while True:
            file.seek(0)
            while file.read(1 << 20):
                pass

def rest():
    print("resting", flush=True)
    time.sleep(1e6)
"#;

/// It has a small request and no limit, is not restarted, and runs some Python with the functions above.
pub fn hog(name: &str, script: &str) -> Value {
    let container = json!({
        "name": "app", "image": "lab.test/apps:v1", "command": ["python3", "-c", format!("{FUNCTIONS}\n{script}")],
        "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}},
    });
    let spec = json!({
        "nodeName": NODE, "restartPolicy": "Never", "terminationGracePeriodSeconds": 1, "containers": [container],
        "tolerations": [{"operator": "Exists"}],
    });
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"role": "hog"}}, "spec": spec})
}

# shellcheck shell=bash
# Installs programs for tests, CI and benchmarks. Each function fails with the cause on standard error.

# shellcheck source=tests/lab/settings.sh
source tests/lab/settings.sh
PATH=$PATH:/usr/sbin:/sbin

as_root() { if ((EUID == 0)); then "$@"; else sudo "$@"; fi; }

# One of the scripts in tests/lab, and its arguments.
lab() {
  as_root env TRIMTAB_LAB="$LAB" TRIMTAB_LAB_NAME="${TRIMTAB_LAB_NAME:-lab}" \
    TRIMTAB_LAB_MEMORY="${TRIMTAB_LAB_MEMORY:-}" "tests/lab/$1" "${@:2}"
}

# Each argument is PROGRAM:PACKAGE, or one name for both. A server that comes with a package is not started.
from_debian() {
  local wanted missing=()
  for wanted; do command -v "${wanted%:*}" >/dev/null || missing+=("${wanted#*:}"); done
  ((${#missing[@]})) || return 0
  echo "Installing ${missing[*]}" >&2
  as_root apt-get update -qq &&
    as_root env DEBIAN_FRONTEND=noninteractive SYSTEMD_OFFLINE=1 \
      apt-get install -qq -y --no-install-recommends "${missing[@]}" >/dev/null
}

# FOLDER PACKAGE...
from_conda() {
  [[ -f $1/packages && $(<"$1/packages") == "${*:2}" ]] && return
  echo "Installing ${*:2} with micromamba" >&2
  micromamba create --yes --quiet --override-channels --channel conda-forge --prefix "$@" && echo "${*:2}" >"$1/packages"
}

install_tools() { from_conda "$LAB/tools" kubernetes-helm=4.2.0 actionlint; }

install_control_plane() {
  from_debian ip:iproute2 openssl && from_conda "$LAB/k8s" etcd kubernetes-{server,node,client}="$KUBERNETES" &&
    install_tools && as_root unshare --net true
}

install_board() {
  install_control_plane && [[ $(uname -m) == x86_64 ]] &&
    from_debian qemu-system-x86_64:qemu-system-x86 cpio mke2fs:e2fsprogs depmod:kmod umoci mmdebstrap systemctl:systemd \
      unxz:xz-utils && lab build
}

# EXAMPLE ARGUMENT... Runs a benchmark of tests/examples on a new board, with the agent as it is shipped.
bench_on_board() {
  local target
  target=$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}")
  from_debian mosquitto
  cargo build --quiet --workspace --all-targets
  cargo build --quiet --profile agent --package trimtab-agent

  export TRIMTAB_LAB_NAME=$1
  trap 'lab cluster down' EXIT
  lab cluster up
  lab cluster add-nodes 1
  lab cluster run env TRIMTAB_TEST_AGENT="$target/agent/trimtab-agent" "$target/debug/examples/$1" "${@:2}"
}

install_node_packages() {
  from_debian npm && { [[ learner/web/node_modules -nt learner/web/package-lock.json ]] || npm ci --silent --prefix learner/web; }
}

# HiGHS ready built, and the libclang that its Rust bindings are generated with.
install_highs() { from_debian pkg-config && from_conda "$LAB/highs" highs=1.15.1 libclang; }

# Runs a command that builds or uses the `highs` feature. That libclang comes without C's own headers.
with_highs() {
  PKG_CONFIG_PATH=$LAB/highs/lib/pkgconfig LD_LIBRARY_PATH=$LAB/highs/lib LIBCLANG_PATH=$LAB/highs/lib \
    BINDGEN_EXTRA_CLANG_ARGS=-I$(cc -print-file-name=include) "$@"
}

# shellcheck shell=bash disable=SC2034
# Shared by the lab's scripts.

KUBERNETES=1.34.3
# Downloads, the node's disk and all logs. It is outside the checkout, so that clones share one build.
LAB=${TRIMTAB_LAB:-${XDG_CACHE_HOME:-$HOME/.cache}/trimtab-lab}
BIN=$LAB/k8s/bin
TOOLS=$LAB/tools/bin
# Clusters with different names can run side by side.
NETNS=trimtab-${TRIMTAB_LAB_NAME:-lab}

//! Internal: Kubernetes resources, watches and operations.

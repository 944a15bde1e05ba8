apiVersion: v2
name: trimtab
description: A learned resource manager for Kubernetes at the edge
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.31.0-0"

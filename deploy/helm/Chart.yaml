apiVersion: v2
name: sparseops
description: Sharded embedding tables, served over gRPC
type: application
# Helm cannot read this from CMakeLists.txt, so a test keeps the two equal.
version: 0.3.0
# For the pod-index label, from which a pod takes its shard.
kubeVersion: ">=1.28.0-0"

image:
  # No image is published. Build deploy/Dockerfile and push it to a registry of yours.
  repository: sparseops
  # Default: the chart's version, with -cuda appended when gpu.enabled is set.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# Pod I holds shard I. Volumes belong to one count; see "Changing the number of shards" in the docs.
shards: 3

# For each shard. The server sizes its threads and its memory budget by the limits.
resources:
  requests: {cpu: "2", memory: 4Gi}
  limits: {cpu: "2", memory: 4Gi}

persistence:
  # Off: tables are lost when a pod stops.
  enabled: true
  # Allow 4 times the size of a shard's tables, and 4 GiB more.
  size: 20Gi
  # Default: the cluster's.
  storageClass: ""

# Turns off TLS and tokens. Any pod that can reach a shard can then read and change the tables.
insecure: false
tls:
  # A Secret with tls.crt, tls.key and ca.crt. Default: one is made, and kept across upgrades.
  existingSecret: ""
tokens:
  # A Secret whose key `tokens` is the token file; the load test also reads its key `admin`.
  # Default: one is made, and kept across upgrades.
  existingSecret: ""

gpu:
  # Gives each shard one GPU, without which it refuses to start.
  enabled: false
  resource: nvidia.com/gpu
  runtimeClassName: ""

disruptionBudget:
  enabled: true
  maxUnavailable: 1

serviceMonitor:
  # Needs the Prometheus Operator.
  enabled: false
  interval: 30s
  labels: {}

loadTest:
  # Starts one Job on each install or upgrade.
  enabled: false
  # For `sparseops load`. The chart adds the addresses and credentials.
  args: [--preset=rank-128]
  resources:
    requests: {cpu: "2", memory: 1Gi}
    limits: {memory: 1Gi}

# More flags for the server, and volumes for the files that they name.
extraArgs: []
extraVolumes: []
extraVolumeMounts: []
# Environment variables of the server, such as {name: SPARSEOPS_MAX_QUEUE, value: "256"}.
extraEnv: []

clusterDomain: cluster.local
terminationGracePeriodSeconds: 120
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}

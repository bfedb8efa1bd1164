apiVersion: v1
kind: Service
metadata:
  name: {{ include "sparseops.name" . }}
  labels: {{- include "sparseops.labels" . | nindent 4 }}
spec:
  # Clients name each shard. A name resolves during recovery too, so no resolver caches its absence.
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {{- include "sparseops.shardLabels" . | nindent 4 }}
  ports:
    - {name: grpc, port: 50051, targetPort: grpc}
    - {name: metrics, port: 9464, targetPort: metrics}

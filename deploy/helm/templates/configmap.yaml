# For clients' pods.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "sparseops.name" . }}
  labels: {{- include "sparseops.labels" . | nindent 4 }}
# Like the StatefulSet, it cannot be changed to another number of shards.
immutable: {{ .Values.persistence.enabled }}
data:
  addresses: {{ include "sparseops.addresses" . | quote }}

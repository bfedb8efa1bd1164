# For clients' pods.
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "sparseops.name" . }}
  labels: {{- include "sparseops.labels" . | nindent 4 }}
data:
  addresses: {{ include "sparseops.addresses" . | quote }}

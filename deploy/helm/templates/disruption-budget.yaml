{{- if .Values.disruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "sparseops.name" . }}
  labels: {{- include "sparseops.labels" . | nindent 4 }}
spec:
  maxUnavailable: {{ toJson .Values.disruptionBudget.maxUnavailable }}
  selector:
    matchLabels: {{- include "sparseops.shardLabels" . | nindent 6 }}
{{- end }}

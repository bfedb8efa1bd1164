{{- if .Values.serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "sparseops.name" . }}
  labels: {{ merge (dict) .Values.serviceMonitor.labels (include "sparseops.labels" . | fromYaml) | toJson }}
spec:
  selector:
    matchLabels: {{- include "sparseops.identity" . | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ quote .Values.serviceMonitor.interval }}
{{- end }}

{{- if not (or .Values.insecure .Values.tls.existingSecret) }}
{{- $name := include "sparseops.tlsSecret" . }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "sparseops.labels" . | nindent 4 }}
type: kubernetes.io/tls
data:
  {{- with lookup "v1" "Secret" .Release.Namespace $name }}
  {{- toYaml .data | nindent 2 }}
  {{- else }}
  {{- $days := 3650 }}
  {{- $ca := genCA "sparseops CA" $days }}
  {{- /* The loopback names are for kubectl port-forward and kubectl exec. */}}
  {{- $hosts := list (printf "*.%s" (include "sparseops.domain" .)) "localhost" }}
  {{- $certificate := genSignedCert "sparseops" (list "127.0.0.1" "::1") $hosts $days $ca }}
  ca.crt: {{ b64enc $ca.Cert }}
  tls.crt: {{ b64enc $certificate.Cert }}
  tls.key: {{ b64enc $certificate.Key }}
  {{- end }}
{{- end }}

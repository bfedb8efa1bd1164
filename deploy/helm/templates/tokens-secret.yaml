{{- if not (or .Values.insecure .Values.tokens.existingSecret) }}
{{- $name := include "sparseops.tokensSecret" . }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}
  labels: {{- include "sparseops.labels" . | nindent 4 }}
data:
  {{- with lookup "v1" "Secret" .Release.Namespace $name }}
  {{- toYaml .data | nindent 2 }}
  {{- else }}
  {{- $file := "" }}
  {{- range $role := list "read" "write" "admin" }}
  {{- $token := randAlphaNum 40 }}
  {{- $file = printf "%s%s %s\n" $file $role $token }}
  {{ $role }}: {{ b64enc $token }}
  {{- end }}
  tokens: {{ b64enc $file }}
  {{- end }}
{{- end }}

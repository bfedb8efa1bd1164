{{/* Short enough for the suffixes that Kubernetes adds to a StatefulSet's name. */}}
{{- define "sparseops.name" -}}
{{- $name := ternary .Release.Name (printf "%s-sparseops" .Release.Name) (contains "sparseops" .Release.Name) }}
{{- if gt (len $name) 50 }}
{{- fail (printf "the name %q has more than 50 characters; choose a shorter release name" $name) }}
{{- end }}
{{- $name }}
{{- end }}

{{- define "sparseops.identity" -}}
app.kubernetes.io/name: sparseops
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "sparseops.labels" -}}
{{ include "sparseops.identity" . }}
app.kubernetes.io/version: {{ .Chart.Version | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "sparseops.shardLabels" -}}
{{ include "sparseops.identity" . }}
app.kubernetes.io/component: shard
{{- end }}

{{- define "sparseops.domain" -}}
{{ include "sparseops.name" . }}.{{ .Release.Namespace }}.svc.{{ .Values.clusterDomain }}
{{- end }}

{{/* What clients connect to: every shard, in order, with commas between. */}}
{{- define "sparseops.addresses" -}}
{{- range $shard := until (int .Values.shards) }}
{{- if $shard }},{{ end }}{{ include "sparseops.name" $ }}-{{ $shard }}.{{ include "sparseops.domain" $ }}:50051
{{- end }}
{{- end }}

{{- define "sparseops.tlsSecret" -}}
{{ .Values.tls.existingSecret | default (printf "%s-tls" (include "sparseops.name" .)) }}
{{- end }}

{{- define "sparseops.tokensSecret" -}}
{{ .Values.tokens.existingSecret | default (printf "%s-tokens" (include "sparseops.name" .)) }}
{{- end }}

{{/* Settings of every pod. With those of every container they meet the restricted Pod Security level. */}}
{{- define "sparseops.pod" -}}
automountServiceAccountToken: false
{{- /* Those variables would begin with SPARSEOPS_, as the server's flags do. */}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: 10001
  runAsGroup: 10001
  fsGroup: 10001
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "sparseops.container" -}}
{{- $tag := .Values.image.tag | default (print .Chart.Version (ternary "-cuda" "" .Values.gpu.enabled)) -}}
image: {{ printf "%s:%s" .Values.image.repository $tag | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end }}

{{/* The volume `credentials`, of the keys .tls of the TLS Secret and the key .token of the other. */}}
{{- define "sparseops.credentials" -}}
- name: credentials
  projected:
    defaultMode: 288 {{- /* 0440 */}}
    sources:
      - secret:
          name: {{ include "sparseops.tlsSecret" .root | quote }}
          items:
            {{- range .tls }}
            - {key: {{ . }}, path: {{ . }}}
            {{- end }}
      - secret:
          name: {{ include "sparseops.tokensSecret" .root | quote }}
          items:
            - {key: {{ .token }}, path: {{ .token }}}
{{- end }}

{{- $name := include "sparseops.name" . }}
{{- $shards := int .Values.shards }}
{{- $old := lookup "apps/v1" "StatefulSet" .Release.Namespace $name }}
{{- $oldShards := dig "metadata" "annotations" "sparseops/shards" (toString $shards) $old }}
{{- if and .Values.persistence.enabled (ne $oldShards (toString $shards)) }}
{{- fail (printf "the volumes of %s hold %s shards, not %d. Install a second release and reshard into it" $name $oldShards $shards) }}
{{- end }}
{{- $resources := deepCopy .Values.resources }}
{{- if .Values.gpu.enabled }}
{{- $resources = merge $resources (dict "limits" (dict .Values.gpu.resource 1)) }}
{{- end }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ $name }}
  labels: {{- include "sparseops.labels" . | nindent 4 }}
  annotations:
    sparseops/shards: {{ quote $shards }}
spec:
  serviceName: {{ $name }}
  replicas: {{ $shards }}
  # Shards do not depend on each other, so they recover side by side.
  podManagementPolicy: Parallel
  selector:
    matchLabels: {{- include "sparseops.shardLabels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "sparseops.shardLabels" . | nindent 8 }}
      annotations: {{ toJson .Values.podAnnotations }}
    spec:
      {{- include "sparseops.pod" . | nindent 6 }}
      terminationGracePeriodSeconds: {{ int .Values.terminationGracePeriodSeconds }}
      {{- if and .Values.gpu.enabled .Values.gpu.runtimeClassName }}
      runtimeClassName: {{ quote .Values.gpu.runtimeClassName }}
      {{- end }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      containers:
        - name: server
          {{- include "sparseops.container" . | nindent 10 }}
          command: [sparseops-server]
          args:
            # These take both IPv6 and IPv4.
            - --listen=[::]:50051
            - --metrics-listen=[::]:9464
            - --log-format=json
            - --shard=$(POD_INDEX)/{{ $shards }}
            - {{ ternary "--data-dir=/data/sparseops-data" "--ephemeral" .Values.persistence.enabled }}
            - --device={{ ternary "cuda" "cpu" .Values.gpu.enabled }}
            {{- if .Values.insecure }}
            - --insecure
            {{- else }}
            - --tls-cert=/credentials/tls.crt
            - --tls-key=/credentials/tls.key
            - --token-file=/credentials/tokens
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - name: POD_INDEX
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
            {{- range .Values.extraEnv }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 50051}
            - {name: metrics, containerPort: 9464}
          # /healthz answers from the start and /readyz after recovery, which so has no time limit.
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 2
          resources: {{ toJson $resources }}
          volumeMounts:
            {{- if .Values.persistence.enabled }}
            - {name: data, mountPath: /data}
            {{- end }}
            {{- if not .Values.insecure }}
            - {name: credentials, mountPath: /credentials, readOnly: true}
            {{- end }}
            {{- range .Values.extraVolumeMounts }}
            - {{ toJson . }}
            {{- end }}
      volumes:
        {{- if not .Values.insecure }}
        {{- include "sparseops.credentials" (dict "root" . "tls" (list "tls.crt" "tls.key") "token" "tokens") | nindent 8 }}
        {{- end }}
        {{- range .Values.extraVolumes }}
        - {{ toJson . }}
        {{- end }}
  {{- if .Values.persistence.enabled }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
        {{- /* The API server refuses any change here, so this also guards tools that cannot look up. */}}
        {{- /* For the same reason it cannot be added to a StatefulSet that lacks it. */}}
        {{- if or (not $old) (contains "sparseops/shards" (toJson $old.spec.volumeClaimTemplates)) }}
        annotations:
          sparseops/shards: {{ quote $shards }}
        {{- end }}
      spec:
        accessModes: [ReadWriteOnce]
        {{- with .Values.persistence.storageClass }}
        storageClassName: {{ quote . }}
        {{- end }}
        resources:
          requests:
            storage: {{ quote .Values.persistence.size }}
  {{- end }}

{{- if .Values.loadTest.enabled }}
apiVersion: batch/v1
kind: Job
metadata:
  # A Job cannot be changed, so each revision has its own.
  name: {{ include "sparseops.name" . }}-load-{{ .Release.Revision }}
  labels: {{- include "sparseops.labels" . | nindent 4 }}
spec:
  backoffLimit: 0
  template:
    metadata:
      labels:
        {{- include "sparseops.identity" . | nindent 8 }}
        app.kubernetes.io/component: load-test
    spec:
      {{- include "sparseops.pod" . | nindent 6 }}
      restartPolicy: Never
      containers:
        - name: load
          {{- include "sparseops.container" . | nindent 10 }}
          command:
            - sh
            - -c
            # Exit code 4 means that a shard is not serving yet.
            - while sparseops status >&2; [ $? = 4 ]; do sleep 2; done; exec sparseops load "$@"
            - sh
          args: {{ toJson .Values.loadTest.args }}
          env:
            - {name: SPARSEOPS_ADDRESS, value: {{ include "sparseops.addresses" . | quote }}}
            {{- if not .Values.insecure }}
            - {name: SPARSEOPS_TLS_CA, value: /credentials/ca.crt}
            - {name: SPARSEOPS_CLIENT_TOKEN_FILE, value: /credentials/admin}
            {{- end }}
          resources: {{ toJson .Values.loadTest.resources }}
      {{- if not .Values.insecure }}
          volumeMounts:
            - {name: credentials, mountPath: /credentials, readOnly: true}
      volumes:
        {{- include "sparseops.credentials" (dict "root" . "tls" (list "ca.crt") "token" "admin") | nindent 8 }}
      {{- end }}
{{- end }}

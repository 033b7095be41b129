{{- include "inlet.checks" . -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: {{ quote .Release.Name }}
  labels:
    {{- include "inlet.labels" . | nindent 4 }}
spec:
  serviceName: {{ quote .Release.Name }}
  replicas: {{ ternary 0 (int .Values.shards) .Values.stopped }}
  # As --shard counts.
  ordinals:
    start: 1
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "inlet.selector" (list . "shard") | nindent 6 }}
  template:
    metadata:
      {{- include "inlet.podMetadata" (list . "shard") | nindent 6 }}
    spec:
      {{- include "inlet.pod" . | nindent 6 }}
      containers:
        - name: inlet
          {{- include "inlet.container" . | nindent 10 }}
            - name: INLET_SHARD
              valueFrom:
                fieldRef:
                  fieldPath: metadata.labels['apps.kubernetes.io/pod-index']
            # By name, so that the pod's status tells of a Secret that lacks it.
            - name: INLET_TOKEN
              valueFrom:
                secretKeyRef: {name: {{ quote .Values.secret }}, key: INLET_TOKEN}
          args:
            - run
            - /etc/inlet/pipeline.yaml
            - {{ include "inlet.literal" (print "--state=" .Values.state) }}
            - --shard=$(INLET_SHARD)/{{ int .Values.shards }}
            - "--listen={{ .Values.listen.host }}:{{ int .Values.listen.port }}"
            - --log-format={{ .Values.logFormat }}
            {{- with .Values.savepoint.restore }}
            - {{ include "inlet.literal" (print "--from-savepoint=" .) }}
            {{- end }}
            {{- range .Values.args }}
            - {{ include "inlet.literal" . }}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ int .Values.listen.port }}}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: {{ div .Values.startSeconds 2 }}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ .Values.resources | default dict | toJson }}

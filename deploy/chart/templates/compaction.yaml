{{- if .Values.compaction.enabled -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}-compaction
  labels:
    {{- include "inlet.labels" . | nindent 4 }}
spec:
  replicas: 1
  # Two at once would conflict over the same files.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      {{- include "inlet.selector" (list . "compaction") | nindent 6 }}
  template:
    metadata:
      {{- include "inlet.podMetadata" (list . "compaction") | nindent 6 }}
    spec:
      {{- include "inlet.pod" . | nindent 6 }}
      containers:
        - name: inlet
          {{- include "inlet.container" . | nindent 10 }}
          args:
            - table
            - compact
            - {{ include "inlet.literal" .Values.compaction.tables }}
            - --watch
            - --pipeline=/etc/inlet/pipeline.yaml
            - --interval={{ .Values.compaction.interval }}
            - --memory={{ .Values.compaction.memory }}
            - --log-format={{ .Values.logFormat }}
          resources: {{ toJson .Values.compaction.resources }}
{{- end }}

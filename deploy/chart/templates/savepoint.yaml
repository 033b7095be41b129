{{- define "inlet.savepointPod" -}}
metadata:
  {{- include "inlet.podMetadata" (list . "savepoint") | nindent 2 }}
spec:
  {{- include "inlet.pod" . | nindent 2 }}
  restartPolicy: Never
  containers:
    - name: inlet
      {{- include "inlet.container" . | nindent 6 }}
      args:
        - savepoint
        - {{ include "inlet.literal" .Values.savepoint.take }}
        - {{ include "inlet.literal" (print "--state=" .Values.state) }}
        - --log-format={{ .Values.logFormat }}
      resources: {{ .Values.resources | default dict | toJson }}
{{- end }}

{{- if .Values.savepoint.take -}}
{{- $pod := include "inlet.savepointPod" . -}}
apiVersion: batch/v1
kind: Job
metadata:
  # A Job's pod can't be edited, so another pod is another Job.
  name: {{ .Release.Name }}-savepoint-{{ sha256sum $pod | trunc 8 }}
  labels:
    {{- include "inlet.labels" . | nindent 4 }}
spec:
  # A second try would refuse a folder that the first has written to.
  backoffLimit: 0
  template:
    {{- $pod | nindent 4 }}
{{- end }}

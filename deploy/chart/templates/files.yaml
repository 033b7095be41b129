apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-files
  labels:
    {{- include "inlet.labels" . | nindent 4 }}
data:
  {{- /* As JSON, which keeps every line's end as it is. */}}
  {{- range $name, $text := include "inlet.files" . | fromJson }}
  {{ quote $name }}: {{ toJson $text }}
  {{- end }}

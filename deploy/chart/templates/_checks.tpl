{{/* The mistakes that values.schema.json can't see, or can't explain. */}}
{{- define "inlet.checks" -}}
{{- if not (regexMatch "^[a-z][-a-z0-9]{0,43}$" .Release.Name) }}
{{- fail "the release's name also names a Service and a Job: start it with a letter, use no dot, and keep to 44 characters" }}
{{- end }}

{{- range .Values.args }}
{{- if regexMatch "^(--(state|shard|listen|from-savepoint|log-format|until-caught-up)(=|$)|-s)" . }}
{{- fail (printf "args can't have %s: the chart's values set the state, shards, port, savepoint and log format, and a shard runs until it's stopped" .) }}
{{- end }}
{{- end }}

{{- range $name, $_ := .Values.env }}
{{- if has $name (list "INLET_TOKEN" "INLET_READ_TOKEN" "INLET_SHARD") }}
{{- fail (printf "env can't have %s: tokens belong in the Secret, and the chart numbers the shards" $name) }}
{{- end }}
{{- end }}

{{- if and .Values.savepoint.take (not .Values.stopped) }}
{{- fail "savepoint.take needs stopped=true, since a running shard would leave the savepoint behind: stop the shards, or clear savepoint.take" }}
{{- end }}

{{- /* A rolling update would replace working shards with ones that refuse the state. */}}
{{- with lookup "apps/v1" "StatefulSet" .Release.Namespace .Release.Name }}
{{- $running := int .spec.replicas }}
{{- if and $running (not $.Values.stopped) (ne $running (int $.Values.shards)) }}
{{- fail (printf "shards is %d and can't change while they run: set stopped=true, take a savepoint with savepoint.take, and give it as savepoint.restore" $running) }}
{{- end }}
{{- end }}
{{- end }}

{{/* Takes the root and a component's name. */}}
{{- define "inlet.selector" -}}
app.kubernetes.io/name: inlet
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "inlet.labels" -}}
app.kubernetes.io/name: inlet
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
helm.sh/chart: {{ printf "%s-%s" .Chart.Name .Chart.Version | replace "+" "_" }}
{{- end }}

{{- define "inlet.serviceAccount" -}}
{{ .Values.serviceAccount.name | default .Release.Name | quote }}
{{- end }}

{{/* A value as an argument or a variable, in which Kubernetes would expand $(NAME). */}}
{{- define "inlet.literal" -}}
{{ replace "$" "$$" . | toJson }}
{{- end }}

{{- define "inlet.files" -}}
{{ merge (dict "pipeline.yaml" .Values.pipeline) .Values.files | toJson }}
{{- end }}

{{/* Takes the root and a component's name. */}}
{{- define "inlet.podMetadata" -}}
{{- $root := first . -}}
labels:
  {{- include "inlet.selector" . | nindent 2 }}
  {{- with $root.Values.podLabels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
annotations:
  {{- /* Inlet reads its files once, so new ones need new pods. */}}
  checksum/files: {{ include "inlet.files" $root | sha256sum | quote }}
  {{- with $root.Values.podAnnotations }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* A pod's spec, without its container. */}}
{{- define "inlet.pod" -}}
serviceAccountName: {{ include "inlet.serviceAccount" . }}
automountServiceAccountToken: false
{{- /* A Service named mysql would set MYSQL_PORT, which a pipeline file may read. */}}
enableServiceLinks: false
terminationGracePeriodSeconds: {{ int .Values.stopSeconds }}
{{- with .Values.podSecurityContext }}
securityContext: {{ toJson . }}
{{- end }}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key := list "nodeSelector" "tolerations" "affinity" }}
{{- with get $.Values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
volumes:
  - name: files
    configMap:
      name: {{ .Release.Name }}-files
  - name: scratch
    {{- .Values.scratch | default (dict "emptyDir" dict) | toYaml | nindent 4 }}
  {{- with .Values.plugins }}
  - name: plugins
    {{- toYaml . | nindent 4 }}
  {{- end }}
  {{- with .Values.volumes }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* What all containers share. It ends with the list `env`, so that one can add to it. */}}
{{- define "inlet.container" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
terminationMessagePolicy: FallbackToLogsOnError
securityContext:
  readOnlyRootFilesystem: true
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
volumeMounts:
  - {name: files, mountPath: /etc/inlet, readOnly: true}
  - {name: scratch, mountPath: /tmp}
  {{- if .Values.plugins }}
  - {name: plugins, mountPath: /etc/inlet/plugins, readOnly: true}
  {{- end }}
  {{- with .Values.volumeMounts }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
envFrom:
  - secretRef:
      name: {{ quote .Values.secret }}
env:
  {{- range $name, $value := merge dict .Values.env (dict "TMPDIR" "/tmp" "XDG_CACHE_HOME" "/tmp/cache") }}
  - name: {{ quote $name }}
    value: {{ include "inlet.literal" $value }}
  {{- end }}
{{- end }}

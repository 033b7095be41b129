apiVersion: v1
kind: Service
metadata:
  name: {{ quote .Release.Name }}
  labels:
    {{- include "inlet.labels" . | nindent 4 }}
spec:
  clusterIP: None
  # A shard that isn't ready is the one whose status and metrics are wanted.
  publishNotReadyAddresses: true
  selector:
    {{- include "inlet.selector" (list . "shard") | nindent 4 }}
  ports:
    - {name: http, port: {{ int .Values.listen.port }}, targetPort: http}

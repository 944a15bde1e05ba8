{{- if (.Values.extender).secret }}
apiVersion: v1
kind: Secret
{{ include "trimtab.metadata" (list . "extender") }}
stringData:
  secret: {{ quote .Values.extender.secret }}
---
# With no learner behind it, it refuses at once, and the scheduler goes on.
apiVersion: v1
kind: Service
{{ include "trimtab.metadata" (list . "extender") }}
spec:
  {{- with .Values.extender.clusterIP }}
  clusterIP: {{ quote . }}
  {{- end }}
  selector: {{- include "trimtab.labels" (list . "learner") | nindent 4 }}
  publishNotReadyAddresses: true
  ports:
    - {name: extender, port: 8444}
{{- end }}

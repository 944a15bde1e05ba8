{{- if ne .Values.expose "ClusterIP" }}
# One address for agents outside the cluster. A named port leads only to the pods that have it.
apiVersion: v1
kind: Service
{{ include "trimtab.metadata" (list . "outside") }}
spec:
  type: {{ .Values.expose }}
  selector: {app.kubernetes.io/part-of: trimtab}
  publishNotReadyAddresses: true
  ports:
    - {name: mqtts, port: 8883, targetPort: mqtts}
    - {name: enrol, port: 8884, targetPort: enrol}
{{- end }}

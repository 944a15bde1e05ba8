{{- /* Runs `trimtab uninstall` while the learner and the agents are still there. Its rights last only as long,
and do not reach the policies or the history. */ -}}
{{- define "trimtab.hook" -}}
metadata:
  name: trimtab-uninstall
  namespace: {{ (first .).Release.Namespace }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-weight: {{ index . 1 | quote }}
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
    helm.sh/hook-output-log-policy: hook-succeeded,hook-failed
{{- end -}}
apiVersion: v1
kind: ServiceAccount
{{ include "trimtab.hook" (list . 0) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "trimtab.hook" (list . 0) }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list{{ if .Values.permissions.power }}, patch{{ end }}]}
  - {apiGroups: [batch], resources: [jobs], verbs: [list, patch]}
  - {apiGroups: [trimtab.dev], resources: [pauses], resourceNames: [uninstall], verbs: [list, create, patch]}
  - apiGroups: [apiextensions.k8s.io]
    resources: [customresourcedefinitions]
    resourceNames: [pauses.trimtab.dev]
    verbs: [get]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    resourceNames: [trimtab]
    verbs: [get, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
{{ include "trimtab.hook" (list . 0) }}
rules:
  - {apiGroups: [""], resources: [pods/proxy], verbs: [get]}
  - apiGroups: ["", coordination.k8s.io]
    resources: [secrets, configmaps, leases]
    resourceNames: [trimtab-broker, trimtab-ca, trimtab-learner]
    verbs: [get]
{{- range list "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ . }}Binding
{{ include "trimtab.hook" (list $ 1) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ . }}, name: trimtab-uninstall}
subjects: [{kind: ServiceAccount, name: trimtab-uninstall, namespace: {{ $.Release.Namespace }}}]
{{- end }}
---
apiVersion: batch/v1
kind: Job
{{ include "trimtab.hook" (list . 2) }}
spec:
  backoffLimit: 1
  template:
    metadata:
      labels: {{- include "trimtab.labels" (list . "uninstall") | nindent 8 }}
    spec:
      serviceAccountName: trimtab-uninstall
      restartPolicy: Never
      securityContext: {runAsNonRoot: true, runAsUser: 65532}
      {{- include "trimtab.placement" (list . "learner") | nindent 6 }}
      containers:
        - name: uninstall
          {{- include "trimtab.image" (list . "trimtab") | nindent 10 }}
          args: [uninstall, --wait=2m, --learner-namespace={{ .Release.Namespace }}]
          {{- include "trimtab.confined" . | nindent 10 }}

{{- if .Values.database }}
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ .Release.Name }}-migration
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  template:
    spec:
      restartPolicy: Never
      containers:
        - name: migration
          image: {{ .Values.image }}
          args: [migrate]
          resources:
            requests: {cpu: 100m, memory: 128Mi}
          {{- include "service.env" . | nindent 10 }}
{{- end }}

{{- define "service.env" -}}
{{- with .Values.database -}}
env:
  - name: DATABASE_PASSWORD
    valueFrom:
      secretKeyRef: {name: {{ . }}, key: password}
{{- end -}}
{{- end -}}

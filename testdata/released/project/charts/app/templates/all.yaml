apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  message: {{ .Values.message | quote }}
  settings: {{ toJson .Values.settings | quote }}
{{- if .Values.generate }}
---
apiVersion: v1
kind: Secret
metadata:
  name: {{ .Release.Name }}
stringData:
  password: {{ randAlphaNum 16 }}
{{- end }}
{{- if .Values.replicas }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app: {{ .Release.Name }} }
  template:
    metadata:
      labels: {app: {{ .Release.Name }} }
    spec:
      nodeSelector: {team: shop}
      tolerations: [{key: team, operator: Exists}]
      containers:
        - name: app
          image: example.invalid/app:1
          resources:
            requests: {cpu: 500m, memory: 512Mi}
{{- end }}

apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels: {app: {{ .Release.Name | quote }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name | quote }}}
      annotations:
        sandbox.davit.dev/ready-after: {{ .Values.startupSeconds | quote }}
    spec:
      containers:
        - name: service
          image: {{ .Values.image }}
          ports: [{containerPort: 8080}]
          resources:
            requests: {{ toJson .Values.resources }}
          {{- include "service.env" . | nindent 10 }}

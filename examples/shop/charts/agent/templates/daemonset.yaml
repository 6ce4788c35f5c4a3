apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: {{ .Release.Name }}
spec:
  selector:
    matchLabels: {app: {{ .Release.Name | quote }}}
  template:
    metadata:
      labels: {app: {{ .Release.Name | quote }}}
    spec:
      tolerations: [{operator: Exists}]
      containers:
        - name: agent
          image: {{ .Values.image }}
          resources:
            requests: {{ toJson .Values.resources }}

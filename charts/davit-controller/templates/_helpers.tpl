{{- define "davit.name" -}}
{{- ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) (contains .Chart.Name .Release.Name) | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "davit.serviceAccount" -}}
{{- .Values.serviceAccount.name | default (include "davit.name" .) -}}
{{- end }}

{{- define "davit.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "davit.labels" -}}
{{ include "davit.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "davit.subjects" -}}
- kind: ServiceAccount
  name: {{ include "davit.serviceAccount" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
{{- end }}

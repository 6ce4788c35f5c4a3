{{- if and .Values.surgeOnly (or .Values.besideKarpenter .Values.interruptionQueue .Values.machinePools.mode) }}
{{- fail "surgeOnly keeps no nodes, so it rules out besideKarpenter, interruptionQueue and machinePools.mode" }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "davit.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "davit.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    # With as many fixed nodes as replicas, a new pod has room only once an old one has gone.
    rollingUpdate: {maxUnavailable: 1}
  selector:
    matchLabels: {{- include "davit.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "davit.labels" . | nindent 8 }}
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "davit.serviceAccount" . | quote }}
      priorityClassName: {{ .Values.priorityClassName | quote }}
      dnsPolicy: {{ .Values.dnsPolicy | quote }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity:
        {{- with .Values.affinity }}{{ toYaml . | nindent 8 }}{{ else }}
        {{- if not .Values.surgeOnly }}
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: karpenter.sh/nodepool, operator: DoesNotExist}
                  - {key: davit.dev/machine-pool, operator: DoesNotExist}
        {{- end }}
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels: {{- include "davit.selector" . | nindent 18 }}
        {{- end }}
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: controller
          image: {{ printf "%s:%s" (required "image.repository is required" .Values.image.repository) (.Values.image.tag | default .Chart.AppVersion) | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            {{- if .Values.surgeOnly }}
            - --surge-only
            {{- else }}
            - {{ printf "--cluster-name=%s" (required "clusterName is required" .Values.clusterName) | quote }}
            - {{ printf "--region=%s" (required "region is required" .Values.region) | quote }}
            - --address-margin={{ int .Values.addressMargin }}
            - --min-saving={{ .Values.minSaving }}
            {{- end }}
            - --identity=$(POD_NAME)
            - --metrics-address=[::]:8080
            - --health-address=[::]:8081
            {{- if .Values.besideKarpenter }}
            - --beside-karpenter
            {{- end }}
            {{- with .Values.interruptionQueue }}
            - {{ printf "--interruption-queue=%s" . | quote }}
            {{- end }}
            {{- with .Values.machinePools.mode }}
            - {{ printf "--machine-pools=%s" (list . $.Values.machinePools.cluster | compact | join "=") | quote }}
            {{- end }}
            - --log-level={{ .Values.logLevel }}
            - --log-format={{ .Values.logFormat }}
            {{- with .Values.extraArgs }}{{ toYaml . | nindent 12 }}{{ end }}
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            {{- with .Values.env }}{{ toYaml . | nindent 12 }}{{ end }}
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            timeoutSeconds: 10
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: {{ include "davit.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "davit.labels" . | nindent 4 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "davit.selector" . | nindent 6 }}
---
apiVersion: v1
kind: Service
metadata:
  name: {{ include "davit.name" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "davit.labels" . | nindent 4 }}
spec:
  selector: {{- include "davit.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}

apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "davit.serviceAccount" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "davit.labels" . | nindent 4 }}
  {{- with .Values.serviceAccount.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "davit.name" . }}
  labels: {{- include "davit.labels" . | nindent 4 }}
rules:
  # Starting a successor changes the old pod's owner, and then evicts it.
  - apiGroups: [""]
    resources: [pods]
    verbs: [patch]
  - apiGroups: [""]
    resources: [events, pods/eviction]
    verbs: [create]
  {{- if .Values.surgeOnly }}
  - apiGroups: [""]
    resources: [namespaces, nodes, persistentvolumeclaims, pods]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [list, watch]
  {{- else }}
  # What decides where a pod can run.
  - apiGroups: [""]
    resources: [limitranges, namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, deployments]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes, storageclasses, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [crd.k8s.amazonaws.com]
    resources: [eniconfigs]
    verbs: [list]
  # Its UID is the cluster's identity on every instance.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  # Pools, classes and claims.
  - apiGroups: [karpenter.sh]
    resources: [nodepools]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims/status, nodepools/status]
    verbs: [patch]
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims/finalizers, nodepools/finalizers]
    verbs: [update]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses]
    verbs: [list, watch, patch]
  - apiGroups: [karpenter.k8s.aws]
    resources: [ec2nodeclasses/status]
    verbs: [patch]
  # What changes prices.
  - apiGroups: [karpenter.sh]
    resources: [nodeoverlays]
    verbs: [list, watch]
  - apiGroups: [karpenter.sh]
    resources: [nodeoverlays/status]
    verbs: [patch]
  - apiGroups: [davit.dev]
    resources: [commitments]
    verbs: [list, watch]
  - apiGroups: [davit.dev]
    resources: [commitments/status]
    verbs: [patch]
  # Spare room, and the objects whose pods it is for.
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers]
    verbs: [list]
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [capacitybuffers/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [get]
  - apiGroups: [apps]
    resources: [deployments, replicasets, statefulsets]
    verbs: [get]
  # Machine pools. Without a mode, they are only told that one must be chosen.
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinepools]
    verbs: [list, watch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [davitmachinepools]
    verbs: [list, watch, patch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [davitmachinepools/status]
    verbs: [patch]
  {{- if eq .Values.machinePools.mode "standalone" }}
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinepools, machinepools/status]
    verbs: [patch]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [davitmachinepools]
    verbs: [delete]
  {{- else if eq .Values.machinePools.mode "provider" }}
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines]
    verbs: [list, watch, delete]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [davitmachines]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [infrastructure.cluster.x-k8s.io]
    resources: [davitmachines/status]
    verbs: [patch]
  {{- end }}
  # Registering, draining and removing nodes.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch, delete]
  - apiGroups: [""]
    resources: [pods]
    verbs: [delete]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "davit.name" . }}
  labels: {{- include "davit.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "davit.name" . }}
subjects: {{- include "davit.subjects" . | nindent 2 }}
---
# The leader's Lease, the holds of rollouts and the published inventory are always in kube-system,
# where `davit plan` and `davit apply` look for them.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "davit.name" . }}
  namespace: kube-system
  labels: {{- include "davit.labels" . | nindent 4 }}
rules:
  {{- if .Values.surgeOnly }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [davit-surge]
    verbs: [get, update]
  {{- else }}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, create, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [davit-controller]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [davit-backoff, davit-prices, davit-subnets]
    verbs: [get, patch]
  # For --check, which looks for the node role in it.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [aws-auth]
    verbs: [get]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "davit.name" . }}
  namespace: kube-system
  labels: {{- include "davit.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "davit.name" . }}
subjects: {{- include "davit.subjects" . | nindent 2 }}
{{- $ofCluster := splitList "/" .Values.machinePools.cluster | first }}
{{- range append .Values.machinePools.secretNamespaces $ofCluster | compact | uniq }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ include "davit.name" $ }}-bootstrap
  namespace: {{ quote . }}
  labels: {{- include "davit.labels" $ | nindent 4 }}
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ include "davit.name" $ }}-bootstrap
  namespace: {{ quote . }}
  labels: {{- include "davit.labels" $ | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ include "davit.name" $ }}-bootstrap
subjects: {{- include "davit.subjects" $ | nindent 2 }}
{{- end }}

# The EKS cluster's name, and its AWS region. Both are required, except under surgeOnly.
clusterName: ""
region: ""

image:
  # Required: build the image with crates/controller/Dockerfile, and push it to your registry.
  repository: ""
  # Defaults to the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

# One replica leads, and the others stand by.
replicas: 2

serviceAccount:
  # Defaults to the name of the Deployment.
  name: ""
  # With IAM roles for service accounts: eks.amazonaws.com/role-arn.
  annotations: {}

# Only start successors for opted-in pods on nodes that others drain. It needs no AWS role and no CRD,
# and gets only the rights for that.
surgeOnly: false
# Act while Karpenter runs, and only on the NodePools whose nodeClassRef has the group davit.dev.
besideKarpenter: false
# Addresses of every subnet to leave to load balancers and other users.
addressMargin: 0
# The name or URL of the SQS queue with EC2's interruption notices. Without it, spot nodes end undrained.
interruptionQueue: ""
# The percentage of the moved nodes' price that a consolidation must save.
minSaving: 4
machinePools:
  # standalone, where there is no Cluster API; provider, beside it; or empty, to keep no MachinePools.
  mode: ""
  # For provider: the Cluster object of this very cluster, as NAMESPACE/NAME.
  cluster: ""
  # Namespaces in which the controller may read Secrets, for pools that boot from one. That of the
  # Cluster is always among them.
  secretNamespaces: []
logLevel: info
logFormat: json
# More flags; see `davit-controller --help`.
extraArgs: []
env: []

# These need the Prometheus operator's CRDs. The labels are for its selectors.
serviceMonitor:
  enabled: false
  labels: {}
alerts:
  enabled: false
  labels: {}
# A ConfigMap with a dashboard, for Grafana's sidecar.
dashboard:
  enabled: false
  labels: {grafana_dashboard: "1"}

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 1Gi}

priorityClassName: system-cluster-critical
# The controller does not need the cluster's DNS, whose pods may be waiting for it to launch a node.
dnsPolicy: Default
podAnnotations: {}
podLabels: {}
nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - {key: CriticalAddonsOnly, operator: Exists}
# Replaces the default, which keeps the replicas apart and off the nodes that they manage.
affinity: {}

# Two machines for the cluster's own pods, in different zones.
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachinePool
metadata:
  name: system
  namespace: default
spec:
  clusterName: sandbox
  replicas: 2
  failureDomains: [us-east-1a, us-east-1b]
  template:
    spec:
      clusterName: sandbox
      # With no Secret, the user data is made from the class.
      bootstrap:
        dataSecretName: ""
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: DavitMachinePool
        name: system
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: DavitMachinePool
metadata:
  name: system
  namespace: default
spec:
  nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: system}
  requirements:
    - {key: node.kubernetes.io/instance-type, operator: In, values: [m6a.large, m6i.large]}
  labels:
    role: system
  strategy:
    maxSurge: 1
    maxUnavailable: 0
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: system
spec:
  role: node
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]
  securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]

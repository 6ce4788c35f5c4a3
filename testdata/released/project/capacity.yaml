# One instance type in one zone, so that every version of davit launches the same machines.
apiVersion: karpenter.sh/v1
kind: NodePool
metadata:
  name: general
spec:
  template:
    metadata:
      labels: {team: shop}
      annotations: {example.com/owner: shop}
    spec:
      nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
      taints: [{key: team, value: shop, effect: NoSchedule}]
      expireAfter: Never
      terminationGracePeriod: 1h
      requirements:
        - {key: karpenter.sh/capacity-type, operator: In, values: [on-demand]}
        - {key: node.kubernetes.io/instance-type, operator: In, values: [m6a.large]}
        - {key: topology.kubernetes.io/zone, operator: In, values: [us-east-1a]}
  limits: {cpu: "100"}
  disruption: {consolidateAfter: Never, budgets: [{nodes: "0"}]}
---
apiVersion: karpenter.k8s.aws/v1
kind: EC2NodeClass
metadata:
  name: default
spec:
  role: node
  amiSelectorTerms: [{alias: al2023@latest}]
  subnetSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]
  securityGroupSelectorTerms: [{tags: {karpenter.sh/discovery: sandbox}}]
  tags: {team: shop}
  kubelet: {maxPods: 20, systemReserved: {cpu: 50m}}
  metadataOptions: {httpTokens: required, httpPutResponseHopLimit: 2}
  blockDeviceMappings:
    - deviceName: /dev/xvda
      ebs: {volumeSize: 40Gi, volumeType: gp3, encrypted: true}
  userData: |
    #!/bin/sh
    echo hello
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachinePool
metadata:
  name: system
  namespace: default
spec:
  clusterName: sandbox
  replicas: 1
  failureDomains: [us-east-1a]
  template:
    spec:
      clusterName: sandbox
      bootstrap: {dataSecretName: ""}
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: DavitMachinePool, name: system}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: DavitMachinePool
metadata:
  name: system
  namespace: default
spec:
  nodeClassRef: {group: karpenter.k8s.aws, kind: EC2NodeClass, name: default}
  requirements:
    - {key: node.kubernetes.io/instance-type, operator: In, values: [m6a.large]}
  labels: {role: system}

# The pods that common operators make for their resources. docs/operators.md explains the form.
# The default sizes are those that each operator documents.

- group: monitoring.coreos.com
  kinds: [Prometheus]
  pods:
    - replicas: [$(spec.replicas|1), $(spec.shards)]
      selector: {app.kubernetes.io/name: prometheus, app.kubernetes.io/instance: $(metadata.name)}
      template:
        - metadata:
            labels: {prometheus: $(metadata.name), operator.prometheus.io/name: $(metadata.name)}
          spec:
            containers:
              - {name: prometheus, resources: $(spec.resources)}
              - &reloader {name: config-reloader, resources: {limits: {cpu: 10m, memory: 50Mi}}}
              - {when: spec.thanos, name: thanos-sidecar, resources: $(spec.thanos.resources)}
        - &monitoring
          metadata: $(spec.podMetadata)
          spec:
            containers: $(spec.containers)
            initContainers: $(spec.initContainers)
            affinity: $(spec.affinity)
            hostNetwork: $(spec.hostNetwork)
            nodeSelector: $(spec.nodeSelector)
            priorityClassName: $(spec.priorityClassName)
            tolerations: $(spec.tolerations)
            topologySpreadConstraints: $(spec.topologySpreadConstraints)
            volumes:
              - when: spec.storage.volumeClaimTemplate
                name: data
                ephemeral: {volumeClaimTemplate: {spec: $(spec.storage.volumeClaimTemplate.spec)}}

- group: monitoring.coreos.com
  kinds: [Alertmanager]
  pods:
    - replicas: $(spec.replicas|1)
      selector: {app.kubernetes.io/name: alertmanager, app.kubernetes.io/instance: $(metadata.name)}
      template:
        - metadata: {labels: {alertmanager: $(metadata.name)}}
          spec:
            containers:
              - name: alertmanager
                resources:
                  requests:
                    cpu: $(spec.resources.requests.cpu)
                    memory: $(spec.resources.requests.memory|200Mi)
                  limits: $(spec.resources.limits)
              - *reloader
        - *monitoring

- group: monitoring.coreos.com
  kinds: [ThanosRuler]
  pods:
    - replicas: $(spec.replicas|1)
      selector: {app.kubernetes.io/name: thanos-ruler, app.kubernetes.io/instance: $(metadata.name)}
      template:
        - spec: {containers: [{name: thanos-ruler, resources: $(spec.resources)}, *reloader]}
        - *monitoring

- group: argoproj.io
  kinds: [Rollout]
  ref: {kind: $(spec.workloadRef.kind), name: $(spec.workloadRef.name)}
  pods:
    - unless: spec.strategy.blueGreen|spec.strategy.canary.trafficRouting
      replicas: $(spec.replicas)
      maxSurge: $(spec.strategy.canary.maxSurge|25%)
      maxUnavailable: $(spec.strategy.canary.maxUnavailable)
      selector: $(spec.selector.matchLabels|ref.spec.selector.matchLabels)
      template: [$(ref.spec.template|spec.template)]
    # With these strategies the old pods all stay until the new ones are all there.
    - when: spec.strategy.blueGreen|spec.strategy.canary.trafficRouting
      replicas: $(spec.replicas)
      maxSurge: 100%
      maxUnavailable: 0
      selector: $(spec.selector.matchLabels|ref.spec.selector.matchLabels)
      template: [$(ref.spec.template|spec.template)]

- group: postgresql.cnpg.io
  kinds: [Cluster]
  pods:
    - unless: metadata.annotations.cnpg.io/hibernation=on
      replicas: $(spec.instances|1)
      selector: &instances {cnpg.io/cluster: $(metadata.name), cnpg.io/podRole: instance}
      template:
        - metadata: $(spec.inheritedMetadata)
          spec:
            containers: [{name: postgres, resources: $(spec.resources)}]
            nodeSelector: $(spec.affinity.nodeSelector)
            priorityClassName: $(spec.priorityClassName)
            schedulerName: $(spec.schedulerName)
            tolerations: $(spec.affinity.tolerations)
            topologySpreadConstraints: $(spec.topologySpreadConstraints)
            affinity:
              nodeAffinity: $(spec.affinity.nodeAffinity)
              podAffinity: $(spec.affinity.additionalPodAffinity)
              podAntiAffinity: $(spec.affinity.additionalPodAntiAffinity)
            volumes:
              - name: pgdata
                ephemeral:
                  volumeClaimTemplate:
                    spec: {storageClassName: $(spec.storage.storageClass|spec.storage.pvcTemplate.storageClassName)}
              - when: spec.walStorage
                name: pg-wal
                ephemeral: {volumeClaimTemplate: {spec: {storageClassName: $(spec.walStorage.storageClass)}}}
        - unless: spec.affinity.enablePodAntiAffinity=false
          spec:
            affinity:
              podAntiAffinity:
                requiredDuringSchedulingIgnoredDuringExecution:
                  - when: spec.affinity.podAntiAffinityType=required
                    topologyKey: &topology $(spec.affinity.topologyKey|'kubernetes.io/hostname')
                    labelSelector: {matchLabels: *instances}
                preferredDuringSchedulingIgnoredDuringExecution:
                  - unless: spec.affinity.podAntiAffinityType=required
                    weight: 100
                    podAffinityTerm: {topologyKey: *topology, labelSelector: {matchLabels: *instances}}

- group: postgresql.cnpg.io
  kinds: [Pooler]
  pods:
    - replicas: $(spec.instances|1)
      selector: {cnpg.io/poolerName: $(metadata.name)}
      template: [{spec: {containers: [{name: pgbouncer}]}}, $(spec.template)]

- group: kafka.strimzi.io
  kinds: [Kafka]
  pods:
    - name: kafka
      when: spec.kafka.replicas
      unless: metadata.annotations.strimzi.io/node-pools=enabled
      each: spec.kafka
      replicas: $(item.replicas)
      selector: {strimzi.io/name: $(metadata.name)-kafka}
      template: &strimzi
        - metadata: {labels: {strimzi.io/cluster: $(metadata.name), strimzi.io/kind: $(kind)}}
          spec:
            containers:
              - {name: main, resources: $(item.resources)}
              - {when: item.topicOperator, name: topics, resources: $(item.topicOperator.resources)}
              - {when: item.userOperator, name: users, resources: $(item.userOperator.resources)}
        - &strimzi-pod
          metadata: $(item.template.pod.metadata|ref.spec.kafka.template.pod.metadata)
          spec:
            affinity: $(item.template.pod.affinity|ref.spec.kafka.template.pod.affinity)
            priorityClassName: $(item.template.pod.priorityClassName|ref.spec.kafka.template.pod.priorityClassName)
            tolerations: $(item.template.pod.tolerations|ref.spec.kafka.template.pod.tolerations)
            topologySpreadConstraints: $(item.template.pod.topologySpreadConstraints|ref.spec.kafka.template.pod.topologySpreadConstraints)
            volumes:
              - each: item.storage.volumes|item.storage
                when: item.type=persistent-claim
                name: data-$(item.id|0)
                ephemeral: {volumeClaimTemplate: {spec: {storageClassName: $(item.class)}}}
    - name: zookeeper
      each: spec.zookeeper
      replicas: $(item.replicas)
      selector: {strimzi.io/name: $(metadata.name)-zookeeper}
      template: *strimzi
    - name: entity-operator
      each: spec.entityOperator
      selector: {strimzi.io/name: $(metadata.name)-entity-operator}
      template: *strimzi
    - name: cruise-control
      each: spec.cruiseControl
      selector: {strimzi.io/name: $(metadata.name)-cruise-control}
      template: *strimzi
    - name: kafka-exporter
      each: spec.kafkaExporter
      selector: {strimzi.io/name: $(metadata.name)-kafka-exporter}
      template: *strimzi

- group: kafka.strimzi.io
  kinds: [KafkaNodePool]
  ref: {kind: Kafka, name: $(metadata.labels.strimzi.io/cluster)}
  pods:
    - each: spec
      replicas: $(spec.replicas)
      selector:
        strimzi.io/cluster: $(metadata.labels.strimzi.io/cluster)
        strimzi.io/pool-name: $(metadata.name)
      template:
        - metadata:
            labels: {strimzi.io/kind: Kafka, strimzi.io/name: $(metadata.labels.strimzi.io/cluster)-kafka}
          spec: {containers: [{name: main, resources: $(spec.resources|ref.spec.kafka.resources)}]}
        - *strimzi-pod

- group: kafka.strimzi.io
  kinds: [KafkaBridge, KafkaConnect, KafkaMirrorMaker2]
  pods:
    - each: spec
      replicas: $(spec.replicas|3)
      selector: {strimzi.io/cluster: $(metadata.name), strimzi.io/kind: $(kind)}
      template: *strimzi

- group: elasticsearch.k8s.elastic.co
  kinds: [Elasticsearch]
  pods:
    - name: $(item.name)
      each: spec.nodeSets
      replicas: $(item.count|0)
      selector: {elasticsearch.k8s.elastic.co/statefulset-name: $(metadata.name)-es-$(item.name)}
      template:
        - metadata: {labels: &elastic {elasticsearch.k8s.elastic.co/cluster-name: $(metadata.name)}}
          spec:
            containers: [{name: elasticsearch, resources: {limits: {memory: 2Gi}}}]
            volumes:
              - each: item.volumeClaimTemplates
                name: $(item.metadata.name)
                ephemeral: {volumeClaimTemplate: {spec: $(item.spec)}}
              - unless: item.volumeClaimTemplates|item.podTemplate.spec.volumes
                name: elasticsearch-data
                ephemeral: {volumeClaimTemplate: {spec: {}}}
        - unless: item.podTemplate.spec.affinity
          spec:
            affinity:
              podAntiAffinity:
                preferredDuringSchedulingIgnoredDuringExecution:
                  - weight: 100
                    podAffinityTerm: {topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: *elastic}}
        - $(item.podTemplate)

- group: kibana.k8s.elastic.co
  kinds: [Kibana]
  pods:
    - replicas: $(spec.count|1)
      selector: {kibana.k8s.elastic.co/name: $(metadata.name)}
      template:
        - spec: {containers: [{name: kibana, resources: {limits: {memory: 1Gi}}}]}
        - $(spec.podTemplate)

- group: apm.k8s.elastic.co
  kinds: [ApmServer]
  pods:
    - replicas: $(spec.count|1)
      selector: {apm.k8s.elastic.co/name: $(metadata.name)}
      template:
        - spec: {containers: [{name: apm-server, resources: {limits: {memory: 512Mi}}}]}
        - $(spec.podTemplate)

- group: ray.io
  kinds: [RayCluster]
  pods:
    - name: head
      each: spec.headGroupSpec
      unless: spec.suspend=true
      selector: {ray.io/cluster: $(metadata.name), ray.io/node-type: head}
      template: &ray-head
        - spec:
            containers:
              - when: spec.enableInTreeAutoscaling=true|spec.rayClusterConfig.enableInTreeAutoscaling=true|spec.rayClusterSpec.enableInTreeAutoscaling=true
                name: autoscaler
                resources: {limits: {cpu: 500m, memory: 512Mi}}
        - spec:
            containers:
              - each: spec.autoscalerOptions.resources|spec.rayClusterConfig.autoscalerOptions.resources|spec.rayClusterSpec.autoscalerOptions.resources
                name: autoscaler
                resources: $(item)
        - $(item.template)
    - &ray-workers
      name: $(item.groupName)
      each: spec.workerGroupSpecs
      unless: spec.suspend=true|item.suspend=true
      replicas: [$(item.replicas|item.minReplicas|0), $(item.numOfHosts)]
      minReplicas: [$(item.minReplicas|0), $(item.numOfHosts)]
      maxReplicas: [$(item.maxReplicas|item.replicas|item.minReplicas|0), $(item.numOfHosts)]
      selector: {ray.io/cluster: $(metadata.name), ray.io/group: $(item.groupName)}
      template: [$(item.template)]

# A RayService replaces its cluster by a second one, and both have names of their own.
- group: ray.io
  kinds: [RayService]
  pods:
    - name: head
      each: spec.rayClusterConfig.headGroupSpec
      maxSurge: 100%
      maxUnavailable: 0
      selector: &ray-service-head {ray.io/cluster: $(metadata.name)-*, ray.io/node-type: head}
      template: *ray-head
    - <<: *ray-workers
      each: spec.rayClusterConfig.workerGroupSpecs
      maxSurge: 100%
      maxUnavailable: 0
      selector: &ray-service-workers {ray.io/cluster: $(metadata.name)-*, ray.io/group: $(item.groupName)}

- group: ray.io
  kinds: [RayJob]
  pods:
    - name: head
      each: spec.rayClusterSpec.headGroupSpec
      unless: spec.suspend=true
      job: true
      selector: *ray-service-head
      template: *ray-head
    - <<: *ray-workers
      each: spec.rayClusterSpec.workerGroupSpecs
      job: true
      selector: *ray-service-workers
    - name: submitter
      unless: spec.suspend=true|spec.submissionMode=HTTPMode|spec.submissionMode=SidecarMode
      job: true
      selector: {job-name: $(metadata.name)}
      template:
        - unless: spec.submitterPodTemplate
          spec: {containers: [{name: submitter, resources: {requests: {cpu: 500m, memory: 200Mi}}}]}
        - $(spec.submitterPodTemplate)

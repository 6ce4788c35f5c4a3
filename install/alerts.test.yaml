# For `promtool test rules`: each alert is silent at first, and fires once its fault has lasted.
rule_files: [../charts/davit-controller/files/alerts.yaml]
tests:
  - interval: 1m
    input_series:
      - series: 'davit_controller_acting{job="davit-controller", pod="a"}'
        values: 1x15 0x30
      - series: 'davit_controller_acting{job="davit-controller", pod="b"}'
        values: 0x45
    alert_rule_test:
      - {alertname: DavitNotActing, eval_time: 5m, exp_alerts: []}
      - alertname: DavitNotActing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica of davit-controller is acting, so pods get no new nodes.
  - interval: 1m
    input_series:
      - series: 'karpenter_scheduler_queue_depth{job="davit-controller"}'
        values: 2x40
    alert_rule_test:
      - {alertname: DavitPodsWithoutNodes, eval_time: 5m, exp_alerts: []}
      - alertname: DavitPodsWithoutNodes
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Pods have been waiting for nodes. Their events say why.
  - interval: 1m
    input_series:
      - series: 'karpenter_nodeclaims_disrupted_total{job="davit-controller", nodepool="gpu", reason="RegistrationTimeout"}'
        values: 1x10 2x10 3x10 4x10
    alert_rule_test:
      - {alertname: DavitLaunchesFailing, eval_time: 5m, exp_alerts: []}
      - alertname: DavitLaunchesFailing
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, nodepool: gpu, reason: RegistrationTimeout}
            exp_annotations:
              summary: Machines of NodePool gpu keep failing to launch or join.
  - interval: 1m
    input_series:
      - series: 'davit_subnet_addresses{job="davit-controller", subnet="s", zone="a", state="usable"}'
        values: 3x40
    alert_rule_test:
      - {alertname: DavitSubnetExhausted, eval_time: 5m, exp_alerts: []}
      - alertname: DavitSubnetExhausted
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, subnet: s, zone: a}
            exp_annotations:
              summary: Subnet s has hardly an address left for new nodes.
  - interval: 1m
    input_series:
      - series: 'davit_subnets_read_timestamp_seconds{job="davit-controller"}'
        values: 1x40
    alert_rule_test:
      - {alertname: DavitSubnetsStale, eval_time: 5m, exp_alerts: []}
      - alertname: DavitSubnetsStale
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The controller cannot read its subnets from EC2.
  - interval: 1m
    input_series:
      - series: 'karpenter_nodepools_usage{job="davit-controller", nodepool="gpu", resource_type="cpu"}'
        values: 96x40
      - series: 'karpenter_nodepools_limit{job="davit-controller", nodepool="gpu", resource_type="cpu"}'
        values: 100x40
    alert_rule_test:
      - {alertname: DavitPoolNearLimit, eval_time: 5m, exp_alerts: []}
      - alertname: DavitPoolNearLimit
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: warning, job: davit-controller, nodepool: gpu, resource_type: cpu}
            exp_annotations:
              summary: NodePool gpu has used 90% of its limit on cpu.

groups:
  - name: davit-controller
    rules:
      - alert: DavitNotActing
        expr: absent(davit_controller_acting{job="davit-controller"} == 1)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: No replica of davit-controller is acting, so pods get no new nodes.
      - alert: DavitPodsWithoutNodes
        expr: max(karpenter_scheduler_queue_depth{job="davit-controller"}) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: Pods have been waiting for nodes. Their events say why.
      - alert: DavitLaunchesFailing
        expr: sum by (nodepool, reason) (increase(karpenter_nodeclaims_disrupted_total{job="davit-controller", reason=~"LaunchTimeout|RegistrationTimeout|InstanceLost"}[1h])) > 2
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Machines of NodePool {{ $labels.nodepool }} keep failing to launch or join.
      - alert: DavitSubnetExhausted
        expr: min by (subnet, zone) (davit_subnet_addresses{job="davit-controller", state="usable"}) < 16
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Subnet {{ $labels.subnet }} has hardly an address left for new nodes.
      - alert: DavitSubnetsStale
        expr: time() - max(davit_subnets_read_timestamp_seconds{job="davit-controller"} > 0) > 600
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The controller cannot read its subnets from EC2.
      - alert: DavitPoolNearLimit
        expr: karpenter_nodepools_usage{job="davit-controller"} / (karpenter_nodepools_limit{job="davit-controller"} > 0) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: NodePool {{ $labels.nodepool }} has used 90% of its limit on {{ $labels.resource_type }}.

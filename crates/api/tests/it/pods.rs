use davit_api::convert::{self, ContainerDefaults, Networking, Storage};
use davit_api::{Error, decode};
use davit_capacity::{Cni, Labels, Pod, Requirement, Selector};
use k8s_openapi::api::core::v1 as core;
use serde_json::{Value, json};

use crate::merged;

fn labels(pairs: &[(&str, &str)]) -> Labels {
    pairs
        .iter()
        .map(|(key, value)| ((*key).into(), (*value).into()))
        .collect()
}

fn shape_with(spec: Value, storage: &Storage) -> Result<Pod, Error> {
    let spec = decode(merged(json!({"containers": [{"name": "main"}]}), spec))?;
    convert::pod_shape(
        "Deployment shop/web",
        "spec.template.spec",
        "shop",
        &labels(&[("app", "web"), ("rev", "2")]),
        &spec,
        storage,
    )
}

fn shape(spec: Value) -> Pod {
    shape_with(spec, &Storage::default()).unwrap()
}

fn asks(cpu: impl Into<Value>) -> Value {
    json!({"name": "c", "resources": {"requests": {"cpu": cpu.into()}}})
}

fn sidecar(cpu: i32) -> Value {
    merged(asks(cpu), json!({"restartPolicy": "Always"}))
}

#[test]
fn requests_add_up_as_the_scheduler_adds_them() {
    let limited = json!({"name": "c", "resources": {"limits": {"cpu": 3}}});
    for (spec, millicores) in [
        (json!({"containers": [asks(0.5), asks("250m")]}), 750),
        (json!({"containers": [limited, asks(1)]}), 4000),
        (json!({"containers": [merged(limited.clone(), asks(0))]}), 0),
        (
            json!({"containers": [asks(1)], "initContainers": [asks(2), asks(3)]}),
            3000,
        ),
        (
            json!({"containers": [asks(1)], "initContainers": [sidecar(2), asks(3)]}),
            5000,
        ),
        (
            json!({"containers": [asks(2)], "initContainers": [asks(3), sidecar(2)]}),
            4000,
        ),
        (
            json!({"containers": [asks(1)], "overhead": {"cpu": "100m"}}),
            1100,
        ),
        (
            json!({"containers": [asks(1)], "resources": {"requests": {"cpu": 2}}, "overhead": {"cpu": 1}}),
            3000,
        ),
        (
            json!({"containers": [asks(1)], "resources": {"limits": {"cpu": 4}}}),
            1000,
        ),
        (json!({"resources": {"limits": {"cpu": 4}}}), 4000),
        (
            json!({"containers": [{"name": "c", "resources": {"requests": {"cpu": null}, "limits": null}}, null]}),
            0,
        ),
    ] {
        assert_eq!(
            shape(spec.clone()).requests.get("cpu"),
            millicores,
            "{spec}"
        );
    }
}

#[test]
fn a_limit_range_fills_only_what_a_container_leaves_open() {
    let range = json!({"spec": {"limits": [{"type": "Container", "max": {"cpu": 8, "memory": "1Gi"}, "default": {"cpu": 2}}]}});
    let mut spec: core::PodSpec = decode(json!({"containers": [{"name": "a"}, asks(1), {"name": "b", "resources": {"limits": {"cpu": 4}}}]})).unwrap();
    ContainerDefaults::of(&decode(range).unwrap()).apply(&mut spec);
    assert_eq!(shape(json!(spec)).requests.to_string(), "7 cpu, 3Gi memory");
}

#[test]
fn label_keys_are_merged_once_and_only_where_the_pod_has_them() {
    let own = json!({"key": "rev", "operator": "In", "values": ["2"]});
    for selector in [json!({}), json!({"matchExpressions": [own]})] {
        let term = json!({"topologyKey": "zone", "labelSelector": selector, "matchLabelKeys": ["rev", "absent"]});
        let pod = shape(json!({
            "topologySpreadConstraints": [merged(term.clone(), json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}))],
            "affinity": {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [merged(term, json!({"mismatchLabelKeys": ["app"]}))]}},
        }));
        assert_eq!(
            pod.spread[0].selector.0,
            [Requirement::one_of("rev", ["2"])]
        );
        let apart = &pod.anti_affinity[0].selector;
        assert!(
            apart.matches(&labels(&[("rev", "2"), ("app", "db")])) && !apart.matches(&pod.labels)
        );
    }
}

#[test]
fn an_absent_selector_and_an_empty_node_term_match_nothing() {
    let pod = shape(json!({"affinity": {
        "podAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": "zone"}]},
        "nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [{}]}},
    }}));
    assert_eq!(
        (&pod.affinity[0].selector, &pod.node_affinity[0]),
        (&Selector::nothing(), &Selector::nothing())
    );
}

#[test]
fn host_ports_are_those_that_stay_bound() {
    let ports = |port| json!({"name": "c", "ports": [{"containerPort": port}, {"containerPort": 1, "hostPort": port + 1, "hostIP": "0.0.0.0"}]});
    let spec = json!({"containers": [ports(80)], "initContainers": [ports(90), merged(ports(100), json!({"restartPolicy": "Always"}))]});
    let bound = |spec| {
        shape(spec)
            .host_ports
            .iter()
            .map(|port| (port.port, port.ip))
            .collect::<Vec<_>>()
    };
    assert_eq!(bound(spec.clone()), [(81, None), (101, None)]);
    assert_eq!(
        bound(merged(spec, json!({"hostNetwork": true}))),
        [(80, None), (81, None), (100, None), (101, None)]
    );
}

#[test]
fn an_error_names_the_object_and_the_field() {
    let term = json!({"matchExpressions": [{"key": "a", "operator": "Gt", "values": ["x"]}]});
    for (spec, field) in [
        (
            json!({"containers": [asks(1), asks("two")]}),
            "containers[1].resources.requests.cpu",
        ),
        (
            json!({"tolerations": [{"operator": "Exists", "effect": "Never"}]}),
            "tolerations[0].effect",
        ),
        (
            json!({"topologySpreadConstraints": [{"topologyKey": "z", "maxSkew": 0, "whenUnsatisfiable": "DoNotSchedule"}]}),
            "topologySpreadConstraints[0].maxSkew",
        ),
        (
            json!({"containers": [{"name": "c", "ports": [{"containerPort": 1, "hostPort": 70000}]}]}),
            "containers[0].ports[0].hostPort",
        ),
        (
            json!({"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}}}),
            "affinity.nodeAffinity.requiredDuringSchedulingIgnoredDuringExecution.nodeSelectorTerms[0].matchExpressions[0]",
        ),
    ] {
        let error = shape_with(spec, &Storage::default())
            .unwrap_err()
            .to_string();
        assert!(
            error.starts_with(&format!(
                "Deployment shop/web: spec.template.spec.{field}: "
            )),
            "{error}"
        );
    }
    let pod = json!({"kind": "Pod", "metadata": {"name": "web", "namespace": "shop"}, "spec": {"containers": [{"ports": "80"}]}});
    assert!(
        decode::<core::Pod>(pod)
            .unwrap_err()
            .to_string()
            .starts_with("Pod shop/web: spec.containers[0].ports: ")
    );
}

#[test]
fn a_pods_volumes_are_counted_by_driver_and_a_csi_node_gives_the_limits() {
    let mut storage = Storage::default();
    for (name, provisioner) in [("gp2", "kubernetes.io/aws-ebs"), ("gp3", "ebs.csi.aws.com")] {
        storage.add_class(
            &decode(json!({"metadata": {"name": name}, "provisioner": provisioner})).unwrap(),
        );
    }
    for (name, spec) in [
        (
            "shared",
            json!({"csi": {"driver": "efs.csi.aws.com", "volumeHandle": "fs-1"}}),
        ),
        ("local", json!({"local": {"path": "/disk"}})),
    ] {
        storage
            .add_volume(&decode(json!({"metadata": {"name": name}, "spec": spec})).unwrap())
            .unwrap();
        storage.add_claim(
            "shop",
            name,
            &decode(json!({"spec": {"storageClassName": "gp3", "volumeName": name}})).unwrap(),
        );
    }
    storage.add_claim(
        "shop",
        "data",
        &decode(json!({"spec": {"storageClassName": "gp2"}})).unwrap(),
    );
    let claimed = |name| json!({"persistentVolumeClaim": {"claimName": name}});
    let ephemeral =
        json!({"ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": "gp3"}}}});
    let volumes = json!([
        claimed("data"),
        claimed("data"),
        claimed("shared"),
        claimed("local"),
        claimed("unknown"),
        ephemeral,
        ephemeral
    ]);
    let pod = shape_with(json!({"volumes": volumes}), &storage).unwrap();
    assert_eq!(
        json!(pod.volumes),
        json!({"ebs.csi.aws.com": 3, "efs.csi.aws.com": 1})
    );

    let drivers = json!([{"name": "ebs.csi.aws.com", "nodeID": "i-1", "allocatable": {"count": 25}}, {"name": "efs.csi.aws.com", "nodeID": "i-1"}]);
    storage.add_csi_node(
        &decode(json!({"metadata": {"name": "node"}, "spec": {"drivers": drivers}})).unwrap(),
    );
    assert_eq!(
        json!(storage.volume_limits("node")),
        json!({"ebs.csi.aws.com": 25})
    );
    storage.remove_csi_node("node");
    assert!(storage.volume_limits("node").is_empty());
}

#[test]
fn a_volume_ties_its_pod_to_where_it_is_or_may_be_made() {
    let mut storage = Storage::default();
    let class = |name: &str, zone: &str, is_default: &str| {
        let topology = json!({"matchLabelExpressions": [{"key": "zone", "values": [zone]}]});
        let annotations = json!({"storageclass.kubernetes.io/is-default-class": is_default});
        decode(json!({"metadata": {"name": name, "annotations": annotations}, "provisioner": "p", "allowedTopologies": [topology]})).unwrap()
    };
    storage.add_class(&class("usual", "a", "true"));
    storage.add_class(&class("fast", "b", "false"));
    storage.add_volume(&decode(json!({"metadata": {"name": "pv", "labels": {"failure-domain.beta.kubernetes.io/zone": "c__d"}}})).unwrap()).unwrap();
    for (name, spec) in [
        ("plain", json!({})),
        ("classy", json!({"storageClassName": "fast"})),
        ("classless", json!({"storageClassName": ""})),
        (
            "bound",
            json!({"storageClassName": "fast", "volumeName": "pv"}),
        ),
    ] {
        storage.add_claim("shop", name, &decode(json!({"spec": spec})).unwrap());
    }
    let claimed = |name| json!({"persistentVolumeClaim": {"claimName": name}});
    for (volume, zones) in [
        (claimed("plain"), "a"),
        (claimed("classy"), "b"),
        (claimed("classless"), ""),
        (claimed("bound"), "cd"),
        (claimed("unknown"), ""),
        (
            json!({"ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": "fast"}}}}),
            "b",
        ),
    ] {
        let pod = shape_with(json!({"volumes": [volume]}), &storage).unwrap();
        let rules = pod
            .volume_affinity
            .iter()
            .flatten()
            .flat_map(|term| &term.0);
        assert_eq!(
            rules
                .flat_map(|rule| rule.values.clone())
                .collect::<String>(),
            zones,
            "{volume}"
        );
    }
}

#[test]
fn replicas_on_different_nodes_are_one_group_of_their_deployment() {
    let replica = |node: &str, cpu| {
        let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-5d9", "uid": "u", "controller": true});
        let metadata = json!({"name": node, "namespace": "shop", "labels": {"pod-template-hash": "5d9"}, "ownerReferences": [owner]});
        let pod = decode(
            json!({"metadata": metadata, "spec": {"nodeName": node, "containers": [asks(cpu)]}}),
        )
        .unwrap();
        convert::live_pod(&pod, &Storage::default()).unwrap()
    };
    let groups = convert::group([replica("a", 1), replica("b", 2), replica("c", 1)]);
    let groups: Vec<_> = groups
        .iter()
        .map(|group| (&*group.workload, group.count))
        .collect();
    assert_eq!(
        groups,
        [("shop/Deployment/web", 2), ("shop/Deployment/web", 1)]
    );
}

#[test]
fn the_pod_network_is_read_from_aws_node_and_only_without_it_from_an_overlay() {
    let aws_node = |env: Value| {
        decode(json!({"spec": {"containers": [{"name": "aws-node", "env": [env]}]}})).unwrap()
    };
    let mut networking = Networking::default();
    assert_eq!(networking.cni(&[], &[]), Cni::default());
    networking
        .add_daemon_set(
            "calico-system",
            "calico-node",
            &core::PodTemplateSpec::default(),
        )
        .unwrap();
    assert_eq!(networking.cni(&[], &[]), Cni::Overlay);
    networking
        .add_daemon_set(
            "kube-system",
            "aws-node",
            &aws_node(json!({"name": "WARM_IP_TARGET", "value": "3"})),
        )
        .unwrap();
    assert!(matches!(networking.cni(&[], &[]), Cni::Vpc(vpc) if vpc.warm_ips == 3));
    for env in [
        json!({"name": "WARM_IP_TARGET", "value": "few"}),
        json!({"name": "WARM_IP_TARGET", "valueFrom": {}}),
    ] {
        let error = networking
            .add_daemon_set("kube-system", "aws-node", &aws_node(env))
            .unwrap_err()
            .to_string();
        assert!(error.starts_with("DaemonSet kube-system/aws-node: spec.template.spec.containers[0].env: WARM_IP_TARGET"), "{error}");
    }
}

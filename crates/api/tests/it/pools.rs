use davit_api::inventory::SubnetRecord;
use davit_api::{EC2NodeClass, NodePool, convert, decode};
use serde_json::{Value, json};

use crate::merged;

pub(crate) fn pool(spec: Value) -> NodePool {
    let class = json!({"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"});
    let usual = json!({"template": {"spec": {"nodeClassRef": class, "requirements": []}}});
    decode(json!({"metadata": {"name": "general", "uid": "u"}, "spec": merged(usual, spec)}))
        .unwrap()
}

pub(crate) fn class(spec: Value) -> EC2NodeClass {
    let usual = json!({
        "role": "node",
        "amiSelectorTerms": [{"alias": "al2023@latest"}],
        "subnetSelectorTerms": [{"id": "subnet-a"}],
        "securityGroupSelectorTerms": [{"name": "nodes"}],
    });
    decode(json!({"metadata": {"name": "default"}, "spec": merged(usual, spec)})).unwrap()
}

#[test]
fn subnet_terms_are_alternatives_and_their_tags_take_wildcards() {
    let subnet = |id: &str, name: &str| SubnetRecord {
        id: id.into(),
        tags: [("Name".into(), name.into()), ("tier".into(), String::new())].into(),
        ..SubnetRecord::default()
    };
    let subnets = [
        subnet("a", "private-1"),
        subnet("b", "private-12"),
        subnet("c", "pub*lic"),
    ];
    for (terms, expected) in [
        (json!([{"tags": {"Name": "private-*"}}]), "ab"),
        (json!([{"tags": {"Name": "*-?"}}]), "a"),
        (json!([{"tags": {"Name": "*\\**"}}]), "c"),
        (json!([{"tags": {"tier": "*"}}]), "abc"),
        (json!([{"tags": {"tier": "*", "other": "*"}}]), ""),
        (json!([{"tags": {"Name": "private"}}, {"id": "c"}]), "c"),
        (json!([{}]), ""),
    ] {
        let converted = convert::pool(
            &pool(json!({})),
            &class(json!({"subnetSelectorTerms": terms})),
            &subnets,
        )
        .unwrap();
        assert_eq!(converted.subnets.concat(), expected, "{terms}");
    }
}

#[test]
fn the_disk_for_pods_is_the_root_volume_or_else_the_familys_own() {
    let disks = |root: bool| {
        let disk = |name: &str, size: &str, root: bool| json!({"deviceName": name, "rootVolume": root, "ebs": {"volumeSize": size}});
        json!([
            disk("/dev/xvda", "30Gi", false),
            disk("/dev/xvdb", "50G", false),
            disk("/dev/xvdc", "1Ti", root)
        ])
    };
    for (alias, root, gib) in [
        ("al2023@latest", false, 30),
        ("bottlerocket@latest", false, 47),
        ("al2023@latest", true, 1024),
    ] {
        let class = class(
            json!({"amiSelectorTerms": [{"alias": alias}], "blockDeviceMappings": disks(root)}),
        );
        assert_eq!(convert::class_pool(&class).unwrap().disk, Some(gib << 30));
    }
}

#[test]
fn an_error_names_the_pool_or_the_class_and_the_field() {
    let rules = |rule: Value| json!({"template": {"spec": {"requirements": [rule]}}});
    let none = || json!({});
    for (pool_spec, class_spec, expected) in [
        (
            json!({"limits": {"memory": "16 GB"}}),
            none(),
            "NodePool general: spec.limits.memory: ",
        ),
        (
            rules(json!({"key": "a", "operator": "In"})),
            none(),
            "NodePool general: spec.template.spec.requirements[0].values: ",
        ),
        (
            rules(json!({"key": "kubernetes.io/hostname", "operator": "Exists"})),
            none(),
            "NodePool general: spec.template.spec.requirements[0].key: ",
        ),
        (
            none(),
            json!({"kubelet": {"kubeReserved": {"cpu": "-1"}}}),
            "EC2NodeClass default: spec.kubelet.kubeReserved.cpu: ",
        ),
        (
            none(),
            json!({"kubelet": {"evictionHard": {"memory.available": "120%"}}}),
            "EC2NodeClass default: spec.kubelet.evictionHard.memory.available: ",
        ),
        (
            none(),
            json!({"amiFamily": "Bottlerocket"}),
            "EC2NodeClass default: spec.amiFamily: ",
        ),
        (
            none(),
            json!({"amiSelectorTerms": [{"id": "ami-1"}]}),
            "EC2NodeClass default: spec.amiFamily: ",
        ),
        (
            none(),
            json!({"amiSelectorTerms": [{"alias": "al2023"}]}),
            "EC2NodeClass default: spec.amiSelectorTerms[0].alias: ",
        ),
    ] {
        let error = convert::pool(&pool(pool_spec), &class(class_spec), &[])
            .unwrap_err()
            .to_string();
        assert!(error.starts_with(expected), "{error}");
    }
}

#[test]
fn a_misspelt_field_is_reported_wherever_it_is() {
    let fields = |errors: Vec<davit_api::Error>| {
        errors
            .into_iter()
            .map(|error| error.field)
            .collect::<Vec<_>>()
    };
    assert!(pool(json!({})).unsupported().is_empty() && class(json!({})).unsupported().is_empty());
    let typos = json!({"limit": {}, "template": {"labels": {}, "spec": {"requirements": [{"key": "a", "operator": "Exists", "value": []}]}}});
    assert_eq!(
        fields(pool(typos).unsupported()),
        [
            "spec.limit",
            "spec.template.labels",
            "spec.template.spec.requirements[0].value"
        ]
    );
    let typos = json!({"subnetSelectorTerms": [{"id": "a", "tag": {}}], "blockDeviceMappings": [{"deviceName": "d", "ebs": {"size": 1}}]});
    assert_eq!(
        fields(class(typos).unsupported()),
        [
            "spec.subnetSelectorTerms[0].tag",
            "spec.blockDeviceMappings[0].ebs.size"
        ]
    );
}

#[test]
fn text_that_is_no_label_or_taint_makes_its_pool_unsupported() {
    let long = "x".repeat(64);
    for text in [
        "a,b=c",
        "a\"",
        "a\n--davit",
        "a b",
        "a:NoExecute",
        "$(id)",
        "-a",
        "é",
        "a/b/c",
        &long,
    ] {
        for template in [
            json!({"metadata": {"labels": {"team": text}}}),
            json!({"metadata": {"labels": {text: "x"}}}),
            json!({"spec": {"taints": [{"key": text, "effect": "NoSchedule"}]}}),
            json!({"spec": {"startupTaints": [{"key": "a", "value": text, "effect": "NoSchedule"}]}}),
            json!({"spec": {"requirements": [{"key": "team", "operator": "In", "values": [text]}]}}),
        ] {
            assert_eq!(
                pool(json!({"template": template})).unsupported().len(),
                1,
                "{template}"
            );
        }
    }
    let fine = json!({"metadata": {"labels": {"example.com/Team_1.a": "", "a": "B-2.c_d"}}});
    assert!(pool(json!({"template": fine})).unsupported().is_empty());
}

/// A change of these digests would make every node of every user look changed.
#[test]
fn digests_are_stable_and_ignore_what_a_running_node_does_not_depend_on() {
    assert_eq!(
        (
            pool(json!({"weight": 5})).hash(),
            class(json!({"subnetSelectorTerms": []})).hash()
        ),
        ("v1:f1ef3c0fa6ceac16".into(), "v1:8c5817df88f8ed9e".into())
    );
    assert_eq!(
        (
            pool(json!({})).hash(),
            class(json!({"amiFamily": "AL2023"})).hash()
        ),
        ("v1:f1ef3c0fa6ceac16".into(), "v1:8c5817df88f8ed9e".into())
    );
    assert_ne!(
        class(json!({"userData": "x"})).hash(),
        class(json!({})).hash()
    );
}

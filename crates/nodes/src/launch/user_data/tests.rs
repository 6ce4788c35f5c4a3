use davit_api::{OpenObject, TaintEffect};
use serde_json::{Value, json};

use super::*;

fn rendered(family: AmiFamily, user_data: &str, kubelet: &Value) -> Result<String, String> {
    let class = EC2NodeClassSpec {
        user_data: Some(user_data.into()),
        kubelet: kubelet.as_object().cloned().map(OpenObject),
        ..EC2NodeClassSpec::default()
    };
    let cluster = Cluster {
        name: "odd\"\nname: x".into(),
        account: String::new(),
        endpoint: "https://cluster.invalid".into(),
        certificate_authority: "Y2E=".into(),
        service_cidr: "172.20.0.0/16".into(),
        version: "1.34".into(),
        auto_mode: false,
    };
    let labels = [("team", "shop"), ("node-role.kubernetes.io/worker", "")];
    let taint = NodeTaint {
        key: "gpu".into(),
        value: Some("yes".into()),
        effect: TaintEffect::NoSchedule,
        time_added: None,
    };
    let labels = labels.map(|(key, value)| (key.into(), value.into())).into();
    render(
        &class,
        family,
        &BootConfig {
            cluster: &cluster,
            labels: &labels,
            taints: vec![&taint],
            max_pods: 9,
        },
    )
}

/// Each part's header and body.
fn parts(text: &str) -> Vec<(&str, &str)> {
    let boundary = text.split('"').nth(1).unwrap();
    let inner = text.strip_suffix(&format!("\n--{boundary}--\n")).unwrap();
    let delimiter = format!("\n--{boundary}\n");
    inner
        .split(&delimiter)
        .skip(1)
        .map(|part| part.split_once("\n\n").unwrap())
        .collect()
}

#[test]
fn the_node_config_carries_the_cap_the_taints_and_only_labels_that_a_kubelet_may_set() {
    let text = rendered(
        AmiFamily::AL2023,
        "",
        &json!({"maxPods": 110, "cpuCFSQuota": false}),
    )
    .unwrap();
    let [(_, body)] = parts(&text)[..] else {
        panic!("{text}")
    };
    let spec = &serde_json::from_str::<Value>(body).unwrap()["spec"];
    assert_eq!(spec["cluster"]["name"], "odd\"\nname: x");
    assert_eq!(spec["kubelet"]["flags"], json!(["--node-labels=team=shop"]));
    let taints = json!([
        {"key": "gpu", "value": "yes", "effect": "NoSchedule"},
        {"key": "karpenter.sh/unregistered", "value": "", "effect": "NoExecute"},
    ]);
    assert_eq!(
        spec["kubelet"]["config"],
        json!({"maxPods": 9, "cpuCFSQuota": false, "registerWithTaints": taints})
    );
}

#[test]
fn the_users_parts_come_first_and_keep_their_type() {
    let mime = "MIME-Version: 1.0\nContent-Type: multipart/mixed; boundary=\"//\"\n\n--//\nContent-Type: text/x-shellscript\n\necho --//\n--//";
    let config = "apiVersion: node.eks.aws/v1alpha1\nkind: NodeConfig";
    for (user_data, kind, body) in [
        (mime.to_owned(), "text/x-shellscript", "echo --//"),
        (
            format!("{mime}--\nignored"),
            "text/x-shellscript",
            "echo --//",
        ),
        (
            format!("\u{feff}{}\r\n", mime.replace('\n', "\r\n")),
            "text/x-shellscript",
            "echo --//",
        ),
        (
            "#!/bin/sh\necho ünï".into(),
            "text/x-shellscript",
            "#!/bin/sh\necho ünï",
        ),
        (
            "#cloud-config\nruncmd: []".into(),
            "text/cloud-config",
            "#cloud-config\nruncmd: []",
        ),
        (config.into(), "application/node.eks.aws", config),
    ] {
        let text = rendered(AmiFamily::AL2023, &user_data, &Value::Null).unwrap();
        let [first, last] = parts(&text)[..] else {
            panic!("{text}")
        };
        assert!(first.0.contains(kind), "{text}");
        assert_eq!(first.1, body);
        assert_eq!(last.0, "Content-Type: application/node.eks.aws");
    }
}

#[test]
fn bottlerocket_keeps_the_users_settings_but_not_against_the_cap() {
    let user_data = "[settings.kubernetes]\nkube-api-qps = 30\nmax-pods = 200\n[settings.kubernetes.node-labels]\nown = 'x'";
    let text = rendered(
        AmiFamily::Bottlerocket,
        user_data,
        &json!({"kubeReserved": {"cpu": 1}}),
    )
    .unwrap();
    let settings = &toml::from_str::<Value>(&text).unwrap()["settings"]["kubernetes"];
    assert_eq!(
        (&settings["kube-api-qps"], &settings["max-pods"]),
        (&json!(30), &json!(9))
    );
    assert_eq!(settings["cluster-name"], "odd\"\nname: x");
    assert_eq!(settings["kube-reserved"], json!({"cpu": "1"}));
    assert_eq!(settings["node-labels"], json!({"own": "x", "team": "shop"}));
    assert_eq!(
        settings["node-taints"],
        json!({"gpu": ["yes:NoSchedule"], "karpenter.sh/unregistered": [":NoExecute"]})
    );
}

#[test]
fn a_kubelet_value_stays_one_value_whatever_it_holds() {
    let plain = rendered(AmiFamily::AL2023, "", &Value::Null).unwrap();
    let boundary = plain.split('"').nth(1).unwrap();
    let odd = format!(
        "\"'\\\r\n--{boundary}\nContent-Type: text/x-shellscript\n\n\"\"\"\n[settings.x]\n$(id)"
    );
    let kubelet = json!({"evictionSoft": {&odd: &odd}});

    let text = rendered(
        AmiFamily::AL2023,
        &format!("#!/bin/sh\n--{boundary}--\n"),
        &kubelet,
    )
    .unwrap();
    let [_, (_, config)] = parts(&text)[..] else {
        panic!("{text}")
    };
    let config: Value = serde_json::from_str(config).unwrap();
    assert_eq!(
        config["spec"]["kubelet"]["config"]["evictionSoft"],
        kubelet["evictionSoft"]
    );

    let text = rendered(AmiFamily::Bottlerocket, "", &kubelet).unwrap();
    let settings = &toml::from_str::<Value>(&text).unwrap()["settings"];
    assert_eq!(
        settings["kubernetes"]["eviction-soft"],
        kubelet["evictionSoft"]
    );
    assert_eq!(settings.as_object().unwrap().len(), 1);
}

#[test]
fn custom_user_data_is_left_as_it_is() {
    assert_eq!(
        rendered(AmiFamily::Custom, " any\r\nthing", &Value::Null).unwrap(),
        " any\r\nthing"
    );
}

#[test]
fn bad_user_data_is_named_without_being_quoted() {
    for (family, user_data, kubelet, expected) in [
        (
            AmiFamily::Bottlerocket,
            "a = 1\ntoken = s3cret".to_owned(),
            Value::Null,
            "spec.userData: line 2 is not TOML",
        ),
        (
            AmiFamily::Bottlerocket,
            String::new(),
            json!({"podsPerCore": 2}),
            "spec.kubelet.podsPerCore: is not supported",
        ),
        (
            AmiFamily::AL2023,
            "Content-Type: multipart/mixed\n\ns3cret".into(),
            Value::Null,
            "names no boundary",
        ),
        (
            AmiFamily::AL2023,
            "Content-Type: multipart/mixed; boundary=a\n\n--b\ns3cret".into(),
            Value::Null,
            "no line starts a part with --a",
        ),
        (
            AmiFamily::AL2023,
            "x".repeat(16_000),
            Value::Null,
            "EC2 takes 16384",
        ),
    ] {
        let error = rendered(family, &user_data, &kubelet).unwrap_err();
        assert!(
            error.contains(expected) && !error.contains("s3cret"),
            "{error}"
        );
    }
}

#[test]
fn bottlerocket_is_told_the_dns_address_unless_the_user_has_one() {
    let own = "[settings.kubernetes]\ncluster-dns-ip = '10.0.0.2'";
    for (user_data, kubelet, expected) in [
        ("", json!({}), json!("172.20.0.10")),
        (own, json!({}), json!("10.0.0.2")),
        ("", json!({"clusterDNS": ["10.0.0.3"]}), json!(["10.0.0.3"])),
    ] {
        let text = rendered(AmiFamily::Bottlerocket, user_data, &kubelet).unwrap();
        let settings = toml::from_str::<Value>(&text).unwrap();
        assert_eq!(
            settings["settings"]["kubernetes"]["cluster-dns-ip"],
            expected
        );
    }
}

//! The binary's recorded requests, judged under its IAM policy by an evaluator that is not ours.
//!
//! `DAVIT_TEST_OTHER_POLICY` may name a file with another policy that must allow them too.

use davit_exec::{Command, Scratch};
use serde_json::{Value, json};

use crate::REGION;
use crate::moto::{CLUSTER, IMAGE_PARAMETER, MOTO, ROLE};
use crate::server::Request;

/// The access key that tells the binary's requests from those of the tests themselves.
pub(crate) const JUDGED_KEY: &str = "controller";
const JUDGE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/iam-judge.cjs");
const ACCOUNT: &str = "123456789012";

fn recorded(request: &Request) -> Value {
    let parameters = serde_json::from_str(&request.body).unwrap_or_else(|_| json!(request.form()));
    json!({"action": request.action(), "parameters": parameters})
}

/// The lines that the judge objects with.
fn objections(policy: &str) -> Vec<String> {
    let variables = [
        ("AWS_REGION", REGION),
        ("AWS_ACCOUNT_ID", ACCOUNT),
        ("CLUSTER_NAME", CLUSTER),
        ("NODE_ROLE", ROLE),
    ];
    let fill = |text: String, (name, value)| text.replace(&format!("${{{name}}}"), value);
    let policy: Value =
        serde_json::from_str(&variables.into_iter().fold(policy.to_owned(), fill)).unwrap();
    // The manual has users add their own image parameters.
    let parameter = format!("arn:aws:ssm:{REGION}:{ACCOUNT}:parameter{IMAGE_PARAMETER}");
    let added = json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "ssm:GetParameter", "Resource": parameter}]});
    let all = MOTO.proxy.requests();
    let own = all
        .iter()
        .filter(|request| request.head.contains(&format!("Credential={JUDGED_KEY}/")));
    let case = json!({
        "region": REGION, "account": ACCOUNT, "cluster": CLUSTER, "role": ROLE,
        "policies": [policy, added], "requests": own.map(recorded).collect::<Vec<_>>(),
    });
    let scratch = Scratch::default();
    let file = scratch
        .file("case.json", case.to_string().as_bytes())
        .unwrap();
    let modules =
        std::env::var("DAVIT_TEST_IAM_MODULES").expect("scripts/test sets DAVIT_TEST_IAM_MODULES");
    let output = Command::new("node")
        .arg(JUDGE)
        .arg(&file)
        .env("NODE_PATH", modules)
        .run()
        .unwrap();
    serde_json::from_slice(&output.stdout).unwrap()
}

const POLICY: &str = include_str!("../../iam-policy.json");

#[track_caller]
pub(crate) fn assert_policy_allows_the_binary() {
    assert_eq!(objections(POLICY), [""; 0]);
    if let Ok(path) = std::env::var("DAVIT_TEST_OTHER_POLICY") {
        assert_eq!(objections(&std::fs::read_to_string(path).unwrap()), [""; 0]);
    }
}

/// The judge must object to a policy that is too narrow, and to one that is too wide.
pub(crate) fn assert_wrong_policies_are_caught() {
    let other_tag =
        objections(&POLICY.replace("aws:RequestTag/kubernetes.io", "aws:RequestTag/example.com"));
    assert!(
        other_tag
            .iter()
            .any(|line| line.starts_with("denied: ec2:CreateFleet")),
        "{other_tag:?}"
    );
    let anything = json!({"Version": "2012-10-17", "Statement": [{"Effect": "Allow", "Action": "*", "Resource": "*"}]});
    let too_wide = objections(&anything.to_string());
    assert!(
        too_wide
            .iter()
            .any(|line| line.starts_with("allowed: ec2:TerminateInstances")),
        "{too_wide:?}"
    );
}

//! One moto server for all tests, with a small account in it, behind a proxy.

use std::collections::HashMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

use aws_sdk_ec2::types::Tag;
use aws_sdk_eks::types::VpcConfigRequest;
use davit_controller::Aws;
use davit_exec::{Command, Daemon, Scratch};
use tokio::runtime::Runtime;

use crate::server::{Request, Server};
use crate::{eventually, sdk_config};

pub(crate) const CLUSTER: &str = "shop";
pub(crate) const QUEUE: &str = "shop-davit";
pub(crate) const ROLE: &str = "node";
pub(crate) const IMAGE_PARAMETER: &str = "/images/node";
/// The key of the tag that the cluster's subnet and security group have.
pub(crate) const DISCOVERY: &str = "karpenter.sh/discovery";

pub(crate) static MOTO: LazyLock<Moto> = LazyLock::new(Moto::start);
/// Set it to have the proxy keep the next reply to `CreateFleet` to itself. It is reset then.
pub(crate) static HOLD_NEXT_FLEET: AtomicBool = AtomicBool::new(false);

pub(crate) struct Moto {
    pub(crate) runtime: Runtime,
    /// What the controller talks to.
    pub(crate) proxy: Server,
    /// Through the proxy.
    pub(crate) aws: Aws,
    /// Past the proxy.
    pub(crate) ec2: aws_sdk_ec2::Client,
    pub(crate) sqs: aws_sdk_sqs::Client,
    pub(crate) vpc: String,
    _process: (Daemon, Scratch),
}

impl Moto {
    fn start() -> Self {
        let scratch = Scratch::default();
        let log = scratch.file("moto.log", b"").unwrap();
        let command = Command::new("moto_server").args(["-H", "127.0.0.1", "-p", "0"]);
        let daemon = command
            .daemon(std::fs::File::create(&log).unwrap())
            .unwrap();
        let address = eventually("moto", || {
            let log = std::fs::read_to_string(&log).unwrap();
            Some(
                log.split_once("Running on http://")?
                    .1
                    .split_once('\n')?
                    .0
                    .trim()
                    .to_owned(),
            )
        });
        let runtime = Runtime::new().unwrap();
        let direct = runtime.block_on(sdk_config(&format!("http://{address}")));
        let cache = Mutex::default();
        let proxy = Server::start(move |request| pass_on(request, &address, &cache));
        Self {
            aws: Aws::new(&runtime.block_on(sdk_config(&proxy.url))).unwrap(),
            vpc: runtime.block_on(furnish(&direct)),
            ec2: aws_sdk_ec2::Client::new(&direct),
            sqs: aws_sdk_sqs::Client::new(&direct),
            runtime,
            proxy,
            _process: (daemon, scratch),
        }
    }
}

fn pass_on(request: &Request, moto: &str, cache: &Mutex<HashMap<String, Vec<u8>>>) -> Vec<u8> {
    let action = request.action();
    // moto takes seconds for these, and they never change.
    if action.starts_with("ec2:DescribeInstanceType") || action == "ec2:DescribeSpotPriceHistory" {
        return cache
            .lock()
            .unwrap()
            .entry(action)
            .or_insert_with(|| request.forward(moto))
            .clone();
    }
    // moto has no access entries.
    if action == "eks:ListAccessEntries" {
        return crate::server::response(200, r#"{"accessEntries": []}"#);
    }
    // A long poll would outlive the replica that made it, and take the next one's message.
    let request = &Request {
        head: request.head.clone(),
        body: request
            .body
            .replace("\"WaitTimeSeconds\":20", "\"WaitTimeSeconds\": 1"),
    };
    let response = request.forward(moto);
    let is_launch = action == "ec2:CreateFleet" && !request.form().contains_key("DryRun");
    if is_launch && HOLD_NEXT_FLEET.swap(false, Ordering::SeqCst) {
        std::thread::sleep(Duration::from_secs(3600));
    }
    response
}

/// Returns the id of the VPC.
async fn furnish(config: &aws_config::SdkConfig) -> String {
    let ec2 = aws_sdk_ec2::Client::new(config);
    let vpc = ec2
        .create_vpc()
        .cidr_block("10.0.0.0/16")
        .send()
        .await
        .unwrap();
    let vpc = vpc.vpc.unwrap().vpc_id.unwrap();
    let subnet = ec2
        .create_subnet()
        .vpc_id(&vpc)
        .cidr_block("10.0.0.0/24")
        .availability_zone("us-east-1a");
    let subnet = subnet
        .send()
        .await
        .unwrap()
        .subnet
        .unwrap()
        .subnet_id
        .unwrap();
    let group = ec2
        .create_security_group()
        .vpc_id(&vpc)
        .group_name("nodes")
        .description("nodes");
    let group = group.send().await.unwrap().group_id.unwrap();
    let tag = Tag::builder().key(DISCOVERY).value(CLUSTER).build();
    ec2.create_tags()
        .resources(&subnet)
        .resources(group)
        .tags(tag)
        .send()
        .await
        .unwrap();

    let linux = aws_sdk_ec2::types::Filter::builder()
        .name("architecture")
        .values("x86_64")
        .build();
    let images = ec2
        .describe_images()
        .owners("amazon")
        .filters(linux)
        .send()
        .await
        .unwrap();
    let parameter = aws_sdk_ssm::Client::new(config)
        .put_parameter()
        .name(IMAGE_PARAMETER)
        .r#type("String".into());
    parameter
        .value(images.images()[0].image_id().unwrap())
        .send()
        .await
        .unwrap();

    let role = aws_sdk_iam::Client::new(config)
        .create_role()
        .role_name(ROLE)
        .assume_role_policy_document("{}");
    let role = role.send().await.unwrap().role.unwrap().arn;
    let queue = aws_sdk_sqs::Client::new(config)
        .create_queue()
        .queue_name(QUEUE);
    queue.send().await.unwrap();
    let network = VpcConfigRequest::builder().subnet_ids(subnet).build();
    let cluster = aws_sdk_eks::Client::new(config)
        .create_cluster()
        .name(CLUSTER)
        .version("1.34");
    cluster
        .role_arn(role)
        .resources_vpc_config(network)
        .send()
        .await
        .unwrap();
    vpc
}

/// The policy must allow every call that has passed the proxy.
#[track_caller]
pub(crate) fn assert_policy_names_every_call() {
    let policy = include_str!("../../iam-policy.json");
    let policy: serde_json::Value = serde_json::from_str(policy).unwrap();
    let statements = policy["Statement"].as_array().unwrap().iter();
    let allowed: Vec<_> = statements
        .flat_map(|statement| statement["Action"].as_array().unwrap())
        .collect();
    for action in MOTO.proxy.requests().iter().map(Request::action) {
        // Anyone may ask who they are.
        assert!(
            action == "sts:GetCallerIdentity" || allowed.contains(&&action.as_str().into()),
            "{action}"
        );
    }
}

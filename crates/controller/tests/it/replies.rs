//! What moto never sends: errors, partial fleets, pages and prices.

use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider, future};
use davit_cloud::{
    BlockDevice, CapacityType, Cloud, ErrorKind, FleetOverride, FleetRequest, FleetTemplate,
    LaunchTemplateSpec, MetadataOptions,
};
use davit_controller::Aws;
use serde_json::json;

use crate::sdk_config;
use crate::server::{Request, Server, response};

pub(crate) async fn serve(
    answer: impl Fn(&Request) -> Vec<u8> + Send + Sync + 'static,
) -> (Aws, Server) {
    let server = Server::start(answer);
    (Aws::new(&sdk_config(&server.url).await).unwrap(), server)
}

pub(crate) fn ok(action: &str, inner: &str) -> Vec<u8> {
    response(
        200,
        &format!("<{action}Response>{inner}</{action}Response>"),
    )
}

fn refusal(status: u16, code: &str, message: &str) -> Vec<u8> {
    let error = format!("<Error><Code>{code}</Code><Message>{message}</Message></Error>");
    response(
        status,
        &format!("<Response><Errors>{error}</Errors></Response>"),
    )
}

fn choice(instance_type: &str, subnet: &str) -> FleetOverride {
    FleetOverride {
        instance_type: instance_type.into(),
        subnet_id: subnet.into(),
    }
}

pub(crate) fn fleet() -> FleetRequest {
    FleetRequest {
        client_token: "claim-1".into(),
        capacity_type: CapacityType::Spot,
        count: 3,
        templates: vec![FleetTemplate {
            name: "nodes".into(),
            overrides: vec![
                choice("m5.large", "subnet-a"),
                choice("m99.huge", "subnet-b"),
            ],
        }],
        tags: [("team".into(), "a&b=c".into())].into(),
    }
}

#[track_caller]
pub(crate) fn assert_sent(request: &Request, expected: &[(&str, &str)]) {
    let form = request.form();
    for (key, value) in expected {
        assert_eq!(
            form.get(*key).map(String::as_str),
            Some(*value),
            "{key} in {form:#?}"
        );
    }
}

#[tokio::test]
async fn a_failed_fleet_is_classified_and_never_sent_twice() {
    let truncated = b"HTTP/1.1 200 OK\r\ncontent-length: 500\r\n\r\n<CreateFleetResponse>";
    for (reply, kind) in [
        (
            refusal(503, "RequestLimitExceeded", ""),
            ErrorKind::Throttled,
        ),
        (refusal(500, "InternalError", ""), ErrorKind::OutcomeUnknown),
        (refusal(500, "SomethingNew", ""), ErrorKind::OutcomeUnknown),
        (
            refusal(500, "InsufficientInstanceCapacity", ""),
            ErrorKind::InsufficientCapacity,
        ),
        (
            refusal(400, "InsufficientFreeAddressesInSubnet", ""),
            ErrorKind::SubnetFull,
        ),
        (
            refusal(400, "MaxFleetCountExceeded", ""),
            ErrorKind::QuotaExceeded,
        ),
        (
            refusal(400, "IdempotentParameterMismatch", ""),
            ErrorKind::TokenMismatch,
        ),
        (
            refusal(400, "InvalidLaunchTemplateName.NotFoundException", ""),
            ErrorKind::LaunchTemplateNotFound,
        ),
        (
            refusal(
                400,
                "InvalidParameterValue",
                "Invalid IAM Instance Profile name",
            ),
            ErrorKind::InstanceProfileNotVisible,
        ),
        (
            refusal(400, "InvalidParameterValue", "Invalid volume size"),
            ErrorKind::Rejected,
        ),
        (
            refusal(403, "UnauthorizedOperation", ""),
            ErrorKind::Unauthorized,
        ),
        (
            response(502, "<html>Bad Gateway</html>"),
            ErrorKind::OutcomeUnknown,
        ),
        (response(429, ""), ErrorKind::Throttled),
        (
            response(200, "<html>Sign in</html>"),
            ErrorKind::OutcomeUnknown,
        ),
        (truncated.to_vec(), ErrorKind::OutcomeUnknown),
        (Vec::new(), ErrorKind::OutcomeUnknown),
    ] {
        let shown = String::from_utf8_lossy(&reply).into_owned();
        let (aws, server) = serve(move |_| reply.clone()).await;
        let error = aws.create_fleet(&fleet()).await.unwrap_err();
        assert_eq!(
            (error.kind, server.requests().len()),
            (kind, 1),
            "{error} for {shown}"
        );
    }
}

#[tokio::test]
async fn a_partial_fleet_gives_its_instances_and_its_errors() {
    let used = |kind: &str, subnet: &str| {
        let choice = format!("<instanceType>{kind}</instanceType><subnetId>{subnet}</subnetId>");
        format!(
            "<launchTemplateAndOverrides><overrides>{choice}</overrides></launchTemplateAndOverrides>"
        )
    };
    let reply = format!(
        "<errorSet><item>{}<errorCode>UnfulfillableCapacity</errorCode></item></errorSet>
         <fleetInstanceSet><item>{}<instanceIds><item>i-1</item><item>i-2</item></instanceIds></item></fleetInstanceSet>",
        used("m5.large", "subnet-a"),
        used("m99.huge", "subnet-b"),
    );
    let (aws, server) = serve(move |_| ok("CreateFleet", &reply)).await;
    let reply = aws.create_fleet(&fleet()).await.unwrap();
    let launched: Vec<_> = reply
        .instances
        .iter()
        .map(|i| [&*i.id, &i.instance_type, &i.subnet_id])
        .collect();
    assert_eq!(
        launched,
        [
            ["i-1", "m99.huge", "subnet-b"],
            ["i-2", "m99.huge", "subnet-b"]
        ]
    );
    assert_eq!(reply.errors[0].kind(), ErrorKind::InsufficientCapacity);
    assert_eq!(reply.errors[0].choice, Some(choice("m5.large", "subnet-a")));
    assert_sent(
        &server.requests()[0],
        &[
            ("Type", "instant"),
            ("ClientToken", "claim-1"),
            ("TargetCapacitySpecification.TotalTargetCapacity", "3"),
            (
                "TargetCapacitySpecification.DefaultTargetCapacityType",
                "spot",
            ),
            ("SpotOptions.AllocationStrategy", "price-capacity-optimized"),
            (
                "LaunchTemplateConfigs.1.LaunchTemplateSpecification.Version",
                "$Latest",
            ),
            (
                "LaunchTemplateConfigs.1.Overrides.2.InstanceType",
                "m99.huge",
            ),
            ("TagSpecification.1.ResourceType", "instance"),
            ("TagSpecification.1.Tag.1.Value", "a&b=c"),
        ],
    );
}

#[tokio::test]
async fn a_launch_template_carries_the_parts_that_moto_ignores() {
    let (aws, server) = serve(|_| ok("CreateLaunchTemplate", "")).await;
    let mut spec = LaunchTemplateSpec {
        name: "nodes".into(),
        instance_profile: "profile".into(),
        security_group_ids: vec!["sg-1".into()],
        user_data: "#!/bin/sh".into(),
        block_devices: vec![BlockDevice {
            device_name: "/dev/xvda".into(),
            size_gib: Some(50),
            encrypted: Some(true),
            ..BlockDevice::default()
        }],
        metadata_options: MetadataOptions {
            http_tokens: Some("required".into()),
            ..MetadataOptions::default()
        },
        ..LaunchTemplateSpec::default()
    };
    aws.create_launch_template(&spec).await.unwrap();
    spec.associate_public_ip_address = Some(false);
    aws.create_launch_template(&spec).await.unwrap();
    let requests = server.requests();
    assert_sent(
        &requests[0],
        &[
            ("LaunchTemplateData.IamInstanceProfile.Name", "profile"),
            ("LaunchTemplateData.SecurityGroupId.1", "sg-1"),
            ("LaunchTemplateData.UserData", "IyEvYmluL3No"),
            (
                "LaunchTemplateData.BlockDeviceMapping.1.Ebs.VolumeSize",
                "50",
            ),
            (
                "LaunchTemplateData.BlockDeviceMapping.1.Ebs.Encrypted",
                "true",
            ),
            ("LaunchTemplateData.MetadataOptions.HttpTokens", "required"),
        ],
    );
    assert_sent(
        &requests[1],
        &[
            (
                "LaunchTemplateData.NetworkInterface.1.SecurityGroupId.1",
                "sg-1",
            ),
            (
                "LaunchTemplateData.NetworkInterface.1.AssociatePublicIpAddress",
                "false",
            ),
        ],
    );
    assert!(
        !requests[1]
            .form()
            .contains_key("LaunchTemplateData.SecurityGroupId.1")
    );
}

fn instance_page(id: &str, next: &str) -> Vec<u8> {
    let instance = format!(
        "<instanceId>{id}</instanceId><instanceType>m5.large</instanceType>
         <launchTime>2026-01-01T00:00:00.000Z</launchTime><instanceState><name>running</name></instanceState>
         <placement><availabilityZone>us-east-1a</availabilityZone></placement>"
    );
    let set = format!(
        "<reservationSet><item><instancesSet><item>{instance}</item></instancesSet></item></reservationSet>"
    );
    ok("DescribeInstances", &format!("{set}{next}"))
}

/// Three pages, of which the second is empty and the third is `last`.
async fn paged(last: Vec<u8>) -> Aws {
    let pages = move |request: &Request| match request.form().get("NextToken").map(String::as_str) {
        None => instance_page("i-1", "<nextToken>2</nextToken>"),
        Some("2") => ok(
            "DescribeInstances",
            "<reservationSet/><nextToken>3</nextToken>",
        ),
        Some(_) => last.clone(),
    };
    serve(pages).await.0
}

#[tokio::test]
async fn a_list_is_read_past_an_empty_page() {
    let instances = paged(instance_page("i-2", ""))
        .await
        .describe_instances(&[])
        .await
        .unwrap();
    let ids: Vec<_> = instances
        .iter()
        .map(|instance| instance.provider_id())
        .collect();
    assert_eq!(ids, ["aws:///us-east-1a/i-1", "aws:///us-east-1a/i-2"]);
}

#[tokio::test]
async fn a_list_with_a_bad_page_is_an_error_and_not_a_shorter_list() {
    let nameless =
        "<reservationSet><item><instancesSet><item/></instancesSet></item></reservationSet>";
    for last in [
        refusal(500, "InternalError", ""),
        response(200, ""),
        ok("DescribeInstances", nameless),
    ] {
        let error = paged(last).await.describe_instances(&[]).await.unwrap_err();
        assert!(error.is_retryable(), "{error}");
    }
}

#[tokio::test]
async fn prices_come_from_every_page_and_zero_is_no_price() {
    let product = |name: &str, usd: &str| {
        let terms = json!({"OnDemand": {"A.B": {"priceDimensions": {"A.B.C": {"pricePerUnit": {"USD": usd}}}}}});
        json!({"product": {"attributes": {"instanceType": name}}, "terms": terms}).to_string()
    };
    let (aws, _server) = serve(move |request| {
        let page = match () {
            () if request.body.contains("bare metal") => {
                json!({"PriceList": [product("m5.metal", "4.608")]})
            }
            () if request.body.contains("NextToken") => {
                json!({"PriceList": [product("p5e.48xlarge", "0.0000")]})
            }
            () => json!({"PriceList": [product("m5.large", "0.0960000000")], "NextToken": "2"}),
        };
        response(200, &page.to_string())
    })
    .await;
    let expected = [("m5.large".into(), 0.096), ("m5.metal".into(), 4.608)];
    assert_eq!(aws.on_demand_prices().await.unwrap(), expected.into());
}

#[tokio::test]
async fn auto_mode_and_an_ipv6_range_are_read_from_the_cluster() {
    let cluster = json!({"cluster": {
        "name": "shop", "arn": "arn:aws:eks:us-east-1:111122223333:cluster/shop", "version": "1.34",
        "endpoint": "https://shop.invalid", "certificateAuthority": {"data": "eA=="},
        "kubernetesNetworkConfig": {"ipFamily": "ipv6", "serviceIpv6Cidr": "fd00::/108"},
        "computeConfig": {"enabled": true},
    }});
    let (aws, _server) = serve(move |_| response(200, &cluster.to_string())).await;
    let cluster = aws.describe_cluster("shop").await.unwrap();
    assert_eq!(
        (cluster.auto_mode, &*cluster.service_cidr, &*cluster.account),
        (true, "fd00::/108", "111122223333")
    );
}

#[tokio::test]
async fn missing_credentials_are_not_worth_a_retry() {
    #[derive(Debug)]
    struct Nobody;
    impl ProvideCredentials for Nobody {
        fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
        where
            Self: 'a,
        {
            future::ProvideCredentials::ready(Err(CredentialsError::not_loaded("no keys")))
        }
    }
    let server = Server::start(|_| Vec::new());
    let config = sdk_config(&server.url).await.into_builder();
    let config = config
        .credentials_provider(SharedCredentialsProvider::new(Nobody))
        .build();
    let error = Aws::new(&config).unwrap().identity().await.unwrap_err();
    assert_eq!(
        (error.kind, &*error.code),
        (ErrorKind::Unauthorized, "NoCredentials"),
        "{error}"
    );
}

#[tokio::test]
async fn a_launch_template_tags_what_a_fleet_may_not_and_serves_any_account_and_ip_family() {
    let (aws, server) = serve(|_| ok("CreateLaunchTemplate", "")).await;
    for special in [false, true] {
        let spec = LaunchTemplateSpec {
            name: "nodes".into(),
            ipv6: special,
            spot: special,
            tags: [("team".into(), "shop".into())].into(),
            ..LaunchTemplateSpec::default()
        };
        aws.create_launch_template(&spec).await.unwrap();
        let form = server.requests().pop().unwrap().form();
        let sent = |key: &str| {
            form.get(&format!("LaunchTemplateData.{key}"))
                .map(String::as_str)
        };
        assert_eq!(
            sent("MetadataOptions.InstanceMetadataTags"),
            Some("disabled")
        );
        assert_eq!(
            sent("TagSpecification.1.ResourceType"),
            Some("network-interface")
        );
        assert_eq!(sent("TagSpecification.1.Tag.1.Value"), Some("shop"));
        assert_eq!(
            sent("TagSpecification.2.ResourceType"),
            special.then_some("spot-instances-request")
        );
        assert_eq!(
            sent("NetworkInterface.1.Ipv6AddressCount"),
            special.then_some("1")
        );
        assert_eq!(
            sent("NetworkInterface.1.PrimaryIpv6"),
            special.then_some("true")
        );
    }
}

#[tokio::test]
async fn a_dry_run_says_that_it_is_one_and_passes_only_on_ec2s_word() {
    for (code, expected) in [
        ("DryRunOperation", Ok(())),
        ("UnauthorizedOperation", Err(ErrorKind::Unauthorized)),
    ] {
        let (aws, server) = serve(move |_| refusal(412, code, "")).await;
        let (fleet, spec) = (fleet(), LaunchTemplateSpec::default());
        let outcomes = [
            aws.dry_run_fleet(&fleet).await,
            aws.dry_run_instance(&spec, &choice("m5.large", "subnet-a"), &fleet.tags)
                .await,
            aws.dry_run_termination("i-1").await,
        ];
        assert_eq!(
            outcomes.map(|outcome| outcome.map_err(|error| error.kind)),
            [expected; 3]
        );
        for request in server.requests() {
            assert_sent(&request, &[("DryRun", "true")]);
        }
    }
}

#[tokio::test]
async fn a_type_without_a_spot_market_is_unsupported_in_that_zone() {
    let named = "<launchTemplateAndOverrides><overrides><instanceType>m5.large</instanceType><subnetId>subnet-a</subnetId></overrides></launchTemplateAndOverrides>";
    for (choice, kind) in [(named, ErrorKind::Unsupported), ("", ErrorKind::Rejected)] {
        let errors = format!(
            "<errorSet><item>{choice}<errorCode>InvalidFleetConfiguration</errorCode></item></errorSet>"
        );
        let (aws, _server) = serve(move |_| ok("CreateFleet", &errors)).await;
        assert_eq!(
            aws.create_fleet(&fleet()).await.unwrap().errors[0].kind(),
            kind
        );
    }
}

#[tokio::test]
async fn chinas_prices_are_read_in_yuan() {
    let terms =
        json!({"OnDemand": {"A": {"priceDimensions": {"B": {"pricePerUnit": {"CNY": "0.678"}}}}}});
    let product = json!({"product": {"attributes": {"instanceType": "m5.large"}}, "terms": terms});
    let (aws, _server) = serve(move |_| {
        response(
            200,
            &json!({"PriceList": [product.to_string()]}).to_string(),
        )
    })
    .await;
    assert_eq!(aws.on_demand_prices().await.unwrap()["m5.large"], 0.678);
}

#[tokio::test]
async fn a_roles_access_entry_is_found_under_any_path() {
    let (aws, _server) = serve(|request| {
        let entries = ["arn:aws:iam::1:user/admin", "arn:aws:iam::1:role/team/node"];
        let reply = match request.head.contains("/access-entries/") {
            true => json!({"accessEntry": {"type": "EC2_LINUX"}}),
            false => json!({"accessEntries": entries}),
        };
        response(200, &reply.to_string())
    })
    .await;
    assert_eq!(
        aws.access_entry_type("shop", "node")
            .await
            .unwrap()
            .as_deref(),
        Some("EC2_LINUX")
    );
    assert_eq!(aws.access_entry_type("shop", "admin").await.unwrap(), None);
}

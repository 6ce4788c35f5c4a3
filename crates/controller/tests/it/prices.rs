//! `--print-prices` and capacity reservations, against canned replies. moto serves neither.

use davit_capacity::{Disk, PriceList, Usd};
use davit_cloud::{CapacityType, Cloud, Filter, FleetRequest, LaunchTemplateSpec};
use serde_json::json;

use crate::cluster::CONTROLLER;
use crate::replies::{assert_sent, fleet, ok, serve};
use crate::server::{Request, Server, response};

fn products(attribute: &str, prices: &[(&str, &str)]) -> Vec<u8> {
    let product = |(name, usd): &(&str, &str)| {
        let terms =
            json!({"OnDemand": {"A": {"priceDimensions": {"B": {"pricePerUnit": {"USD": usd}}}}}});
        json!({"product": {"attributes": {attribute: name}}, "terms": terms}).to_string()
    };
    let list: Vec<_> = prices.iter().map(product).collect();
    response(200, &json!({"PriceList": list}).to_string())
}

fn prices_of_sao_paulo(request: &Request) -> Vec<u8> {
    let spot = |usd: &str, hour: u8| {
        format!(
            "<item><instanceType>m5.large</instanceType><availabilityZone>sa-east-1a</availabilityZone>\
             <spotPrice>{usd}</spotPrice><timestamp>2026-01-01T0{hour}:00:00Z</timestamp></item>"
        )
    };
    let asks_for = |text: &str| request.body.contains(text);
    match () {
        () if request.action() == "ec2:DescribeSpotPriceHistory" => {
            let history = spot("0.041200", 2) + &spot("0.050000", 1);
            ok(
                "DescribeSpotPriceHistory",
                &format!("<spotPriceHistorySet>{history}</spotPriceHistorySet>"),
            )
        }
        () if !asks_for("sa-east-1") || asks_for("bare metal") => products("", &[]),
        () if asks_for("Storage") => products("volumeApiName", &[("gp3", "0.1520000000")]),
        () => products("instanceType", &[("m5.large", "0.1530000000")]),
    }
}

/// It has no kubeconfig, and knows of no other endpoint.
fn print_prices(aws: &Server, region: &str) -> std::process::Output {
    let scratch = davit_exec::Scratch::default();
    std::process::Command::new(CONTROLLER)
        .args(["--print-prices", "--region", region])
        .env_clear()
        .env("HOME", scratch.dir("home").unwrap())
        .env("AWS_ENDPOINT_URL", &aws.url)
        .env("AWS_ACCESS_KEY_ID", "testing")
        .env("AWS_SECRET_ACCESS_KEY", "testing")
        .env("AWS_EC2_METADATA_DISABLED", "true")
        .output()
        .unwrap()
}

#[test]
fn printed_prices_are_those_of_the_region_in_the_form_that_plans_read() {
    let printed = print_prices(&Server::start(prices_of_sao_paulo), "sa-east-1");
    assert!(printed.status.success(), "{printed:?}");
    let spot = [("sa-east-1a".to_owned(), Usd(41_200))];
    let expected = PriceList {
        on_demand: [("m5.large".to_owned(), Usd(153_000))].into(),
        spot: [("m5.large".to_owned(), spot.into())].into(),
        disks: [("gp3".to_owned(), Disk::hourly_rate(0.152))].into(),
        regions: ["sa-east-1".to_owned()].into(),
        empty: Vec::new(),
    };
    assert_eq!(
        PriceList::parse(str::from_utf8(&printed.stdout).unwrap()),
        Ok(expected)
    );
}

#[test]
fn no_part_of_a_price_file_is_printed_if_aws_refuses_or_lists_nothing() {
    let refusing = Server::start(|request| match &*request.action() {
        "pricing:GetProducts" => response(
            400,
            r#"{"__type": "AccessDeniedException", "Message": "no"}"#,
        ),
        _ => prices_of_sao_paulo(request),
    });
    for (aws, region, cause) in [
        (
            refusing,
            "sa-east-1",
            "GetProducts failed: AccessDeniedException",
        ),
        (
            Server::start(prices_of_sao_paulo),
            "eu-west-9",
            "no on-demand prices for eu-west-9",
        ),
    ] {
        let printed = print_prices(&aws, region);
        assert_eq!(
            (printed.status.code(), &*printed.stdout),
            (Some(1), &b""[..])
        );
        assert!(
            String::from_utf8_lossy(&printed.stderr).contains(cause),
            "{printed:?}"
        );
    }
}

#[tokio::test]
async fn reservations_are_read_with_their_room_and_what_sets_them_apart() {
    let item = |id: &str, rest: &str| {
        format!(
            "<item><capacityReservationId>{id}</capacityReservationId><ownerId>111122223333</ownerId>\
             <instanceType>m5.large</instanceType><availabilityZone>us-east-1a</availabilityZone>\
             <instancePlatform>Linux/UNIX</instancePlatform><totalInstanceCount>5</totalInstanceCount>\
             <availableInstanceCount>2</availableInstanceCount>{rest}</item>"
        )
    };
    let items = item(
        "cr-1",
        "<state>active</state><instanceMatchCriteria>targeted</instanceMatchCriteria>",
    ) + &item(
        "cr-2",
        "<state>expired</state><reservationType>capacity-block</reservationType>",
    );
    let reply = ok(
        "DescribeCapacityReservations",
        &format!("<capacityReservationSet>{items}</capacityReservationSet>"),
    );
    let (aws, server) = serve(move |_| reply.clone()).await;
    let found = aws
        .describe_capacity_reservations(&[Filter::tag("team", "shop")])
        .await
        .unwrap();
    let found: Vec<_> = (found.iter())
        .map(|own| {
            (
                &*own.id,
                own.active,
                own.targeted,
                own.total,
                own.available,
                own.special.as_deref(),
            )
        })
        .collect();
    assert_eq!(
        found,
        [
            ("cr-1", true, true, 5, 2, None),
            ("cr-2", false, false, 5, 2, Some("a Capacity Block"))
        ]
    );
    assert_sent(&server.requests()[0], &[("Filter.1.Name", "tag:team")]);
}

#[tokio::test]
async fn a_reserved_launch_is_an_on_demand_fleet_whose_template_insists_on_the_reservation() {
    let (aws, server) = serve(|request| match &*request.action() {
        "ec2:CreateFleet" => ok("CreateFleet", "<fleetId>fleet-1</fleetId>"),
        _ => ok("CreateLaunchTemplate", ""),
    })
    .await;
    let template = LaunchTemplateSpec {
        capacity_reservation: Some("cr-1".into()),
        ..LaunchTemplateSpec::default()
    };
    aws.create_launch_template(&template).await.unwrap();
    let request = FleetRequest {
        capacity_type: CapacityType::Reserved,
        ..fleet()
    };
    aws.create_fleet(&request).await.unwrap();
    let (sent, part) = (
        server.requests(),
        "LaunchTemplateData.CapacityReservationSpecification",
    );
    assert_sent(
        &sent[0],
        &[
            (
                &format!("{part}.CapacityReservationPreference"),
                "capacity-reservations-only",
            ),
            (
                &format!("{part}.CapacityReservationTarget.CapacityReservationId"),
                "cr-1",
            ),
        ],
    );
    assert_sent(
        &sent[1],
        &[(
            "TargetCapacitySpecification.DefaultTargetCapacityType",
            "on-demand",
        )],
    );
}

#[tokio::test]
async fn an_instance_is_reserved_only_while_it_runs_in_a_reservation_that_it_asked_for() {
    let item = |inside: &str, preference: &str| {
        format!(
            "<item><instanceId>i-1</instanceId><instanceType>m5.large</instanceType>\
             <placement><availabilityZone>us-east-1a</availabilityZone></placement>\
             <instanceState><name>running</name></instanceState><launchTime>2026-01-01T00:00:00Z</launchTime>\
             {inside}<capacityReservationSpecification><capacityReservationPreference>{preference}\
             </capacityReservationPreference></capacityReservationSpecification></item>"
        )
    };
    let (inside, only) = (
        "<capacityReservationId>cr-1</capacityReservationId>",
        "capacity-reservations-only",
    );
    let items = [item(inside, only), item("", only), item(inside, "open")].concat();
    let list = format!(
        "<reservationSet><item><instancesSet>{items}</instancesSet></item></reservationSet>"
    );
    let (aws, _server) = serve(move |_| ok("DescribeInstances", &list)).await;
    let found = aws.describe_instances(&[]).await.unwrap();
    let bought: Vec<_> = found.iter().map(|own| own.capacity_type.as_str()).collect();
    assert_eq!(bought, ["reserved", "on-demand", "on-demand"]);
}

use davit_cloud::{read_network_interfaces, read_subnets};

const SUBNET: &str = r#"{
  "SubnetId": "subnet-a", "VpcId": "vpc-1", "AvailabilityZone": "us-east-1a",
  "CidrBlock": "10.0.0.0/24",
  "AvailableIpAddressCount": 12,
  "Tags": [{"Key": "team", "Value": "café"}]
}"#;

fn reply(subnet: &str) -> String {
    format!("{{\"Subnets\": [\n{subnet}\n]}}")
}

#[test]
fn every_way_of_saving_the_output_gives_the_same_subnets() {
    let expected = read_subnets(&reply(SUBNET)).unwrap();
    assert_eq!(
        (expected[0].available_addresses, &*expected[0].tags["team"]),
        (12, "café")
    );
    let ipv6_only = r#"{"SubnetId": "subnet-6", "AvailabilityZone": "us-east-1a", "AvailableIpAddressCount": 0, "Ipv6Native": true}"#;
    for text in [
        reply(SUBNET).replace('\n', "\r\n"),
        format!("[{SUBNET}]"),
        format!("{}\n{}", reply(SUBNET), reply(SUBNET)),
        reply(&format!("{SUBNET},{ipv6_only}")),
    ] {
        assert_eq!(read_subnets(&text).unwrap(), expected, "{text}");
    }
}

#[test]
fn a_fault_is_told_with_its_line() {
    let changed = |from, to| reply(&SUBNET.replace(from, to));
    for (text, line, cause) in [
        (String::new(), 1, "--output json"),
        ("\nSUBNETS\tus-east-1a".into(), 2, "--output json"),
        (r#"{"Reservations": []}"#.into(), 1, "no `Subnets` key"),
        (
            "{\"Subnets\": [],\n\"NextToken\": \"x\"}".into(),
            2,
            "one page",
        ),
        (changed(": 12", ": -1"), 5, "must be 0 or more"),
        (changed(": 12", ": 300"), 2, "has only 251"),
        (changed("/24", "/33"), 4, "is not an IPv4 address"),
        (changed("/24", "/8"), 2, "between a /16 and a /28"),
        (changed("12,", "12"), 6, "expected `,`"),
        (
            format!("{}\n{}", reply(SUBNET), changed(": 12", ": 13")),
            10,
            "listed twice",
        ),
    ] {
        let error = read_subnets(&text).unwrap_err();
        assert!(
            error.line == line && error.cause.contains(cause),
            "{error} for {text}"
        );
    }
}

#[test]
fn an_interface_counts_each_address_once_and_a_prefix_as_sixteen() {
    let text = r#"{"NetworkInterfaces": [{
        "NetworkInterfaceId": "eni-1", "SubnetId": "subnet-a", "Attachment": {"InstanceId": "i-1"},
        "PrivateIpAddress": "10.0.0.9",
        "PrivateIpAddresses": [{"PrivateIpAddress": "10.0.0.5"}, {"PrivateIpAddress": "10.0.0.9"}],
        "Ipv4Prefixes": [{"Ipv4Prefix": "10.0.0.16/28"}]
    }]}"#;
    let interface = read_network_interfaces(text).unwrap().remove(0);
    assert_eq!(interface.addresses[0].to_string(), "10.0.0.9");
    assert_eq!(
        (interface.addresses_held(), interface.instance_id.unwrap()),
        (18, "i-1".into())
    );
}

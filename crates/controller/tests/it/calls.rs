//! The calls of `Cloud` against moto, which checks their wire format.

use davit_capacity::Catalogue;
use davit_cloud::{Cloud, ErrorKind, Filter, ImageQuery, InstanceType, LaunchTemplateSpec, Tags};

use crate::moto::{IMAGE_PARAMETER, MOTO, ROLE, assert_policy_names_every_call};

#[test]
fn instance_types_read_as_in_the_embedded_catalogue() {
    let types = MOTO
        .runtime
        .block_on(MOTO.aws.describe_instance_types())
        .unwrap();
    let embedded = Catalogue::embedded();
    for name in [
        "t3.small",
        "m6g.large",
        "c5d.metal",
        "m4.xlarge",
        "g5.12xlarge",
        "p5.48xlarge",
        "inf2.xlarge",
        "i4i.large",
        "trn1.32xlarge",
        "dl2q.24xlarge",
        "g6f.large",
    ] {
        let read = types.iter().find(|kind| kind.name == name).unwrap().clone();

        let expected = InstanceType {
            on_demand: None,

            ..embedded.get(name).unwrap().clone()
        };
        assert_eq!(read, expected);
    }
    assert!(types.iter().all(|kind| !kind.name.starts_with("mac")));
}

#[test]
fn a_subnet_shows_its_interfaces_and_reservations() {
    let (aws, ec2) = (&MOTO.aws, &MOTO.ec2);
    MOTO.runtime.block_on(async {
        let subnet = ec2
            .create_subnet()
            .vpc_id(&MOTO.vpc)
            .cidr_block("10.0.9.0/24")
            .availability_zone("us-east-1b");
        let id = subnet
            .send()
            .await
            .unwrap()
            .subnet
            .unwrap()
            .subnet_id
            .unwrap();
        let interface = ec2
            .create_network_interface()
            .subnet_id(&id)
            .secondary_private_ip_address_count(4);
        interface.send().await.unwrap();
        let own = [Filter::new("subnet-id", [&id])];
        let interfaces = aws.describe_network_interfaces(&own).await.unwrap();
        assert_eq!(
            interfaces
                .iter()
                .map(|i| i.addresses_held())
                .collect::<Vec<_>>(),
            [5]
        );
        let subnet = aws.describe_subnets(&own).await.unwrap().remove(0);
        assert_eq!(
            (&*subnet.zone, subnet.available_addresses),
            ("us-east-1b", 246)
        );

        let range = ec2
            .create_subnet_cidr_reservation()
            .subnet_id(&id)
            .cidr("10.0.9.64/26");
        range
            .reservation_type("prefix".into())
            .send()
            .await
            .unwrap();
        let reserved = aws.subnet_cidr_reservations(&id).await.unwrap().remove(0);
        assert_eq!(
            (&*reserved.cidr.to_string(), reserved.for_prefixes),
            ("10.0.9.64/26", true)
        );
    });
    assert_policy_names_every_call();
}

#[test]
fn what_exists_and_what_is_missing_are_told_apart() {
    let aws = &MOTO.aws;
    let tags = Tags::from([("made-by".into(), "a test".into())]);
    MOTO.runtime.block_on(async {
        assert_eq!(
            aws.get_parameter("/absent").await.unwrap_err().kind,
            ErrorKind::NotFound
        );
        assert_eq!(
            aws.describe_cluster("absent").await.unwrap_err().kind,
            ErrorKind::NotFound
        );
        let unknown = aws
            .terminate_instances(&["i-0123456789abcdef0".into()])
            .await;
        assert_eq!(unknown.unwrap_err().kind, ErrorKind::NotFound);

        aws.create_instance_profile("own", &tags).await.unwrap();
        let again = aws.create_instance_profile("own", &tags).await;
        assert_eq!(again.unwrap_err().kind, ErrorKind::AlreadyExists);
        aws.add_role_to_instance_profile("own", ROLE).await.unwrap();
        let profile = aws.get_instance_profile("own").await.unwrap();
        assert_eq!(
            (profile.role.as_deref(), &profile.tags),
            (Some(ROLE), &tags)
        );
        aws.remove_role_from_instance_profile("own", ROLE)
            .await
            .unwrap();
        aws.delete_instance_profile("own").await.unwrap();
        assert_eq!(
            aws.get_instance_profile("own").await.unwrap_err().kind,
            ErrorKind::NotFound
        );

        let image_id = aws.get_parameter(IMAGE_PARAMETER).await.unwrap();
        let query = ImageQuery {
            owners: Vec::new(),
            filters: vec![Filter::new("image-id", [&image_id])],
        };
        assert_eq!(
            aws.describe_images(&query).await.unwrap()[0].architecture,
            "amd64"
        );

        let spec = LaunchTemplateSpec {
            name: "own".into(),
            image_id,
            tags,
            ..LaunchTemplateSpec::default()
        };
        aws.create_launch_template(&spec).await.unwrap();
        assert_eq!(
            aws.create_launch_template(&spec).await.unwrap_err().kind,
            ErrorKind::AlreadyExists
        );
        let listed = aws
            .describe_launch_templates(&[Filter::tag("made-by", "a test")])
            .await
            .unwrap();
        assert_eq!(
            listed
                .iter()
                .map(|template| &*template.name)
                .collect::<Vec<_>>(),
            ["own"]
        );
        aws.delete_launch_template("own").await.unwrap();
        let own = [Filter::new("launch-template-name", ["own"])];
        assert_eq!(aws.describe_launch_templates(&own).await.unwrap(), []);
    });
    assert_policy_names_every_call();
}

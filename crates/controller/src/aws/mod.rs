//! [`Cloud`] on the AWS SDK. It translates and pages, and decides nothing.

mod catalogue;
mod error;
mod replies;
mod requests;

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use aws_config::retry::RetryConfig;
use aws_config::timeout::TimeoutConfig;
use aws_config::{Region, SdkConfig};
use aws_sdk_ec2::types::{LocationType, ResourceType};
use aws_sdk_pricing::types::FilterType;
use davit_cloud::{
    CapacityReservation, CidrReservation, Cloud, CloudError, Cluster, Filter, FleetOverride,
    FleetReply, FleetRequest, Identity, Image, ImageQuery, Instance, InstanceProfile, InstanceType,
    LaunchTemplate, LaunchTemplateSpec, NetworkInterface, Offering, QueueMessage, SecurityGroup,
    SpotPrice, Subnet, Tags,
};

use error::{dry_run, failed, incomplete};
use requests::{filters, unless_empty};

/// The largest page that most `Describe` calls give.
const PAGE: i32 = 1000;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const ATTEMPT_TIMEOUT: Duration = Duration::from_secs(90);

/// One AWS account in one region.
pub struct Aws {
    region: String,
    ec2: aws_sdk_ec2::Client,
    eks: aws_sdk_eks::Client,
    iam: aws_sdk_iam::Client,
    pricing: aws_sdk_pricing::Client,
    sqs: aws_sdk_sqs::Client,
    ssm: aws_sdk_ssm::Client,
    sts: aws_sdk_sts::Client,
}

impl Aws {
    /// Clients with the credentials and endpoints of `config`. `None` if it names no region.
    pub fn new(config: &SdkConfig) -> Option<Self> {
        let region = config.region()?.to_string();
        let timeouts = TimeoutConfig::builder()
            .connect_timeout(CONNECT_TIMEOUT)
            .operation_attempt_timeout(ATTEMPT_TIMEOUT);
        let config = config.to_builder().timeout_config(timeouts.build()).build();
        let pricing = config
            .to_builder()
            .region(Region::new(catalogue::pricing_region(&region)));
        Some(Self {
            ec2: aws_sdk_ec2::Client::new(&config),
            eks: aws_sdk_eks::Client::new(&config),
            iam: aws_sdk_iam::Client::new(&config),
            pricing: aws_sdk_pricing::Client::new(&pricing.build()),
            sqs: aws_sdk_sqs::Client::new(&config),
            ssm: aws_sdk_ssm::Client::new(&config),
            sts: aws_sdk_sts::Client::new(&config),
            region,
        })
    }

    /// The on-demand prices of the region's EC2 products that match `terms`, by one of their attributes.
    async fn prices_by(
        &self,
        attribute: &str,
        terms: &[(&str, &str)],
    ) -> Result<BTreeMap<String, f64>, CloudError> {
        const ACTION: &str = "GetProducts";
        let mut call = self
            .pricing
            .get_products()
            .service_code("AmazonEC2")
            .max_results(100);
        for (field, value) in [("regionCode", &*self.region)].iter().chain(terms) {
            let filter = aws_sdk_pricing::types::Filter::builder().r#type(FilterType::TermMatch);
            let filter = filter.field(*field).value(*value).build();
            call = call.filters(filter.map_err(unbuildable(ACTION))?);
        }
        let (mut listed, mut prices) = (call.into_paginator().items().send(), BTreeMap::new());
        while let Some(product) = listed.try_next().await.map_err(failed(ACTION))? {
            prices.extend(catalogue::on_demand_price(&product, attribute));
        }
        Ok(prices)
    }
}

/// Every item, or an error: a list with a hole in it would make an instance look leaked or gone.
fn whole<A, B>(
    action: &'static str,
    items: impl IntoIterator<Item = A>,
    read: fn(A) -> Option<B>,
) -> Result<Vec<B>, CloudError> {
    let items: Option<_> = items.into_iter().map(read).collect();
    items.ok_or_else(|| incomplete(action, "entry"))
}

fn unbuildable(action: &'static str) -> impl Fn(aws_sdk_ec2::error::BuildError) -> CloudError {
    move |cause| CloudError::reply(action, "InvalidRequest", cause.to_string())
}

#[async_trait]
impl Cloud for Aws {
    async fn identity(&self) -> Result<Identity, CloudError> {
        const ACTION: &str = "GetCallerIdentity";
        let reply = self
            .sts
            .get_caller_identity()
            .send()
            .await
            .map_err(failed(ACTION))?;
        Ok(Identity {
            account: reply.account.ok_or_else(|| incomplete(ACTION, "account"))?,
            region: self.region.clone(),
        })
    }

    async fn describe_cluster(&self, name: &str) -> Result<Cluster, CloudError> {
        const ACTION: &str = "DescribeCluster";
        let reply = self
            .eks
            .describe_cluster()
            .name(name)
            .send()
            .await
            .map_err(failed(ACTION))?;
        reply
            .cluster
            .and_then(replies::cluster)
            .ok_or_else(|| incomplete(ACTION, "cluster"))
    }

    async fn describe_instance_types(&self) -> Result<Vec<InstanceType>, CloudError> {
        let call = self.ec2.describe_instance_types().max_results(100);
        let mut listed = call.into_paginator().items().send();
        let mut types = Vec::new();
        while let Some(info) = listed
            .try_next()
            .await
            .map_err(failed("DescribeInstanceTypes"))?
        {
            types.extend(catalogue::instance_type(&info));
        }
        Ok(types)
    }

    async fn describe_offerings(&self) -> Result<Vec<Offering>, CloudError> {
        const ACTION: &str = "DescribeInstanceTypeOfferings";
        let call = self
            .ec2
            .describe_instance_type_offerings()
            .location_type(LocationType::AvailabilityZone)
            .max_results(PAGE);
        let listed = call.into_paginator().items().send().try_collect().await;
        whole(ACTION, listed.map_err(failed(ACTION))?, replies::offering)
    }

    async fn on_demand_prices(&self) -> Result<BTreeMap<String, f64>, CloudError> {
        let mut prices = BTreeMap::new();
        for (family, tenancy) in [
            ("Compute Instance (bare metal)", "Dedicated"),
            ("Compute Instance", "Shared"),
        ] {
            let terms = [
                ("productFamily", family),
                ("tenancy", tenancy),
                ("operatingSystem", "Linux"),
                ("preInstalledSw", "NA"),
                ("capacitystatus", "Used"),
                ("marketoption", "OnDemand"),
            ];
            prices.extend(self.prices_by("instanceType", &terms).await?);
        }
        Ok(prices)
    }

    async fn disk_prices(&self) -> Result<BTreeMap<String, f64>, CloudError> {
        let terms = [("productFamily", "Storage"), ("locationType", "AWS Region")];
        self.prices_by("volumeApiName", &terms).await
    }

    async fn describe_capacity_reservations(
        &self,
        wanted: &[Filter],
    ) -> Result<Vec<CapacityReservation>, CloudError> {
        const ACTION: &str = "DescribeCapacityReservations";
        let call = (self.ec2.describe_capacity_reservations())
            .set_filters(filters(wanted))
            .max_results(PAGE);
        let listed = call.into_paginator().items().send().try_collect().await;
        whole(
            ACTION,
            listed.map_err(failed(ACTION))?,
            replies::capacity_reservation,
        )
    }

    async fn spot_prices(&self) -> Result<Vec<SpotPrice>, CloudError> {
        let call = (self.ec2.describe_spot_price_history())
            .product_descriptions("Linux/UNIX")
            .product_descriptions("Linux/UNIX (Amazon VPC)")
            .start_time(std::time::SystemTime::now().into())
            .max_results(PAGE);
        let listed = call.into_paginator().items().send().try_collect().await;
        listed
            .map(catalogue::spot_prices)
            .map_err(failed("DescribeSpotPriceHistory"))
    }

    async fn describe_subnets(&self, wanted: &[Filter]) -> Result<Vec<Subnet>, CloudError> {
        const ACTION: &str = "DescribeSubnets";
        let call = self
            .ec2
            .describe_subnets()
            .set_filters(filters(wanted))
            .max_results(PAGE);
        let listed = call
            .into_paginator()
            .items()
            .send()
            .try_collect()
            .await
            .map_err(failed(ACTION))?;
        let with_ipv4 = listed
            .into_iter()
            .filter(|subnet| subnet.ipv6_native != Some(true));
        whole(ACTION, with_ipv4, replies::subnet)
    }

    async fn describe_network_interfaces(
        &self,
        wanted: &[Filter],
    ) -> Result<Vec<NetworkInterface>, CloudError> {
        const ACTION: &str = "DescribeNetworkInterfaces";
        let call = self
            .ec2
            .describe_network_interfaces()
            .set_filters(filters(wanted))
            .max_results(PAGE);
        let mut listed = call.into_paginator().items().send();
        let mut interfaces = Vec::new();
        while let Some(interface) = listed.try_next().await.map_err(failed(ACTION))? {
            interfaces
                .push(replies::interface(interface).ok_or_else(|| incomplete(ACTION, "entry"))?);
        }
        Ok(interfaces)
    }

    async fn subnet_cidr_reservations(
        &self,
        subnet_id: &str,
    ) -> Result<Vec<CidrReservation>, CloudError> {
        const ACTION: &str = "GetSubnetCidrReservations";
        let (mut listed, mut token) = (Vec::new(), None);
        loop {
            let call = self.ec2.get_subnet_cidr_reservations().subnet_id(subnet_id);
            let page = call
                .set_next_token(token)
                .send()
                .await
                .map_err(failed(ACTION))?;
            listed.extend(page.subnet_ipv4_cidr_reservations.into_iter().flatten());
            token = page.next_token.filter(|token| !token.is_empty());
            if token.is_none() {
                return whole(ACTION, listed, replies::reservation);
            }
        }
    }

    async fn describe_security_groups(
        &self,
        wanted: &[Filter],
    ) -> Result<Vec<SecurityGroup>, CloudError> {
        const ACTION: &str = "DescribeSecurityGroups";
        let call = self
            .ec2
            .describe_security_groups()
            .set_filters(filters(wanted))
            .max_results(PAGE);
        let listed = call.into_paginator().items().send().try_collect().await;
        whole(
            ACTION,
            listed.map_err(failed(ACTION))?,
            replies::security_group,
        )
    }

    async fn describe_images(&self, query: &ImageQuery) -> Result<Vec<Image>, CloudError> {
        let call = (self.ec2.describe_images())
            .set_owners(unless_empty(query.owners.clone()))
            .set_filters(filters(&query.filters))
            .include_deprecated(true)
            .max_results(PAGE);
        let listed = call.into_paginator().items().send().try_collect().await;
        Ok(listed
            .map_err(failed("DescribeImages"))?
            .into_iter()
            .filter_map(replies::image)
            .collect())
    }

    async fn get_parameter(&self, name: &str) -> Result<String, CloudError> {
        const ACTION: &str = "GetParameter";
        let reply = self
            .ssm
            .get_parameter()
            .name(name)
            .send()
            .await
            .map_err(failed(ACTION))?;
        reply
            .parameter
            .and_then(|parameter| parameter.value)
            .ok_or_else(|| incomplete(ACTION, "value"))
    }

    async fn get_instance_profile(&self, name: &str) -> Result<InstanceProfile, CloudError> {
        const ACTION: &str = "GetInstanceProfile";
        let call = self.iam.get_instance_profile().instance_profile_name(name);
        let profile = call.send().await.map_err(failed(ACTION))?.instance_profile;
        profile
            .map(replies::instance_profile)
            .ok_or_else(|| incomplete(ACTION, "profile"))
    }

    async fn create_instance_profile(&self, name: &str, tags: &Tags) -> Result<(), CloudError> {
        const ACTION: &str = "CreateInstanceProfile";
        let mut call = self
            .iam
            .create_instance_profile()
            .instance_profile_name(name);
        for (key, value) in tags {
            let tag = aws_sdk_iam::types::Tag::builder().key(key).value(value);
            call = call.tags(tag.build().map_err(unbuildable(ACTION))?);
        }
        call.send().await.map(drop).map_err(failed(ACTION))
    }

    async fn add_role_to_instance_profile(&self, name: &str, role: &str) -> Result<(), CloudError> {
        let call = self
            .iam
            .add_role_to_instance_profile()
            .instance_profile_name(name)
            .role_name(role);
        call.send()
            .await
            .map(drop)
            .map_err(failed("AddRoleToInstanceProfile"))
    }

    async fn remove_role_from_instance_profile(
        &self,
        name: &str,
        role: &str,
    ) -> Result<(), CloudError> {
        let call = self
            .iam
            .remove_role_from_instance_profile()
            .instance_profile_name(name)
            .role_name(role);
        call.send()
            .await
            .map(drop)
            .map_err(failed("RemoveRoleFromInstanceProfile"))
    }

    async fn delete_instance_profile(&self, name: &str) -> Result<(), CloudError> {
        let call = self
            .iam
            .delete_instance_profile()
            .instance_profile_name(name);
        call.send()
            .await
            .map(drop)
            .map_err(failed("DeleteInstanceProfile"))
    }

    async fn create_launch_template(&self, spec: &LaunchTemplateSpec) -> Result<(), CloudError> {
        let call = (self.ec2.create_launch_template())
            .launch_template_name(&spec.name)
            .launch_template_data(requests::template_data(spec))
            .set_tag_specifications(requests::tags_on(
                &[ResourceType::LaunchTemplate],
                &spec.tags,
            ));
        call.send()
            .await
            .map(drop)
            .map_err(failed("CreateLaunchTemplate"))
    }

    async fn describe_launch_templates(
        &self,
        wanted: &[Filter],
    ) -> Result<Vec<LaunchTemplate>, CloudError> {
        const ACTION: &str = "DescribeLaunchTemplates";
        let call = self
            .ec2
            .describe_launch_templates()
            .set_filters(filters(wanted))
            .max_results(200);
        let listed = call.into_paginator().items().send().try_collect().await;
        whole(
            ACTION,
            listed.map_err(failed(ACTION))?,
            replies::launch_template,
        )
    }

    async fn delete_launch_template(&self, name: &str) -> Result<(), CloudError> {
        let call = self.ec2.delete_launch_template().launch_template_name(name);
        call.send()
            .await
            .map(drop)
            .map_err(failed("DeleteLaunchTemplate"))
    }

    async fn create_fleet(&self, request: &FleetRequest) -> Result<FleetReply, CloudError> {
        const ACTION: &str = "CreateFleet";
        // The SDK reports only its last attempt, whose refusal could hide an earlier launch.
        let once = aws_sdk_ec2::config::Builder::default().retry_config(RetryConfig::disabled());
        let call = requests::fleet(self.ec2.create_fleet(), request)
            .customize()
            .config_override(once);
        let reply = call.send().await.map_err(failed(ACTION))?;
        replies::fleet(&reply).ok_or_else(|| incomplete(ACTION, "type or subnet for an instance"))
    }

    async fn dry_run_fleet(&self, request: &FleetRequest) -> Result<(), CloudError> {
        let call = requests::fleet(self.ec2.create_fleet(), request).dry_run(true);
        dry_run(call.send().await.map_err(failed("CreateFleet")))
    }

    async fn dry_run_instance(
        &self,
        template: &LaunchTemplateSpec,
        choice: &FleetOverride,
        tags: &Tags,
    ) -> Result<(), CloudError> {
        let call = requests::dry_run_instance(self.ec2.run_instances(), template, choice, tags);
        dry_run(call.send().await.map_err(failed("RunInstances")))
    }

    async fn dry_run_termination(&self, id: &str) -> Result<(), CloudError> {
        let call = self
            .ec2
            .terminate_instances()
            .instance_ids(id)
            .dry_run(true);
        dry_run(call.send().await.map_err(failed("TerminateInstances")))
    }

    async fn access_entry_type(
        &self,
        cluster: &str,
        role: &str,
    ) -> Result<Option<String>, CloudError> {
        let call = self.eks.list_access_entries().cluster_name(cluster);
        let listed = call.into_paginator().items().send().try_collect().await;
        let mut principals = listed.map_err(failed("ListAccessEntries"))?.into_iter();
        let Some(arn) =
            principals.find(|arn| arn.contains(":role/") && arn.rsplit('/').next() == Some(role))
        else {
            return Ok(None);
        };
        let call = self
            .eks
            .describe_access_entry()
            .cluster_name(cluster)
            .principal_arn(arn);
        let reply = call.send().await.map_err(failed("DescribeAccessEntry"))?;
        Ok(reply.access_entry.and_then(|entry| entry.r#type))
    }

    async fn describe_instances(&self, wanted: &[Filter]) -> Result<Vec<Instance>, CloudError> {
        const ACTION: &str = "DescribeInstances";
        let call = self
            .ec2
            .describe_instances()
            .set_filters(filters(wanted))
            .max_results(PAGE);
        let mut listed = call.into_paginator().items().send();
        let mut instances = Vec::new();
        while let Some(reservation) = listed.try_next().await.map_err(failed(ACTION))? {
            instances.extend(whole(
                ACTION,
                reservation.instances.into_iter().flatten(),
                replies::instance,
            )?);
        }
        Ok(instances)
    }

    async fn queue_url(&self, name: &str) -> Result<String, CloudError> {
        const ACTION: &str = "GetQueueUrl";
        let call = self.sqs.get_queue_url().queue_name(name);
        let reply = call.send().await.map_err(failed(ACTION))?;
        reply.queue_url.ok_or_else(|| incomplete(ACTION, "URL"))
    }

    async fn receive_messages(&self, url: &str) -> Result<Vec<QueueMessage>, CloudError> {
        const ACTION: &str = "ReceiveMessage";
        let call = (self.sqs.receive_message().queue_url(url))
            .max_number_of_messages(10)
            .wait_time_seconds(20);
        let reply = call.send().await.map_err(failed(ACTION))?;
        whole(ACTION, reply.messages.unwrap_or_default(), |message| {
            Some(QueueMessage {
                body: message.body.unwrap_or_default(),
                receipt: message.receipt_handle?,
            })
        })
    }

    async fn delete_message(&self, url: &str, receipt: &str) -> Result<(), CloudError> {
        let call = self
            .sqs
            .delete_message()
            .queue_url(url)
            .receipt_handle(receipt);
        call.send().await.map(drop).map_err(failed("DeleteMessage"))
    }

    async fn terminate_instances(&self, ids: &[String]) -> Result<(), CloudError> {
        for batch in ids.chunks(PAGE as usize) {
            let call = self
                .ec2
                .terminate_instances()
                .set_instance_ids(Some(batch.to_vec()));
            call.send().await.map_err(failed("TerminateInstances"))?;
        }
        Ok(())
    }
}

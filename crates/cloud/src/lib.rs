//! The AWS calls that the node controller makes, as the [`Cloud`] trait.
//!
//! The trait keeps the shape of the calls, so the implementation on the AWS SDK only translates,
//! and the launch logic that runs against the [`sim`]ulator is the logic that runs on AWS.

mod cli_output;
mod compute;
mod error;
mod filter;
mod launch;
mod network;
mod queue;
pub mod sim;

use std::collections::BTreeMap;

use async_trait::async_trait;

pub use cli_output::{OutputError, read_network_interfaces, read_subnets};
pub use compute::{
    CapacityReservation, Cluster, Identity, Image, ImageQuery, InstanceProfile, Offering, SpotPrice,
};
pub use davit_capacity::{CapacityType, Gpus, InstanceType};
pub use error::{CloudError, ErrorKind};
pub use filter::{Filter, Tags};
pub use launch::{
    BlockDevice, FleetError, FleetInstance, FleetOverride, FleetReply, FleetRequest, FleetTemplate,
    Instance, InstanceState, LaunchTemplate, LaunchTemplateSpec, MetadataOptions,
};
pub use network::{CidrReservation, NetworkInterface, SecurityGroup, Subnet};
pub use queue::QueueMessage;

/// One account in one region.
///
/// Every list is whole: an implementation reads all pages, or fails. No method retries beyond what
/// is safe for any caller, and reads may lag behind writes by some seconds.
#[async_trait]
pub trait Cloud: Send + Sync {
    /// STS `GetCallerIdentity`, and the region in use.
    async fn identity(&self) -> Result<Identity, CloudError>;

    /// EKS `DescribeCluster`.
    async fn describe_cluster(&self, name: &str) -> Result<Cluster, CloudError>;

    /// EC2 `DescribeInstanceTypes`. Hardware only: zones and prices come from the next three calls.
    async fn describe_instance_types(&self) -> Result<Vec<InstanceType>, CloudError>;

    /// EC2 `DescribeInstanceTypeOfferings`, by zone name.
    async fn describe_offerings(&self) -> Result<Vec<Offering>, CloudError>;

    /// Pricing `GetProducts`: USD an hour for Linux, by instance type.
    async fn on_demand_prices(&self) -> Result<BTreeMap<String, f64>, CloudError>;

    /// Pricing `GetProducts`: USD for a GiB and a month, by EBS volume type.
    async fn disk_prices(&self) -> Result<BTreeMap<String, f64>, CloudError>;

    /// EC2 `DescribeCapacityReservations`, in any state. Filters: `owner-id`,
    /// `instance-match-criteria` and tags.
    async fn describe_capacity_reservations(
        &self,
        filters: &[Filter],
    ) -> Result<Vec<CapacityReservation>, CloudError>;

    /// EC2 `DescribeSpotPriceHistory`: the current Linux price of each type in each zone.
    async fn spot_prices(&self) -> Result<Vec<SpotPrice>, CloudError>;

    /// EC2 `DescribeSubnets`. Filters: `subnet-id`, `vpc-id`, `availability-zone` and tags.
    async fn describe_subnets(&self, filters: &[Filter]) -> Result<Vec<Subnet>, CloudError>;

    /// EC2 `DescribeNetworkInterfaces`. Filters: `subnet-id`, `vpc-id`, `attachment.instance-id`.
    async fn describe_network_interfaces(
        &self,
        filters: &[Filter],
    ) -> Result<Vec<NetworkInterface>, CloudError>;

    /// EC2 `GetSubnetCidrReservations`, for IPv4.
    async fn subnet_cidr_reservations(
        &self,
        subnet_id: &str,
    ) -> Result<Vec<CidrReservation>, CloudError>;

    /// EC2 `DescribeSecurityGroups`. Filters: `group-id`, `group-name`, `vpc-id` and tags.
    async fn describe_security_groups(
        &self,
        filters: &[Filter],
    ) -> Result<Vec<SecurityGroup>, CloudError>;

    /// EC2 `DescribeImages`, deprecated ones included.
    async fn describe_images(&self, query: &ImageQuery) -> Result<Vec<Image>, CloudError>;

    /// SSM `GetParameter`. A missing one is [`ErrorKind::NotFound`].
    async fn get_parameter(&self, name: &str) -> Result<String, CloudError>;

    /// IAM `GetInstanceProfile`. A missing one is [`ErrorKind::NotFound`].
    async fn get_instance_profile(&self, name: &str) -> Result<InstanceProfile, CloudError>;

    /// IAM `CreateInstanceProfile`. A second one of that name is [`ErrorKind::AlreadyExists`].
    async fn create_instance_profile(&self, name: &str, tags: &Tags) -> Result<(), CloudError>;

    /// IAM `AddRoleToInstanceProfile`. A profile holds one role at most.
    async fn add_role_to_instance_profile(&self, name: &str, role: &str) -> Result<(), CloudError>;

    /// IAM `RemoveRoleFromInstanceProfile`.
    async fn remove_role_from_instance_profile(
        &self,
        name: &str,
        role: &str,
    ) -> Result<(), CloudError>;

    /// IAM `DeleteInstanceProfile`. Its role must be removed first.
    async fn delete_instance_profile(&self, name: &str) -> Result<(), CloudError>;

    /// EC2 `CreateLaunchTemplate`. A second one of that name is [`ErrorKind::AlreadyExists`].
    async fn create_launch_template(&self, spec: &LaunchTemplateSpec) -> Result<(), CloudError>;

    /// EC2 `DescribeLaunchTemplates`. Filters: `launch-template-name` and tags.
    async fn describe_launch_templates(
        &self,
        filters: &[Filter],
    ) -> Result<Vec<LaunchTemplate>, CloudError>;

    /// EC2 `DeleteLaunchTemplate`. A missing one is [`ErrorKind::LaunchTemplateNotFound`].
    async fn delete_launch_template(&self, name: &str) -> Result<(), CloudError>;

    /// EC2 `CreateFleet`, of type `instant`.
    ///
    /// `Ok` does not mean that anything was launched: count [`FleetReply::instances`]. After an
    /// error that [`CloudError::is_retryable`], repeat the very same request, token included.
    async fn create_fleet(&self, request: &FleetRequest) -> Result<FleetReply, CloudError>;

    /// EC2 `CreateFleet` as a dry run. `Ok` means that it would have been allowed.
    async fn dry_run_fleet(&self, request: &FleetRequest) -> Result<(), CloudError>;

    /// EC2 `RunInstances` as a dry run. A fleet makes that call with the caller's rights, and its own
    /// dry run does not try them.
    async fn dry_run_instance(
        &self,
        template: &LaunchTemplateSpec,
        choice: &FleetOverride,
        tags: &Tags,
    ) -> Result<(), CloudError>;

    /// EC2 `TerminateInstances` as a dry run.
    async fn dry_run_termination(&self, id: &str) -> Result<(), CloudError>;

    /// EKS `ListAccessEntries` and `DescribeAccessEntry`: the type of the access entry of the role
    /// with this name, if it has one.
    async fn access_entry_type(
        &self,
        cluster: &str,
        role: &str,
    ) -> Result<Option<String>, CloudError>;

    /// EC2 `DescribeInstances`. Filters: `instance-id`, `instance-state-name`, `subnet-id` and tags.
    ///
    /// A new instance may be missing for a while, and a terminated one is listed for about an hour.
    async fn describe_instances(&self, filters: &[Filter]) -> Result<Vec<Instance>, CloudError>;

    /// EC2 `TerminateInstances`. Safe to repeat.
    ///
    /// One unknown id fails the whole call with [`ErrorKind::NotFound`], which a new instance can
    /// give too.
    async fn terminate_instances(&self, ids: &[String]) -> Result<(), CloudError>;

    /// SQS `GetQueueUrl`.
    async fn queue_url(&self, name: &str) -> Result<String, CloudError>;

    /// SQS `ReceiveMessage`. It waits up to 20 seconds for the first of up to ten messages.
    async fn receive_messages(&self, url: &str) -> Result<Vec<QueueMessage>, CloudError>;

    /// SQS `DeleteMessage`. Safe to repeat.
    async fn delete_message(&self, url: &str, receipt: &str) -> Result<(), CloudError>;
}

//! The simulator as a [`Cloud`].

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use rand::RngExt;

use super::fleet::{Refusal, invalid, no_template, spot_price};
use super::matching::{check, is_about_tags, passes, tags_for, values_for};
use super::world::{Created, World};
use super::{MATCHES_ANY_SELECTOR, Mishap, Simulator};
use crate::{
    CapacityReservation, CapacityType, CidrReservation, Cloud, CloudError, Cluster, Filter,
    FleetOverride, FleetReply, FleetRequest, Identity, Image, ImageQuery, Instance,
    InstanceProfile, InstanceType, LaunchTemplate, LaunchTemplateSpec, NetworkInterface, Offering,
    QueueMessage, SecurityGroup, SpotPrice, Subnet, Tags,
};

const MAX_USER_DATA: usize = 16 * 1024;
const LONG_POLL: Duration = Duration::from_secs(20);

impl Simulator {
    async fn call<T>(
        &self,
        action: &'static str,
        serve: impl FnOnce(&mut World) -> Result<T, Refusal>,
    ) -> Result<T, CloudError> {
        self.travel().await;
        let result = self.change(|world| {
            match world
                .gate
                .pass(action, world.now, &world.config, &mut world.rng)
            {
                Some(Mishap::Refused(code)) => Err(CloudError::reply(action, code, "simulated")),
                Some(Mishap::ReplyLost) => {
                    drop(serve(world));
                    Err(CloudError::no_reply(
                        action,
                        "the simulated connection broke",
                    ))
                }
                None => serve(world).map_err(|(code, text)| CloudError::reply(action, code, text)),
            }
        });
        self.travel().await;
        result
    }

    async fn travel(&self) {
        let delay = {
            let mut world = self.read();
            let most = world.config.faults.latency;
            (!most.is_zero()).then(|| most.mul_f64(world.rng.random()))
        };
        if let Some(delay) = delay {
            tokio::time::sleep(delay).await;
        }
    }
}

impl World {
    fn offered(&self, bought: CapacityType) -> impl Iterator<Item = (&InstanceType, &str)> {
        let zones: BTreeSet<&str> = self.config.subnets.iter().map(|s| &*s.zone).collect();
        let types = self.config.catalogue.types().iter();
        types
            .flat_map(move |kind| zones.clone().into_iter().map(move |zone| (kind, zone)))
            .filter(move |(kind, zone)| kind.is_offered(zone, bought))
    }

    fn describe_subnets(&self, filters: &[Filter]) -> Result<Vec<Subnet>, Refusal> {
        check(filters, &["subnet-id", "vpc-id", "availability-zone"])?;
        let mut subnets = self.vpc.subnets_at(self.seen());
        let mut filters = filters.to_vec();
        if self.config.subnets_match_any_selector {
            let mut tags = tags_for(&filters);
            tags.insert(MATCHES_ANY_SELECTOR.into(), "true".into());
            subnets
                .iter_mut()
                .for_each(|subnet| subnet.tags.extend(tags.clone()));
            filters.retain(|filter| {
                let names_none = filter.name == "subnet-id"
                    && filter.values.iter().all(|id| self.vpc.find(id).is_none());
                !is_about_tags(filter) && !names_none
            });
        }
        subnets.retain(|subnet| {
            let fields = [
                ("subnet-id", &*subnet.id),
                ("vpc-id", &subnet.vpc_id),
                ("availability-zone", &subnet.zone),
            ];
            passes(&filters, &subnet.tags, &fields)
        });
        Ok(subnets)
    }

    fn describe_interfaces(&self, filters: &[Filter]) -> Result<Vec<NetworkInterface>, Refusal> {
        check(filters, &["subnet-id", "vpc-id", "attachment.instance-id"])?;
        let listed = |index: usize| {
            let interface = self.vpc.interface_at(index, self.seen())?;
            let subnet = &self.vpc.subnets[self.vpc.interfaces[index].subnet].subnet;
            let mut fields = vec![("subnet-id", &*subnet.id), ("vpc-id", &subnet.vpc_id)];
            fields.extend(
                interface
                    .instance_id
                    .as_deref()
                    .map(|id| ("attachment.instance-id", id)),
            );
            passes(filters, &Tags::new(), &fields).then_some(interface)
        };
        Ok((0..self.vpc.interfaces.len()).filter_map(listed).collect())
    }

    fn describe_groups(&self, filters: &[Filter]) -> Result<Vec<SecurityGroup>, Refusal> {
        check(filters, &["group-id", "group-name", "vpc-id"])?;
        let Some(groups) = &self.config.security_groups else {
            let mut ids = values_for(filters, "group-id");
            if ids.is_empty() {
                ids.push("sg-0123456789abcdef0".into());
            }
            let name = values_for(filters, "group-name").pop();
            let group = |id| SecurityGroup {
                id,
                name: name.clone().unwrap_or_else(|| "nodes".into()),
                vpc_id: self
                    .config
                    .subnets
                    .first()
                    .map(|s| s.vpc_id.clone())
                    .unwrap_or_default(),
                tags: tags_for(filters),
            };
            return Ok(ids.into_iter().map(group).collect());
        };
        let matching = groups.iter().filter(|group| {
            let fields = [
                ("group-id", &*group.id),
                ("group-name", &group.name),
                ("vpc-id", &group.vpc_id),
            ];
            passes(filters, &group.tags, &fields)
        });
        Ok(matching.cloned().collect())
    }

    fn describe_instances(&self, filters: &[Filter]) -> Result<Vec<Instance>, Refusal> {
        check(
            filters,
            &["instance-id", "instance-state-name", "subnet-id"],
        )?;
        let listed = self
            .hosts
            .iter()
            .filter_map(|host| host.instance_at(self.seen()));
        let matching = listed.filter(|instance| {
            let mut fields = vec![
                ("instance-id", &*instance.id),
                ("instance-state-name", instance.state.as_str()),
            ];
            fields.extend(instance.subnet_id.as_deref().map(|id| ("subnet-id", id)));
            passes(filters, &instance.tags, &fields)
        });
        Ok(matching.collect())
    }

    fn visible_host(&self, id: &str) -> Result<usize, Refusal> {
        self.find(id)
            .filter(|&index| self.hosts[index].instance_at(self.seen()).is_some())
            .ok_or_else(|| ("InvalidInstanceID.NotFound", format!("no instance {id}")))
    }

    fn profile(&mut self, name: &str) -> Result<&mut InstanceProfile, Refusal> {
        let known = self.profiles.get_mut(name).map(|profile| &mut profile.item);
        known.ok_or_else(|| ("NoSuchEntity", format!("no instance profile {name}")))
    }
}

/// Adds a resource under a name that must be new.
fn create<T>(
    all: &mut BTreeMap<String, Created<T>>,
    name: &str,
    new: Created<T>,
    code: &'static str,
) -> Result<(), Refusal> {
    match all.entry(name.into()) {
        Entry::Occupied(_) => Err((code, format!("{name} exists"))),
        Entry::Vacant(slot) => {
            slot.insert(new);
            Ok(())
        }
    }
}

#[async_trait]
impl Cloud for Simulator {
    async fn identity(&self) -> Result<Identity, CloudError> {
        self.call("GetCallerIdentity", |world| {
            Ok(world.config.identity.clone())
        })
        .await
    }

    async fn describe_cluster(&self, name: &str) -> Result<Cluster, CloudError> {
        self.call("DescribeCluster", |world| {
            let known = Some(world.config.cluster.clone()).filter(|cluster| cluster.name == name);
            known.ok_or_else(|| ("ResourceNotFoundException", format!("no cluster {name}")))
        })
        .await
    }

    async fn describe_instance_types(&self) -> Result<Vec<InstanceType>, CloudError> {
        let hardware = |kind: &InstanceType| InstanceType {
            zones: None,
            on_demand: None,
            spot: BTreeMap::new(),
            ..kind.clone()
        };
        self.call("DescribeInstanceTypes", |world| {
            Ok(world
                .config
                .catalogue
                .types()
                .iter()
                .map(hardware)
                .collect())
        })
        .await
    }

    async fn describe_offerings(&self) -> Result<Vec<Offering>, CloudError> {
        let offering = |(kind, zone): (&InstanceType, &str)| Offering {
            instance_type: kind.name.clone(),
            zone: zone.into(),
        };
        self.call("DescribeInstanceTypeOfferings", |world| {
            Ok(world
                .offered(CapacityType::OnDemand)
                .map(offering)
                .collect())
        })
        .await
    }

    async fn on_demand_prices(&self) -> Result<BTreeMap<String, f64>, CloudError> {
        let price = |kind: &InstanceType| Some((kind.name.clone(), kind.on_demand?.dollars()));
        self.call("GetProducts", |world| {
            Ok(world
                .config
                .catalogue
                .types()
                .iter()
                .filter_map(price)
                .collect())
        })
        .await
    }

    async fn disk_prices(&self) -> Result<BTreeMap<String, f64>, CloudError> {
        self.call("GetProducts", |world| {
            let rates = world.config.catalogue.disk_rates().iter();
            let monthly = rates.map(|(kind, rate)| (kind.clone(), rate.dollars() * 730.0 / 1024.0));
            Ok(monthly.collect())
        })
        .await
    }

    async fn describe_capacity_reservations(
        &self,
        filters: &[Filter],
    ) -> Result<Vec<CapacityReservation>, CloudError> {
        self.call("DescribeCapacityReservations", |world| {
            world.describe_reservations(filters)
        })
        .await
    }

    async fn spot_prices(&self) -> Result<Vec<SpotPrice>, CloudError> {
        let price = |(kind, zone): (&InstanceType, &str)| {
            Some(SpotPrice {
                instance_type: kind.name.clone(),
                zone: zone.into(),
                usd_per_hour: spot_price(kind, zone)?,
            })
        };
        self.call("DescribeSpotPriceHistory", |world| {
            Ok(world
                .offered(CapacityType::Spot)
                .filter_map(price)
                .collect())
        })
        .await
    }

    async fn describe_subnets(&self, filters: &[Filter]) -> Result<Vec<Subnet>, CloudError> {
        self.call("DescribeSubnets", |world| world.describe_subnets(filters))
            .await
    }

    async fn describe_network_interfaces(
        &self,
        filters: &[Filter],
    ) -> Result<Vec<NetworkInterface>, CloudError> {
        self.call("DescribeNetworkInterfaces", |world| {
            world.describe_interfaces(filters)
        })
        .await
    }

    async fn subnet_cidr_reservations(
        &self,
        subnet_id: &str,
    ) -> Result<Vec<CidrReservation>, CloudError> {
        self.call("GetSubnetCidrReservations", |world| {
            let own = world
                .config
                .cidr_reservations
                .iter()
                .filter(|(id, _)| id == subnet_id);
            Ok(own.map(|(_, reservation)| reservation.clone()).collect())
        })
        .await
    }

    async fn describe_security_groups(
        &self,
        filters: &[Filter],
    ) -> Result<Vec<SecurityGroup>, CloudError> {
        self.call("DescribeSecurityGroups", |world| {
            world.describe_groups(filters)
        })
        .await
    }

    async fn describe_images(&self, query: &ImageQuery) -> Result<Vec<Image>, CloudError> {
        self.call("DescribeImages", |world| {
            check(&query.filters, &["image-id", "name"])?;
            Ok(world.describe_images(query))
        })
        .await
    }

    async fn get_parameter(&self, name: &str) -> Result<String, CloudError> {
        self.call("GetParameter", |world| Ok(world.image_of_parameter(name)))
            .await
    }

    async fn get_instance_profile(&self, name: &str) -> Result<InstanceProfile, CloudError> {
        self.call("GetInstanceProfile", |world| world.profile(name).cloned())
            .await
    }

    async fn create_instance_profile(&self, name: &str, tags: &Tags) -> Result<(), CloudError> {
        let item = InstanceProfile {
            name: name.into(),
            role: None,
            tags: tags.clone(),
        };
        self.call("CreateInstanceProfile", |world| {
            create(
                &mut world.profiles,
                name,
                Created {
                    item,
                    at: world.now,
                },
                "EntityAlreadyExists",
            )
        })
        .await
    }

    async fn add_role_to_instance_profile(&self, name: &str, role: &str) -> Result<(), CloudError> {
        self.call("AddRoleToInstanceProfile", |world| {
            let held = &mut world.profile(name)?.role;
            if held.is_some() {
                return Err(("LimitExceeded", format!("{name} has a role already")));
            }
            *held = Some(role.into());
            Ok(())
        })
        .await
    }

    async fn remove_role_from_instance_profile(
        &self,
        name: &str,
        role: &str,
    ) -> Result<(), CloudError> {
        self.call("RemoveRoleFromInstanceProfile", |world| {
            let removed = world.profile(name)?.role.take_if(|held| held == role);
            removed
                .map(drop)
                .ok_or_else(|| ("NoSuchEntity", format!("{name} does not hold {role}")))
        })
        .await
    }

    async fn delete_instance_profile(&self, name: &str) -> Result<(), CloudError> {
        self.call("DeleteInstanceProfile", |world| {
            if world.profile(name)?.role.is_some() {
                return Err(("DeleteConflict", format!("{name} still has a role")));
            }
            world.profiles.remove(name);
            Ok(())
        })
        .await
    }

    async fn create_launch_template(&self, spec: &LaunchTemplateSpec) -> Result<(), CloudError> {
        self.call("CreateLaunchTemplate", |world| {
            if spec.user_data.len() > MAX_USER_DATA {
                return Err((
                    "InvalidUserData.Malformed",
                    "user data is limited to 16384 bytes".into(),
                ));
            }
            if !(3..=128).contains(&spec.name.len()) {
                return Err(invalid("a launch template's name has 3 to 128 characters"));
            }
            let new = Created {
                item: Arc::new(spec.clone()),
                at: world.now,
            };
            create(
                &mut world.templates,
                &spec.name,
                new,
                "InvalidLaunchTemplateName.AlreadyExistsException",
            )
        })
        .await
    }

    async fn describe_launch_templates(
        &self,
        filters: &[Filter],
    ) -> Result<Vec<LaunchTemplate>, CloudError> {
        self.call("DescribeLaunchTemplates", |world| {
            check(filters, &["launch-template-name"])?;
            let visible = world
                .templates
                .values()
                .filter(|template| world.is_visible(template));
            let listed = visible.map(|template| LaunchTemplate {
                name: template.item.name.clone(),
                created: world.date(template.at),
                tags: template.item.tags.clone(),
            });
            Ok(listed
                .filter(|t| passes(filters, &t.tags, &[("launch-template-name", &t.name)]))
                .collect())
        })
        .await
    }

    async fn delete_launch_template(&self, name: &str) -> Result<(), CloudError> {
        self.call("DeleteLaunchTemplate", |world| {
            world
                .templates
                .remove(name)
                .map(drop)
                .ok_or_else(|| no_template(name))
        })
        .await
    }

    async fn create_fleet(&self, request: &FleetRequest) -> Result<FleetReply, CloudError> {
        self.call("CreateFleet", |world| world.create_fleet(request))
            .await
    }

    async fn dry_run_fleet(&self, request: &FleetRequest) -> Result<(), CloudError> {
        self.call("DryRunCreateFleet", |world| {
            let mut templates = request.templates.iter();
            templates.try_for_each(|template| world.visible_template(&template.name).map(drop))
        })
        .await
    }

    async fn dry_run_instance(
        &self,
        template: &LaunchTemplateSpec,
        choice: &FleetOverride,
        _: &Tags,
    ) -> Result<(), CloudError> {
        self.call("DryRunRunInstances", |world| {
            let template = world.visible_template(&template.name)?;
            world.authorize(&template, &choice.instance_type)
        })
        .await
    }

    async fn dry_run_termination(&self, _: &str) -> Result<(), CloudError> {
        self.call("DryRunTerminateInstances", |_| Ok(())).await
    }

    /// Any role may join the simulated cluster.
    async fn access_entry_type(&self, _: &str, _: &str) -> Result<Option<String>, CloudError> {
        self.call("ListAccessEntries", |_| Ok(Some("EC2_LINUX".to_owned())))
            .await
    }

    async fn describe_instances(&self, filters: &[Filter]) -> Result<Vec<Instance>, CloudError> {
        self.call("DescribeInstances", |world| {
            world.describe_instances(filters)
        })
        .await
    }

    async fn queue_url(&self, name: &str) -> Result<String, CloudError> {
        self.call("GetQueueUrl", |_| Ok(format!("simulated://queue/{name}")))
            .await
    }

    async fn receive_messages(&self, _: &str) -> Result<Vec<QueueMessage>, CloudError> {
        let has_message = || {
            let world = self.read();
            world.queue.has_visible(world.now)
        };
        let arrival = async {
            loop {
                let touched = self.touched.notified();
                if has_message() {
                    break;
                }
                touched.await;
            }
        };
        let _ = tokio::time::timeout(LONG_POLL, arrival).await;
        self.call("ReceiveMessage", |world| Ok(world.queue.receive(world.now)))
            .await
    }

    async fn delete_message(&self, _: &str, receipt: &str) -> Result<(), CloudError> {
        self.call("DeleteMessage", |world| {
            world.queue.delete(receipt);
            Ok(())
        })
        .await
    }

    async fn terminate_instances(&self, ids: &[String]) -> Result<(), CloudError> {
        self.call("TerminateInstances", |world| {
            let hosts: Result<Vec<_>, _> = ids.iter().map(|id| world.visible_host(id)).collect();
            hosts?.into_iter().for_each(|host| world.terminate(host));
            Ok(())
        })
        .await
    }
}

//! Subnets and prices: from the user's files, or as the controller published them.

use std::collections::BTreeMap;
use std::path::Path;

use davit_api::inventory::{Published, SubnetRecord, Subnets};
use davit_capacity::{PriceList, free_prefixes};
use davit_cloud::{NetworkInterface, OutputError};
use davit_helmfile::Position;

use super::files::{name, read_text};
use super::store::ObjectStore;
use super::{json_limits, kinds};
use crate::Error;

/// What the user's files say of the account.
#[derive(Clone, Default)]
pub(crate) struct AwsFiles {
    pub(super) subnets: Option<Vec<SubnetRecord>>,
    /// The file's name, and its prices.
    pub(super) prices: Option<(String, PriceList)>,
}

impl AwsFiles {
    pub(super) fn read(
        subnets: Option<&Path>,
        interfaces: Option<&Path>,
        prices: Option<&Path>,
    ) -> Result<Self, Error> {
        let interfaces = interfaces
            .map(|path| aws_output(path, davit_cloud::read_network_interfaces))
            .transpose()?;
        let subnets = subnets.map(|path| {
            let subnets = read_subnets(path)?.into_iter();
            Ok::<_, Error>(
                subnets
                    .map(|subnet| record(subnet, interfaces.as_deref()))
                    .collect(),
            )
        });
        let prices = prices.map(|path| {
            let list = PriceList::parse(&read_text(path)?);
            let list =
                list.map_err(|cause| Error::new(format!("{}: {cause}", name(path).display())))?;
            let name = name(path).file_name().unwrap_or_default();
            Ok::<_, Error>((name.to_string_lossy().into_owned(), list))
        });
        Ok(Self {
            subnets: subnets.transpose()?,
            prices: prices.transpose()?,
        })
    }

    /// The file's subnets, or else the published ones.
    pub(super) fn subnets(&self, store: &ObjectStore<'_>) -> Result<Option<Subnets>, Error> {
        let Some(records) = &self.subnets else {
            return published(store);
        };
        Ok(Some(Subnets {
            subnets: records.clone(),
            ..Subnets::default()
        }))
    }
}

/// Reads the output of `aws ec2 describe-subnets`.
pub fn read_subnets(path: &Path) -> Result<Vec<davit_cloud::Subnet>, Error> {
    let subnets = aws_output(path, davit_cloud::read_subnets)?;
    if subnets.is_empty() {
        return Err(Error::new(format!(
            "{} lists no subnet",
            name(path).display()
        )));
    }
    Ok(subnets)
}

pub(super) fn published<T: Published>(store: &ObjectStore<'_>) -> Result<Option<T>, Error> {
    let mut maps = store.live(kinds::CONFIG_MAP);
    let map = maps.find(|map| map.namespace == davit_api::names::NAMESPACE && map.name == T::NAME);
    map.map(|map| T::from_config_map(&map.decode()?).map_err(|error| map.error(error)))
        .transpose()
}

fn aws_output<T>(
    path: &Path,
    parse: fn(&str) -> Result<Vec<T>, OutputError>,
) -> Result<Vec<T>, Error> {
    let text = read_text(path)?;
    json_limits::check(&text, 0, name(path))?;
    parse(&text).map_err(|error| {
        let position = Position {
            file: name(path).into(),
            line: u32::try_from(error.line).ok(),
            column: None,
        };
        Error::at(&position, error.cause)
    })
}

fn record(subnet: davit_cloud::Subnet, interfaces: Option<&[NetworkInterface]>) -> SubnetRecord {
    let prefixes = interfaces.map(|interfaces| {
        let inside = interfaces
            .iter()
            .filter(|interface| interface.subnet_id == subnet.id);
        let taken = inside.flat_map(|interface| {
            interface
                .addresses
                .iter()
                .map(|&address| address.into())
                .chain(interface.prefixes.iter().copied())
        });
        free_prefixes(subnet.cidr, taken)
    });
    SubnetRecord {
        id: subnet.id,
        zone: subnet.zone,
        zone_id: Some(subnet.zone_id).filter(|id| !id.is_empty()),
        cidr: subnet.cidr,
        tags: BTreeMap::from_iter(subnet.tags),
        free: subnet.available_addresses,
        usable: subnet.available_addresses,
        usable_prefixes: prefixes,
    }
}

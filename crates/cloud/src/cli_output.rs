//! Reads what `aws ec2 describe-subnets` and `describe-network-interfaces` print as JSON.
//!
//! Accepted: the whole reply, the bare list that `--query Subnets` gives, and several of either in
//! a row, as from appending one run to another.

use std::collections::BTreeMap;
use std::net::Ipv4Addr;

use ipnet::Ipv4Net;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use crate::{NetworkInterface, Subnet};

/// Why a text is not the command's output. The caller knows the file's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct OutputError {
    /// The line, counted from 1.
    pub line: usize,
    /// What is wrong there.
    pub cause: String,
}

/// Reads `aws ec2 describe-subnets`. IPv6-only subnets, which can hold no node, are left out.
pub fn read_subnets(text: &str) -> Result<Vec<Subnet>, OutputError> {
    let mut subnets = Unique::default();
    for (json, entry) in entries::<SubnetEntry>(text, "Subnets", "describe-subnets")? {
        let id = entry.subnet_id;
        let fail = |cause| error_at(text, json, format!("{id}: {cause}"));
        let Some(cidr) = entry.cidr_block else {
            if entry.ipv6_native {
                continue;
            }
            return Err(fail("`CidrBlock` is missing".into()));
        };
        if !(16..=28).contains(&cidr.prefix_len()) {
            return Err(fail(format!("{cidr} is not between a /16 and a /28")));
        }
        let free = entry.available_ip_address_count;
        let usable = (1 << (32 - cidr.prefix_len())) - 5;
        if free > usable {
            return Err(fail(format!(
                "{free} addresses are said to be free, but {cidr} has only {usable}"
            )));
        }
        let subnet = Subnet {
            id: id.clone(),
            vpc_id: entry.vpc_id.unwrap_or_default(),
            zone: entry.availability_zone,
            zone_id: entry.availability_zone_id.unwrap_or_default(),
            cidr: cidr.trunc(),
            available_addresses: free,
            tags: (entry.tags.into_iter().flatten())
                .map(|tag| (tag.key, tag.value))
                .collect(),
        };
        subnets.add(&id, subnet).map_err(fail)?;
    }
    Ok(subnets.items)
}

/// Reads `aws ec2 describe-network-interfaces`.
pub fn read_network_interfaces(text: &str) -> Result<Vec<NetworkInterface>, OutputError> {
    let mut interfaces = Unique::default();
    let (key, command) = ("NetworkInterfaces", "describe-network-interfaces");
    for (json, entry) in entries::<InterfaceEntry>(text, key, command)? {
        let primary = entry.private_ip_address;
        let secondary = (entry.private_ip_addresses.into_iter().flatten())
            .map(|address| address.private_ip_address)
            .filter(|address| Some(*address) != primary);
        let id = entry.network_interface_id;
        let interface = NetworkInterface {
            id: id.clone(),
            subnet_id: entry.subnet_id,
            instance_id: entry.attachment.and_then(|to| to.instance_id),
            addresses: primary.into_iter().chain(secondary).collect(),
            prefixes: (entry.ipv4_prefixes.into_iter().flatten())
                .map(|prefix| prefix.ipv4_prefix)
                .collect(),
        };
        interfaces
            .add(&id, interface)
            .map_err(|cause| error_at(text, json, format!("{id}: {cause}")))?;
    }
    Ok(interfaces.items)
}

/// Every entry of every reply in `text`, with the slice that it was read from.
fn entries<'a, T: DeserializeOwned>(
    text: &'a str,
    key: &str,
    command: &str,
) -> Result<Vec<(&'a str, T)>, OutputError> {
    let expected = format!("expected the output of `aws ec2 {command} --output json`");
    if !text.trim_start().starts_with(['{', '[']) {
        return Err(error_at(text, text.trim_start(), expected));
    }
    let mut found = Vec::new();
    for reply in serde_json::Deserializer::from_str(text).into_iter::<&RawValue>() {
        let mut list = reply
            .map_err(|error| json_error(text, text, &error.into()))?
            .get();
        if list.starts_with('{') {
            let fields: BTreeMap<String, &RawValue> = parse(text, list)?;
            if let Some(token) = fields.get("NextToken").filter(|raw| raw.get() != "null") {
                let cause = "this is one page of a longer list: run the command again without \
                             --max-items or --no-paginate";
                return Err(error_at(text, token.get(), cause.into()));
            }
            list = fields
                .get(key)
                .ok_or_else(|| error_at(text, list, format!("no `{key}` key: {expected}")))?
                .get();
        }
        for entry in parse::<Vec<&RawValue>>(text, list)? {
            found.push((entry.get(), parse(text, entry.get())?));
        }
    }
    Ok(found)
}

fn parse<'a, T: Deserialize<'a>>(text: &str, part: &'a str) -> Result<T, OutputError> {
    davit_json::from_str(part).map_err(|error| json_error(text, part, &error))
}

fn json_error(text: &str, part: &str, error: &davit_json::Error) -> OutputError {
    let mut located = error_at(text, part, error.cause());
    located.line += error.line - 1;
    located
}

/// An error at the start of `part`, which is a slice of `text`.
fn error_at(text: &str, part: &str, cause: String) -> OutputError {
    let offset = part.as_ptr().addr() - text.as_ptr().addr();
    OutputError {
        line: text[..offset].matches('\n').count() + 1,
        cause,
    }
}

/// Items in order of appearance. Overlapping queries repeat an item, which must not count twice.
struct Unique<T> {
    items: Vec<T>,
    index: BTreeMap<String, usize>,
}

impl<T> Default for Unique<T> {
    fn default() -> Self {
        Self {
            items: Vec::new(),
            index: BTreeMap::new(),
        }
    }
}

impl<T: PartialEq> Unique<T> {
    fn add(&mut self, id: &str, item: T) -> Result<(), String> {
        match self.index.get(id) {
            Some(&seen) if self.items[seen] == item => {}
            Some(_) => return Err("listed twice, with different contents".into()),
            None => {
                self.index.insert(id.into(), self.items.len());
                self.items.push(item);
            }
        }
        Ok(())
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", expecting = "a subnet")]
struct SubnetEntry {
    subnet_id: String,
    vpc_id: Option<String>,
    availability_zone: String,
    availability_zone_id: Option<String>,
    cidr_block: Option<Ipv4Net>,
    available_ip_address_count: u32,
    #[serde(default)]
    ipv6_native: bool,
    tags: Option<Vec<TagEntry>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", expecting = "a tag")]
struct TagEntry {
    key: String,
    #[serde(default)]
    value: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", expecting = "a network interface")]
struct InterfaceEntry {
    network_interface_id: String,
    subnet_id: String,
    attachment: Option<AttachmentEntry>,
    private_ip_address: Option<Ipv4Addr>,
    private_ip_addresses: Option<Vec<AddressEntry>>,
    ipv4_prefixes: Option<Vec<PrefixEntry>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", expecting = "an attachment")]
struct AttachmentEntry {
    instance_id: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", expecting = "a private address")]
struct AddressEntry {
    private_ip_address: Ipv4Addr,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase", expecting = "a prefix")]
struct PrefixEntry {
    ipv4_prefix: Ipv4Net,
}

//! HCL's functions on address ranges.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use davit_gocompat::Data;
use ipnet::IpNet;

use super::convert::{Checked, count, integer, text};

/// `None` if no function here has this name and this many arguments.
pub(super) fn call(name: &str, args: &[Data]) -> Checked<Option<Data>> {
    Ok(Some(match (name, args) {
        ("cidrhost", [prefix, host]) => {
            let (range, host) = (Range::parse(prefix)?, integer(host)?);
            let offset = match u128::try_from(host) {
                Ok(offset) => Some(offset),
                Err(_) => range
                    .last_offset(0)?
                    .checked_sub(u128::from(host.unsigned_abs()) - 1),
            };
            range.address(offset)?.to_string().into()
        }
        ("cidrnetmask", [prefix]) => Range::parse(prefix)?.0.netmask().to_string().into(),
        ("cidrsubnet", [prefix, bits, number]) => {
            let (range, bits) = (Range::parse(prefix)?, count(bits)?);
            let size = range.last_offset(bits)?.saturating_add(1);
            range.subnet(size.checked_mul(count(number)? as u128), bits)?
        }
        ("cidrsubnets", [prefix, all_bits @ ..]) => {
            let (range, mut free) = (Range::parse(prefix)?, Some(0_u128));
            let mut subnets = Vec::new();
            for bits in all_bits.iter().map(count) {
                let bits = bits?;
                let size = range.last_offset(bits)?.saturating_add(1);
                let start = free.and_then(|free| free.checked_next_multiple_of(size));
                subnets.push(range.subnet(start, bits)?);
                free = start.and_then(|start| start.checked_add(size));
            }
            subnets.into()
        }
        _ => return Ok(None),
    }))
}

struct Range(IpNet);

impl Range {
    fn parse(prefix: &Data) -> Checked<Self> {
        let range = text(prefix)?
            .parse::<IpNet>()
            .map_err(|_| "this is not an address range")?;
        Ok(Self(range.trunc()))
    }

    /// The last offset within a subnet whose prefix is `bits` longer.
    fn last_offset(&self, bits: usize) -> Checked<u128> {
        let host_bits =
            usize::from(self.0.max_prefix_len() - self.0.prefix_len()).checked_sub(bits);
        let host_bits = host_bits.ok_or("the prefix cannot grow by that many bits")?;
        Ok(u128::MAX.checked_shr(128 - host_bits as u32).unwrap_or(0))
    }

    fn address(&self, offset: Option<u128>) -> Checked<IpAddr> {
        let last = self.last_offset(0)?;
        let offset = offset
            .filter(|offset| *offset <= last)
            .ok_or("the range is too small")?;
        Ok(match self.0.addr() {
            IpAddr::V4(first) => Ipv4Addr::from_bits(first.to_bits() + offset as u32).into(),
            IpAddr::V6(first) => Ipv6Addr::from_bits(first.to_bits() + offset).into(),
        })
    }

    fn subnet(&self, offset: Option<u128>, bits: usize) -> Checked<Data> {
        Ok(format!(
            "{}/{}",
            self.address(offset)?,
            usize::from(self.0.prefix_len()) + bits
        )
        .into())
    }
}

//! Integer amounts of named resources, and Kubernetes quantities.

use std::borrow::Cow;
use std::fmt;

use serde::{Serialize, Serializer};

/// Processor time, in millicores.
pub const CPU: &str = "cpu";
/// Memory, in bytes.
pub const MEMORY: &str = "memory";
/// Local disk, in bytes.
pub const EPHEMERAL_STORAGE: &str = "ephemeral-storage";
/// Pod slots. Every pod takes one, without asking.
pub const PODS: &str = "pods";
/// The number of nodes, in a pool's limits and use.
pub const NODES: &str = "nodes";
/// A network interface of the pod's own, which security groups for pods need.
pub const POD_ENI: &str = "vpc.amazonaws.com/pod-eni";
/// Elastic Fabric Adapters. A node has them only if it was launched for a pod that requests them.
pub const EFA: &str = "vpc.amazonaws.com/efa";

pub(crate) const MIB: i64 = 1 << 20;
pub(crate) const GIB: i64 = 1 << 30;

/// Amounts by resource name: millicores for [`CPU`], whole units for everything else.
///
/// An absent resource counts as zero, except in limits, where it means no limit.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Resources(Vec<(Cow<'static, str>, i64)>);

impl Resources {
    /// Reads `(name, quantity)` pairs such as `("cpu", "250m")`.
    pub fn parse<'a>(
        pairs: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Result<Self, QuantityError> {
        pairs
            .into_iter()
            .map(|(name, text)| Ok((name, parse_quantity(name, text)?)))
            .collect()
    }

    /// What every node has.
    pub(crate) fn of_node(cpu: i64, memory: i64, disk: i64, pods: i64) -> Self {
        let by_name = [
            (CPU, cpu),
            (EPHEMERAL_STORAGE, disk),
            (MEMORY, memory),
            (PODS, pods),
        ];
        Self(by_name.map(|(name, amount)| (name.into(), amount)).into())
    }

    /// The amount, or zero.
    pub fn get(&self, name: &str) -> i64 {
        self.stated(name).unwrap_or(0)
    }

    /// The amount, if one was set.
    pub fn stated(&self, name: &str) -> Option<i64> {
        self.iter().find(|entry| entry.0 == name).map(|e| e.1)
    }

    /// Sets one amount.
    pub fn set(&mut self, name: &str, amount: i64) {
        match self.0.binary_search_by(|entry| entry.0.as_ref().cmp(name)) {
            Ok(at) => self.0[at].1 = amount,
            Err(at) => {
                let known = [CPU, MEMORY, EPHEMERAL_STORAGE, PODS, NODES];
                let name = match known.into_iter().find(|known| *known == name) {
                    Some(known) => Cow::Borrowed(known),
                    None => Cow::Owned(name.to_owned()),
                };
                self.0.insert(at, (name, amount));
            }
        }
    }

    /// These resources with one amount set.
    #[must_use]
    pub fn with(mut self, name: &str, amount: i64) -> Self {
        self.set(name, amount);
        self
    }

    /// Removes one amount.
    pub fn remove(&mut self, name: &str) {
        self.0.retain(|entry| entry.0 != name);
    }

    /// Adds `other`, `times` over. A negative `times` subtracts. Sums saturate.
    pub fn add(&mut self, other: &Self, times: i64) {
        for (name, amount) in other.iter() {
            let more = amount.saturating_mul(times);
            // The common names are all one static text each.
            let same = |own: &str| std::ptr::eq(own, name) || own == name;
            match self.0.iter_mut().find(|entry| same(&entry.0)) {
                Some(entry) => entry.1 = entry.1.saturating_add(more),
                None => self.set(name, more),
            }
        }
    }

    /// Raises each amount to `other`'s, where that is larger.
    pub fn raise_to(&mut self, other: &Self) {
        for (name, amount) in other.iter() {
            self.set(name, self.get(name).max(amount));
        }
    }

    /// The amounts, ordered by name.
    pub fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        self.0.iter().map(|(name, amount)| (name.as_ref(), *amount))
    }

    /// Whether no amount was set.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<S: AsRef<str>> FromIterator<(S, i64)> for Resources {
    fn from_iter<I: IntoIterator<Item = (S, i64)>>(pairs: I) -> Self {
        let mut resources = Self::default();
        for (name, amount) in pairs {
            resources.set(name.as_ref(), amount);
        }
        resources
    }
}

impl Serialize for Resources {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.iter())
    }
}

impl fmt::Display for Resources {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (position, (name, amount)) in self.iter().enumerate() {
            let comma = if position == 0 { "" } else { ", " };
            write!(f, "{comma}{} {name}", format_quantity(name, amount))?;
        }
        Ok(())
    }
}

/// Why a text is not a usable quantity.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum QuantityError {
    /// Not a number with a known suffix.
    #[error("{0:?} is not a quantity; write it like 250m, 1.5, 512Mi or 2G")]
    Syntax(String),
    /// Below zero.
    #[error("the quantity {0:?} is negative")]
    Negative(String),
    /// More than 64 bits hold.
    #[error("the quantity {0:?} is too large")]
    TooLarge(String),
}

/// Reads a Kubernetes quantity in the unit of `resource`, rounding up as kube-scheduler does.
pub fn parse_quantity(resource: &str, text: &str) -> Result<i64, QuantityError> {
    let syntax = || QuantityError::Syntax(text.to_owned());
    let too_large = || QuantityError::TooLarge(text.to_owned());
    let trimmed = text.trim();
    let unsigned = trimmed.strip_prefix(['+', '-']).unwrap_or(trimmed);
    let number_end = unsigned
        .find(|c: char| !c.is_ascii_digit() && c != '.')
        .unwrap_or(unsigned.len());
    let (number, suffix) = unsigned.split_at(number_end);
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    if fraction.contains('.') || whole.len() + fraction.len() == 0 {
        return Err(syntax());
    }
    let (doublings, suffix_exponent) = suffix_scale(suffix).ok_or_else(syntax)?;

    let mut digits: Vec<u8> = whole
        .bytes()
        .chain(fraction.bytes())
        .map(|b| b - b'0')
        .collect();
    if digits.iter().all(|digit| *digit == 0) {
        return Ok(0);
    }
    if trimmed.starts_with('-') {
        return Err(QuantityError::Negative(text.to_owned()));
    }
    // Long multiplication keeps every digit, so that rounding up is exact.
    let mut carry = 0_u128;
    for digit in digits.iter_mut().rev() {
        carry += u128::from(*digit) << doublings;
        *digit = (carry % 10) as u8;
        carry /= 10;
    }
    let mut product = format!("{carry:020}").into_bytes();
    product.iter_mut().for_each(|byte| *byte -= b'0');
    product.extend(digits);

    let unit_exponent = if resource == CPU { 3 } else { 0 };
    let exponent = suffix_exponent + unit_exponent - fraction.len() as i64;
    let kept = (product.len() as i64 + exponent.min(0)).max(0) as usize;
    let rounding = i64::from(product[kept..].iter().any(|digit| *digit != 0));
    let zeros = std::iter::repeat_n(&0, exponent.clamp(0, 20) as usize);
    product[..kept]
        .iter()
        .chain(zeros)
        .try_fold(0_i64, |sum, digit| {
            sum.checked_mul(10)?.checked_add(i64::from(*digit))
        })
        .and_then(|value| value.checked_add(rounding))
        .ok_or_else(too_large)
}

/// A suffix as powers of two and of ten.
fn suffix_scale(suffix: &str) -> Option<(u32, i64)> {
    Some(match suffix {
        "" => (0, 0),
        "n" => (0, -9),
        "u" => (0, -6),
        "m" => (0, -3),
        "k" => (0, 3),
        "M" => (0, 6),
        "G" => (0, 9),
        "T" => (0, 12),
        "P" => (0, 15),
        "E" => (0, 18),
        "Ki" => (10, 0),
        "Mi" => (20, 0),
        "Gi" => (30, 0),
        "Ti" => (40, 0),
        "Pi" => (50, 0),
        "Ei" => (60, 0),
        _ => (
            0,
            suffix.strip_prefix(['e', 'E'])?.parse::<i32>().ok()?.into(),
        ),
    })
}

/// Writes an amount as the Kubernetes quantity that [`parse_quantity`] reads back exactly.
pub fn format_quantity(resource: &str, amount: i64) -> String {
    if resource == CPU {
        return match amount % 1000 {
            0 => (amount / 1000).to_string(),
            _ => format!("{amount}m"),
        };
    }
    if amount != 0 && is_bytes(resource) {
        for (suffix, shift) in [("Ti", 40), ("Gi", 30), ("Mi", 20), ("Ki", 10)] {
            if amount % (1 << shift) == 0 {
                return format!("{}{suffix}", amount >> shift);
            }
        }
    }
    amount.to_string()
}

pub(crate) fn is_bytes(resource: &str) -> bool {
    resource == MEMORY || resource == EPHEMERAL_STORAGE || resource.starts_with("hugepages-")
}

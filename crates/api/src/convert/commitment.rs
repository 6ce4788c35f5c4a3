//! Savings Plans and Reserved Instances, as the on-demand prices that they cover.

use davit_capacity::{self as capacity, Catalogue, Scope, Usd, region_of};
use jiff::Timestamp;
use jiff::civil::Date;
use jiff::tz::TimeZone;
use kube::ResourceExt;

use crate::error::{FieldError, no_unknown};
use crate::{Commitment, CommitmentSpec, Error, ReservedInstances, SavingsPlan};

/// No commitment is this large, and the sums of such figures stay exact.
const MOST_DOLLARS: f64 = 1e6;

/// What a commitment covers at the catalogue's list prices. `None` once its term has ended.
pub fn commitment(
    stated: &Commitment,
    catalogue: &Catalogue,
    now: Timestamp,
) -> Result<Option<capacity::Commitment>, Error> {
    let converted = convert(stated.name_any(), &stated.spec, catalogue, now);
    converted.map_err(|error| error.of_resource(stated))
}

fn convert(
    name: String,
    spec: &CommitmentSpec,
    catalogue: &Catalogue,
    now: Timestamp,
) -> Result<Option<capacity::Commitment>, FieldError> {
    no_unknown("spec", &spec.unknown)?;
    let (scope, covers, fee) = match (&spec.savings_plan, &spec.reserved_instances) {
        (Some(plan), None) => savings_plan(plan, catalogue)?,
        (None, Some(instances)) => reserved_instances(instances, catalogue)?,
        _ => {
            let problem = "set either savingsPlan or reservedInstances";
            return Err(FieldError::new("spec", problem));
        }
    };
    let end = spec.end.as_deref().map(end).transpose()?;
    Ok(end
        .is_none_or(|end| now < end)
        .then_some(capacity::Commitment {
            name,
            scope,
            covers,
            fee,
        }))
}

fn end(text: &str) -> Result<Timestamp, FieldError> {
    let start_of_day =
        |_| Ok::<_, jiff::Error>(text.parse::<Date>()?.to_zoned(TimeZone::UTC)?.timestamp());
    (text.parse().or_else(start_of_day)).map_err(|_| {
        FieldError::new(
            "spec.end",
            format!("{text:?} is not a date such as 2028-03-01"),
        )
    })
}

fn dollars(field: &str, amount: f64) -> Result<Usd, FieldError> {
    match Usd::from_dollars(amount) {
        usd if usd > Usd(0) && amount < MOST_DOLLARS => Ok(usd),
        _ => Err(FieldError::new(
            field,
            format!("{amount} is not an hourly amount in US dollars"),
        )),
    }
}

/// What it can cover, how much of that, and its fee.
type Terms = (Scope, Usd, Option<Usd>);

fn savings_plan(plan: &SavingsPlan, catalogue: &Catalogue) -> Result<Terms, FieldError> {
    let field = |name: &str| format!("spec.savingsPlan.{name}");
    no_unknown("spec.savingsPlan", &plan.unknown)?;
    let fee = dollars(&field("hourlyCommitment"), plan.hourly_commitment)?;
    let percent = plan.discount_percent;
    // A figure below one is a share that was meant as a percentage.
    if !(1.0..=90.0).contains(&percent) {
        let problem = format!("{percent} is not a percentage from 1 to 90, such as 28");
        return Err(FieldError::new(field("discountPercent"), problem));
    }
    let scope = match &plan.instance_family {
        None => Scope::Any,
        Some(family) if catalogue.types().iter().any(|own| own.family() == family) => {
            Scope::Family(family.clone())
        }
        Some(family) => {
            let problem = format!("{family:?} is not a known family such as m6i");
            return Err(FieldError::new(field("instanceFamily"), problem));
        }
    };
    let covers = Usd::from_dollars(fee.dollars() / (1.0 - percent / 100.0));
    Ok((scope, covers, Some(fee)))
}

fn reserved_instances(
    stated: &ReservedInstances,
    catalogue: &Catalogue,
) -> Result<Terms, FieldError> {
    let field = |name: &str| format!("spec.reservedInstances.{name}");
    no_unknown("spec.reservedInstances", &stated.unknown)?;
    let name = &stated.instance_type;
    let priced = catalogue
        .get(name)
        .and_then(|own| Some((own, own.on_demand?)));
    let (instance, list_price) = priced.ok_or_else(|| {
        let problem = format!("{name:?} is not an instance type with a known price");
        FieldError::new(field("instanceType"), problem)
    })?;
    let count = u64::try_from(stated.count).ok().filter(|count| *count > 0);
    let count = count.ok_or_else(|| FieldError::new(field("count"), "must be at least 1"))?;
    let scope = match &stated.zone {
        Some(zone) if region_of(zone) == zone || zone.contains("-az") => {
            let problem = format!("{zone:?} is not the name of a zone, such as us-east-1a");
            return Err(FieldError::new(field("zone"), problem));
        }
        Some(zone) => Scope::Zone {
            instance_type: name.clone(),
            zone: zone.clone(),
        },
        // AWS applies most reservations for accelerators to their own size alone.
        None if instance.gpus.is_some() || instance.accelerators.is_some() => {
            Scope::Type(name.clone())
        }
        None => Scope::Family(instance.family().to_owned()),
    };
    let price = stated
        .hourly_price
        .map(|each| dollars(&field("hourlyPrice"), each));
    let all = |each: Usd| Usd(each.0.saturating_mul(count));
    Ok((scope, all(list_price), price.transpose()?.map(all)))
}

//! The region's instance types, where they are offered, and at what price.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use davit_capacity::{Catalogue, Disk, InstanceType, Usd};
use davit_cloud::CloudError;

use crate::context::Context;

/// Reads the spot prices, and with `whole` all the rest. Prices are not worth stopping for: without
/// them, the last ones or the built-in estimate rank the types.
pub(super) async fn refresh(context: &Context, whole: bool) -> Result<(), CloudError> {
    let known = context.state().catalogue.clone();
    let (mut types, source) = match &known {
        Some(known) if !whole => (known.types().to_vec(), known.price_source().to_owned()),
        _ => read_types(context, known.as_deref()).await?,
    };
    let mut disk_rates =
        (known.as_ref().map(|known| known.disk_rates().clone())).unwrap_or_default();
    // Without the instances' prices of the region, those of its disks would only be out of step.
    if whole && context.aws.outcome("GetProducts") == Some(Ok(())) {
        match context
            .aws
            .call("GetProducts", |cloud| cloud.disk_prices())
            .await
        {
            Ok(rates) => {
                disk_rates.extend(
                    rates
                        .into_iter()
                        .map(|(kind, rate)| (kind, Disk::hourly_rate(rate))),
                );
            }
            Err(error) => tracing::warn!("{error}; the prices of disks are not up to date"),
        }
    }
    match context
        .aws
        .call("DescribeSpotPriceHistory", |cloud| cloud.spot_prices())
        .await
    {
        Ok(prices) => {
            let mut by_type: BTreeMap<_, BTreeMap<_, _>> = BTreeMap::new();
            for price in prices {
                by_type
                    .entry(price.instance_type)
                    .or_default()
                    .insert(price.zone, Usd::from_dollars(price.usd_per_hour));
            }
            let has_prices = !by_type.is_empty();
            for instance in &mut types {
                instance.spot = by_type.remove(&instance.name).unwrap_or_default();
                // A type without a price has no spot market.
                if has_prices {
                    instance.spot_supported = !instance.spot.is_empty();
                }
            }
        }
        Err(error) => tracing::warn!("{error}; spot prices are not up to date"),
    }
    let catalogue = Catalogue::new(types, source).with_disk_rates(disk_rates);
    let mut state = context.state();
    state.set_catalogue(Arc::new(catalogue));
    state.priced_at = context.now();
    context.signals.report.notify_one();
    Ok(())
}

async fn read_types(
    context: &Context,
    known: Option<&Catalogue>,
) -> Result<(Vec<InstanceType>, String), CloudError> {
    let aws = &context.aws;
    let (types, offerings, prices) = tokio::join!(
        aws.call("DescribeInstanceTypes", |cloud| cloud
            .describe_instance_types()),
        aws.call("DescribeInstanceTypeOfferings", |cloud| cloud
            .describe_offerings()),
        aws.call("GetProducts", |cloud| cloud.on_demand_prices()),
    );
    let mut zones: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
    for offering in offerings? {
        zones
            .entry(offering.instance_type)
            .or_default()
            .insert(offering.zone);
    }
    let mut types = types?;
    for instance in &mut types {
        instance.zones = Some(zones.remove(&instance.name).unwrap_or_default());
        let before = known.and_then(|known| known.get(&instance.name));
        instance.spot = before.map(|before| before.spot.clone()).unwrap_or_default();
    }
    let source = match prices {
        Ok(prices) if !prices.is_empty() => {
            for instance in &mut types {
                instance.on_demand = prices.get(&instance.name).copied().map(Usd::from_dollars);
            }
            let region = context
                .account()
                .map(|account| account.region.clone())
                .unwrap_or_default();
            format!(
                "{} for {region} on {}",
                context.options.price_list,
                context.now().strftime("%Y-%m-%d")
            )
        }
        prices => {
            let embedded = Catalogue::embedded();
            let fallback = known.unwrap_or(&embedded);
            let cause = prices.err().map_or_else(
                || "AWS lists no prices".to_owned(),
                |error| error.to_string(),
            );
            tracing::warn!("{cause}; using {}", fallback.price_source());
            for instance in &mut types {
                instance.on_demand = fallback
                    .get(&instance.name)
                    .and_then(|known| known.on_demand);
            }
            fallback.price_source().to_owned()
        }
    };
    Ok((types, source))
}

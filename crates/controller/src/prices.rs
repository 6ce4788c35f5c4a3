//! `--print-prices`: a region's prices as a file for `davit plan --prices`.

use std::collections::BTreeMap;
use std::error::Error;

use davit_capacity::Disk;
use davit_cloud::Cloud;

/// The on-demand prices, the newest spot prices and those of disks, as CSV. It needs no cluster.
pub(crate) async fn csv(cloud: &impl Cloud, region: &str) -> Result<String, Box<dyn Error>> {
    let (on_demand, spot, disks) = tokio::try_join!(
        cloud.on_demand_prices(),
        cloud.spot_prices(),
        cloud.disk_prices()
    )?;
    if on_demand.is_empty() {
        return Err(format!("AWS lists no on-demand prices for {region}").into());
    }
    let mut rows = BTreeMap::new();
    for (name, price) in on_demand {
        rows.insert((name, "on-demand", ""), price);
    }
    for (kind, rate) in disks.iter().filter(|(kind, _)| Disk::is_volume_type(kind)) {
        rows.insert(
            (format!("ebs.{kind}"), "", ""),
            Disk::hourly_rate(*rate).dollars(),
        );
    }
    for price in spot.iter().filter(|price| price.usd_per_hour > 0.0) {
        let key = (price.instance_type.clone(), "spot", price.zone.as_str());
        rows.insert(key, price.usd_per_hour);
    }
    let mut text = "instance_type,usd_per_hour,capacity_type,zone,region\n".to_owned();
    text.extend(
        rows.into_iter()
            .map(|((name, capacity_type, zone), price)| {
                format!("{name},{price},{capacity_type},{zone},{region}\n")
            }),
    );
    Ok(text)
}

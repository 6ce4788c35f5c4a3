//! What goes wrong in the simulated account of `davit sandbox`.

use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use clap::Args;
use davit_cloud::CapacityType;
use davit_cloud::sim::{Config, Defect, Simulator};
use serde_json::json;

use crate::exit::Failure;

/// EC2 ends a spot instance this long after its warning.
const SPOT_WARNING: Duration = Duration::from_mins(2);
const POLL: Duration = Duration::from_millis(200);

#[derive(Args)]
pub(super) struct Faults {
    /// An instance type that EC2 has none of, in any zone
    #[arg(long, value_name = "TYPE", value_delimiter = ',')]
    sold_out: Vec<String>,

    /// The share of calls to AWS that are throttled
    #[arg(long, value_name = "PERCENT", default_value_t = 0, value_parser = clap::value_parser!(u8).range(..=50))]
    throttle: u8,

    /// Interrupt the first spot node this long after it has joined, with two minutes' warning
    #[arg(long, value_name = "DURATION", value_parser = duration)]
    interrupt_spot_after: Option<Duration>,
}

pub(super) fn duration(text: &str) -> Result<Duration, &'static str> {
    let span = text
        .parse()
        .or_else(|_| format!("{text}s").parse::<jiff::SignedDuration>());
    (span.ok().and_then(|span| Duration::try_from(span).ok()))
        .filter(|time| *time <= Duration::from_hours(24))
        .ok_or("expected a time such as 0s, 45s or 2m, of a day at most")
}

impl Faults {
    /// Sets what must be known before the sandbox starts.
    pub(super) fn configure(&self, cloud: &mut Config) -> Result<(), Failure> {
        if let Some(name) = self
            .sold_out
            .iter()
            .find(|name| cloud.catalogue.get(name).is_none())
        {
            return Err(format!(
                "--sold-out: there is no instance type {name:?}; name one such as m6a.large"
            )
            .into());
        }
        cloud.faults.throttled = f64::from(self.throttle) / 100.0;
        Ok(())
    }

    pub(super) fn inject(&self, cloud: &Arc<Simulator>) {
        for name in &self.sold_out {
            cloud.set_defect(name, Some(Defect::SoldOut));
        }
        if let Some(delay) = self.interrupt_spot_after {
            let cloud = Arc::clone(cloud);
            std::thread::spawn(move || interrupt_first_spot_node(&cloud, delay));
        }
    }
}

fn interrupt_first_spot_node(cloud: &Simulator, delay: Duration) {
    let id = loop {
        let mut machines = cloud.machines().into_iter();
        match machines
            .find(|machine| machine.joined && machine.instance.capacity_type == CapacityType::Spot)
        {
            Some(machine) => break machine.instance.id,
            None => sleep(POLL),
        }
    };
    sleep(delay);
    tracing::info!("sandbox: EC2 takes the spot instance {id} back in two minutes.");
    let warning = json!({
        "source": "aws.ec2",
        "detail-type": "EC2 Spot Instance Interruption Warning",
        "detail": {"instance-id": id},
    });
    cloud.send_message(warning.to_string());
    sleep(SPOT_WARNING);
    cloud.interrupt(&id);
}

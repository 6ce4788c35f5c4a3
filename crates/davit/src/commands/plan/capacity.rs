//! The flags with which `apply` and `sync` plan and launch nodes.

use clap::{ArgGroup, Args};
use davit_capacity::Usd;
use davit_deploy::Project;
use davit_deploy::provision::{CapacityOptions, Provisioner};

#[derive(Args)]
#[command(group = ArgGroup::new("plans").args(["provision", "require_fit"]).multiple(true))]
pub(crate) struct CapacityFlags {
    /// Launch the nodes that the releases need, before the first release, and exit 1 if one does not come. Implies --require-fit. This spends money
    #[arg(long)]
    provision: bool,

    /// Change nothing, and exit 4, unless the plan says that the releases fit
    #[arg(long)]
    require_fit: bool,

    /// With --provision or --require-fit: change nothing, and exit 4, if the new nodes cost more US dollars an hour than this
    #[arg(long, value_name = "USD", requires = "plans", value_parser = dollars)]
    max_hourly_cost: Option<Usd>,
}

impl CapacityFlags {
    pub(crate) fn provisioner<'a>(&self, project: &'a Project) -> Provisioner<'a> {
        let program = std::env::current_exe().ok();
        let options = CapacityOptions {
            provision: self.provision,
            require_fit: self.require_fit,
            max_hourly_cost: self.max_hourly_cost,
            program_folder: program.and_then(|path| Some(path.parent()?.to_owned())),
        };
        Provisioner::new(project, options)
    }
}

fn dollars(text: &str) -> Result<Usd, &'static str> {
    let amount = text
        .parse::<f64>()
        .ok()
        .filter(|amount| amount.is_finite() && *amount >= 0.0);
    amount
        .map(Usd::from_dollars)
        .ok_or("expected an amount such as 12.50")
}

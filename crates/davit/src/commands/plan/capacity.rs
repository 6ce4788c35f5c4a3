//! The flags with which `apply` and `sync` plan and launch nodes.

use std::path::PathBuf;

use clap::{ArgGroup, Args, ValueEnum};
use davit_capacity::{Scoring, Usd};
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

    /// A table that says which pods an operator makes for its resources, as for `plan`. Repeatable
    #[arg(long, value_name = "FILE", requires = "plans")]
    operators: Vec<PathBuf>,

    /// How the cluster's kube-scheduler scores nodes, as for `plan`
    #[arg(long, value_name = "STRATEGY", requires = "plans", ignore_case = true)]
    scoring: Option<ScoringFlag>,
}

/// The strategies of kube-scheduler's `NodeResourcesFit`, spelt as in its configuration.
#[derive(Clone, Copy, Default, ValueEnum)]
#[value(rename_all = "PascalCase")]
pub(crate) enum ScoringFlag {
    /// Prefers the emptiest node, which is kube-scheduler's default
    #[default]
    #[value(alias = "least-allocated")]
    LeastAllocated,
    /// Prefers the fullest node that has room
    #[value(alias = "most-allocated")]
    MostAllocated,
}

impl From<ScoringFlag> for Scoring {
    fn from(flag: ScoringFlag) -> Self {
        match flag {
            ScoringFlag::LeastAllocated => Self::LeastAllocated,
            ScoringFlag::MostAllocated => Self::MostAllocated,
        }
    }
}

impl CapacityFlags {
    pub(crate) fn provisioner<'a>(&self, project: &'a Project) -> Provisioner<'a> {
        let program = std::env::current_exe().ok();
        let options = CapacityOptions {
            provision: self.provision,
            require_fit: self.require_fit,
            max_hourly_cost: self.max_hourly_cost,
            operators: self.operators.clone(),
            scoring: self.scoring.unwrap_or_default().into(),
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

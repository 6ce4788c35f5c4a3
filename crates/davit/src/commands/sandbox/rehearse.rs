//! `davit sandbox`

use std::ffi::OsString;
use std::io::{IsTerminal, stderr, stdin, stdout};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use clap::Args;
use davit_cloud::sim;
use davit_deploy::{Error, plan};
use davit_exec::{Stop, signals};
use davit_helmfile::Position;
use davit_sandbox::{Options, Sandbox};
use serde_json::Value;

use super::faults::{Faults, duration};
use crate::cli::Globals;
use crate::exit::{Exit, Failure, Outcome};
use crate::ui;

const CHECK_INTERVAL: Duration = Duration::from_millis(100);
/// The sandbox is ready once its MachinePools are, unless machines take longer than this.
const LONGEST_AWAITED_BOOT: Duration = Duration::from_mins(1);

#[derive(Args)]
pub(crate) struct Flags {
    /// Nodes that are there from the start, each with 8 CPUs and 32 GiB
    #[arg(long, value_name = "N", default_value_t = 0, value_parser = clap::value_parser!(u16).range(..=5000))]
    nodes: u16,

    /// How long a launched node takes to be Ready
    #[arg(long, value_name = "DURATION", default_value = "5s", value_parser = duration)]
    boot_time: Duration,

    /// A file or folder of NodePools, machine pools and EC2NodeClasses to start with
    #[arg(long, value_name = "PATH")]
    capacity: Vec<PathBuf>,

    /// The JSON output of `aws ec2 describe-subnets`; `-` is standard input [default: three roomy subnets that match any selector]
    #[arg(long, value_name = "FILE")]
    subnets: Option<PathBuf>,

    /// Also give the sandbox's kube context this name, for a helmfile that sets `kubeContext`
    #[arg(long, value_name = "NAME")]
    context: Vec<String>,

    /// Run no node controller and install no CRD, to try an autoscaler of your own
    #[arg(long, conflicts_with_all = ["capacity", "boot_time", "Faults"])]
    no_controller: bool,

    #[command(flatten)]
    faults: Faults,

    /// What to run with KUBECONFIG set; its exit code is the sandbox's [default: stay up until interrupted]
    #[arg(last = true, value_name = "COMMAND")]
    command: Vec<OsString>,
}

impl Flags {
    pub(super) fn run(self, globals: &Globals) -> Outcome {
        globals.refuse_shared_stdin(self.capacity.iter().chain(&self.subnets))?;
        let mut cloud = sim::Config {
            boot_time: self.boot_time,
            ..sim::Config::default()
        };
        if let Some(path) = &self.subnets {
            use_subnets(&mut cloud, path)?;
        }
        self.faults.configure(&mut cloud)?;
        let capacity = Error::collect(self.capacity.iter().map(|path| plan::read_objects(path)))?;

        let (stop, interrupt) = (Stop::new(), Arc::new(OnceLock::new()));
        let options = Options {
            nodes: self.nodes.into(),
            cloud,
            controller: !self.no_controller,
            contexts: self.context,
            stop: stop.clone(),
            ..Options::default()
        };
        let heard = Arc::clone(&interrupt);
        let _listener = signals::on_interrupt(move |signal| {
            heard.get_or_init(|| signal);
            stop.terminate();
        })?;
        let started = start(options, &self.faults, capacity.concat());
        if let Some(signal) = interrupt.get() {
            return Ok(Exit::Code(signal.exit_code()));
        }
        let sandbox = started?;
        tracing::info!(
            "sandbox: ready. The control plane is real; machines are simulated, and no container runs."
        );

        if let Some((program, args)) = self.command.split_first() {
            let on_terminal =
                stdin().is_terminal() || stdout().is_terminal() || stderr().is_terminal();
            return Ok(Exit::Code(sandbox.run(program, args, on_terminal)?));
        }
        let quoted = sandbox
            .kubeconfig()
            .to_string_lossy()
            .replace('\'', r"'\''");
        ui::print(format!("export KUBECONFIG='{quoted}'\n"))?;
        tracing::info!("sandbox: press Ctrl-C to end it.");
        while interrupt.get().is_none() {
            sandbox.check()?;
            std::thread::sleep(CHECK_INTERVAL);
        }
        Ok(Exit::Success)
    }
}

fn use_subnets(cloud: &mut sim::Config, path: &Path) -> Result<(), Failure> {
    cloud.subnets = plan::read_subnets(path)?;
    cloud.subnets_match_any_selector = false;
    if let Some(first) = cloud.subnets.first() {
        cloud.identity.region = region_of(&first.zone).into();
    }
    Ok(())
}

/// A region's name ends with the first number in that of its zone.
fn region_of(zone: &str) -> &str {
    let from_number = zone.trim_start_matches(|c: char| !c.is_ascii_digit());
    let after_number = from_number.trim_start_matches(|c: char| c.is_ascii_digit());
    &zone[..zone.len() - after_number.len()]
}

fn start(
    options: Options,
    faults: &Faults,
    mut capacity: Vec<(Position, Value)>,
) -> Result<Sandbox, Failure> {
    let boots_soon = options.cloud.boot_time <= LONGEST_AWAITED_BOOT;
    let has_controller = options.controller;
    let sandbox = Sandbox::start(options)?;
    if !has_controller {
        return Ok(sandbox);
    }
    faults.inject(sandbox.cloud());
    // A pool that comes before its class would be judged without it.
    capacity.sort_by_key(|(_, object)| {
        (
            object["kind"] != "EC2NodeClass",
            object["kind"] == "DavitMachinePool",
        )
    });
    for (position, object) in capacity {
        sandbox
            .apply(&[object])
            .map_err(|cause| Error::at(&position, cause.to_string()))?;
    }
    let mut causes = sandbox.unready_pools()?;
    if boots_soon {
        causes.extend(sandbox.short_pools()?);
    }
    for cause in causes {
        tracing::warn!("sandbox: {cause}");
    }
    Ok(sandbox)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_region_follows_from_any_kind_of_zone() {
        let zones = ["eu-west-3a", "us-gov-east-1b", "us-west-2-lax-1a"];
        assert_eq!(
            zones.map(region_of),
            ["eu-west-3", "us-gov-east-1", "us-west-2"]
        );
    }

    #[test]
    fn a_boot_time_is_a_go_duration_or_seconds() {
        for (text, millis) in [
            ("0", 0),
            ("0s", 0),
            ("20", 20_000),
            ("1m30s", 90_000),
            ("1.5s", 1500),
            ("500ms", 500),
        ] {
            assert_eq!(duration(text), Ok(Duration::from_millis(millis)), "{text}");
        }
        for text in ["", "-1s", "soon", "25h"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}

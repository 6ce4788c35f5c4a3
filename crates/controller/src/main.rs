//! `davit-controller`: the node controller, on the AWS SDK.

mod check;
mod connection;
mod flags;
mod manual;
mod prices;

use std::error::Error;
use std::io::{IsTerminal, Write, stderr, stdout};
use std::process::ExitCode;
use std::sync::Arc;

use aws_config::Region;
use clap::Parser;
use davit_controller::Aws;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::prelude::*;

use connection::Connection;
use flags::{Flags, LogFormat};

type Failure = Box<dyn Error>;

#[tokio::main]
async fn main() -> ExitCode {
    let flags = Flags::parse();
    start_logging(&flags);
    let Err(failure) = run(&flags).await else {
        return ExitCode::SUCCESS;
    };
    match flags.log_format {
        LogFormat::Text => drop(writeln!(stderr(), "error: {failure}")),
        LogFormat::Json => tracing::error!("{failure}"),
    }
    ExitCode::FAILURE
}

async fn run(flags: &Flags) -> Result<(), Failure> {
    if let Some(share) = &flags.write_manual {
        return Ok(manual::write(share)?);
    }
    if flags.print_prices {
        let (cloud, region) = aws(flags.region.clone()).await?;
        let csv = prices::csv(&cloud, &region).await?;
        return Ok(stdout().write_all(csv.as_bytes())?);
    }
    let stop = stop_on_signals()?;
    let connection = Connection::open(
        flags.kubeconfig.as_deref(),
        flags.kube_context.as_deref(),
        flags.only_run.is_some(),
    )?;
    if flags.surge_only {
        let options = flags.options(String::new());
        return Ok(davit_nodes::run_surge_only(connection.client, options, stop).await?);
    }
    let eks = connection.eks;
    let name = (flags.cluster_name.clone().or(eks.name))
        .ok_or("cannot tell the EKS cluster's name: set --cluster-name or DAVIT_CLUSTER_NAME")?;

    // The cluster's own region counts for more than the shell's default one.
    let (cloud, _) = aws(flags.region.clone().or(eks.region)).await?;

    let mut options = flags.options(name);
    options.api_server = Some(connection.client.server().to_owned());
    if flags.check {
        let checking = davit_nodes::check::run(connection.client, Arc::new(cloud), options);
        let report = stop.run_until_cancelled(Box::pin(checking)).await;
        return check::print(&report.ok_or("the check was interrupted")?, flags.output);
    }
    Ok(davit_nodes::run(connection.client, Arc::new(cloud), options, stop).await?)
}

/// The clients for this region or else the AWS SDK's, with the region's name.
async fn aws(region: Option<String>) -> Result<(Aws, String), Failure> {
    let mut loader = aws_config::from_env();
    if let Some(region) = region {
        loader = loader.region(Region::new(region));
    }
    let config = loader.load().await;
    let found = Aws::new(&config).zip(config.region().map(ToString::to_string));
    Ok(found.ok_or("cannot tell the AWS region: set --region or AWS_REGION")?)
}

fn stop_on_signals() -> std::io::Result<CancellationToken> {
    let stop = CancellationToken::new();
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let (mut signals, stop) = (signal(kind)?, stop.clone());
        tokio::spawn(async move {
            signals.recv().await;
            stop.cancel();
        });
    }
    Ok(stop)
}

/// Libraries stay at warnings, since their debug lines can hold requests and credentials.
fn start_logging(flags: &Flags) {
    let filter = Targets::new()
        .with_default(flags.log_level.min(LevelFilter::WARN))
        .with_target("davit", flags.log_level);
    let lines = tracing_subscriber::fmt::layer()
        .with_writer(stderr)
        .with_target(false);
    let lines = match flags.log_format {
        LogFormat::Text => lines.with_ansi(stderr().is_terminal()).boxed(),
        LogFormat::Json => lines.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry()
        .with(lines)
        .with(filter)
        .init();
}

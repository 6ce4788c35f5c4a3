//! Renders a chart like `helm template`, without the rest of davit.
//!
//! ```text
//! template NAME CHART [--namespace NS] [--values FILE] [--set K=V] [--kube-version V] [--include-crds] [--helm VERSION]
//! ```

use std::error::Error;
use std::io::Write;
use std::path::Path;
use std::process::ExitCode;

use davit_chart::values::{self, Overrides, SetKind};
use davit_chart::{Capabilities, Helm, Loader, OutputOptions, Release, RenderOptions};
use davit_gocompat::text;

fn main() -> ExitCode {
    let printed = render(std::env::args().skip(1))
        .and_then(|text| Ok(std::io::stdout().write_all(text.as_bytes())?));
    if let Err(error) = printed {
        let _ = writeln!(std::io::stderr(), "error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn render(mut args: impl Iterator<Item = String>) -> Result<String, Box<dyn Error>> {
    let (name, chart) = args
        .next()
        .zip(args.next())
        .ok_or("usage: template NAME CHART [FLAGS]")?;
    let mut release = Release::install(name, "default");
    let (mut helm, mut kube_version) = (Helm::default(), None);
    let (mut files, mut overrides, mut output) =
        (Vec::new(), Overrides::default(), OutputOptions::default());
    while let Some(flag) = args.next() {
        let mut value = || args.next().ok_or_else(|| format!("{flag} needs a value"));
        match flag.as_str() {
            "--namespace" => release.namespace = value()?,
            "--values" => files.push(value()?),
            "--set" => overrides.sets.push((SetKind::Typed, value()?)),
            "--kube-version" => kube_version = Some(value()?),
            "--include-crds" => output.include_crds = true,
            "--helm" => helm = Helm::parse(&value()?)?,
            _ => return Err(format!("unknown flag {flag}").into()),
        }
    }
    for file in files {
        let parsed = values::parse(&text::read(&file)?, &helm);
        overrides
            .files
            .push(parsed.map_err(|error| format!("{file}: {error}"))?);
    }
    let values = overrides.merge(&|path| text::read(path).map_err(|error| error.to_string()))?;
    let capabilities = Capabilities::offline(&helm, kube_version.as_deref(), &[])?;
    let chart = Loader::new().load(Path::new(&chart))?;
    let rendered = chart.render(&values, &RenderOptions::new(&helm, &release, &capabilities))?;
    Ok(rendered.template_output(&output)?)
}

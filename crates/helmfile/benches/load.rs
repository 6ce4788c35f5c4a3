//! The time of loading a project and reading the values of all its releases.
//!
//! `cargo bench -p davit-helmfile` grows two generated projects tenfold twice; the time for each
//! release should stay flat. `-- FOLDER ENVIRONMENT` measures a real project instead.
#![allow(clippy::print_stdout, reason = "a benchmark prints its figures")]

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use davit_gocompat::Data;
use davit_helmfile::{Command, Host, HostError, LoadOptions, Loader};

type Outcome<T = ()> = Result<T, Box<dyn Error>>;

struct PlainFilesOnly;

const REFUSAL: &str = "the benchmark reads plain files only";

impl Host for PlainFilesOnly {
    fn run(&self, _: Command<'_>) -> Result<Vec<u8>, HostError> {
        Err(REFUSAL.into())
    }

    fn decrypt(&self, _: &Path) -> Result<Vec<u8>, HostError> {
        Err(REFUSAL.into())
    }

    fn decrypt_inline(&self, _: &str) -> Result<Vec<u8>, HostError> {
        Err(REFUSAL.into())
    }

    fn resolve_refs(&self, _: &Data, _: &Path) -> Result<Data, HostError> {
        Err(REFUSAL.into())
    }

    fn fetch(&self, _: &str) -> Result<PathBuf, HostError> {
        Err(REFUSAL.into())
    }
}

fn main() -> Outcome {
    let args: Vec<_> = std::env::args()
        .skip(1)
        .filter(|arg| arg != "--bench")
        .collect();
    if let [folder, environment] = &args[..] {
        return measure(folder, Path::new(folder), environment);
    }
    for count in [100, 1000, 10_000] {
        let folder = tempfile::tempdir()?;
        write_sub_helmfiles(folder.path(), count)?;
        measure(
            "one sub-helmfile for each release",
            folder.path(),
            "default",
        )?;
        let folder = tempfile::tempdir()?;
        write_ranged_template(folder.path(), count)?;
        measure(
            "one template over the state values",
            folder.path(),
            "default",
        )?;
    }
    Ok(())
}

fn write_sub_helmfiles(folder: &Path, count: usize) -> Outcome {
    fs_err::write(
        folder.join("helmfile.yaml"),
        "helmfiles: [sub-*.yaml.gotmpl]",
    )?;
    for index in 0..count {
        let state =
            format!("releases: [{{name: {{{{ \"r{index}\" }}}}, chart: ./c, values: [{{a: 1}}]}}]");
        fs_err::write(folder.join(format!("sub-{index}.yaml.gotmpl")), state)?;
    }
    Ok(())
}

fn write_ranged_template(folder: &Path, count: usize) -> Outcome {
    let apps: String = (0..count)
        .map(|index| format!("  r{index}: {{a: 1, b: 2, c: 3}}\n"))
        .collect();
    let state = "values: [apps.yaml]\n---\nreleases:\n{{- range $name, $_ := .Values.apps }}\n\
                 - {name: {{ $name }}, chart: ./c, values: [v.yaml.gotmpl]}\n{{- end }}\n";
    fs_err::write(folder.join("apps.yaml"), format!("apps:\n{apps}"))?;
    fs_err::write(folder.join("helmfile.yaml.gotmpl"), state)?;
    fs_err::write(
        folder.join("v.yaml.gotmpl"),
        "a: {{ (index .Values.apps .Release.Name).a }}",
    )?;
    Ok(())
}

fn measure(title: &str, folder: &Path, environment: &str) -> Outcome {
    let options = LoadOptions {
        base_dir: folder.canonicalize()?,
        environment: Some(environment.to_owned()),
        env: std::env::vars().collect(),
        ..LoadOptions::default()
    };
    let start = Instant::now();
    let states = Loader::new(options, Arc::new(PlainFilesOnly))?.load_all()?;
    let loaded = Instant::now();
    let mut releases = 0;
    for state in &states {
        for release in state
            .selected()
            .into_iter()
            .filter(|release| release.installed)
        {
            state.values(release)?;
            releases += 1;
        }
    }
    let (load, values) = (loaded - start, Instant::now() - loaded);
    let each = (load + values) / releases.max(1);
    println!(
        "{title}: {releases} releases, state {load:.1?}, values {values:.1?}, {each:.0?} each"
    );
    Ok(())
}

//! A helmfile with one chart in a scratch folder, and the steps of `davit template` on it.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use davit_chart::values::{self, Overrides, SetKind};
use davit_chart::{Capabilities, Helm, Release, RenderOptions};
use davit_gocompat::Data;
use davit_helmfile::{Command, Host, HostError, LoadOptions, Loader, NeedsPolicy};
use tempfile::TempDir;

use crate::Outcome;

const STATE: &str = "helmfile.yaml.gotmpl";

pub(crate) struct Project(TempDir);

impl Project {
    /// One release of an empty chart in `c`, with the values of `v.yaml`.
    pub(crate) fn new() -> Outcome<Self> {
        Self(tempfile::tempdir()?)
            .state("releases: [{name: r, chart: c, values: [v.yaml]}]")?
            .values("")?
            .chart("c", "c", "")
    }

    pub(crate) fn path(&self) -> &Path {
        self.0.path()
    }

    pub(crate) fn file(self, name: &str, text: impl AsRef<[u8]>) -> Outcome<Self> {
        let path = self.path().join(name);
        fs_err::create_dir_all(path.parent().unwrap_or(&path))?;
        fs_err::write(path, text)?;
        Ok(self)
    }

    /// `count` files, whose names and text have each `@` replaced by their number.
    pub(crate) fn files(self, count: usize, name: &str, text: &str) -> Outcome<Self> {
        (0..count).try_fold(self, |project, index| {
            project.file(&numbered(name, index), numbered(text, index))
        })
    }

    pub(crate) fn state(self, text: impl AsRef<[u8]>) -> Outcome<Self> {
        self.file(STATE, text)
    }

    pub(crate) fn values(self, text: impl AsRef<[u8]>) -> Outcome<Self> {
        self.file("v.yaml", text)
    }

    pub(crate) fn template(self, text: impl AsRef<[u8]>) -> Outcome<Self> {
        self.file("c/templates/a.yaml", text)
    }

    pub(crate) fn chart(self, folder: &str, name: &str, more: &str) -> Outcome<Self> {
        let text = format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n{more}");
        self.file(&format!("{folder}/Chart.yaml"), text)
    }

    /// One release with a `set` entry of this name.
    pub(crate) fn set(self, name: &str) -> Outcome<Self> {
        self.state(format!(
            "releases: [{{name: r, chart: c, set: [{{name: '{name}', value: x}}]}}]"
        ))
    }
}

/// Replaces `@+` by the next number, and `@` by this one.
fn numbered(text: &str, index: usize) -> String {
    text.replace("@+", &(index + 1).to_string())
        .replace('@', &index.to_string())
}

/// `count` numbered copies of a text.
pub(crate) fn each(count: usize, text: &str) -> String {
    (0..count).map(|index| numbered(text, index)).collect()
}

pub(crate) fn render(folder: &Path) -> Outcome {
    let options = LoadOptions {
        base_dir: folder.canonicalize()?,
        needs: NeedsPolicy::Unchecked,
        ..LoadOptions::default()
    };
    let states = Loader::new(options, Arc::new(PlainFilesOnly))?.load_all()?;
    let chart = davit_chart::Loader::new().load(&folder.join("c"))?;
    let helm = Helm::default();
    let capabilities = Capabilities::offline(&helm, None, &[])?;
    for state in &states {
        for release in state.selected() {
            let given = state.values(release)?;
            let files = given
                .layers
                .iter()
                .map(|layer| values::parse(&layer.text, &helm));
            let overrides = Overrides {
                files: files.collect::<Result<_, _>>()?,
                sets: given
                    .set
                    .into_iter()
                    .map(|entry| (SetKind::Typed, entry.argument))
                    .collect(),
            };
            let values = overrides.merge(&|_| Err(REFUSAL.into()))?;
            let release = Release::install(&release.id.name, "default");
            let options = RenderOptions::new(&helm, &release, &capabilities);
            std::hint::black_box(chart.render(&values, &options)?.manifest());
        }
    }
    Ok(())
}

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

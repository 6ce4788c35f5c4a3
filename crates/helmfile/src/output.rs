//! The paths that `template`, `fetch` and `write-values` write to.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use davit_gocompat::template::Value;

use crate::template::{Renderer, data};
use crate::{Error, Release, State, paths};

const MANIFESTS: &str =
    "{{ .OutputDir }}/{{ .State.BaseName }}-{{ .State.AbsPathSHA1 }}-{{ .Release.Name }}";
const CHART: &str = "{{ .OutputDir }}/{{ .Release.Namespace }}/{{ .Release.KubeContext }}\
    /{{ .Release.Name }}/{{ .ChartName }}/{{ or .Release.Version \"latest\" }}";
const VALUES: &str = "{{ .State.BaseName }}-{{ .State.AbsPathSHA1 }}/{{ .Release.Name }}.yaml";

/// A path that a command writes to. A missing template means helmfile's default.
#[derive(Clone, Copy, Debug)]
pub enum OutputPath<'a> {
    /// The folder for `template`.
    Manifests {
        /// `--output-dir`.
        dir: &'a str,
        /// `--output-dir-template`.
        template: Option<&'a str>,
    },
    /// The folder for `fetch`.
    Chart {
        /// `--output-dir`.
        dir: &'a str,
        /// `--output-dir-template`.
        template: Option<&'a str>,
    },
    /// The file for `write-values`.
    Values {
        /// `--output-file-template`.
        template: Option<&'a str>,
    },
}

impl State {
    /// The absolute path to write to for a release. As in helmfile, a relative one starts from
    /// the state's folder, or from the caller's if the state is one of several in a folder.
    pub fn output_path(&self, release: &Release, path: OutputPath<'_>) -> Result<PathBuf, Error> {
        let (dir, template, default, flag) = match path {
            OutputPath::Manifests { dir, template } => {
                (dir, template, MANIFESTS, "--output-dir-template")
            }
            OutputPath::Chart { dir, template } => (dir, template, CHART, "--output-dir-template"),
            OutputPath::Values { template } => ("", template, VALUES, "--output-file-template"),
        };
        let template = template.filter(|text| !text.is_empty()).unwrap_or(default);
        let inner = &self.inner;
        let dot = data::structure(
            "struct",
            [
                ("OutputDir", dir.into()),
                ("ChartName", self.chart_name(release).into()),
                ("State", self.path_data()),
                ("Release", data::whole(self.spec_of(release))),
                (
                    "Environment",
                    data::environment(&inner.environment, &inner.environment.values),
                ),
            ],
        );
        let rendered = inner.cx.run(|scope| {
            let renderer = Renderer::new(scope, &self.folder, &self.folder);
            renderer
                .text(template, &dot, None)
                .map_err(|error| error.note(format!("in {flag}")))
        })?;
        Ok(paths::join(&inner.work_dir, rendered))
    }

    fn chart_name(&self, release: &Release) -> String {
        let name = &release.chart.name;
        let local = paths::join(&self.folder, name);
        let is_oci = |repository: &str| {
            self.repositories
                .iter()
                .any(|r| r.oci && r.name == repository)
        };
        match name.split_once('/') {
            _ if local.is_dir() => local.file_name().unwrap_or_default().display().to_string(),
            Some(("oci:", rest)) => {
                let last = rest.rsplit('/').next().unwrap_or(rest);
                last.split([':', '@']).next().unwrap_or(last).to_owned()
            }
            Some((repository, rest)) if is_oci(repository) => rest.to_owned(),
            _ => name.clone(),
        }
    }

    fn path_data(&self) -> Value {
        let hash = digest(&SHA1_FOR_LEGACY_USE_ONLY, self.path.as_os_str().as_bytes());
        let hash = data_encoding::HEXLOWER.encode(&hash.as_ref()[..4]);
        let text = |path: &std::path::Path| Value::from(path.display().to_string());
        data::structure(
            "state.state",
            [
                ("BaseName", text(&self.inner.known_as.with_extension(""))),
                ("Path", text(&self.inner.known_as)),
                ("AbsPath", text(&self.path)),
                ("AbsPathSHA1", hash.into()),
            ],
        )
    }
}

//! Renders through `helm template`.

use std::path::Path;

use davit_exec::{Command, Helm, HelmFailure};
use davit_gocompat::bytes;
use davit_gocompat::yaml::{self, Dialect};

use super::{Failed, Hook, Job, Rendered};
use crate::ErrorKind;

const MARKER: &str = "---\n# Source: ";

impl Job<'_> {
    /// What helm would store.
    pub(super) fn stored_by_helm(&self) -> Result<Rendered, Failed> {
        let printed = self.ask_helm(|command| command.arg("--include-crds"), false)?;
        Ok(sort_documents(&printed))
    }

    pub(super) fn printed_by_helm(&self) -> Result<String, Failed> {
        self.ask_helm(|command| command, true)
    }

    pub(super) fn write_by_helm(&self, folder: &Path) -> Result<(), Failed> {
        self.ask_helm(|command| command.arg("--output-dir").arg(folder), true)
            .map(drop)
    }

    /// Extra arguments that only `helm upgrade` takes are passed on only if `all_extras`.
    fn ask_helm(
        &self,
        finish: impl FnOnce(Command) -> Command,
        all_extras: bool,
    ) -> Result<String, Failed> {
        let (shape, release) = (&self.shape, self.release);
        let mut flags = vec![format!("--namespace={}", self.prepared.namespace)];
        flags.extend(
            release
                .kube_context
                .iter()
                .map(|context| format!("--kube-context={context}")),
        );
        let switches = [
            ("--include-crds", shape.output.include_crds),
            ("--no-hooks", shape.output.no_hooks),
            ("--skip-tests", shape.output.skip_tests),
            ("--is-upgrade", self.target.upgrade_to.is_some()),
            ("--validate", self.validate),
        ];
        flags.extend(
            switches
                .into_iter()
                .filter(|(_, on)| *on)
                .map(|(flag, _)| flag.to_owned()),
        );
        flags.extend(
            shape
                .output
                .show_only
                .iter()
                .map(|pattern| format!("--show-only={pattern}")),
        );
        if let Some(cluster) = self.target.cluster {
            // helm 3 looks objects up with this flag, but still assumes its own capabilities.
            let (version, capabilities) = cluster.capabilities()?;
            flags.extend([
                "--dry-run=server".to_owned(),
                "--disable-openapi-validation".to_owned(),
                format!("--kube-version={version}"),
            ]);
            flags.extend(
                capabilities
                    .api_versions
                    .chunks(100)
                    .map(|names| format!("--api-versions={}", names.join(","))),
            );
        } else {
            flags.extend(
                shape
                    .kube_version
                    .iter()
                    .map(|version| format!("--kube-version={version}")),
            );
            flags.extend(
                shape
                    .api_versions
                    .iter()
                    .map(|version| format!("--api-versions={version}")),
            );
        }
        let extras = self
            .prepared
            .extra
            .others
            .iter()
            .filter(|flag| all_extras || !flag.is_neutral());
        flags.extend(extras.map(|flag| flag.word()));
        let command = self
            .renderer
            .helms
            .of(self.state)
            .command()
            .arg("template")
            .args(flags)
            .env("GOGC", "400");
        let command = finish(
            self.renderer
                .with_inputs(command, self.state, self.prepared)?,
        );
        match Helm::run(command.args(["--", &release.id.name]).arg(self.chart)) {
            Ok(output) => Ok(bytes::to_text(&output.stdout).into_owned()),
            Err(cause) => Err(Failed {
                read_cluster: cause.failure == HelmFailure::UnknownKind,
                error: self.error(&cause).with_kind(ErrorKind::of(&cause)),
            }),
        }
    }
}

/// Takes apart what `helm template --include-crds` prints.
fn sort_documents(printed: &str) -> Rendered {
    let mut rendered = Rendered {
        read_cluster: true,
        ..Rendered::default()
    };
    let mut pieces = printed.split(MARKER);
    // A post-renderer may have dropped the comments.
    rendered.manifest.extend(pieces.next());
    for piece in pieces {
        let (path, text) = piece.split_once('\n').unwrap_or((piece, ""));
        if path.contains("/crds/") && !path.contains("/templates/") {
            rendered.crds.push(text.to_owned());
        } else if is_hook(text) {
            let manifest = text.strip_suffix('\n').unwrap_or(text).to_owned();
            rendered.hooks.push(Hook {
                path: path.to_owned(),
                manifest,
            });
        } else {
            rendered.manifest.extend([MARKER, piece]);
        }
    }
    rendered
}

fn is_hook(document: &str) -> bool {
    const HOOK: &str = "helm.sh/hook";
    let outline = || yaml::parse_outline(document, Dialect::Kubernetes, 3).unwrap_or_default();
    document.contains(HOOK) && outline().at(["metadata", "annotations", HOOK]).is_some()
}

//! `davit init`: which of the programs that davit can use are there.

use clap::Args;
use davit_deploy::sources::side_by_side;
use davit_exec::{Command, Helm};

use crate::cli::Globals;
use crate::exit::{Exit, Outcome};
use crate::ui;

#[derive(Args)]
pub(crate) struct Init {
    /// Do not ask before installing; this command installs nothing
    #[arg(long, hide = true)]
    force: bool,
}

/// A program that only some projects need.
struct Optional<'a> {
    name: &'a str,
    program: &'a str,
    version_args: &'a [&'a str],
    used_for: &'a str,
}

impl Init {
    pub(super) fn run(self, globals: &Globals) -> Outcome {
        if self.force {
            tracing::warn!(
                "--force has no effect: davit needs no helm plugin, and installs nothing"
            );
        }
        let settings = globals.settings("init")?;
        let named = |flag: &Option<String>, variable: &str, usual: &str| {
            flag.as_deref()
                .or(settings.variable(variable))
                .unwrap_or(usual)
                .to_owned()
        };
        let helm = Helm::new(
            named(&settings.load.helm_binary, "HELMFILE_HELM_BINARY", "helm"),
            Vec::new(),
        );
        helm.prefetch_version();
        let kustomize = named(
            &settings.load.kustomize_binary,
            "HELMFILE_KUSTOMIZE_BINARY",
            "kustomize",
        );
        let (sops, vals) = (
            named(&None, "HELM_SECRETS_SOPS_PATH", "sops"),
            named(&None, "HELM_SECRETS_VALS_PATH", "vals"),
        );
        let optional = [
            (
                "sops",
                &*sops,
                &["--version"][..],
                "`secrets:` files and ref+sops",
            ),
            (
                "vals",
                &vals,
                &["version"],
                "references such as ref+vault and ref+awssecrets",
            ),
            (
                "kustomize",
                &kustomize,
                &["version"],
                "kustomizations and patches",
            ),
            (
                "git",
                "git",
                &["--version"],
                "charts and files in git repositories",
            ),
        ];
        let optional = optional.map(|(name, program, version_args, used_for)| Optional {
            name,
            program,
            version_args,
            used_for,
        });
        let rows = side_by_side(&optional, 0, Optional::row);

        let helm = helm.version();
        ui::print(row(
            "helm",
            helm.as_ref().map_or("missing", |helm| {
                helm.version.split('+').next().unwrap_or_default()
            }),
            "every install, upgrade and uninstall",
        ))?;
        ui::print(rows.concat())?;
        helm?;
        tracing::info!("davit is ready. It needs no helm plugin.");
        Ok(Exit::Success)
    }
}

impl Optional<'_> {
    fn row(&self) -> String {
        // sops would ask its makers for the newest version.
        let command = Command::new(self.program).env("SOPS_DISABLE_VERSION_CHECK", "1");
        match command.args(self.version_args).run() {
            Ok(output) => {
                let text = output.into_text();
                let is_version = |word: &&str| {
                    word.trim_start_matches('v')
                        .starts_with(|c: char| c.is_ascii_digit())
                };
                row(
                    self.name,
                    text.split_whitespace()
                        .find(is_version)
                        .unwrap_or("present"),
                    self.used_for,
                )
            }
            Err(cause) => row(
                self.name,
                "missing",
                &format!("{} only: {cause}", self.used_for),
            ),
        }
    }
}

fn row(name: &str, version: &str, used_for: &str) -> String {
    ui::inert(&format!("{name:<10} {version:<9} for {used_for}\n")).into_owned()
}

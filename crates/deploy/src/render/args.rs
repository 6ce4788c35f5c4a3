//! Extra arguments for helm, from `--args` and `helmDefaults`.

use davit_chart::OutputOptions;
use davit_chart::values::SetKind;
use davit_helmfile::{Release, State};

use super::Renderer;
use crate::Error;

const SET_FLAGS: [SetKind; 5] = [
    SetKind::Typed,
    SetKind::String,
    SetKind::File,
    SetKind::Json,
    SetKind::Literal,
];

/// Flags that leave the manifests as they are.
const NEUTRAL: [&str; 30] = [
    "--atomic",
    "--burst-limit",
    "--ca-file",
    "--cleanup-on-fail",
    "--create-namespace",
    "--debug",
    "--description",
    "--devel",
    "--disable-openapi-validation",
    "--force",
    "--force-conflicts",
    "--force-replace",
    "--hide-notes",
    "--history-max",
    "--insecure-skip-tls-verify",
    "--install",
    "--labels",
    "--pass-credentials",
    "--plain-http",
    "--qps",
    "--recreate-pods",
    "--render-subchart-notes",
    "--reset-values",
    "--rollback-on-failure",
    "--server-side",
    "--skip-crds",
    "--take-ownership",
    "--timeout",
    "--wait",
    "--wait-for-jobs",
];

/// One flag with its value.
#[derive(Clone)]
pub(super) struct Flag {
    name: String,
    value: Option<String>,
}

impl Flag {
    pub(super) fn word(&self) -> String {
        self.value.as_ref().map_or_else(
            || self.name.clone(),
            |value| format!("{}={value}", self.name),
        )
    }

    pub(super) fn is_neutral(&self) -> bool {
        NEUTRAL.contains(&self.name.as_str())
    }

    fn chooses_cluster(&self) -> bool {
        matches!(&*self.name, "--kubeconfig" | "--kube-context")
    }

    /// Whether it would make helm write to another place than davit reads.
    fn redirects(&self) -> bool {
        let name = self.name.as_str();
        matches!(name, "--namespace" | "--kubeconfig")
            || name.starts_with("-n")
            || (name.starts_with("--kube-") && name != "--kube-version")
    }
}

/// Splits as helmfile does: at spaces, with no quoting, each flag taking the word after it.
fn flags<'a>(entries: impl IntoIterator<Item = &'a String>) -> Result<Vec<Flag>, Error> {
    let mut flags: Vec<Flag> = Vec::new();
    for word in entries
        .into_iter()
        .flat_map(|entry| entry.split(' '))
        .filter(|word| !word.is_empty())
    {
        if word.starts_with('-') {
            let (name, value) = word
                .split_once('=')
                .map_or((word, None), |(name, value)| (name, Some(value)));
            flags.push(Flag {
                name: name.to_owned(),
                value: value.map(str::to_owned),
            });
        } else if let Some(Flag {
            value: value @ None,
            ..
        }) = flags.last_mut()
        {
            *value = Some(word.to_owned());
        } else {
            let after = flags
                .last()
                .map(|flag| format!(" after {}", flag.name))
                .unwrap_or_default();
            return Err(Error::input(format!("the arguments for helm have a word{after} that belongs to no flag"))
                .with_hint("they are split at every space, quoted or not; put such a value under `set` or `values`"));
        }
    }
    Ok(flags)
}

/// The extra arguments, sorted by what they do.
#[derive(Clone, Default)]
pub(super) struct ExtraArgs {
    pub(super) values_files: Vec<String>,
    pub(super) sets: Vec<(SetKind, String)>,
    /// Everything but values.
    pub(super) others: Vec<Flag>,
}

impl ExtraArgs {
    pub(super) fn parse<'a>(entries: impl IntoIterator<Item = &'a String>) -> Result<Self, Error> {
        let mut args = Self::default();
        for flag in flags(entries)? {
            let set = SET_FLAGS.into_iter().find(|kind| kind.flag() == flag.name);
            match (set, flag.name.as_str(), &flag.value) {
                (Some(kind), _, Some(value)) => args.sets.push((kind, value.clone())),
                (_, "-f" | "--values", Some(files)) => args
                    .values_files
                    .extend(files.split(',').map(str::to_owned)),
                _ => args.others.push(flag),
            }
        }
        Ok(args)
    }

    /// Folds the flags into what the in-process renderer takes, or names the first that it cannot follow.
    pub(super) fn fold_into(&self, shape: &mut TemplateFlags) -> Result<(), &str> {
        for flag in &self.others {
            let on = flag.value.as_deref().is_none_or(|value| value == "true");
            match (flag.name.as_str(), flag.value.clone()) {
                ("--include-crds", _) => shape.output.include_crds = on,
                ("--no-hooks", _) => shape.output.no_hooks = on,
                ("--skip-tests", _) => shape.output.skip_tests = on,
                ("--skip-schema-validation", _) => shape.skip_schema_validation = on,
                ("--show-only" | "-s", Some(pattern)) => shape.output.show_only.push(pattern),
                ("--kube-version", Some(version)) => shape.kube_version = Some(version),
                ("--api-versions" | "-a", Some(versions)) => shape.api_versions.push(versions),
                _ if flag.is_neutral() || flag.chooses_cluster() => {}
                (name, _) => return Err(name),
            }
        }
        Ok(())
    }
}

/// The flags of `helm template` that decide what it prints, values aside.
#[derive(Clone, Default)]
pub(super) struct TemplateFlags {
    pub(super) output: OutputOptions,
    pub(super) kube_version: Option<String>,
    pub(super) api_versions: Vec<String>,
    pub(super) skip_schema_validation: bool,
}

impl Renderer {
    /// `--template-args`, or else `helmDefaults.templateArgs`.
    pub(super) fn template_args<'a>(&'a self, state: &'a State) -> &'a [String] {
        let given = self.settings.template_args.as_ref();
        given.map_or(&state.helm_args.template, std::slice::from_ref)
    }

    /// The template arguments that shape what is deployed. Only a release that is patched has any,
    /// since only that goes through `helm template` on its way. `--dry-run` is left out: it asks for
    /// `lookup` to read the cluster, which it always does here.
    pub(super) fn template_args_for_deploy(
        &self,
        state: &State,
        release: &Release,
    ) -> Result<Vec<String>, Error> {
        let mut flags = flags(self.template_args(state))?;
        flags.retain(|flag| flag.name != "--dry-run");
        if release.chartify.has_patches || release.chartify.force_namespace.is_some() {
            return Ok(flags.iter().map(Flag::word).collect());
        }
        if let Some(flag) = flags.first() {
            self.cache.warned_of_template_args.get_or_init(|| {
                tracing::warn!(
                    "{} among the template arguments has no effect on releases without patches: `helm upgrade` does not get it",
                    flag.name
                );
            });
        }
        Ok(Vec::new())
    }

    /// The flags of `--args`, `helmDefaults.args` and `specific`, for a helm call that reaches a
    /// cluster. Values in the first two are left out: [`Renderer::with_inputs`] passes those.
    pub fn extra_helm_args(
        &self,
        state: &State,
        specific: &[String],
    ) -> Result<Vec<String>, Error> {
        let mut all =
            ExtraArgs::parse(self.settings.helm_args.iter().chain(&state.helm_args.all))?.others;
        if self.settings.command != "lint" {
            self.clusters.check_kubeconfig(state)?;
        }
        // davit follows these two, and gives them to helm as its own.
        let (followed, others): (Vec<_>, _) = all.into_iter().partition(Flag::chooses_cluster);
        all = others;
        let repeats_one = |flag: &Flag| {
            let last = followed.iter().rfind(|other| other.name == flag.name);
            last.is_some_and(|last| last.value == flag.value)
        };
        all.extend(
            flags(specific)?
                .into_iter()
                .filter(|flag| !repeats_one(flag)),
        );
        if let Some(flag) = all.iter().find(|flag| flag.redirects()) {
            let cause = format!(
                "{} among the arguments for helm would make it write elsewhere than davit reads",
                flag.name
            );
            return Err(Error::input(cause).with_hint(match flag.chooses_cluster() {
                true => "put it in `helmDefaults.args` or --args, which hold for reading and writing alike",
                false => "use `namespace`, or helm's HELM_KUBE* variables",
            }));
        }
        Ok(all.iter().map(Flag::word).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_told_from_other_flags_in_either_spelling() {
        let entries = [
            "--set a=1  --wait".to_owned(),
            "--timeout".into(),
            "5m".into(),
            "-f=x,y".into(),
        ];
        let args = ExtraArgs::parse(&entries).unwrap();
        assert_eq!(args.sets, [(SetKind::Typed, "a=1".to_owned())]);
        assert_eq!(args.values_files, ["x", "y"]);
        assert_eq!(
            args.others.iter().map(Flag::word).collect::<Vec<_>>(),
            ["--wait", "--timeout=5m"]
        );
    }

    #[test]
    fn a_word_that_belongs_to_no_flag_is_refused_without_being_shown() {
        let error = ExtraArgs::parse(&["--set 'a=top secret'".to_owned()])
            .err()
            .unwrap();
        assert_eq!(
            error.to_string(),
            "the arguments for helm have a word after --set that belongs to no flag"
        );
    }
}

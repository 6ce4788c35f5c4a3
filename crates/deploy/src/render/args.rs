//! Extra arguments for helm, from `--args` and `helmDefaults`.

use davit_chart::OutputOptions;
use davit_chart::values::SetKind;
use davit_helmfile::State;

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
                (name, _) if flag.is_neutral() || name == "--kube-context" => {}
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
    /// The flags of `--args`, `helmDefaults.args` and `specific`, for a helm call that reaches a
    /// cluster. Values in the first two are left out: [`Renderer::with_inputs`] passes those.
    pub fn extra_helm_args(
        &self,
        state: &State,
        specific: &[String],
    ) -> Result<Vec<String>, Error> {
        let mut all =
            ExtraArgs::parse(self.settings.helm_args.iter().chain(&state.helm_args.all))?.others;
        all.extend(flags(specific)?);
        if let Some(flag) = all.iter().find(|flag| flag.redirects()) {
            let cause = format!(
                "{} among the arguments for helm would make it write elsewhere than davit reads",
                flag.name
            );
            return Err(Error::input(cause).with_hint("use `kubeContext` and `namespace`, davit's own flags, or helm's HELM_KUBE* variables"));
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

//! How a release is compared and shown: the command line, then helm-diff's arguments, then its own keys.

use davit_exec::mask;
use davit_helmfile::DiffOptions;
use davit_rollout::diff::{Edit, Line, ObjectDiff, Scope, Secrets, Style};

/// How a release is compared and shown.
#[derive(Clone, Debug, Default)]
pub struct View {
    /// What is compared.
    pub scope: Scope,
    /// What is shown of each object.
    pub style: Style,
    /// Whether the stored objects are also compared with those in the cluster.
    pub live: bool,
    /// Whether drift is a reason to upgrade, as under helm-diff's `--three-way-merge`. Together
    /// with `live` it is `apply --live`, which repairs a release without upgrading it.
    pub mend_drift: bool,
    /// Whether no object is shown.
    pub suppress_diff: bool,
    /// Whether no object of a new release is shown.
    pub skip_on_install: bool,
    /// Whether its objects are checked only at its turn.
    pub defers_check: bool,
}

impl View {
    /// The fields in which an object changes, unless the user has asked not to see that object.
    pub fn paths(&self, object: &ObjectDiff) -> Vec<String> {
        let paths = object
            .paths()
            .into_iter()
            .filter(|_| !object.is_suppressed(&self.style));
        paths.map(|path| mask::apply(&path).into_owned()).collect()
    }

    /// Who has changed the fields of an object that has drifted, unless the user has asked not to see it.
    pub fn edits(&self, object: &ObjectDiff) -> Vec<Edit> {
        let edits = object
            .edits
            .iter()
            .filter(|_| !object.is_suppressed(&self.style));
        edits
            .map(|edit| Edit {
                path: mask::apply(&edit.path).into_owned(),
                ..edit.clone()
            })
            .collect()
    }

    /// The lines to show for an object.
    pub fn lines(&self, object: &ObjectDiff) -> Vec<Line> {
        let mut lines = object.lines(&self.style);
        self.mask(&mut lines);
        lines
    }

    /// Masks the known secrets wherever they appear, unless the user wants to see them.
    pub fn mask(&self, lines: &mut [Line]) {
        for line in lines
            .iter_mut()
            .filter(|_| self.style.secrets != Secrets::Shown)
        {
            if let Line::Same(text) | Line::Added(text) | Line::Removed(text) = line {
                *text = mask::apply(text).into_owned();
            }
        }
    }

    /// Takes in arguments meant for helm-diff, and returns those that have no effect in davit.
    pub(super) fn read_arguments(&mut self, words: &[String]) -> Result<Vec<String>, String> {
        let mut ignored = Vec::new();
        let mut words = words.iter();
        while let Some(word) = words.next() {
            let (flag, joined) = word
                .split_once('=')
                .map_or((word.as_str(), None), |(flag, value)| (flag, Some(value)));
            let on = joined != Some("false");
            let mut value = || {
                joined
                    .or_else(|| words.next().map(String::as_str))
                    .ok_or(format!("{flag} needs a value"))
            };
            match flag {
                "--context" | "-C" => {
                    let lines: i64 = value()?
                        .parse()
                        .map_err(|_| format!("{flag} needs a number"))?;
                    self.style.context = lines.try_into().ok();
                }
                "--suppress" => self
                    .style
                    .suppressed_kinds
                    .extend(value()?.split(',').map(str::to_owned)),
                "--suppress-output-line-regex" => self.suppress_lines(value()?)?,
                "--suppress-secrets" | "-q" if on => self.style.secrets = Secrets::Suppressed,
                "--show-secrets" if on && self.style.secrets == Secrets::Masked => {
                    self.style.secrets = Secrets::Shown
                }
                "--no-hooks" => self.scope.hooks = !on,
                "--include-tests" => self.scope.tests = on,
                "--strip-trailing-cr" => self.scope.strip_trailing_cr = on,
                "--disable-validation" => self.defers_check = on,
                "--three-way-merge" => self.mend_drift = on,
                // These ask for what is done anyway.
                "--suppress-secrets"
                | "-q"
                | "--show-secrets"
                | "--normalize-manifests"
                | "--dry-run"
                | "--allow-unreleased"
                | "--install"
                | "--disable-openapi-validation" => {}
                _ if flag.starts_with('-') => ignored.push(flag.to_owned()),
                _ => {}
            }
        }
        Ok(ignored)
    }

    /// The view with a release's own keys on top.
    pub(crate) fn for_release(&self, options: &DiffOptions) -> Result<Self, String> {
        let mut view = self.clone();
        view.suppress_diff |= options.suppress;
        view.defers_check |= options.disable_validation;
        options
            .suppress_line_regex
            .iter()
            .try_for_each(|pattern| view.suppress_lines(pattern))?;
        Ok(view)
    }

    fn suppress_lines(&mut self, pattern: &str) -> Result<(), String> {
        let parsed = pattern
            .parse()
            .map_err(|cause| format!("the pattern for lines to suppress is invalid: {cause}"))?;
        self.style.suppressed_lines.push(parsed);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn helm_diff_arguments_are_taken_or_named() {
        let words = [
            "-C",
            "3",
            "--suppress=Role,Job",
            "--no-hooks",
            "--find-renames",
            "0.5",
            "--three-way-merge=false",
        ];
        let mut view = View::default();
        assert_eq!(
            view.read_arguments(&words.map(String::from)).unwrap(),
            ["--find-renames"]
        );
        assert_eq!(
            (view.style.context, view.scope.hooks, view.mend_drift),
            (Some(3), false, false)
        );
        assert_eq!(view.style.suppressed_kinds, ["Role", "Job"]);
        assert!(view.read_arguments(&["--context".into()]).is_err());
    }
}

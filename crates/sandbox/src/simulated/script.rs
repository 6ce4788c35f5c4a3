//! What a pod's annotations tell the simulated kubelet to do with it.

use std::collections::BTreeMap;
use std::time::Duration;

const PREFIX: &str = "sandbox.davit.dev/";
const LONGEST_DELAY: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Outcome {
    #[default]
    Succeed,
    Fail,
    ImagePullError,
}

#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Script {
    /// How long the containers run before they are ready, complete or fail.
    pub(super) delay: Duration,
    pub(super) outcome: Outcome,
    log: Option<String>,
}

impl Script {
    /// The error names the annotation that cannot be read.
    pub(super) fn of(annotations: &BTreeMap<String, String>) -> Result<Self, String> {
        let mut script = Self::default();
        for (key, value) in annotations {
            let bad = |expected: &str| format!("{key} is {value:?}, which is not {expected}");
            match key.strip_prefix(PREFIX) {
                Some("ready-after") => {
                    let seconds = value.trim().trim_end_matches('s').parse().ok();
                    let delay =
                        seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
                    script.delay = delay
                        .ok_or_else(|| bad("a number of seconds"))?
                        .min(LONGEST_DELAY);
                }
                Some("outcome") => {
                    script.outcome = match value.as_str() {
                        "" | "ok" | "succeed" => Outcome::Succeed,
                        "fail" => Outcome::Fail,
                        "image-pull-error" => Outcome::ImagePullError,
                        _ => return Err(bad("succeed, fail or image-pull-error")),
                    }
                }
                Some("log") => script.log = Some(format!("{}\n", value.trim_end_matches('\n'))),
                Some(_) => return Err(format!("{key} is not ready-after, outcome or log")),
                None => {}
            }
        }
        Ok(script)
    }

    /// What each container prints.
    pub(super) fn log(&self) -> &str {
        self.log.as_deref().unwrap_or(match self.outcome {
            Outcome::Fail => "simulated failure: the pod has sandbox.davit.dev/outcome: fail\n",
            _ => "simulated container: no image was run\n",
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn script(name: &str, value: &str) -> Result<Script, String> {
        Script::of(&[(format!("{PREFIX}{name}"), value.to_owned())].into())
    }

    #[test]
    fn a_delay_is_in_seconds_with_or_without_the_unit() {
        for (text, millis) in [("2", 2000), ("0.25", 250), ("3s", 3000)] {
            assert_eq!(
                script("ready-after", text).unwrap().delay,
                Duration::from_millis(millis)
            );
        }
    }

    #[test]
    fn an_annotation_that_cannot_be_followed_is_named() {
        for (name, value) in [
            ("ready-after", "-1"),
            ("ready-after", "NaN"),
            ("ready-after", "500ms"),
            ("outcome", "failed"),
            ("ready", "1"),
        ] {
            let error = script(name, value).unwrap_err();
            assert!(error.starts_with(&format!("{PREFIX}{name} is")), "{error}");
        }
    }
}

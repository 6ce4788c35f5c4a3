//! A project in a temporary folder, and runs of it against the fake.

use std::sync::Arc;

use davit_exec::{Command, HelmFailure, Stop};
use davit_helmfile::LoadOptions;
use davit_rollout::stored::Status;
use parking_lot::{Mutex, MutexGuard};
use serde_json::{Value, json};

use super::fake::{Fake, Fault, World};
use crate::apply::context::Context;
use crate::apply::gather;
use crate::apply::run::run_in;
use crate::apply::{
    Cancellation, Event, Forecast, Mode, NoCapacity, Options, Outcome, ReleaseChange, Reporter,
    Summary,
};
use crate::{Error, Project, Settings};

/// A ConfigMap, and whatever `extra` holds.
const CHART: &str = r#"apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  message: {{ .Values.message | default "hello" | quote }}
{{- range .Values.extra }}
---
{{ toYaml . }}
{{- end }}
"#;

pub(super) struct Harness {
    folder: tempfile::TempDir,
    world: Arc<Mutex<World>>,
    pub(super) options: Options,
    /// It starts at 1, which makes the order of calls certain.
    pub(super) concurrency: usize,
    pub(super) selectors: Vec<String>,
    pub(super) cancellation: Cancellation,
    pub(super) user: Arc<User>,
}

/// Answers the questions of a run, and notes what it was shown.
#[derive(Default)]
pub(super) struct User {
    /// The answers to the next questions. When they are used up, the answer is yes.
    pub(super) answers: Mutex<Vec<bool>>,
    /// The releases whose diff was shown a second time.
    pub(super) revised: Mutex<Vec<String>>,
    /// The releases about which a second question came.
    pub(super) asked_again: Mutex<Vec<String>>,
}

impl Reporter for User {
    fn forecast(&self, _: &Forecast) -> Result<(), Error> {
        Ok(())
    }

    fn confirm(&self, _: &Forecast) -> Result<bool, Error> {
        let mut answers = self.answers.lock();
        Ok(answers.is_empty() || answers.remove(0))
    }

    fn confirm_again(&self, change: &ReleaseChange) -> Result<bool, Error> {
        self.asked_again.lock().push(change.id().name.clone());
        self.confirm(&Forecast::default())
    }

    fn event(&self, event: Event<'_>) {
        if let Event::Revised(change) = event {
            self.revised.lock().push(change.id().name.clone());
        }
    }
}

impl Harness {
    /// A project with these releases, of which none is installed.
    pub(super) fn new(releases: Value) -> Self {
        let harness = Self {
            folder: tempfile::tempdir().unwrap(),
            world: Arc::default(),
            options: Options::default(),
            concurrency: 1,
            selectors: Vec::new(),
            cancellation: Cancellation::default(),
            user: Arc::default(),
        };
        harness.write(
            "app/Chart.yaml",
            "apiVersion: v2\nname: app\nversion: 0.1.0\n",
        );
        harness.write("app/templates/all.yaml", CHART);
        // The renderer asks helm which version to follow, and nothing else.
        // A child writes the script, since one that this process had open could be busy when it is run.
        let script = "printf '#!/bin/sh\\necho v4.2.0\\n' > helm; chmod +x helm";
        let write = Command::new("sh").args(["-c", script]);
        write.dir(harness.folder.path()).run().unwrap();
        harness.releases(releases);
        harness
    }

    /// The same, after one `apply`.
    pub(super) fn installed(releases: Value) -> Self {
        let harness = Self::new(releases);
        assert!(harness.run(Mode::Apply).is_success());
        harness.calls();
        harness
    }

    pub(super) fn path(&self, name: &str) -> std::path::PathBuf {
        self.folder.path().join(name)
    }

    pub(super) fn write(&self, name: &str, text: &str) {
        let path = self.path(name);
        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        fs_err::write(path, text).unwrap();
    }

    pub(super) fn releases(&self, releases: Value) -> &Self {
        self.state("helmfile.yaml", json!({"releases": releases}))
    }

    /// Writes a state file. Its releases default to the chart `./app` in the namespace `shop`.
    pub(super) fn state(&self, name: &str, mut state: Value) -> &Self {
        let releases = state.get_mut("releases").and_then(Value::as_array_mut);
        for release in releases.into_iter().flatten() {
            let release = release.as_object_mut().unwrap();
            release.entry("chart").or_insert("./app".into());
            release.entry("namespace").or_insert("shop".into());
        }
        let keys = state.as_object().unwrap().iter();
        self.write(
            name,
            &keys
                .map(|(key, value)| format!("{key}: {value}\n"))
                .collect::<String>(),
        );
        self
    }

    pub(super) fn world(&self) -> MutexGuard<'_, World> {
        self.world.lock()
    }

    /// Has another party act just before the fake's next `call`.
    pub(super) fn before(&self, call: &str, act: impl FnOnce(&mut World, &Stop) + Send + 'static) {
        self.world().before.insert(call.to_owned(), Box::new(act));
    }

    /// Has a later run of helm on the release go wrong, after those that were planned before.
    pub(super) fn fail(&self, release: &str, leaves: Option<Status>, failure: Option<HelmFailure>) {
        let mut world = self.world();
        let faults = world.faults.entry(release.to_owned()).or_default();
        faults.push_back(Fault { leaves, failure });
    }

    /// Opens the project anew, as a command does.
    pub(super) fn with_context<T>(&self, mode: Mode, work: impl FnOnce(Context<'_>) -> T) -> T {
        let settings = Settings {
            command: "test",
            concurrency: self.concurrency,
            load: LoadOptions {
                base_dir: self.folder.path().to_owned(),
                selectors: self.selectors.clone(),
                helm_binary: Some("./helm".to_owned()),
                ..LoadOptions::default()
            },
            ..Settings::default()
        };
        let project = Project::open(settings).unwrap();
        let fake = Fake {
            project: &project,
            world: &self.world,
            log: self.folder.path().join("calls"),
        };
        work(Context {
            project: &project,
            options: &Options {
                mode,
                ..self.options.clone()
            },
            releases: &fake,
            cluster: &fake,
            cancellation: &self.cancellation,
        })
    }

    /// What `diff` would show.
    pub(super) fn forecast(&self) -> Forecast {
        self.with_context(Mode::Apply, gather::all_stages).unwrap()
    }

    pub(super) fn run(&self, mode: Mode) -> Summary {
        let reporter: Arc<dyn Reporter> = self.user.clone();
        self.with_context(mode, |cx| run_in(cx, &reporter, &NoCapacity))
    }

    /// Runs `apply`, and returns its [`outcomes`].
    pub(super) fn apply(&self) -> Vec<String> {
        outcomes(&self.run(Mode::Apply))
    }

    /// Takes the lines that the fake and the hooks have written.
    pub(super) fn calls(&self) -> Vec<String> {
        let text = fs_err::read_to_string(self.folder.path().join("calls")).unwrap_or_default();
        self.write("calls", "");
        text.lines().map(str::to_owned).collect()
    }

    /// The [calls](Self::calls) without those for Leases.
    pub(super) fn calls_but_locks(&self) -> Vec<String> {
        let mut calls = self.calls();
        calls.retain(|call| !call.starts_with("lock ") && !call.starts_with("unlock "));
        calls
    }

    /// The status of each revision of a release, oldest first.
    pub(super) fn history(&self, release: &str) -> Vec<String> {
        let world = self.world();
        let records = world.history.get(release).into_iter().flatten();
        records.map(|record| record.status.to_string()).collect()
    }
}

/// Each release as `name Outcome`, with the message of a failure, and then the run's own errors.
pub(super) fn outcomes(summary: &Summary) -> Vec<String> {
    let releases = summary
        .releases
        .iter()
        .map(|release| match &release.outcome {
            Outcome::Failed(failure) => format!("{} Failed: {}", release.id.name, failure.message),
            Outcome::Blocked(by) => format!("{} Blocked by {by}", release.id.name),
            other => format!("{} {other:?}", release.id.name),
        });
    releases
        .chain(summary.errors.iter().map(ToString::to_string))
        .collect()
}

/// A release whose ConfigMap holds `message`.
pub(super) fn saying(name: &str, message: &str) -> Value {
    json!({"name": name, "values": [{"message": message}]})
}

/// A hook that notes `who`, the event, and `failed` if it is told of an error.
pub(super) fn noting(who: &str, events: &[&str]) -> Value {
    let event = "{{ .Event.Name }} {{ if .Event.Error }}failed{{ end }}";
    json!({"events": events, "command": "sh", "args": ["-c", format!("echo {who} {event} >> calls")]})
}

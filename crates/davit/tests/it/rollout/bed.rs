//! One control plane for all these tests, and for each a project, a namespace and a user of its own.

use std::path::PathBuf;
use std::process::{Child, Command};
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use davit_sandbox::{AuditedRequest, Options, Sandbox};
use rustix::process::{Pid, Signal};
use serde_json::{Value, json};

use crate::support::{DAVIT, Folder, Ran, helm3};

const PATIENCE: Duration = Duration::from_secs(300);

pub(super) static SANDBOX: LazyLock<Sandbox> = LazyLock::new(|| {
    Sandbox::start(Options {
        nodes: 2,
        audit: true,
        ..Options::default()
    })
    .unwrap()
});

/// A ConfigMap, a Deployment if `pod` is set, and whatever `extra` holds.
const APP: &str = r#"apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  first: one
  message: {{ .Values.message | default "hello" | quote }}
  last: two
{{- with .Values.pod }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $.Release.Name }}
spec:
  replicas: 1
  selector: {matchLabels: {app: {{ $.Release.Name }} } }
  template:
    metadata:
      labels: {app: {{ $.Release.Name }} }
      annotations:
        sandbox.davit.dev/ready-after: {{ .delay | default 0 | quote }}
        sandbox.davit.dev/outcome: {{ .outcome | default "succeed" | quote }}
        sandbox.davit.dev/log: {{ .log | default "" | quote }}
    spec:
      containers:
        - name: app
          image: example.invalid/app:1
          resources: {requests: {cpu: {{ .cpu | default "0.01" }} } }
{{- end }}
{{- range .Values.extra }}
---
{{ toYaml . }}
{{- end }}
"#;

/// Notes each dry run, and the start and end of each write, in `calls`. A release with a file
/// `hold-NAME` starts only once `calls` has the line in that file.
const SPY: &str = r#"#!/bin/sh
here=$(dirname "$0")
case $1 in upgrade) name=$3 ;; uninstall | delete) name=$2 ;; *) exec helm "$@" ;; esac
case "$*" in *--dry-run*) echo "dry-run $name" >> "$here/calls"; exec helm "$@" ;; esac
echo "start $name" >> "$here/calls"
tries=0
while [ -f "$here/hold-$name" ] && ! grep -qxFf "$here/hold-$name" "$here/calls"; do
  [ $((tries += 1)) -lt 1200 ] || exit 1
  sleep 0.1
done
helm "$@"
code=$?
echo "end $name" >> "$here/calls"
exit $code
"#;

pub(super) struct Bed {
    pub(super) folder: Folder,
    /// Also the name of the user.
    pub(super) namespace: &'static str,
    pub(super) kubeconfig: PathBuf,
    pub(super) helm: String,
    pub(super) env: Vec<(&'static str, String)>,
}

impl Bed {
    /// The namespace does not exist yet. The chart `./app` does.
    pub(super) fn new(namespace: &'static str) -> Self {
        let folder = Folder::new();
        folder.chart("app", APP);
        let kubeconfig = SANDBOX.admin_kubeconfig_for(namespace).unwrap();
        Self {
            folder,
            namespace,
            kubeconfig,
            helm: "helm".into(),
            env: Vec::new(),
        }
    }

    /// The same, with a helm whose [calls](Self::calls) are noted.
    pub(super) fn spied(namespace: &'static str) -> Self {
        let mut bed = Self::new(namespace);
        bed.helm = bed.folder.script("spy", SPY);
        bed
    }

    /// Writes `helmfile.yaml`.
    pub(super) fn releases(&self, releases: Value) -> &Self {
        self.state("helmfile.yaml", json!({"releases": releases}))
    }

    /// Writes a state file. Its releases default to `./app` in our namespace.
    pub(super) fn state(&self, name: &str, mut state: Value) -> &Self {
        for release in state
            .get_mut("releases")
            .and_then(Value::as_array_mut)
            .into_iter()
            .flatten()
        {
            let release = release.as_object_mut().unwrap();
            release.entry("chart").or_insert("./app".into());
            release.entry("namespace").or_insert(self.namespace.into());
        }
        // helmfile looks for its keys at the start of a line.
        let lines = state
            .as_object()
            .unwrap()
            .iter()
            .map(|(key, value)| format!("{key}: {value}\n"));
        self.folder.write(name, lines.collect::<String>());
        self
    }

    pub(super) fn command(&self, program: &str, args: &[&str]) -> Command {
        let mut command = self.folder.command(program, args);
        command
            .env("KUBECONFIG", &self.kubeconfig)
            .env("HELMFILE_HELM_BINARY", &self.helm)
            .envs(self.env.clone());
        command
    }

    pub(super) fn davit(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(DAVIT, args))
    }

    /// The JSON document of a command that must end with `code`.
    #[track_caller]
    pub(super) fn json(&self, args: &[&str], code: i32) -> Value {
        let ran = self.davit(&[args, &["--output=json"]].concat()).exits(code);
        serde_json::from_str(&ran.stdout).unwrap()
    }

    /// Applies an object in our namespace, which is created if it is missing.
    pub(super) fn put(&self, mut object: Value) {
        object["metadata"]["namespace"] = self.namespace.into();
        SANDBOX.apply(&[object]).unwrap();
    }

    /// Runs helm or kubectl in our namespace, which must succeed.
    #[track_caller]
    pub(super) fn by_hand(&self, program: &str, args: &[&str]) -> String {
        let mut command = self.command(program, &["--namespace", self.namespace]);
        Ran::of(command.args(args).env("KUBECONFIG", SANDBOX.kubeconfig()))
            .exits(0)
            .stdout
    }

    /// Starts davit in the background.
    pub(super) fn start(&self, args: &[&str]) -> Running {
        Running::start(&mut self.command(DAVIT, args))
    }

    /// The object or list at a path under our namespace, or null.
    pub(super) fn get(&self, api: &str, path: &str) -> Value {
        let request =
            kube::core::Request::new(format!("{api}/namespaces/{}/{path}", self.namespace));
        let request = request.list(&kube::api::ListParams::default()).unwrap();
        match SANDBOX.block_on(SANDBOX.client().request(request)) {
            Err(kube::Error::Api(status)) if status.code == 404 => Value::Null,
            answer => answer.unwrap(),
        }
    }

    pub(super) fn config_map(&self, name: &str) -> Value {
        self.get("/api/v1", &format!("configmaps/{name}"))
    }

    pub(super) fn leases(&self) -> Vec<Value> {
        self.get("/apis/coordination.k8s.io/v1", "leases")["items"]
            .as_array()
            .unwrap()
            .clone()
    }

    /// The status of each revision of a release, oldest first.
    pub(super) fn history(&self, release: &str) -> Vec<String> {
        let secrets = self.get("/api/v1", "secrets");
        let labels = secrets["items"]
            .as_array()
            .unwrap()
            .iter()
            .map(|secret| &secret["metadata"]["labels"]);
        let mut own: Vec<&Value> = labels.filter(|labels| labels["name"] == release).collect();
        own.sort_by_key(|labels| labels["version"].as_str().unwrap().parse::<u32>().unwrap());
        own.iter()
            .map(|labels| labels["status"].as_str().unwrap().to_owned())
            .collect()
    }

    /// Takes the lines that the spy and any hooks have written.
    pub(super) fn calls(&self) -> Vec<String> {
        let text = fs_err::read_to_string(self.folder.path("calls")).unwrap_or_default();
        self.folder.write("calls", "");
        text.lines().map(str::to_owned).collect()
    }

    /// Every request of our user so far.
    pub(super) fn requests(&self) -> Vec<AuditedRequest> {
        SANDBOX
            .audit_log()
            .unwrap()
            .into_iter()
            .filter(|request| request.user == self.namespace)
            .collect()
    }

    /// Makes our user one who may do anything with these core resources in these namespaces, and no more.
    pub(super) fn restrict(&mut self, namespaces: &[&str], resources: &[&str]) {
        let (user, api) = (self.namespace, "rbac.authorization.k8s.io");
        for namespace in namespaces {
            let metadata = json!({"name": user, "namespace": namespace});
            let rules = json!([{"apiGroups": [""], "resources": resources, "verbs": ["*"]}]);
            let role = json!({"apiVersion": format!("{api}/v1"), "kind": "Role", "metadata": metadata, "rules": rules});
            let binding = json!({
                "apiVersion": format!("{api}/v1"), "kind": "RoleBinding", "metadata": metadata,
                "roleRef": {"apiGroup": api, "kind": "Role", "name": user},
                "subjects": [{"apiGroup": api, "kind": "User", "name": user}],
            });
            SANDBOX.apply(&[role, binding]).unwrap();
        }
        self.kubeconfig = SANDBOX.kubeconfig_for(user).unwrap();
    }
}

/// A program in the background, killed if the test fails first.
pub(super) struct Running {
    child: Child,
    logs: tempfile::TempDir,
}

impl Running {
    pub(super) fn start(command: &mut Command) -> Self {
        let logs = tempfile::tempdir().unwrap();
        let log = |name| std::fs::File::create(logs.path().join(name)).unwrap();
        Self {
            child: command
                .stdout(log("out"))
                .stderr(log("err"))
                .spawn()
                .unwrap(),
            logs,
        }
    }

    fn log(&self, name: &str) -> String {
        fs_err::read_to_string(self.logs.path().join(name)).unwrap()
    }

    /// Waits until standard error holds `text`.
    #[track_caller]
    pub(super) fn until_it_says(&mut self, text: &str) {
        let deadline = Instant::now() + PATIENCE / 2;
        until(text, || {
            let is_over = self.has_ended() || Instant::now() > deadline;
            let said = self.log("err");
            assert!(said.contains(text) || !is_over, "no {text:?} in:\n{said}");
            said.contains(text)
        });
    }

    pub(super) fn has_ended(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub(super) fn pid(&self) -> Pid {
        Pid::from_child(&self.child)
    }

    pub(super) fn signal(&self, signal: Signal) {
        rustix::process::kill_process(self.pid(), signal).unwrap();
    }

    #[track_caller]
    pub(super) fn wait(mut self) -> Ran {
        until("the program ends", || self.has_ended());
        Ran {
            code: self.child.wait().unwrap().code(),
            stdout: self.log("out"),
            stderr: self.log("err"),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[track_caller]
pub(super) fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !holds() {
        assert!(Instant::now() < deadline, "waited in vain for: {what}");
        std::thread::sleep(Duration::from_millis(50));
    }
}

/// What the closing summary says of each release, as `name outcome`.
pub(super) fn outcomes(ran: &Ran) -> Vec<String> {
    let rows = ran
        .stderr
        .lines()
        .skip_while(|line| !line.starts_with("RELEASE"))
        .skip(1);
    let outcome = |row: &str| {
        let words: Vec<&str> = row.split_whitespace().collect();
        let (_, name) = words.first()?.rsplit_once('/')?;
        Some(format!("{name} {}", words[2..].join(" ")))
    };
    rows.map_while(outcome).collect()
}

#[track_caller]
pub(super) fn assert_shows(ran: &Ran, text: &str) {
    assert!(ran.stdout.contains(text), "no {text:?} in:\n{}", ran.stdout);
}

/// A release whose pod is not ready for as long as any test lasts.
pub(super) fn stuck(name: &str) -> Value {
    json!({"name": name, "wait": true, "timeout": 600, "values": [{"pod": {"delay": 3600}}]})
}

/// Waits until helm has created the Deployment of a [`stuck`] release.
pub(super) fn until_pending(bed: &Bed, release: &str) {
    until("helm is at work", || {
        !bed.get("/apis/apps/v1", &format!("deployments/{release}"))
            .is_null()
    });
    assert!(bed.history(release).last().unwrap().starts_with("pending"));
}

pub(super) fn under_both_helms(namespaces: [&'static str; 2], test: impl Fn(&Bed)) {
    test(&Bed {
        helm: helm3(),
        ..Bed::new(namespaces[0])
    });
    test(&Bed::new(namespaces[1]));
}

/// Whether a request is a read or a dry run.
pub(super) fn writes_nothing(request: &AuditedRequest) -> bool {
    matches!(&*request.verb, "get" | "list") || request.uri.contains("dryRun=All")
}

/// Each object of a JSON document, by its name and one of its fields.
pub(super) fn objects(document: &Value, field: &str) -> Vec<String> {
    let releases = document["releases"].as_array().unwrap().iter();
    let objects = releases.flat_map(|release| release["objects"].as_array().unwrap());
    objects
        .map(|object| format!("{} {}", object["name"], object[field]).replace('"', ""))
        .collect()
}

/// A release of `./app` with more objects.
pub(super) fn holding(name: &str, extra: &[Value]) -> Value {
    json!({"name": name, "values": [{"extra": extra}]})
}

pub(super) fn config_map(name: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}})
}

pub(super) fn claim(name: &str) -> Value {
    let spec =
        json!({"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}});
    json!({"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": {"name": name}, "spec": spec})
}

/// A workload named `app`, which selects its pod by `label`.
pub(super) fn workload(kind: &str, label: &str) -> Value {
    let labels = json!({kind: label});
    json!({"apiVersion": "apps/v1", "kind": kind, "metadata": {"name": "app"}, "spec": {
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "app", "image": "example.invalid/app:1"}]}},
    }})
}

/// The definition of the kind `Widget` in a group.
pub(super) fn definition(group: &str, schema: Value) -> Value {
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition", "metadata": {"name": format!("widgets.{group}")},
        "spec": {
            "group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
            "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
        },
    })
}

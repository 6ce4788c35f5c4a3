//! A home folder, a project folder, and runs that share them.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use davit_exec::Scratch;
use davit_sources::{Archive, ChartRequest, Login, Repository, Result, Scope, Sources};

pub(crate) struct Bed {
    _keep: tempfile::TempDir,
    pub(crate) root: PathBuf,
    pub(crate) env: BTreeMap<String, String>,
}

impl Bed {
    pub(crate) fn new() -> Self {
        let keep = tempfile::tempdir().unwrap();
        let root = keep.path().canonicalize().unwrap();
        let mut bed = Self {
            _keep: keep,
            root,
            env: BTreeMap::new(),
        };
        bed.set(
            "PATH",
            format!(
                "{}:{}",
                bed.path("bin").display(),
                std::env::var("PATH").unwrap()
            ),
        );
        for name in ["HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_DATA_HOME"] {
            bed.set(name, bed.path("home").display());
        }
        bed.set("HELMFILE_REPO_RETRIES", 1);
        bed.set("GIT_CONFIG_NOSYSTEM", 1);
        bed
    }

    pub(crate) fn set(&mut self, name: &str, value: impl ToString) {
        self.env.insert(name.to_owned(), value.to_string());
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root.join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> PathBuf {
        let path = self.path(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, contents).unwrap();
        path
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap()
    }

    /// Writes a shell script. A shell does the writing, since a file that this process has open
    /// while another thread forks cannot be run.
    pub(crate) fn script(&self, name: &str, body: &str) {
        self.write(&format!("{name}.text"), format!("#!/bin/sh\n{body}\n"));
        self.run("cp", &[&format!("{name}.text"), name]);
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755)).unwrap();
    }

    /// Runs a program that must succeed, and returns its standard output.
    #[track_caller]
    pub(crate) fn run(&self, program: &str, args: &[&str]) -> String {
        let mut command = std::process::Command::new(program);
        let output = command
            .args(args)
            .current_dir(&self.root)
            .env_clear()
            .envs(&self.env)
            .output();
        let output = output.unwrap_or_else(|cause| panic!("cannot run {program}: {cause}"));
        assert!(output.status.success(), "{program} {args:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// A new run. It shares nothing with earlier ones but the cache.
    pub(crate) fn sources(&self) -> Sources {
        Sources::new(
            self.env.clone(),
            self.root.clone(),
            Arc::new(Scratch::new(Some(self.path("tmp")))),
        )
    }

    /// One chart, in a run of its own.
    pub(crate) fn chart(
        &self,
        repositories: &[Repository],
        name: &str,
        version: &str,
    ) -> Result<Archive> {
        self.sources().chart(
            &Scope::new(&self.root, repositories),
            request(name, version),
        )
    }

    /// The cache's files, by their paths from its top.
    pub(crate) fn cached(&self) -> Vec<String> {
        files_under(&self.path("home/davit"))
    }
}

pub(crate) fn files_under(folder: &Path) -> Vec<String> {
    let mut names = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        let name = entry.file_name().into_string().unwrap();
        match entry.path().is_dir() {
            true => names.extend(
                files_under(&entry.path())
                    .iter()
                    .map(|inner| format!("{name}/{inner}")),
            ),
            false => names.push(name),
        }
    }
    names.sort();
    names
}

pub(crate) fn request<'a>(name: &'a str, version: &'a str) -> ChartRequest<'a> {
    ChartRequest {
        name,
        version,
        ..ChartRequest::default()
    }
}

/// The one repository `r`.
pub(crate) fn declared(url: &str) -> [Repository; 1] {
    [Repository {
        name: "r".to_owned(),
        url: url.to_owned(),
        ..Repository::default()
    }]
}

/// The same, with a login as `ann`.
pub(crate) fn with_password(url: &str, password: &str) -> [Repository; 1] {
    let login = Login {
        username: "ann".to_owned(),
        password: password.to_owned(),
        folder: "/".into(),
    };
    declared(url).map(|repository| Repository {
        login: Some(login.clone()),
        ..repository
    })
}

/// Asserts that `result` is an error whose message holds `text`, and returns the message.
#[track_caller]
pub(crate) fn fails<T: Debug>(result: Result<T>, text: &str) -> String {
    let message = result.unwrap_err().to_string();
    assert!(message.contains(text), "no {text:?} in: {message}");
    message
}

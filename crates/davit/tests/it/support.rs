//! A folder of files, and programs run in it with a clean environment.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use tempfile::TempDir;

pub(crate) const DAVIT: &str = env!("CARGO_BIN_EXE_davit");

/// helm 3. helm 4 is the one on `PATH`.
pub(crate) fn helm3() -> String {
    std::env::var("DAVIT_TEST_HELM3").expect("scripts/test sets DAVIT_TEST_HELM3")
}

/// A path in the repository.
pub(crate) fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("../..")
        .join(path)
}

/// A stream on a disk that is full.
pub(crate) fn full_disk() -> Stdio {
    std::fs::File::create("/dev/full").unwrap().into()
}

/// A pipe whose reader has gone.
pub(crate) fn closed_pipe() -> Stdio {
    std::io::pipe().unwrap().1.into()
}

/// A project folder, with a home folder and a temporary folder of its own.
pub(crate) struct Folder {
    root: TempDir,
}

impl Folder {
    pub(crate) fn new() -> Self {
        let root = tempfile::tempdir().unwrap();
        for name in ["project", "home", "tmp"] {
            fs_err::create_dir(root.path().join(name)).unwrap();
        }
        Self { root }
    }

    /// A path in the project folder.
    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.root.path().join("project").join(name)
    }

    /// The `TMPDIR` of the programs run here.
    pub(crate) fn tmp(&self) -> PathBuf {
        self.root.path().join("tmp")
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) -> &Self {
        let path = self.path(name);
        fs_err::create_dir_all(path.parent().unwrap()).unwrap();
        fs_err::write(path, contents).unwrap();
        self
    }

    /// Writes a program, and returns its path.
    pub(crate) fn script(&self, name: &str, text: &str) -> String {
        let path = self.write(name, text).path(name);
        fs_err::set_permissions(&path, std::fs::Permissions::from_mode(0o755)).unwrap();
        path.display().to_string()
    }

    pub(crate) fn link(&self, name: &str, target: impl AsRef<Path>) -> &Self {
        fs_err::os::unix::fs::symlink(target, self.path(name)).unwrap();
        self
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs_err::read_to_string(self.path(name)).unwrap()
    }

    /// Writes a chart of one template into the folder `name`.
    pub(crate) fn chart(&self, name: &str, template: &str) -> &Self {
        let metadata = format!("apiVersion: v2\nname: {name}\nversion: 0.1.0\n");
        self.write(&format!("{name}/Chart.yaml"), metadata);
        self.write(&format!("{name}/templates/all.yaml"), template)
    }

    /// `program` in the project folder. It sees no cluster until `KUBECONFIG` is set.
    pub(crate) fn command(&self, program: &str, args: &[&str]) -> Command {
        let mut command = Command::new(program);
        command
            .args(args)
            .current_dir(self.path(""))
            .stdin(Stdio::null());
        command.env_clear().envs([
            ("PATH", std::env::var_os("PATH").unwrap()),
            ("HOME", self.root.path().join("home").into()),
            ("TMPDIR", self.tmp().into()),
            (
                "KUBECONFIG",
                self.root.path().join("home/kubeconfig").into(),
            ),
            ("HELMFILE_UPGRADE_NOTICE_DISABLED", "1".into()),
            ("AWS_EC2_METADATA_DISABLED", "true".into()),
        ]);
        command
    }

    pub(crate) fn davit(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.command(DAVIT, args))
    }

    pub(crate) fn helmfile(&self, args: &[&str]) -> Ran {
        Ran::of(&mut self.command("helmfile", args))
    }
}

/// A program that has ended.
#[derive(Debug)]
pub(crate) struct Ran {
    /// `None` if a signal ended it.
    pub(crate) code: Option<i32>,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl Ran {
    pub(crate) fn of(command: &mut Command) -> Self {
        let program = command.get_program().to_owned();
        let output = command.output();
        Self::from(output.unwrap_or_else(|cause| panic!("cannot run {program:?}: {cause}")))
    }

    /// Asserts the exit code.
    #[track_caller]
    pub(crate) fn exits(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "{}\n{}", self.stdout, self.stderr);
        self
    }

    /// Asserts that standard error holds `text`.
    #[track_caller]
    pub(crate) fn says(self, text: &str) -> Self {
        assert!(
            self.stderr.contains(text),
            "no {text:?} in:\n{}",
            self.stderr
        );
        self
    }
}

impl From<std::process::Output> for Ran {
    fn from(output: std::process::Output) -> Self {
        Self {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

//! Private temporary files.

use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU64, Ordering};

use fs_err::os::unix::fs::OpenOptionsExt;
use parking_lot::Mutex;
use tempfile::TempDir;

/// A folder that only this user can enter, made on first use.
///
/// It is removed when this is dropped, and also when davit is killed.
#[derive(Debug, Default)]
pub struct Scratch {
    parent: Option<PathBuf>,
    root: Mutex<Option<Root>>,
    serial: AtomicU64,
}

#[derive(Debug)]
struct Root {
    dir: TempDir,
    janitor: Option<Child>,
}

impl Scratch {
    /// A folder under `parent`, or under the system's temporary folder.
    pub fn new(parent: Option<PathBuf>) -> Self {
        Self {
            parent,
            ..Self::default()
        }
    }

    /// Writes a new file whose name ends in `name`, and returns its absolute path.
    pub fn file(&self, name: &str, contents: &[u8]) -> io::Result<PathBuf> {
        let path = self.unused_path(name)?;
        let mut options = fs_err::OpenOptions::new();
        options.write(true).create_new(true).mode(0o600);
        options.open(&path)?.write_all(contents)?;
        Ok(path)
    }

    /// Makes a new, empty folder whose name ends in `name`, and returns its absolute path.
    pub fn dir(&self, name: &str) -> io::Result<PathBuf> {
        let path = self.unused_path(name)?;
        fs_err::create_dir(&path)?;
        Ok(path)
    }

    fn unused_path(&self, name: &str) -> io::Result<PathBuf> {
        // helm splits some of its flags at commas, and a name must not climb out of the folder.
        let plain = |c: char| c.is_ascii_alphanumeric() || matches!(c, '.' | '-' | '_');
        let name = name.replace(|c| !plain(c), "_");
        let tail = &name[name.len().saturating_sub(100)..];
        let serial = self.serial.fetch_add(1, Ordering::Relaxed);
        let mut slot = self.root.lock();
        let root = match &mut *slot {
            Some(root) => root,
            empty => empty.insert(Root::create(self.parent.as_deref())?),
        };
        Ok(root.dir.path().join(format!("{serial}-{tail}")))
    }
}

impl Root {
    fn create(parent: Option<&Path>) -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("davit-");
        builder.permissions(std::fs::Permissions::from_mode(0o700));
        let dir = match parent {
            Some(parent) => {
                fs_err::create_dir_all(parent)?;
                builder.tempdir_in(parent)?
            }
            None => builder.tempdir()?,
        };
        let janitor = janitor(dir.path())
            .inspect_err(|cause| tracing::debug!("no shell to clean up after a kill: {cause}"))
            .ok();
        Ok(Self { dir, janitor })
    }
}

/// A shell that removes `dir` when its input closes, which the kernel does however davit ends.
fn janitor(dir: &Path) -> io::Result<Child> {
    let script = r#"trap '' HUP INT TERM; read -r _; command -p rm -rf -- "$1""#;
    let mut command = Command::new("/bin/sh");
    command.args(["-c", script, "davit-cleanup"]).arg(dir);
    command.stdin(Stdio::piped());
    command.stdout(Stdio::null()).stderr(Stdio::null());
    command.process_group(0).spawn()
}

impl Drop for Root {
    fn drop(&mut self) {
        if let Some(janitor) = &mut self.janitor {
            // Waiting closes its input first. What it fails to remove, `TempDir` tries again.
            let _ = janitor.wait();
        }
    }
}

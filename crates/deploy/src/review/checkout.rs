//! A copy of the repository at the merge base. The user's work tree, index and refs are only read.

use std::io;
use std::path::{Path, PathBuf};

use davit_exec::{Command, Scratch};

use crate::{Error, Settings};

/// An ignored folder with more files or bytes than this is a build's output, and is not copied.
const MAX_IGNORED: (usize, u64) = (2_000, 64 << 20);

/// Variables that name a place for programs or downloads, which both sides share.
const SHARED_VARIABLES: [&str; 8] = [
    "CACHE",
    "HELM_REGISTRY_CONFIG",
    "HELM_REPOSITORY_CONFIG",
    "HOME",
    "KUBECONFIG",
    "TEMPDIR",
    "TMPDIR",
    "XDG_",
];

pub(super) struct Checkout {
    /// The top of the user's work tree.
    pub(super) work_tree: PathBuf,
    /// The top of the copy.
    pub(super) copy: PathBuf,
    /// The merge base.
    pub(super) commit: String,
    /// A folder for the temporary files of both sides.
    pub(super) temporary: PathBuf,
    _scratch: Scratch,
}

fn git(dir: &Path, args: &[&str]) -> Command {
    Command::new("git")
        .args(["--no-optional-locks", "-c", "core.splitIndex=false"])
        .args(args)
        .dir(dir)
}

fn answer(command: Command) -> Result<String, davit_exec::Error> {
    Ok(command.run()?.into_text().trim_end_matches('\n').to_owned())
}

impl Checkout {
    /// Copies the merge base of `HEAD` and `base`, in the repository that holds `folder`.
    pub(super) fn of(folder: &Path, base: &str) -> Result<Self, Error> {
        let top = answer(git(folder, &["rev-parse", "--show-toplevel"]));
        let work_tree = PathBuf::from(
            top.map_err(|cause| Error::new(format!("--base needs a git repository: {cause}")))?,
        );
        let commit = merge_base(&work_tree, base)?;
        let scratch = Scratch::new(None);
        let make = || -> Result<_, Box<dyn std::error::Error>> {
            let copy = scratch
                .dir("base")?
                .canonicalize()?
                .join(work_tree.file_name().unwrap_or("base".as_ref()));
            export(&work_tree, &commit, &copy)?;
            copy_ignored(&work_tree, &copy)?;
            Ok((copy, scratch.dir("temporary")?))
        };
        let (copy, temporary) = make().map_err(|cause| {
            Error::new(format!("cannot check out the base, {commit:.12}: {cause}"))
        })?;
        Ok(Self {
            work_tree,
            copy,
            commit,
            temporary,
            _scratch: scratch,
        })
    }

    /// The place in the copy of a path in the work tree. Any other path stays as it is.
    pub(super) fn at_base(&self, path: &Path) -> PathBuf {
        path.strip_prefix(&self.work_tree)
            .map_or_else(|_| path.to_owned(), |inside| self.copy.join(inside))
    }

    /// As [`Self::at_base`], but a file that the base lacks is read from the work tree.
    pub(super) fn at_base_if_there(&self, dir: &Path, path: &Path) -> PathBuf {
        let whole = dir.join(path).canonicalize();
        whole.map_or_else(
            |_| path.to_owned(),
            |whole| {
                Some(self.at_base(&whole))
                    .filter(|copy| copy.exists())
                    .unwrap_or(whole)
            },
        )
    }

    /// A text from the base's side, as if the base had been checked out in the work tree.
    pub(super) fn as_in_work_tree(&self, text: &str) -> String {
        text.replace(
            &*self.copy.to_string_lossy(),
            &self.work_tree.to_string_lossy(),
        )
    }

    /// The same command line, given in the copy.
    pub(super) fn settings(&self, today: &Settings) -> Settings {
        let (mut base, dir) = (today.clone(), &today.load.base_dir);
        let moved = |text: &mut String| {
            *text = self.at_base(Path::new(text)).to_string_lossy().into_owned()
        };
        base.load.base_dir = self.at_base(dir);
        // The folder may be new, and the file somewhere else.
        let _ = fs_err::create_dir_all(&base.load.base_dir);
        if let Some(file) = base
            .load
            .file
            .as_mut()
            .filter(|_| !dir.starts_with(&self.work_tree))
        {
            *file = dir
                .join(&*file)
                .canonicalize()
                .map_or(file.clone(), |whole| whole.to_string_lossy().into_owned());
        }
        base.load
            .file
            .iter_mut()
            .chain(&mut base.load.chart)
            .for_each(moved);
        for file in &mut base.load.state_values_files {
            *file = self
                .at_base_if_there(dir, Path::new(file))
                .to_string_lossy()
                .into_owned();
        }
        for file in &mut base.values {
            *file = self.at_base_if_there(dir, file);
        }
        for (name, value) in &mut base.load.env {
            let is_shared =
                name == "PATH" || SHARED_VARIABLES.iter().any(|word| name.contains(word));
            if !is_shared
                && (name == "HELMFILE_FILE_PATH" || self.at_base(Path::new(value)).exists())
            {
                moved(value);
            }
        }
        base
    }
}

fn merge_base(work_tree: &Path, base: &str) -> Result<String, Error> {
    let commit_of = |name: &str| {
        answer(git(
            work_tree,
            &[
                "rev-parse",
                "--verify",
                "--quiet",
                "--end-of-options",
                &format!("{name}^{{commit}}"),
            ],
        ))
        .ok()
    };
    let is_shallow = || {
        answer(git(work_tree, &["rev-parse", "--is-shallow-repository"]))
            .is_ok_and(|word| word == "true")
    };
    let fetch_all = "fetch the history: `git fetch --unshallow origin`, or `fetch-depth: 0` for actions/checkout";
    let Some(tip) = commit_of(base) else {
        let (error, remote) = (
            Error::new(format!(
                "--base: this repository has no commit or branch `{base}`"
            )),
            format!("origin/{base}"),
        );
        return Err(match commit_of(&remote) {
            Some(_) => error.with_hint(format!("did you mean `{remote}`?")),
            None if is_shallow() => {
                error.with_hint(format!("this is a shallow clone; {fetch_all}"))
            }
            None => error.with_hint("check its name, or fetch it"),
        });
    };
    answer(git(work_tree, &["merge-base", "HEAD", &tip])).map_err(|_| match is_shallow() {
        true => Error::new(format!(
            "--base: this shallow clone lacks the commit where HEAD left `{base}`"
        ))
        .with_hint(fetch_all),
        false => Error::new(format!(
            "--base: HEAD and `{base}` have no commit in common"
        )),
    })
}

/// Writes the files of a commit and of its submodules. The copy is a repository of its own that borrows
/// the objects, so that a template can ask git for its top folder or its commit.
fn export(repository: &Path, commit: &str, copy: &Path) -> Result<(), Box<dyn std::error::Error>> {
    fs_err::create_dir_all(copy)?;
    let facts = answer(git(
        repository,
        &["rev-parse", "--show-object-format", "--git-path", "objects"],
    ))?;
    let (format, objects) = facts.split_once('\n').unwrap_or_default();
    let own = git(
        copy,
        &[
            "init",
            "--quiet",
            "--template=",
            &format!("--object-format={format}"),
        ],
    );
    // A git hook that runs davit has these set to the user's repository.
    ["GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE"]
        .into_iter()
        .fold(own, Command::env_remove)
        .run()?;
    fs_err::write(
        copy.join(".git/objects/info/alternates"),
        repository.join(objects).as_os_str().as_encoded_bytes(),
    )?;
    fs_err::write(copy.join(".git/HEAD"), commit)?;
    let with_index =
        |args: &[&str]| git(repository, args).env("GIT_INDEX_FILE", copy.join(".git/index"));
    with_index(&["read-tree", "--no-sparse-checkout", commit]).run()?;
    with_index(&[
        "checkout-index",
        "--all",
        &format!("--prefix={}/", copy.display()),
    ])
    .run()?;
    for entry in answer(with_index(&["ls-files", "--stage", "-z"]))?.split('\0') {
        if let Some((commit, path)) = entry
            .strip_prefix("160000 ")
            .and_then(|rest| rest.split_once(" 0\t"))
            && repository.join(path).join(".git").exists()
        {
            export(&repository.join(path), commit, &copy.join(path))?;
        }
    }
    Ok(())
}

/// What git ignores belongs to no commit, so both sides get it: a chart's dependencies, local values.
fn copy_ignored(work_tree: &Path, copy: &Path) -> Result<(), Box<dyn std::error::Error>> {
    let listed = answer(git(
        work_tree,
        &[
            "ls-files",
            "-z",
            "--others",
            "--ignored",
            "--exclude-standard",
            "--directory",
        ],
    ))?;
    for entry in listed.split_terminator('\0') {
        for file in small_tree(&work_tree.join(entry.trim_end_matches('/'))).unwrap_or_default() {
            let target = copy.join(file.strip_prefix(work_tree)?);
            let folder = target.parent().unwrap_or(copy);
            // A link in the base must not lead a write out of the copy.
            let is_inside = folder
                .ancestors()
                .find_map(|start| start.canonicalize().ok())
                .is_some_and(|real| real.starts_with(copy));
            if is_inside && target.symlink_metadata().is_err() {
                fs_err::create_dir_all(folder)?;
                match fs_err::read_link(&file) {
                    Ok(link) => fs_err::os::unix::fs::symlink(link, target)?,
                    Err(_) => drop(fs_err::copy(&file, target)?),
                }
            }
        }
    }
    Ok(())
}

/// The files and links at or under a path. There are none if they are past [`MAX_IGNORED`].
fn small_tree(top: &Path) -> io::Result<Vec<PathBuf>> {
    let (mut files, mut bytes, mut pending) = (Vec::new(), 0, vec![top.to_owned()]);
    while let Some(path) = pending.pop() {
        let metadata = path.symlink_metadata()?;
        if metadata.is_dir() {
            pending.extend(path.read_dir()?.flatten().map(|entry| entry.path()));
        } else if metadata.is_file() || metadata.is_symlink() {
            bytes += metadata.len();
            files.push(path);
        }
        if files.len() + pending.len() > MAX_IGNORED.0 || bytes > MAX_IGNORED.1 {
            tracing::debug!(
                "the base gets no copy of {}, which is large and ignored by git",
                top.display()
            );
            return Ok(Vec::new());
        }
    }
    Ok(files)
}

//! A folder of files, and a host that records what it is asked.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use davit_gocompat::{Data, Map};
use davit_helmfile::{Command, Diagnostic, Host, HostError, LoadOptions, Loader, State};
use tempfile::TempDir;

/// A command prints its arguments, unless it is `false`. "Encrypted" files are plain, and
/// `ref+test://word` is `WORD`. `https://remote/path` is that path in the folder.
pub(crate) struct Recorder {
    root: PathBuf,
    calls: Mutex<Vec<String>>,
}

impl Recorder {
    fn record(&self, call: String) {
        self.calls.lock().unwrap().push(call);
    }
}

impl Host for Recorder {
    fn run(&self, command: Command<'_>) -> Result<Vec<u8>, HostError> {
        self.record(command.program.to_owned());
        match command.program {
            "false" => Err("`false` failed".into()),
            _ => Ok(command.args.join(" ").into()),
        }
    }

    fn decrypt(&self, path: &Path) -> Result<Vec<u8>, HostError> {
        self.record(format!("decrypt {}", path.file_name().unwrap().display()));
        Ok(fs_err::read(path)?)
    }

    fn decrypt_inline(&self, yaml: &str) -> Result<Vec<u8>, HostError> {
        Ok(yaml.into())
    }

    fn resolve_refs(&self, data: &Data, _: &Path) -> Result<Data, HostError> {
        fn resolve(data: &Data) -> Data {
            match data {
                Data::Map(map) => map
                    .iter()
                    .map(|(k, v)| (k.clone(), resolve(v)))
                    .collect::<Map>()
                    .into(),
                Data::Str(text) if text.starts_with("ref+test://") => {
                    text[11..].to_uppercase().into()
                }
                other => other.clone(),
            }
        }
        self.record("refs".to_owned());
        Ok(resolve(data))
    }

    fn fetch(&self, address: &str) -> Result<PathBuf, HostError> {
        match address.strip_prefix("https://remote/") {
            Some(path) => Ok(self.root.join(path)),
            None => Err(std::io::Error::from(std::io::ErrorKind::NotFound).into()),
        }
    }
}

pub(crate) struct Project {
    _folder: TempDir,
    host: Arc<Recorder>,
    pub(crate) options: LoadOptions,
}

impl Project {
    /// The first file is the one to load.
    pub(crate) fn new(files: &[(&str, &str)]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path().canonicalize().unwrap();
        let project = Self {
            _folder: folder,
            host: Arc::new(Recorder {
                root: root.clone(),
                calls: Mutex::default(),
            }),
            options: LoadOptions {
                base_dir: root,
                file: files.first().map(|(name, _)| (*name).to_owned()),
                ..LoadOptions::default()
            },
        };
        files
            .iter()
            .for_each(|(name, text)| project.write(name, text));
        project
    }

    pub(crate) fn plain(text: &str) -> Self {
        Self::new(&[("helmfile.yaml", text)])
    }

    pub(crate) fn templated(text: &str) -> Self {
        Self::new(&[("helmfile.yaml.gotmpl", text)])
    }

    pub(crate) fn with(mut self, change: impl FnOnce(&mut LoadOptions)) -> Self {
        change(&mut self.options);
        self
    }

    pub(crate) fn path(&self, name: &str) -> PathBuf {
        self.options.base_dir.join(name)
    }

    pub(crate) fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs_err::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs_err::write(self.path(name), contents).unwrap();
    }

    pub(crate) fn loader(&self) -> Loader {
        Loader::new(self.options.clone(), self.host.clone()).unwrap()
    }

    pub(crate) fn load(&self) -> Vec<Arc<State>> {
        self.loader().load_all().unwrap()
    }

    /// The last state, which is that of the first file.
    pub(crate) fn state(&self) -> Arc<State> {
        self.load().pop().unwrap()
    }

    pub(crate) fn calls(&self) -> Vec<String> {
        self.host.calls.lock().unwrap().clone()
    }

    /// Loads everything and reads all values.
    fn exercise(&self) -> (Option<Diagnostic>, Vec<Diagnostic>) {
        let loader = self.loader();
        let read = |state: &Arc<State>| {
            state
                .selected()
                .iter()
                .try_for_each(|r| state.values(r).map(drop))
        };
        let result = loader
            .load_all()
            .and_then(|states| states.iter().try_for_each(read));
        (result.err().map(|error| *error.0), loader.take_warnings())
    }

    pub(crate) fn error(&self) -> Diagnostic {
        self.exercise().0.expect("an error")
    }

    pub(crate) fn warnings(&self) -> Vec<String> {
        let (error, warnings) = self.exercise();
        assert_eq!(error, None);
        warnings.iter().map(brief).collect()
    }
}

/// `file:line: message`.
pub(crate) fn brief(diagnostic: &Diagnostic) -> String {
    let position = diagnostic.position.as_ref().expect("a position");
    let file = position.file.file_name().unwrap().display();
    format!(
        "{file}:{}: {}",
        position.line.unwrap_or(0),
        diagnostic.message
    )
}

/// The selected releases in helmfile's order.
pub(crate) fn selected(states: &[Arc<State>]) -> Vec<String> {
    let releases = states.iter().flat_map(|state| state.selected());
    releases.map(|release| release.id.to_string()).collect()
}

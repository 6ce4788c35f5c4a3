//! Finds and reads the kubeconfig files, as client-go does.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use kube::config::{AuthInfo, Cluster, Context, Kubeconfig};

use crate::Error;

/// All that decides which cluster is meant, apart from the files themselves.
#[derive(Clone)]
pub struct Environment {
    /// `--kubeconfig`, which must exist.
    pub kubeconfig: Option<PathBuf>,
    /// The environment variables, helm's `HELM_KUBE*` among them.
    pub variables: BTreeMap<String, String>,
    /// The folder from which relative paths in the above start.
    pub working_dir: PathBuf,
    /// Where a pod's ServiceAccount is mounted.
    pub service_account: PathBuf,
}

impl Default for Environment {
    fn default() -> Self {
        Self {
            kubeconfig: None,
            variables: BTreeMap::new(),
            working_dir: PathBuf::new(),
            service_account: "/var/run/secrets/kubernetes.io/serviceaccount".into(),
        }
    }
}

impl Environment {
    /// One kubeconfig file, and no variables.
    pub fn of_file(path: impl Into<PathBuf>) -> Self {
        Self {
            kubeconfig: Some(path.into()),
            ..Self::default()
        }
    }

    /// A variable that is set and not empty.
    pub(crate) fn variable(&self, name: &str) -> Option<&str> {
        non_empty(self.variables.get(name).map(String::as_str))
    }

    /// The files that `--kubeconfig` or else `KUBECONFIG` names.
    pub fn named_files(&self) -> Vec<PathBuf> {
        let listed = std::env::split_paths(self.variable("KUBECONFIG").unwrap_or_default());
        let paths = match &self.kubeconfig {
            Some(path) => vec![path.clone()],
            None => listed.filter(|path| path != Path::new("")).collect(),
        };
        let absolute = paths.iter().map(|path| self.working_dir.join(path));
        absolute.collect()
    }

    pub(crate) fn authority_override(&self) -> Option<PathBuf> {
        Some(self.working_dir.join(self.variable("HELM_KUBECAFILE")?))
    }

    /// The variables that make a helm in any folder read the files that davit reads.
    pub fn variables_for_helm(&self) -> Vec<(&'static str, OsString)> {
        let files = std::env::join_paths(self.named_files()).ok();
        let files = files.filter(|list| !list.is_empty());
        let authority = self.authority_override().map(OsString::from);
        [("KUBECONFIG", files), ("HELM_KUBECAFILE", authority)]
            .into_iter()
            .filter_map(|(name, value)| Some((name, value?)))
            .collect()
    }
}

/// The kubeconfig files of an [`Environment`]. For each name, the first file that has it wins.
#[derive(Clone)]
pub struct Kubeconfigs {
    pub(crate) environment: Environment,
    files: Vec<(PathBuf, Kubeconfig)>,
}

impl Kubeconfigs {
    /// Reads the files. A missing one counts as empty, unless `--kubeconfig` names it.
    pub fn read(environment: Environment) -> Result<Self, Error> {
        let mut paths = environment.named_files();
        if paths.is_empty() {
            let home = environment.variable("HOME");
            paths.extend(home.map(|home| environment.working_dir.join(home).join(".kube/config")));
        }
        paths.retain(|path| environment.kubeconfig.is_some() || path.exists());
        let files = paths
            .into_iter()
            .map(|path| read(&path).map(|file| (path, file)));
        Ok(Self {
            files: files.collect::<Result<_, _>>()?,
            environment,
        })
    }

    /// No files at all.
    pub fn empty(environment: Environment) -> Self {
        Self {
            environment,
            files: Vec::new(),
        }
    }

    /// The context that is meant: the one asked for, or helm's variable, or the current one.
    pub fn context_name<'a>(&'a self, asked: Option<&'a str>) -> Option<&'a str> {
        let mut files = self.files.iter();
        non_empty(asked)
            .or(self.environment.variable("HELM_KUBECONTEXT"))
            .or_else(|| files.find_map(|(_, file)| non_empty(file.current_context.as_deref())))
    }

    /// The context of this name.
    pub fn context(&self, name: &str) -> Option<&Context> {
        let mut contexts = self.files.iter().flat_map(|(_, file)| &file.contexts);
        contexts.find(|named| named.name == name)?.context.as_ref()
    }

    /// The cluster of this name, and the file that has it.
    pub(crate) fn cluster(&self, name: &str) -> Option<(&Path, &Cluster)> {
        self.files.iter().find_map(|(path, file)| {
            let named = file.clusters.iter().find(|named| named.name == name)?;
            Some((path.as_path(), named.cluster.as_ref()?))
        })
    }

    /// The user of this name, and the file that has it.
    pub fn user(&self, name: &str) -> Option<(&Path, &AuthInfo)> {
        self.files.iter().find_map(|(path, file)| {
            let named = file.auth_infos.iter().find(|named| named.name == name)?;
            Some((path.as_path(), named.auth_info.as_ref()?))
        })
    }

    /// The namespace in which helm puts a release that names none.
    pub fn namespace(&self, context: Option<&str>) -> String {
        let environment = &self.environment;
        let context = self
            .context_name(context)
            .and_then(|name| self.context(name));
        let of_context = context.and_then(|context| non_empty(context.namespace.as_deref()));
        let of_pod = || {
            environment.variable("KUBERNETES_SERVICE_HOST")?;
            let named = environment.variable("POD_NAMESPACE").map(str::to_owned);
            named.or_else(|| {
                let text = fs_err::read_to_string(environment.service_account.join("namespace"));
                Some(text.ok()?.trim().to_owned())
            })
        };
        let chosen = environment.variable("HELM_NAMESPACE").or(of_context);
        let found = chosen.map(str::to_owned).or_else(of_pod);
        found.unwrap_or_else(|| "default".to_owned())
    }
}

/// One file, with its paths as they are written.
pub(crate) fn read(path: &Path) -> Result<Kubeconfig, Error> {
    let unreadable = |cause: &str| {
        Error::config(format!(
            "cannot read the kubeconfig {}: {cause}",
            path.display()
        ))
    };
    let bytes = std::fs::read(path).map_err(|cause| unreadable(&cause.to_string()))?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Kubeconfig::from_yaml(&text).map_err(|cause| match cause {
        // The parser's own message can quote the file, which holds credentials.
        kube::config::KubeconfigError::Parse(cause) => match cause.location() {
            Some(place) => unreadable(&format!(
                "line {}, column {}: {}",
                place.line(),
                place.column(),
                likely_fault(&text, place.line())
            )),
            None => unreadable("it is not a kubeconfig"),
        },
        other => unreadable(&other.to_string()),
    })
}

/// Names what an editor hides, without quoting the line.
fn likely_fault(text: &str, number: u64) -> &'static str {
    let line = (1..).zip(text.lines()).find(|(at, _)| *at == number);
    match line.unwrap_or_default().1.trim_start_matches(' ') {
        line if line.starts_with('\t') => "YAML allows no tab for indentation",
        line if line.contains('\u{a0}') => "this line has a no-break space",
        line if line.starts_with("```") => "this is a Markdown fence, and not YAML",
        _ => "this is not valid in a kubeconfig",
    }
}

/// Go does not tell an empty string from an absent one.
pub(crate) fn non_empty(text: Option<&str>) -> Option<&str> {
    text.filter(|text| !text.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_that_an_editor_hides_is_named() {
        for (text, cause) in [
            ("users:\n- name: a\n  user:\n\ttoken: hunter2\n", "no tab"),
            ("apiVersion:\u{a0}v1\nkind: Config\n", "no-break space"),
            ("```yaml\nkind: Config\n```\n", "Markdown fence"),
        ] {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(&file, text).unwrap();
            let error = read(file.path()).unwrap_err().to_string();
            assert!(
                error.contains(cause) && !error.contains("hunter2"),
                "{error}"
            );
        }
    }
}

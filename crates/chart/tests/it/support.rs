//! A chart in a scratch folder, rendered by us and by each real helm.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use davit_chart::values::{self, Overrides, SetKind};
use davit_chart::{
    Capabilities, Chart, Helm, Loader, OutputOptions, Release, RenderError, RenderOptions, Rendered,
};
use davit_gocompat::{Map, bytes, text};
use tempfile::TempDir;

pub(crate) struct Peer {
    program: PathBuf,
    pub(crate) helm: Helm,
}

pub(crate) static PEERS: LazyLock<[Peer; 2]> = LazyLock::new(|| {
    let helm3 = std::env::var_os("DAVIT_TEST_HELM3").expect("DAVIT_TEST_HELM3 names a helm 3");
    ["helm".into(), helm3].map(|program| {
        let version = Command::new(&program)
            .arg("version")
            .output()
            .expect("helm is installed");
        let helm = Helm::parse(&String::from_utf8_lossy(&version.stdout)).unwrap();
        Peer {
            program: program.into(),
            helm,
        }
    })
});

/// A chart named `app`. Paths are relative to its folder.
pub(crate) struct Fixture(TempDir);

impl Fixture {
    pub(crate) fn new() -> Self {
        Self(tempfile::tempdir().unwrap()).chart(".", "app", "")
    }

    /// A chart whose one template makes a list of what each line of `actions` prints.
    pub(crate) fn showing(actions: &str) -> Self {
        let lines = actions
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty());
        let (mut definitions, mut list) = (String::new(), String::new());
        for (index, line) in lines.enumerate() {
            definitions += &format!("{{{{ define \"line{index}\" }}}}{line}{{{{ end }}}}\n");
            list += &format!("line{index}: {{{{ include \"line{index}\" . | quote }}}}\n");
        }
        Self::new()
            .file("templates/_lines.tpl", definitions)
            .file("templates/lines.yaml", list)
    }

    pub(crate) fn path(&self) -> PathBuf {
        self.0.path().join("my chart")
    }

    pub(crate) fn file(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.path().join(name);
        fs::create_dir_all(self.path()).unwrap();
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    /// Writes a `Chart.yaml` into `folder`, with `more` after the fields that every chart needs.
    pub(crate) fn chart(self, folder: &str, name: &str, more: &str) -> Self {
        self.file(
            &format!("{folder}/Chart.yaml"),
            format!("apiVersion: v2\nname: {name}\nversion: 1.0.0\n{more}"),
        )
    }

    /// As [`Self::chart`], with defaults and a template that prints the values.
    pub(crate) fn echo(self, folder: &str, name: &str, more: &str, defaults: &str) -> Self {
        self.chart(folder, name, more)
            .file(&format!("{folder}/values.yaml"), defaults)
            .file(
                &format!("{folder}/templates/echo.yaml"),
                "chart: {{ .Chart.Name }}\nvalues: {{ toJson .Values }}\n",
            )
    }

    pub(crate) fn load(&self) -> Chart {
        Loader::new().load(&self.path()).unwrap()
    }

    /// Our render under helm 4, with no values.
    pub(crate) fn render(&self) -> Result<Rendered, RenderError> {
        render(&self.load())
    }

    /// Asserts that each helm takes the chart with these flags, and prints what we do.
    #[track_caller]
    pub(crate) fn agrees(&self, flags: &[&str]) {
        for peer in PEERS.iter() {
            let theirs = self.compare(peer, flags);
            assert!(
                theirs.is_ok(),
                "helm {} refuses {flags:?}: {theirs:?}",
                peer.helm.version()
            );
        }
    }

    /// Asserts that we and each helm refuse the chart, and that our error holds `message`.
    #[track_caller]
    pub(crate) fn is_refused(&self, flags: &[&str], message: &str) {
        for peer in PEERS.iter() {
            assert!(
                self.compare(peer, flags).is_err(),
                "helm {} takes {flags:?}",
                peer.helm.version()
            );
            let ours = self.ours(&peer.helm, flags).unwrap_err().to_string();
            assert!(ours.contains(message), "{message:?} is not in {ours:?}");
        }
    }

    /// Asserts that we print what this helm does, or that both fail. Returns helm's answer.
    #[track_caller]
    pub(crate) fn compare(&self, peer: &Peer, flags: &[&str]) -> Result<String, String> {
        let (ours, theirs) = (self.ours(&peer.helm, flags), self.theirs(peer, flags));
        let version = peer.helm.version();
        match (&ours, &theirs) {
            (Ok(ours), Ok(theirs)) => {
                let pairs = ours
                    .split('\n')
                    .zip(theirs.split('\n'))
                    .filter(|(ours, theirs)| ours != theirs);
                let differences: Vec<_> = pairs
                    .take(12)
                    .map(|(ours, theirs)| format!("ours: {ours}\nhelm: {theirs}\n"))
                    .collect();
                assert!(
                    ours == theirs,
                    "helm {version} with {flags:?} differs:\n{}",
                    differences.concat()
                );
            }
            (Err(_), Err(_)) => {}
            _ => panic!(
                "helm {version} with {flags:?} gives {theirs:.600?}\nbut we give {:.600?}",
                ours.map_err(|error| error.to_string())
            ),
        }
        theirs
    }

    pub(crate) fn theirs(&self, peer: &Peer, flags: &[&str]) -> Result<String, String> {
        let output = Command::new(&peer.program)
            .args(["template", "rel", ".", "--namespace", "ns"])
            .args(flags)
            .current_dir(self.path())
            .env("HOME", self.0.path())
            .env("HELM_PLUGINS", self.0.path().join("plugins"))
            .env("KUBECONFIG", self.0.path().join("no-kubeconfig"))
            .output()
            .unwrap();
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        if output.status.success() {
            Ok(text(&output.stdout))
        } else {
            Err(text(&output.stderr))
        }
    }

    pub(crate) fn ours(&self, helm: &Helm, flags: &[&str]) -> Result<String, Box<dyn Error>> {
        let (rendered, output) = self.render_with(helm, flags)?;
        let printed = rendered.template_output_from(rendered.manifest_with(&output), &output)?;
        Ok(String::from_utf8_lossy(&bytes::from_text(&printed)).into_owned())
    }

    /// Renders with flags of `helm template`, each written as `--flag` or `--flag=value`.
    pub(crate) fn render_with(
        &self,
        helm: &Helm,
        flags: &[&str],
    ) -> Result<(Rendered, OutputOptions), Box<dyn Error>> {
        let (mut overrides, mut output) = (Overrides::default(), OutputOptions::default());
        let (mut kube_version, mut api_versions) = (None, Vec::new());
        let mut release = Release::install("rel", "ns");
        let read =
            |path: &str| text::read(self.path().join(path)).map_err(|error| error.to_string());
        for flag in flags {
            match flag.split_once('=').unwrap_or((flag, "")) {
                ("--values", path) => overrides.files.push(values::parse(&read(path)?, helm)?),
                ("--kube-version", version) => kube_version = Some(version),
                ("--api-versions", list) => api_versions.push(list.to_owned()),
                ("--show-only", pattern) => output.show_only.push(pattern.to_owned()),
                ("--include-crds", _) => output.include_crds = true,
                ("--no-hooks", _) => output.no_hooks = true,
                ("--skip-tests", _) => output.skip_tests = true,
                ("--is-upgrade", _) => release.is_upgrade = true,
                ("--skip-schema-validation", _) => {}
                (flag, argument) => {
                    let kind = SET_KINDS
                        .into_iter()
                        .find(|kind| kind.flag() == flag)
                        .unwrap();
                    overrides.sets.push((kind, argument.to_owned()));
                }
            }
        }
        let capabilities = Capabilities::offline(helm, kube_version, &api_versions)?;
        let options = RenderOptions {
            skip_schema_validation: flags.contains(&"--skip-schema-validation"),
            ..RenderOptions::new(helm, &release, &capabilities)
        };
        let chart = Loader::new().load(&self.path())?;
        Ok((chart.render(&overrides.merge(&read)?, &options)?, output))
    }
}

pub(crate) const SET_KINDS: [SetKind; 5] = [
    SetKind::Typed,
    SetKind::String,
    SetKind::Json,
    SetKind::Literal,
    SetKind::File,
];

pub(crate) fn render(chart: &Chart) -> Result<Rendered, RenderError> {
    let (helm, release) = (Helm::default(), Release::install("rel", "ns"));
    let capabilities = Capabilities::offline(&helm, None, &[]).unwrap();
    chart.render(
        &Map::new(),
        &RenderOptions::new(&helm, &release, &capabilities),
    )
}

/// A `.tgz` with exactly these paths, however ill-formed.
pub(crate) fn archive(files: &[(&str, &[u8])]) -> Vec<u8> {
    let mut tar = tar::Builder::new(flate2::write::GzEncoder::new(
        Vec::new(),
        flate2::Compression::fast(),
    ));
    for (path, content) in files {
        let mut header = tar::Header::new_gnu();
        header.as_old_mut().name[..path.len()].copy_from_slice(path.as_bytes());
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        header.set_cksum();
        tar.append(&header, *content).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

/// The paths and contents of all files below a folder.
pub(crate) fn tree(root: &Path) -> Vec<(String, String)> {
    let (mut files, mut pending) = (Vec::new(), vec![root.to_owned()]);
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(
                fs::read_dir(path)
                    .unwrap()
                    .map(|entry| entry.unwrap().path()),
            );
        } else {
            files.push((
                path.strip_prefix(root).unwrap().display().to_string(),
                fs::read_to_string(path).unwrap(),
            ));
        }
    }
    files.sort();
    files
}

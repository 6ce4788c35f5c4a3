//! Renders one side of a comparison: the working tree, or the base.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use davit_helmfile::{Release, State};
use davit_rollout::ReleaseId;
use davit_rollout::manifest::Manifest;
use davit_rollout::stored::ChartVersion;
use davit_sources::OnceMap;

use super::checkout::Checkout;
use crate::apply::identify;
use crate::render::Prepared;
use crate::{Error, Project, warn};

/// What helmfile looks for when no file is named.
const DEFAULT_FILES: [&str; 5] = [
    "helmfile.yaml",
    "helmfile.yaml.gotmpl",
    "helmfile.yml",
    "helmfile.yml.gotmpl",
    "helmfile.d",
];

/// A release's objects. Equal inputs share one, on both sides and in all environments.
pub(super) struct Render {
    pub(super) manifest: Manifest,
    pub(super) crds: Manifest,
    pub(super) read_cluster: bool,
    pub(super) is_by_helm: bool,
}

/// The renders so far, by all that they depend on. `None` is one that failed.
pub(super) type Renders = OnceMap<String, Option<Arc<Render>>>;

/// A release that should be installed, and renders.
pub(super) struct Rendered {
    pub(super) prepared: Prepared,
    pub(super) chart: ChartVersion,
    /// Covers its chart and its values.
    pub(super) digest: String,
    pub(super) render: Arc<Render>,
}

/// A selected release.
pub(super) struct Declared {
    pub(super) id: ReleaseId,
    pub(super) state: Arc<State>,
    index: usize,
    /// `None` if it has `installed: false`.
    pub(super) rendered: Option<Result<Rendered, Error>>,
}

impl Declared {
    pub(super) fn release(&self) -> &Release {
        &self.state.releases[self.index]
    }
}

/// The releases of one environment.
#[derive(Default)]
pub(super) struct Environment {
    pub(super) selected: Vec<Declared>,
    /// Those that a selector or a condition leaves out.
    pub(super) others: BTreeSet<ReleaseId>,
}

pub(super) struct Side<'a> {
    pub(super) project: Project,
    pub(super) checkout: &'a Checkout,
    pub(super) renders: &'a Renders,
    pub(super) kube_version: Option<&'a str>,
    pub(super) is_base: bool,
}

impl Side<'_> {
    /// Renders an environment. Beside the result stand the names of all that the files declare, as far as
    /// they could be read.
    pub(super) fn environment(&self, name: &str) -> (Result<Environment, Error>, Vec<String>) {
        if self.is_base && !self.has_state_file() {
            return (Ok(Environment::default()), Vec::new());
        }
        let loader = match self.project.loader_for(name) {
            Ok(loader) => loader,
            Err(error) => return (Err(error), Vec::new()),
        };
        let rendered = loader
            .load_all()
            .map_err(Error::from)
            .and_then(|states| self.render_states(&states));
        loader
            .take_warnings()
            .iter()
            .filter(|_| !self.is_base)
            .for_each(warn);
        (rendered, loader.declared_environments())
    }

    /// The names of the environments that the files declare.
    pub(super) fn declared_environments(&self) -> Vec<String> {
        let declared_under = |name| {
            let loader = self.project.loader_for(name).ok()?;
            // Files that need an environment's values fail without them, but have named it by then.
            drop(loader.load_all());
            Some(loader.declared_environments())
        };
        let mut names = declared_under("default").unwrap_or_default();
        // A template may declare the others only when the default one is not asked for.
        if names == ["default"] {
            names.extend(declared_under("undeclared").unwrap_or_default());
        }
        names
    }

    fn has_state_file(&self) -> bool {
        let settings = self.project.settings();
        let exists = |name: &str| settings.load.base_dir.join(Path::new(name)).exists();
        match settings
            .load
            .file
            .as_deref()
            .or(settings.variable("HELMFILE_FILE_PATH"))
        {
            Some(name) => name == "-" || name.contains("://") || name.contains('*') || exists(name),
            None => DEFAULT_FILES.into_iter().any(exists),
        }
    }

    fn render_states(&self, states: &[Arc<State>]) -> Result<Environment, Error> {
        let project = &self.project;
        project.note_loaded(states);
        let mut rendered = std::collections::BTreeMap::new();
        project.for_each_batch(states, |batch| {
            let each = project.in_parallel(batch, |&(state, release)| {
                (release.key, self.render(state, release))
            });
            rendered.extend(each);
            Ok(())
        })?;
        let mut environment = Environment::default();
        for state in states {
            for release in state.selected() {
                environment.selected.push(Declared {
                    id: identify(project, release)?,
                    state: Arc::clone(state),
                    index: release.key.index,
                    rendered: rendered.remove(&release.key),
                });
            }
            let others = state.releases.iter().filter(|release| !release.selected);
            environment
                .others
                .extend(others.filter_map(|release| identify(project, release).ok()));
        }
        Ok(environment)
    }

    fn render(&self, state: &State, release: &Release) -> Result<Rendered, Error> {
        let renderer = self.project.renderer();
        let prepared = renderer.prepare_offline(state, release, self.kube_version)?;
        let in_work_tree = |text: &str| self.checkout.as_in_work_tree(text);
        let digest = renderer.digest_of_rewritten(&prepared, in_work_tree)?;
        let render = || {
            let rendered = renderer.render_offline(state, release, &prepared, self.kube_version)?;
            let namespace = self.project.clusters().namespace_of(release);
            let hooks: Vec<_> = rendered
                .hooks
                .iter()
                .map(|hook| (&*hook.path, in_work_tree(&hook.manifest)))
                .collect();
            let hooks = hooks.iter().map(|(path, text)| (*path, text.as_str()));
            Ok::<_, Error>(Arc::new(Render {
                manifest: Manifest::of_release(
                    &namespace,
                    &in_work_tree(&rendered.manifest),
                    hooks,
                ),
                crds: Manifest::new(&namespace, rendered.crds.iter().map(String::as_str)),
                read_cluster: rendered.read_cluster,
                is_by_helm: rendered.generated.is_none(),
            }))
        };
        // A post-renderer is a program in the repository, and may have changed.
        let key = format!(
            "{digest} {:?}",
            (
                &release.id,
                &release.render,
                &state.helm_args.all,
                &state.helm_args.template
            )
        );
        let shared = release
            .render
            .post_renderer
            .is_none()
            .then(|| self.renders.get(key, || render().ok()));
        Ok(Rendered {
            // A failure is made again, so that its message names this side's files.
            render: shared.flatten().map_or_else(render, Ok)?,
            chart: renderer.chart_version(&prepared)?,
            digest,
            prepared,
        })
    }
}

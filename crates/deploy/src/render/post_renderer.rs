//! Post-renderers. helm 3 takes a program and helm 4 a plugin; davit takes either under helm 4.

use std::path::{Path, PathBuf};

use davit_exec::{Command, find_program};
use davit_helmfile::{Release, State};

use super::Renderer;
use crate::Error;

const PLUGIN_NAME: &str = "davit-post-renderer";
const PROGRAM_VARIABLE: &str = "DAVIT_POST_RENDERER";

pub(super) struct PostRenderer {
    /// As written.
    pub(super) name: String,
    pub(super) args: Vec<String>,
    /// The file of that name, if there is one.
    pub(super) program: Option<PathBuf>,
    folder: PathBuf,
}

impl PostRenderer {
    pub(super) fn of(renderer: &Renderer, state: &State, release: &Release) -> Option<Self> {
        let name = release
            .render
            .post_renderer
            .clone()
            .filter(|name| !name.is_empty())?;
        if renderer
            .sources
            .skips_as_untrusted(|| format!("the post-renderer of {}", release.id))
        {
            return None;
        }
        let search = if name.contains('/') {
            "."
        } else {
            renderer.settings.variable("PATH").unwrap_or_default()
        };
        Some(Self {
            program: find_program(&name, search, &state.folder),
            args: release.render.post_renderer_args.clone(),
            folder: state.folder.clone(),
            name,
        })
    }

    pub(super) fn is_program(&self) -> bool {
        self.program.is_some()
    }

    /// Pipes manifests through the program.
    pub(super) fn run(&self, manifests: String) -> Result<String, String> {
        let program = self.program.as_deref().unwrap_or(Path::new(&self.name));
        let command = Command::new(program)
            .args(&self.args)
            .dir(&self.folder)
            .stdin(manifests);
        let output = command
            .run()
            .map_err(|cause| format!("the post-renderer failed: {cause}"))?
            .into_text();
        if output.trim().is_empty() {
            return Err(format!("the post-renderer {} printed nothing", self.name));
        }
        Ok(output)
    }

    /// Adds helm's flags for it.
    pub(super) fn add_to(
        &self,
        command: Command,
        renderer: &Renderer,
        is_helm_4: bool,
    ) -> Result<Command, Error> {
        let command = command.args(
            self.args
                .iter()
                .map(|arg| format!("--post-renderer-args={arg}")),
        );
        let named = |command: Command, name: &str| command.arg(format!("--post-renderer={name}"));
        Ok(match &self.program {
            _ if !is_helm_4 => named(command, &self.name),
            Some(program) => named(command, PLUGIN_NAME)
                .env("HELM_PLUGINS", plugins(renderer)?)
                .env(PROGRAM_VARIABLE, program),
            // As in helmfile, the path of a program that is not there stands for the plugin of its name.
            None if self.name.contains('/') => named(
                command,
                &Path::new(&self.name)
                    .file_stem()
                    .unwrap_or_default()
                    .to_string_lossy(),
            ),
            None => named(command, &self.name),
        })
    }
}

/// A plugins folder with one plugin, which runs the program in [`PROGRAM_VARIABLE`].
fn plugins(renderer: &Renderer) -> Result<PathBuf, Error> {
    let manifest = format!(
        "apiVersion: v1\ntype: postrenderer/v1\nname: {PLUGIN_NAME}\nversion: 1.0.0\nruntime: subprocess\n\
         runtimeConfig:\n  platformCommand:\n    - command: ${{{PROGRAM_VARIABLE}}}\n"
    );
    let write = || {
        let plugins = renderer.scratch.dir("plugins")?;
        fs_err::create_dir(plugins.join(PLUGIN_NAME))?;
        fs_err::write(plugins.join(PLUGIN_NAME).join("plugin.yaml"), manifest)?;
        Ok(plugins)
    };
    let failed = |cause: std::io::Error| {
        Error::new(format!("cannot wrap the post-renderer for helm 4: {cause}"))
    };
    renderer
        .cache
        .plugins
        .get_or_init(|| write().map_err(failed))
        .clone()
}

//! Turns a rendered release into the text that helm stores, prints or writes.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use crate::glob::Glob;
use crate::{Hook, HookEvent, Rendered, manifests};

/// The flags of `helm template` that choose what is shown.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OutputOptions {
    /// `--include-crds`.
    pub include_crds: bool,
    /// `--no-hooks`.
    pub no_hooks: bool,
    /// `--skip-tests`.
    pub skip_tests: bool,
    /// Each `--show-only`: a pattern for a path inside the chart.
    pub show_only: Vec<String>,
}

/// A `--show-only` that matches no document.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("could not find template {0} in chart")]
pub struct TemplateNotFound(String);

/// What `helm template --output-dir` does.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct OutputDir {
    /// The files to write.
    pub files: Vec<OutputFile>,
    /// For each document, the index of its file. helm prints `wrote DIR/PATH` for each, then an empty line.
    pub wrote: Vec<usize>,
}

/// A file of an [`OutputDir`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct OutputFile {
    /// The path below the folder, which it never leaves.
    pub path: String,
    /// The whole content.
    pub text: String,
}

type Document<'a> = (&'a str, Cow<'a, str>);

impl Rendered {
    /// The manifest as helm stores it in a release: no hooks and no CRDs.
    pub fn manifest(&self) -> String {
        self.manifest_with(&OutputOptions::default())
    }

    /// The manifest, after the CRDs if they are included. It is what helm 3 gives a post-renderer.
    pub fn manifest_with(&self, options: &OutputOptions) -> String {
        let crd_sizes = self
            .crds
            .iter()
            .filter(|_| options.include_crds)
            .map(|file| file.data.len());
        let size: usize = self
            .manifests
            .iter()
            .map(|manifest| manifest.text.len())
            .chain(crd_sizes)
            .map(|size| size + 128)
            .sum();
        let mut text = String::with_capacity(size);
        self.documents(options)
            .for_each(|document| append(&mut text, document));
        text
    }

    /// What `helm template` prints for `manifest`: that of [`Rendered::manifest_with`], or a
    /// post-renderer's answer to it.
    pub fn template_output_from(
        &self,
        mut manifest: String,
        options: &OutputOptions,
    ) -> Result<String, TemplateNotFound> {
        manifest.truncate(manifest.trim_end().len());
        manifest.drain(..manifest.len() - manifest.trim_start().len());
        manifest.push('\n');
        self.hook_documents(options)
            .for_each(|document| append(&mut manifest, document));
        if options.show_only.is_empty() {
            return Ok(manifest);
        }
        let documents = manifests::split(&manifest, &self.helm);
        let mut shown = String::new();
        for pattern in &options.show_only {
            let (glob, before) = (Glob::path(pattern), shown.len());
            for document in &documents {
                if glob
                    .as_ref()
                    .zip(source(document))
                    .is_some_and(|(glob, path)| glob.matches(path))
                {
                    shown.extend(["---\n", document, "\n"]);
                }
            }
            if shown.len() == before {
                return Err(TemplateNotFound(pattern.clone()));
            }
        }
        Ok(shown)
    }

    /// What `helm template --output-dir` writes. helm cannot combine it with `--show-only`.
    pub fn output_dir(&self, options: &OutputOptions) -> Result<OutputDir, TemplateNotFound> {
        if let Some(pattern) = options.show_only.first() {
            return Err(TemplateNotFound(pattern.clone()));
        }
        let (mut dir, mut indexes) = (OutputDir::default(), FxHashMap::default());
        for document in self.documents(options).chain(self.hook_documents(options)) {
            let index = *indexes.entry(document.0).or_insert_with(|| {
                dir.files.push(OutputFile {
                    path: document.0.into(),
                    text: String::new(),
                });
                dir.files.len() - 1
            });
            dir.wrote.push(index);
            append(&mut dir.files[index].text, document);
        }
        Ok(dir)
    }

    fn documents(&self, options: &OutputOptions) -> impl Iterator<Item = Document<'_>> {
        let crds = self
            .crds
            .iter()
            .filter(|_| options.include_crds)
            .map(|file| (&*file.name, file.text()));
        crds.chain(
            self.manifests
                .iter()
                .map(|manifest| (&*manifest.path, manifest.text.as_str().into())),
        )
    }

    fn hook_documents(&self, options: &OutputOptions) -> impl Iterator<Item = Document<'_>> {
        let is_hidden = |hook: &Hook| {
            options.no_hooks || options.skip_tests && hook.events.contains(&HookEvent::Test)
        };
        let shown = self.hooks.iter().filter(move |hook| !is_hidden(hook));
        shown.map(|hook| (&*hook.manifest.path, hook.manifest.text.as_str().into()))
    }
}

fn append(text: &mut String, (path, content): Document) {
    text.extend(["---\n# Source: ", path, "\n", &content, "\n"]);
}

/// The path in a document's `# Source:` line, without the top chart's name.
fn source(document: &str) -> Option<&str> {
    document
        .split_once("# Source: ")?
        .1
        .split_once('/')?
        .1
        .split('\n')
        .next()
}

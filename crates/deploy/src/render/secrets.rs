//! Finds where a release's secrets end up, so that they are masked there too.
//!
//! Two things work together. Every render follows secrets through template functions, and masks what
//! comes out. That misses what is too short to be masked by its spelling, and whatever helm renders. So a
//! release that is about to be shown is also rendered with stand-ins for its secrets, and each word that
//! differs is masked where it stands.

use std::collections::BTreeSet;
use std::sync::Arc;

use davit_chart::{Chart, File, Helm};
use davit_exec::mask;
use davit_gocompat::{Data, Map, fmt, json};
use davit_helmfile::{Release, State};
use davit_rollout::secret_paths::{self, SecretPaths};
use davit_rollout::stored::Revision;
use similar::{DiffOp, TextDiff};

use super::inputs::Inputs;
use super::native::NotRendered;
use super::{Job, Prepared, Renderer, Target};

/// A release's merged values, and which of them are secrets.
#[derive(Default)]
struct SecretValues {
    values: Data,
    /// As [`secret_paths::scalars`] writes them.
    paths: BTreeSet<String>,
}

impl SecretValues {
    /// `None` if the values cannot be merged, which a render reports.
    fn of(inputs: &Inputs) -> Option<Self> {
        let helm = Helm::default();
        let values = Data::from(inputs.merge(&helm).ok()?);
        let decrypted: BTreeSet<_> = inputs
            .with_secrets(&helm)
            .iter()
            .flat_map(secret_paths::scalars)
            .collect();
        let scalars = secret_paths::scalars(&values).into_iter();
        let secrets = scalars.filter(|scalar| is_secret(&scalar.1, decrypted.contains(scalar)));
        Some(Self {
            paths: secrets.map(|(path, _)| path).collect(),
            values,
        })
    }

    /// The values of a stored revision. Those that were secrets are masked from now on.
    fn before(&self, revision: &Revision) -> Option<Self> {
        let values = json::parse(revision.values_json()?).ok()?;
        let former = secret_paths::former_secrets(
            &values,
            revision.secret_paths().as_ref(),
            &self.values,
            &self.paths,
        );
        for (_, text) in &former {
            davit_sources::mask_secret(text);
        }
        let known = secret_paths::scalars(&values)
            .into_iter()
            .filter(|(_, text)| mask::holds_secret(text));
        let paths = former.into_iter().chain(known).map(|(path, _)| path);
        Some(Self {
            paths: paths.chain(self.paths.iter().cloned()).collect(),
            values,
        })
    }

    /// The values with other letters and digits in each secret.
    fn with_stand_ins(&self, data: &Data, path: &str) -> Data {
        match data {
            Data::Map(map) => {
                let entry = |(key, value): (&davit_gocompat::Text, _)| {
                    (
                        key.clone(),
                        self.with_stand_ins(value, &secret_paths::join(path, key)),
                    )
                };
                map.iter().map(entry).collect::<Map>().into()
            }
            Data::List(items) => items
                .iter()
                .map(|item| self.with_stand_ins(item, path))
                .collect::<Vec<_>>()
                .into(),
            _ if !self.paths.contains(path) => data.clone(),
            Data::Int(number) => Data::Int(number ^ 1),
            Data::Float(number) => Data::Float(number + 1.0),
            Data::Str(text) => {
                let spans = mask::find_with_short_ones(text);
                let is_secret =
                    |at| spans.is_empty() || spans.iter().any(|span| span.contains(&at));
                text.char_indices()
                    .map(|(at, c)| if is_secret(at) { other_than(c) } else { c })
                    .collect::<String>()
                    .into()
            }
            other => other.clone(),
        }
    }
}

/// Another character of the same class. A hexadecimal digit stays one.
fn other_than(c: char) -> char {
    match c {
        '0'..='8' | 'a'..='e' | 'g'..='y' | 'A'..='E' | 'G'..='Y' => char::from(c as u8 + 1),
        '9' => '1',
        'f' | 'F' | 'z' | 'Z' => char::from(c as u8 - 5),
        _ if c.is_alphanumeric() => 'x',
        _ => c,
    }
}

impl Prepared {
    /// What a revision of these values notes about its secrets. `None` if it has none.
    pub(crate) fn secret_paths(&self) -> Option<SecretPaths> {
        let values = mask::has_secrets().then(|| SecretValues::of(&self.inputs))??;
        SecretPaths::of(&values.paths)
    }
}

impl Renderer {
    /// Masks from now on what a release makes of its secrets, and what its `stored` revisions made of
    /// theirs. If `is_online`, its chart sees its cluster.
    pub(crate) fn mask_secrets(
        &self,
        state: &State,
        release: &Release,
        prepared: &Prepared,
        stored: &[&Revision],
        is_online: bool,
    ) {
        if !mask::has_secrets()
            && stored
                .iter()
                .all(|revision| revision.secret_paths().is_none())
        {
            return;
        }
        let (Some(today), Ok(chart)) = (
            SecretValues::of(&prepared.inputs),
            self.load_chart(prepared.source_chart()),
        ) else {
            return;
        };
        let mask_differences = |chart: &Chart, secrets: &SecretValues| {
            let cluster = is_online
                .then(|| self.clusters.connect(release.kube_context.as_deref()).ok())
                .flatten();
            let mut job = self.job(
                state,
                release,
                prepared,
                Target {
                    cluster: cluster.as_ref(),
                    upgrade_to: None,
                },
            );
            job.shape.skip_schema_validation = true;
            job.mask_differences(chart, secrets);
        };
        if !today.paths.is_empty() {
            mask_differences(&chart, &today);
        }
        for revision in stored {
            if let Some(before) = today
                .before(revision)
                .filter(|before| !before.paths.is_empty())
            {
                // The stored chart lacks its subcharts' aliases and conditions, and may not render.
                mask_differences(&chart, &before);
                self.stored_chart(revision, chart.subcharts())
                    .iter()
                    .for_each(|stored| mask_differences(stored, &before));
            }
        }
    }

    /// Masks what a revision made of its secrets, for a release whose chart and values are not at hand.
    pub(crate) fn mask_stored_secrets(
        &self,
        state: &State,
        release: &Release,
        revision: &Revision,
    ) {
        // A revision that helmfile wrote does not note its secrets. A failure must not stop the uninstall.
        if revision.secret_paths().is_none() && state.lists_secrets(release) {
            drop(state.values(release));
        }
        let before = SecretValues::default().before(revision);
        let Some(before) = before.filter(|before| !before.paths.is_empty()) else {
            return;
        };
        let (Some(chart), helm) = (self.stored_chart(revision, &[]), Helm::default()) else {
            return;
        };
        let Ok(capabilities) = davit_chart::Capabilities::offline(&helm, None, &[]) else {
            return;
        };
        let identity =
            davit_chart::Release::install(&release.id.name, self.clusters.namespace_of(release));
        let options = davit_chart::RenderOptions::new(&helm, &identity, &capabilities);
        compare_renders(&before, |values| text_of(&chart, values, &options).ok());
    }

    /// helm stores no subcharts, so those of today's chart stand in for them.
    fn stored_chart(&self, revision: &Revision, subcharts: &[Arc<Chart>]) -> Option<Chart> {
        let files = revision
            .chart_files()
            .into_iter()
            .map(|(name, data)| File::new(name, data));
        self.cache.loader.of_files(files.collect(), subcharts).ok()
    }
}

impl Job<'_> {
    fn mask_differences(&self, chart: &Chart, secrets: &SecretValues) {
        let Ok(helm) = self.renderer.helm_to_follow(self.state) else {
            return;
        };
        compare_renders(secrets, |values| {
            match self.with_options(&self.shape, &helm, |options| {
                text_of(chart, values, options)
            }) {
                Err(NotRendered::Unsupported(_)) => self.printed_by_helm_with(values),
                rendered => rendered.ok(),
            }
        });
    }

    fn printed_by_helm_with(&self, values: &Map) -> Option<String> {
        let prepared = self.prepared.with_values(values)?;
        let job = self
            .renderer
            .job(self.state, self.release, &prepared, self.target);
        job.printed_by_helm().ok()
    }
}

fn text_of(
    chart: &Chart,
    values: &Map,
    options: &davit_chart::RenderOptions<'_>,
) -> Result<String, davit_chart::RenderError> {
    let options = davit_chart::RenderOptions {
        repeatable: true,
        ..*options
    };
    let rendered = chart.render(values, &options)?;
    let hooks = rendered
        .hooks
        .iter()
        .map(|hook| hook.manifest.text.as_str());
    Ok([rendered.manifest().as_str(), &rendered.notes]
        .into_iter()
        .chain(hooks)
        .collect::<Vec<_>>()
        .join("\n"))
}

/// A chart may refuse stand-ins, as one that parses a secret does. What the real render followed
/// through functions is masked all the same.
fn compare_renders(secrets: &SecretValues, render: impl Fn(&Map) -> Option<String>) {
    if secrets.paths.is_empty() {
        return;
    }
    let Some(real) = secrets.values.as_map().and_then(&render) else {
        return;
    };
    let stand_ins = secrets.with_stand_ins(&secrets.values, "");
    let Some(other) = stand_ins.as_map().and_then(&render) else {
        return;
    };
    let (real, other): (Vec<_>, Vec<_>) = (real.lines().collect(), other.lines().collect());
    if real.len() == other.len() {
        return real
            .iter()
            .zip(&other)
            .for_each(|(real, other)| mask::register_difference(real, other));
    }
    for change in TextDiff::from_slices(&real, &other).ops() {
        if let DiffOp::Replace { .. } = change {
            let pairs = real[change.old_range()]
                .iter()
                .zip(&other[change.new_range()]);
            pairs.for_each(|(real, other)| mask::register_difference(real, other));
        }
    }
}

/// A value that comes straight from a decrypted file is a secret however short it is, unless the
/// encrypted file shows it too.
fn is_secret(text: &str, is_decrypted: bool) -> bool {
    mask::holds_secret(text) || (is_decrypted && mask::is_short_secret(text))
}

/// A value as it may be shown.
pub(super) fn masked(data: &Data, is_decrypted: bool) -> Data {
    match data {
        Data::Map(map) => map
            .iter()
            .map(|(key, value)| (key.clone(), masked(value, is_decrypted)))
            .collect::<Map>()
            .into(),
        Data::List(items) => items
            .iter()
            .map(|item| masked(item, is_decrypted))
            .collect::<Vec<_>>()
            .into(),
        Data::Float(number) if is_secret(&number.to_string(), is_decrypted) => mask::MASK.into(),
        _ if is_secret(&fmt::data(data), is_decrypted) => mask::MASK.into(),
        other => other.clone(),
    }
}

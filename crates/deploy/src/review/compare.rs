//! Runs a comparison: checks out the base, renders both sides, and gathers what differs.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use davit_sources::{Placeholders, encrypted_values};

use super::checkout::Checkout;
use super::comparison::{Comparison, Outcome, ReviewedRelease};
use super::pair::{Pair, find_moves};
use super::side::{Declared, Environment, Renders, Side};
use super::untrusted;
use crate::apply::View;
use crate::plan::{CostChange, CostSide, PlanOptions, Report};
use crate::words::some_of;
use crate::{Error, Project, Settings};

/// The flags of `diff --base`.
#[derive(Default)]
pub struct BaseOptions {
    /// The ref whose merge base with `HEAD` is compared.
    pub base: String,
    /// Whether to compare every environment that either side declares.
    pub all_environments: bool,
    /// Whether the files come from a stranger. This confines the process for good.
    pub untrusted: bool,
    /// What is compared and shown.
    pub view: View,
    /// The pools, the prices and the version of Kubernetes.
    pub plan: PlanOptions,
}

/// Compares the working tree with the base. It fails only if there is no base, or no release at all.
pub fn compare(mut settings: Settings, options: &BaseOptions) -> Result<Comparison, Error> {
    let checkout = Checkout::of(&folder_of(&settings, &[]), &options.base)?;
    settings.skip_secrets = true;
    let renders = Renders::default();
    let [base, today] = sides(settings, &checkout, &renders, options)?;
    let mut run = Run {
        comparison: Comparison {
            base: Some(checkout.commit.clone()),
            ..Comparison::default()
        },
        failures: Vec::new(),
        base,
        today,
        options,
    };
    let mut names = BTreeSet::new();
    if options.all_environments {
        names.extend(
            [&run.base, &run.today]
                .into_iter()
                .flat_map(Side::declared_environments),
        );
    }
    if names.is_empty() {
        names.insert(run.today.project.loader().environment().to_owned());
    }
    // A sub-helmfile that only one environment loads may declare further ones.
    let mut done = BTreeSet::new();
    while let Some(name) = names.difference(&done).next().cloned() {
        let declared = run.add_environment(&name);
        done.insert(name);
        names.extend(declared.into_iter().filter(|_| options.all_environments));
    }
    run.finish()
}

/// Plans the working tree as `plan` does, and prices its change from the base.
pub fn plan_with_base(
    project: &Project,
    options: &BaseOptions,
) -> Result<(Report, String, CostChange), Error> {
    let checkout = Checkout::of(
        &folder_of(project.settings(), &options.plan.manifests),
        &options.base,
    )?;
    let planned = project.plan_output(&options.plan)?;
    let renders = Renders::default();
    let sides = sides(project.settings().clone(), &checkout, &renders, options)?;
    let cost_side = |side: &Side<'_>| {
        let (environment, _) = match options.plan.manifests.is_empty() {
            true => side.environment(project.loader().environment()),
            false => (Ok(Environment::default()), Vec::new()),
        };
        let environment = environment?;
        Error::collect(
            environment
                .selected
                .iter()
                .filter_map(|release| release.rendered.as_ref()?.as_ref().err())
                .map(|error| Err::<(), _>(error.clone())),
        )?;
        cost_side(side, environment.selected.iter(), &options.plan)
    };
    let before = cost_side(&sides[0]).map_err(|cause| {
        Error::new(checkout.as_in_work_tree(&format!(
            "the base, {:.12}, cannot be priced: {cause}",
            checkout.commit
        )))
    })?;
    let change = CostChange::between(before, cost_side(&sides[1])?, Some(&planned.input))?;
    Ok((planned.report, checkout.commit.clone(), change))
}

/// The folder that the input lies in, and whose repository is meant.
fn folder_of(settings: &Settings, manifests: &[PathBuf]) -> PathBuf {
    let file = settings
        .load
        .file
        .as_deref()
        .or(settings.variable("HELMFILE_FILE_PATH"));
    let named = manifests
        .first()
        .map(PathBuf::as_path)
        .or(file.map(Path::new));
    let path = settings.load.base_dir.join(named.unwrap_or(Path::new("")));
    path.ancestors()
        .find(|path| path.is_dir())
        .unwrap_or(&settings.load.base_dir)
        .to_owned()
}

/// The base and the working tree.
fn sides<'a>(
    mut settings: Settings,
    checkout: &'a Checkout,
    renders: &'a Renders,
    options: &'a BaseOptions,
) -> Result<[Side<'a>; 2], Error> {
    settings.load.repeatable = true;
    let cache = Project::open(settings.clone())?
        .sources()
        .cache()
        .home()
        .to_owned();
    settings.load.env.insert(
        "DAVIT_CACHE_HOME".to_owned(),
        cache.to_string_lossy().into_owned(),
    );
    if options.untrusted {
        untrusted::confine(&mut settings, checkout, &cache);
    }
    let side = |settings, is_base| {
        Ok::<_, Error>(Side {
            project: Project::open_with(settings, Placeholders::Fingerprint)?,
            kube_version: options.plan.kube_version.as_deref(),
            checkout,
            renders,
            is_base,
        })
    };
    Ok([
        side(checkout.settings(&settings), true)?,
        side(settings, false)?,
    ])
}

/// What one side asks for, and the pools that it has.
fn cost_side<'a>(
    side: &Side<'_>,
    releases: impl Iterator<Item = &'a Declared>,
    options: &PlanOptions,
) -> Result<CostSide, Error> {
    let dir = std::env::current_dir().unwrap_or_default();
    let mut options = options.clone();
    if side.is_base {
        for path in &mut options.cluster.capacity {
            *path = side.checkout.at_base_if_there(&dir, path);
        }
        let manifests = options
            .manifests
            .iter()
            .filter_map(|path| dir.join(path).canonicalize().ok());
        options.manifests = manifests
            .map(|path| side.checkout.at_base(&path))
            .filter(|path| path.exists())
            .collect();
    }
    let rendered = releases.filter_map(|declared| {
        let rendered = declared.rendered.as_ref()?.as_ref().ok()?;
        Some((declared.release(), &rendered.render.manifest))
    });
    side.project
        .cost_side(&options, &rendered.collect::<Vec<_>>())
}

struct Run<'a> {
    base: Side<'a>,
    today: Side<'a>,
    options: &'a BaseOptions,
    comparison: Comparison,
    /// What does not render in the working tree.
    failures: Vec<Error>,
}

impl Run<'_> {
    /// Compares an environment, and returns the names of those that its files declare.
    fn add_environment(&mut self, name: &str) -> Vec<String> {
        let ((base, at_base), (today, declared)) = std::thread::scope(|scope| {
            let base = scope.spawn(|| self.base.environment(name));
            let today = self.today.environment(name);
            (
                base.join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
                today,
            )
        });
        let is_empty = |side: &Result<Environment, Error>| {
            side.as_ref().is_ok_and(|side| side.selected.is_empty())
        };
        if !(is_empty(&base) && is_empty(&today)) {
            self.comparison.environments.push(name.to_owned());
        }
        match (base, today) {
            // It may need files or variables that this job does not have.
            (Err(_), Err(cause)) if self.options.all_environments => {
                self.comparison
                    .unknown
                    .push(format!("Environment {name} loads on neither side: {cause}"));
            }
            (Ok(base), Ok(today)) => self.add_releases(name, &base, &today),
            (_, Err(cause)) => {
                self.comparison.unknown.push(format!(
                    "Environment {name} does not load in the working tree: {cause}"
                ));
                self.failures.push(cause);
            }
            (Err(cause), Ok(today)) => {
                self.comparison.unknown.push(format!(
                    "Environment {name} does not load at the base: {cause}"
                ));
                for (declared, pair) in Pair::all(&Environment::default(), &today) {
                    let mut review = self.review(name, declared, pair);
                    if review.outcome == Outcome::Installed {
                        (review.outcome, review.objects) = (
                            Outcome::Unknown("the base does not load".to_owned()),
                            Vec::new(),
                        );
                    }
                    self.comparison.releases.push(review);
                }
            }
        }
        [at_base, declared].concat()
    }

    fn review(
        &mut self,
        environment: &str,
        declared: &Declared,
        pair: Pair<'_>,
    ) -> ReviewedRelease {
        self.failures.extend(
            pair.after
                .and_then(|after| after.rendered.as_ref()?.as_ref().err().cloned()),
        );
        let view = self.options.view.for_release(&declared.release().diff);
        let view = view.unwrap_or_else(|cause| {
            self.failures
                .push(Error::at(&declared.release().position, cause));
            self.options.view.clone()
        });
        pair.review(&declared.id, environment, view)
    }

    fn add_releases(&mut self, name: &str, base: &Environment, today: &Environment) {
        let pairs = Pair::all(base, today);
        let mut releases: Vec<_> = pairs
            .iter()
            .map(|&(declared, pair)| self.review(name, declared, pair))
            .collect();
        find_moves(&mut releases);
        let (mut reading, mut by_helm) = (Vec::new(), Vec::new());
        for (review, (_, pair)) in releases
            .iter_mut()
            .zip(&pairs)
            .filter(|(review, _)| review.outcome != Outcome::Unchanged)
        {
            review.unused = self.newly_unused(*pair);
            if let Ok([_, Some(after)]) = pair.rendered() {
                if after.render.is_by_helm {
                    &mut by_helm
                } else {
                    &mut reading
                }
                .extend(after.render.read_cluster.then(|| review.id.to_string()));
            }
        }
        for (ids, limit) in [
            (
                reading,
                "may look into the cluster, and were rendered without one",
            ),
            (
                by_helm,
                "were rendered by helm, so their random values show as changes",
            ),
        ] {
            let sentence = format!("The charts of {} {limit}", some_of(&ids));
            if !ids.is_empty() && !self.comparison.unknown.contains(&sentence) {
                self.comparison.unknown.push(sentence);
            }
        }
        let is_config = |kind: &str| matches!(kind, "ConfigMap" | "Secret");
        let may_cost = releases
            .iter()
            .flat_map(|review| &review.objects)
            .any(|entry| !is_config(&entry.object.id.kind));
        if may_cost || !self.options.plan.cluster.capacity.is_empty() {
            match self.cost_change(&pairs) {
                Ok(change) => self.comparison.costs.push((name.to_owned(), change)),
                Err(cause) => self.comparison.unknown.push(format!(
                    "The cost of environment {name} is not known: {cause}"
                )),
            }
        }
        self.comparison.releases.extend(releases);
    }

    /// A release that does not render on one side is left out of both.
    fn cost_change(&self, pairs: &[(&Declared, Pair<'_>)]) -> Result<CostChange, Error> {
        let known = || {
            pairs
                .iter()
                .map(|(_, pair)| pair)
                .filter(|pair| pair.rendered().is_ok())
        };
        let before = cost_side(
            &self.base,
            known().filter_map(|pair| pair.before),
            &self.options.plan,
        )?;
        let after = cost_side(
            &self.today,
            known().filter_map(|pair| pair.after),
            &self.options.plan,
        )?;
        CostChange::between(before, after, None)
    }

    fn newly_unused(&self, pair: Pair<'_>) -> Vec<crate::render::UnusedValue> {
        let unused = |side: &Side<'_>, declared: Option<&Declared>| {
            let declared = declared?;
            let prepared = &declared.rendered.as_ref()?.as_ref().ok()?.prepared;
            side.project
                .renderer()
                .unused_values(&declared.state, declared.release(), prepared)
                .ok()
        };
        let mut today = unused(&self.today, pair.after).unwrap_or_default();
        if !today.is_empty() {
            let before = unused(&self.base, pair.before).unwrap_or_default();
            today.retain(|new| before.iter().all(|old| old.path != new.path));
        }
        today
    }

    /// The encrypted values of the files that either side would have decrypted.
    fn changed_secrets(&self) -> Vec<String> {
        let checkout = self.today.checkout;
        let read = [&self.base, &self.today]
            .into_iter()
            .flat_map(|side| side.project.sources().skipped_secrets());
        let files: BTreeSet<_> = read
            .map(|name| PathBuf::from(checkout.as_in_work_tree(&name)))
            .collect();
        let mut changed = Vec::new();
        for (file, name) in files
            .iter()
            .filter_map(|file| Some((file, file.strip_prefix(&checkout.work_tree).ok()?)))
        {
            let (before, after) = (
                encrypted_values(&checkout.at_base(file)),
                encrypted_values(file),
            );
            let keys: BTreeSet<_> = before
                .keys()
                .chain(after.keys())
                .filter(|key| before.get(*key) != after.get(*key))
                .collect();
            changed.extend(keys.iter().map(|key| format!("{}: {key}", name.display())));
        }
        changed
    }

    fn finish(mut self) -> Result<Comparison, Error> {
        let checkout = self.today.checkout;
        self.comparison.changed_secrets = self.changed_secrets();
        let mut comparison = self.comparison;
        if comparison.releases.is_empty() && comparison.unknown.is_empty() {
            return Err(self.today.project.no_match());
        }
        let skipped = [&self.base, &self.today]
            .into_iter()
            .flat_map(|side| side.project.sources().skipped_as_untrusted());
        let skipped: BTreeSet<_> = skipped.chain(untrusted::refused(checkout)).collect();
        comparison.skipped = skipped.into_iter().collect();
        let reasons =
            comparison
                .releases
                .iter_mut()
                .filter_map(|release| match &mut release.outcome {
                    Outcome::Unknown(reason) => Some(reason),
                    _ => None,
                });
        let top = format!("{}/", checkout.work_tree.display());
        for text in reasons
            .chain(&mut comparison.unknown)
            .chain(&mut comparison.skipped)
        {
            *text = checkout.as_in_work_tree(text).replace(&top, "");
        }
        // A failure that may come of what was skipped is no fault of the files.
        if comparison.skipped.is_empty() {
            comparison.failure = Error::collect(self.failures.into_iter().map(Err::<(), _>)).err();
        }
        Ok(comparison)
    }
}

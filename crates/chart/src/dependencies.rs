//! Decides which subcharts a release has, under which names, and what they export to their parents.

use std::ptr;

use davit_gocompat::Data;
use davit_gocompat::template::{Dict, Value};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::chart::base_name;
use crate::instance::Instance;
use crate::values::coalesce::{Nulls, at, coalesce, fill, to_dict};
use crate::{Chart, Dependency, Helm, RenderError};

/// The most subcharts in one release, counting each alias.
const MAX_INSTANCES: usize = 5_000;

/// Applies aliases, conditions, tags and `import-values`.
pub(crate) fn resolve<'a>(
    chart: &'a Chart,
    values: &Data,
    helm: &Helm,
) -> Result<Instance<'a>, RenderError> {
    let mut resolver = Resolver { helm, instances: 0 };
    let mut root = resolver.instance(chart, &chart.metadata.name)?;
    resolver.select(&mut root, values, "")?;
    root.import_values(helm)?;
    Ok(root)
}

pub(crate) fn to_data(values: &Dict) -> Result<Data, RenderError> {
    let data = Value::Dict(values.clone()).to_data();
    data.map_err(|fault| RenderError::Limit(format!("the values: {fault}")))
}

struct Resolver<'h> {
    helm: &'h Helm,
    instances: usize,
}

impl Resolver<'_> {
    /// A chart with everything under its `charts/`. `path` is for errors.
    fn instance<'a>(&mut self, chart: &'a Chart, path: &str) -> Result<Instance<'a>, RenderError> {
        self.instances += 1;
        if self.instances > MAX_INSTANCES {
            return Err(RenderError::Limit(format!(
                "{path} is past the limit of {MAX_INSTANCES} subcharts"
            )));
        }
        let defaults = chart.defaults.get(self.helm);
        let defaults = defaults.map_err(|cause| RenderError::Defaults {
            path: format!("{path}/values.yaml"),
            cause,
        })?;
        let subcharts = chart.subcharts.iter().map(|subchart| {
            self.instance(
                subchart,
                &format!("{path}/charts/{}", subchart.metadata.name),
            )
        });
        Ok(Instance {
            chart,
            name: &chart.metadata.name,
            defaults,
            enabled: None,
            subcharts: subcharts.collect::<Result<_, _>>()?,
        })
    }

    /// Names the subcharts and drops the disabled ones. `values` are always the top chart's, and
    /// `prefix` leads from there to this chart. As in helm, a chart that declares no dependencies
    /// ends the descent.
    fn select(
        &mut self,
        instance: &mut Instance,
        values: &Data,
        prefix: &str,
    ) -> Result<(), RenderError> {
        let chart = instance.chart;
        let Some(declared) = &chart.metadata.dependencies else {
            return Ok(());
        };
        let mut by_name = FxHashMap::<&str, Vec<&Chart>>::default();
        for subchart in &chart.subcharts {
            by_name
                .entry(&subchart.metadata.name)
                .or_default()
                .push(subchart);
        }
        let (mut met, mut used) = (FxHashSet::default(), FxHashSet::default());
        let mut named = Vec::new();
        for wanted in declared {
            let namesakes = by_name
                .get(wanted.name.as_str())
                .into_iter()
                .flatten()
                .copied();
            let fitting: Vec<_> = namesakes
                .filter(|subchart| wanted.is_met_by(&subchart.metadata))
                .collect();
            met.extend(fitting.iter().copied().map(ptr::from_ref));
            let Some(&found) = fitting.first() else {
                continue;
            };
            if !used.insert(ptr::from_ref(found)) {
                self.check_second_alias(found)?;
            }
            named.push(Instance {
                name: wanted.key(),
                ..self.instance(found, wanted.key())?
            });
        }
        instance
            .subcharts
            .retain(|subchart| !met.contains(&ptr::from_ref(subchart.chart)));
        instance.subcharts.append(&mut named);

        let merged = to_dict(values);
        coalesce(instance, &merged, Nulls::Delete, self.helm)?;
        let (enabled, disabled): (Vec<_>, Vec<_>) = declared
            .iter()
            .partition(|wanted| is_enabled(wanted, &merged, prefix));
        let disabled: FxHashSet<_> = disabled.into_iter().map(Dependency::key).collect();
        instance
            .subcharts
            .retain(|subchart| !disabled.contains(subchart.name));
        instance.enabled = Some(enabled);

        if instance
            .subcharts
            .iter()
            .any(|subchart| subchart.chart.metadata.dependencies.is_some())
        {
            let merged = to_data(&merged)?;
            for subchart in &mut instance.subcharts {
                self.select(subchart, &merged, &format!("{prefix}{}.", subchart.name))?;
            }
        }
        Ok(())
    }

    /// helm 3 lets the aliases of one chart share its subcharts, and what it then renders depends
    /// on the order of its steps.
    fn check_second_alias(&self, chart: &Chart) -> Result<(), RenderError> {
        if !self.helm.is_4()
            && chart
                .subcharts
                .iter()
                .any(|subchart| !is_only_helpers(subchart))
        {
            let name = &chart.metadata.name;
            return Err(RenderError::Unsupported(format!(
                "under helm 3, chart {name} has subcharts and more than one alias"
            )));
        }
        Ok(())
    }
}

fn is_only_helpers(chart: &Chart) -> bool {
    chart
        .templates
        .iter()
        .all(|(name, _)| base_name(name).starts_with('_'))
        && chart.subcharts.is_empty()
}

/// The first condition that is a boolean decides. Without one, any true tag beats the false ones.
fn is_enabled(dependency: &Dependency, values: &Dict, prefix: &str) -> bool {
    let flag = |value| match value {
        Some(Value::Bool(flag)) => Some(flag),
        _ => None,
    };
    let mut conditions = dependency
        .condition
        .trim()
        .split(',')
        .filter(|path| !path.is_empty());
    conditions
        .find_map(|path| flag(at(values, &format!("{prefix}{path}"))))
        .unwrap_or_else(|| {
            let tags = values.get("tags");
            let tag = |name: &String| flag(tags.as_ref()?.as_dict()?.get(name));
            dependency.tags.iter().filter_map(tag).max().unwrap_or(true)
        })
}

impl<'a> Instance<'a> {
    /// The dependencies that count, each with the name that templates see.
    pub(crate) fn dependencies(&self) -> Vec<(&'a str, &'a Dependency)> {
        match &self.enabled {
            Some(enabled) => enabled
                .iter()
                .map(|&wanted| (wanted.key(), wanted))
                .collect(),
            None => self
                .chart
                .metadata
                .dependencies()
                .iter()
                .map(|wanted| (wanted.name.as_str(), wanted))
                .collect(),
        }
    }

    /// Makes the defaults hold those of the subcharts, and under them what the subcharts export.
    fn import_values(&mut self, helm: &Helm) -> Result<(), RenderError> {
        for subchart in &mut self.subcharts {
            subchart.import_values(helm)?;
        }
        let dependencies = self.dependencies();
        if dependencies.is_empty() {
            return Ok(());
        }
        let (merged, imported) = (Dict::new(), Dict::new());
        coalesce(self, &merged, Nulls::Keep, helm)?;
        for (name, dependency) in dependencies {
            for import in &dependency.import_values {
                let Some(Value::Dict(table)) = at(&merged, &format!("{name}.{}", import.child))
                else {
                    tracing::warn!(
                        "chart {}: import-values: {name} has no map at {}",
                        self.name,
                        import.child
                    );
                    continue;
                };
                let keys = import.parent.rsplit('.').filter(|_| import.parent != ".");
                let nested = keys.fold(table, |inner, key| {
                    Dict::from_iter([(key, Value::Dict(inner))])
                });
                // A map that is imported into itself would make the next merge endless.
                to_data(&nested)?;
                fill(&imported, &nested, Nulls::Keep, helm);
                to_data(&imported)?;
            }
        }
        self.defaults = to_data(&merged)?;
        if !imported.is_empty() {
            let copy = to_dict(&self.defaults);
            fill(&copy, &imported, Nulls::Keep, helm);
            self.defaults = to_data(&copy)?;
        }
        Ok(())
    }

    /// Calls `visit` with this chart and each below it, parents first, and its path in the output.
    pub(crate) fn walk<'s>(&'s self, path: &str, visit: &mut impl FnMut(&'s Self, &str)) {
        visit(self, path);
        for subchart in &self.subcharts {
            subchart.walk(&format!("{path}/charts/{}", subchart.name), visit);
        }
    }
}

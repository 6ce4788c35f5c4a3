//! The steps of a render and its result.

use davit_gocompat::template::{Effects, Keys, SlowCall};
use davit_gocompat::{Data, Map, make_ahead};

use crate::dependencies;
use crate::instance::Instance;
use crate::metadata::in_range;
use crate::values::coalesce::{Nulls, coalesce, to_dict};
use crate::{
    Chart, ClusterReads, File, Helm, Hook, Manifest, RenderError, RenderOptions, engine, manifests,
    validate,
};

/// A rendered release.
#[derive(Clone, Debug)]
pub struct Rendered {
    /// The documents that are not hooks, in the order of installation.
    pub manifests: Vec<Manifest>,
    /// The hooks, in the order in which helm stores and prints them.
    pub hooks: Vec<Hook>,
    /// The files under `crds/` of the enabled charts, named like `shop/charts/db/crds/all.yaml`.
    pub crds: Vec<File>,
    /// The top chart's `NOTES.txt`.
    pub notes: String,
    /// What may make this a forecast.
    pub reads: ClusterReads,
    /// Whether the next render may differ, and the random strings and keys that this one made.
    pub effects: Effects,
    pub(crate) helm: Helm,
    pub(crate) read_helm_version: bool,
}

impl Rendered {
    /// Whether following this helm would have given the same result, default capabilities included.
    ///
    /// It lets a caller render on a guess while it asks helm for its version.
    pub fn holds_for(&self, helm: &Helm) -> bool {
        self.helm == *helm || !self.read_helm_version && self.helm.behaves_as(helm)
    }
}

impl Chart {
    /// Renders a release with the user's `values`, as [`crate::values::Overrides::merge`] gives them.
    pub fn render(&self, values: &Map, options: &RenderOptions) -> Result<Rendered, RenderError> {
        let helm = options.helm;
        self.check_installable(options)?;
        let given = Data::from(values.clone());
        let root = dependencies::resolve(self, &given, helm)?;
        let coalesced = || {
            let values = to_dict(&given);
            coalesce(&root, &values, Nulls::Delete, helm).map(|_| values)
        };
        let values = coalesced()?;

        let (mut crds, mut has_schema) = (Vec::new(), false);
        root.walk(root.name, &mut |instance, path| {
            has_schema |= instance.chart.schema.is_some();
            crds.extend(own_crds(instance, path));
        });
        if has_schema && !options.skip_schema_validation {
            validate::values(
                &root,
                &dependencies::to_data(&values)?,
                options.remote_schemas,
            )?;
        }
        self.check_kube_version(options)?;

        // Templates may change the values, so a second pass needs its own.
        let again = |keys| engine::render(&root, coalesced()?, options, keys);
        // The first pass shows which keys the templates read, so that all can be made at once.
        let output = match engine::render(&root, values, options, Keys::StandIns) {
            Ok(first) if !options.stand_in_keys && !first.effects.stand_ins.is_empty() => {
                again(make_ahead(&repeatable_calls(&first.effects)))
            }
            Err(failure) if failure.may_need_real_keys => again(Keys::default()),
            first => first,
        };
        let engine::Output {
            files,
            reads,
            read_helm_version,
            effects,
        } = output.map_err(|failure| failure.error)?;
        let (notes, files): (Vec<_>, _) = files
            .into_iter()
            .partition(|(path, _)| path.ends_with("NOTES.txt"));
        let own_notes = format!("{}/templates/NOTES.txt", root.name);
        let notes = notes
            .into_iter()
            .find(|(path, _)| **path == own_notes)
            .unwrap_or_default()
            .1;
        let (manifests, hooks) = manifests::sort(files, helm)?;
        Ok(Rendered {
            manifests,
            hooks,
            crds,
            notes,
            reads,
            effects,
            helm: helm.clone(),
            read_helm_version,
        })
    }

    fn check_installable(&self, options: &RenderOptions) -> Result<(), RenderError> {
        let (chart, helm) = (&self.metadata.name, options.helm);
        let api_version = self.metadata.api_version.as_str();
        if helm.has_json_numbers() {
            return Err(RenderError::Unsupported(format!(
                "helm {} reads numbers unlike any other version",
                helm.version()
            )));
        }
        if helm.is_4() && !matches!(api_version, "v1" | "v2") {
            return Err(RenderError::Unsupported(format!(
                "chart {chart} has apiVersion {api_version}"
            )));
        }
        if self.metadata.is_library() {
            return Err(RenderError::Library(chart.clone()));
        }
        let names: Vec<_> = self
            .missing_dependencies()
            .iter()
            .map(|wanted| wanted.name.clone())
            .collect();
        if !names.is_empty() {
            return Err(RenderError::MissingDependencies {
                chart: chart.clone(),
                names,
            });
        }
        if !is_release_name(&options.release.name) {
            return Err(RenderError::ReleaseName(options.release.name.clone()));
        }
        Ok(())
    }

    fn check_kube_version(&self, options: &RenderOptions) -> Result<(), RenderError> {
        let (required, found) = (
            &self.metadata.kube_version,
            &options.capabilities.kube_version,
        );
        if required.is_empty() || in_range(required, &found.compared) {
            return Ok(());
        }
        Err(RenderError::KubeVersion {
            chart: self.metadata.name.clone(),
            required: required.clone(),
            found: found.version.clone(),
        })
    }
}

/// The slow calls that the next pass will make too: all but hashes of passwords that this pass made up.
fn repeatable_calls(effects: &Effects) -> Vec<SlowCall> {
    let is_made_up = |password: &[u8]| {
        let mut generated = effects.generated.iter();
        generated.any(|text| memchr::memmem::find(password, text.as_bytes()).is_some())
    };
    let calls = effects.stand_ins.iter();
    calls
        .filter(|call| !matches!(call, SlowCall::Bcrypt(password) if is_made_up(password)))
        .cloned()
        .collect()
}

fn own_crds<'a>(instance: &Instance<'a>, path: &'a str) -> impl Iterator<Item = File> + use<'a> {
    let is_manifest = |name: &str| {
        let extension = name.rsplit_once('.').unwrap_or_default().1;
        ["yaml", "yml", "json"]
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
    };
    let crds = instance
        .chart
        .own_files
        .iter()
        .filter(move |file| file.name.starts_with("crds/") && is_manifest(&file.name));
    crds.map(move |file| File::new(format!("{path}/{}", file.name), file.data.clone()))
}

fn is_release_name(name: &str) -> bool {
    let is_label = |label: &str| {
        let allowed = label
            .bytes()
            .all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-'));
        allowed && !label.is_empty() && !label.starts_with('-') && !label.ends_with('-')
    };
    name.len() <= 53 && name.split('.').all(is_label)
}

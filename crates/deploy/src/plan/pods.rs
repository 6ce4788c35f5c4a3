//! The pod that comes of a workload's template, once its controller and the API server have had
//! their say.

use davit_api::convert::{Storage, pod_shape};
use davit_capacity::{Labels, Pod};
use k8s_openapi::api::core::v1::{PodSpec, PodTemplateSpec};

use super::admission::{Admission, AdmissionDenial, tolerate_extended_resources};
use super::caveats::Caveats;
use super::dry_run::{Answer, DryRuns};
use super::object::{SourcedObject, field_path};
use super::store::ObjectStore;
use super::{injection, kinds, pod_security, template};
use crate::Error;

/// A pod after admission.
#[derive(Clone)]
pub(super) struct AdmittedPod {
    pub(super) labels: Labels,
    pub(super) spec: PodSpec,
    /// Why the API server would not create it.
    pub(super) denial: Option<AdmissionDenial>,
}

pub(super) struct PodAdmitter<'a, 'w> {
    pub(super) store: &'w ObjectStore<'a>,
    pub(super) admission: Admission,
    pub(super) dry_runs: &'w DryRuns,
}

impl PodAdmitter<'_, '_> {
    /// Whether the API server has said what the workload's pod becomes.
    pub(super) fn has_answer(&self, workload: &SourcedObject) -> bool {
        matches!(
            self.dry_runs.answers.get(&workload.id()),
            Some(Answer::Created(_))
        )
    }

    /// The pod as the API server has it, or else as [`Self::emulate`] does.
    pub(super) fn admit(
        &self,
        workload: &SourcedObject,
        caveats: &mut Caveats,
    ) -> Result<AdmittedPod, Error> {
        match self.dry_runs.answers.get(&workload.id()) {
            None => self.emulate(workload, caveats),
            Some(Answer::Created(pod)) => {
                let template = workload.decode_part(template::pointer(workload), pod.clone())?;
                self.finish(workload, template, self.dry_runs.may_be_outdated, caveats)
            }
            Some(Answer::Unknown(why)) => {
                caveats.assume(
                    &format!("What other webhooks will do to these pods, since {why}"),
                    [workload.id()],
                );
                self.emulate(workload, caveats)
            }
            Some(Answer::Denied(cause)) => {
                let mut pod = self.emulate(workload, caveats)?;
                if self.dry_runs.may_be_outdated {
                    let what = format!(
                        "Whether the deploy's changes to admission let in pods that are refused today ({cause})"
                    );
                    caveats.not_counted(&what, [workload.id()]);
                } else {
                    pod.denial.get_or_insert(AdmissionDenial {
                        reason: format!("the API server refuses the pod: {cause}"),
                        fix: "change the pod, or what refuses it".to_owned(),
                    });
                }
                Ok(pod)
            }
        }
    }

    /// The pod as the admission plugins of EKS, and the webhooks that are known here, would have it.
    pub(super) fn emulate(
        &self,
        workload: &SourcedObject,
        caveats: &mut Caveats,
    ) -> Result<AdmittedPod, Error> {
        let mut pod = self.finish(workload, template::read(workload)?, true, caveats)?;
        tolerate_extended_resources(&mut pod.spec);
        pod.denial = pod.denial.or_else(|| self.insecurity(workload));
        Ok(pod)
    }

    /// Applies the rules that the deploy itself may bring. Applying one twice changes nothing.
    fn finish(
        &self,
        workload: &SourcedObject,
        template: PodTemplateSpec,
        injects: bool,
        caveats: &mut Caveats,
    ) -> Result<AdmittedPod, Error> {
        let labels = template
            .metadata
            .and_then(|metadata| metadata.labels)
            .unwrap_or_default();
        let mut spec = template.spec.unwrap_or_default();
        if injects {
            injection::add_sidecars(self.store, workload, &mut spec, caveats)?;
        }
        injection::add_pod_interface(self.store, workload, &labels, &mut spec, caveats)?;
        self.admission.apply(&workload.namespace, &mut spec);
        let denial = self
            .missing_class(workload, &spec, caveats)
            .or_else(|| self.admission.denial(&workload.namespace, &spec));
        Ok(AdmittedPod {
            labels,
            spec,
            denial,
        })
    }

    /// A PriorityClass or a RuntimeClass that does not exist. Where the cluster's classes are not
    /// known, that is only a caveat.
    fn missing_class(
        &self,
        workload: &SourcedObject,
        spec: &PodSpec,
        caveats: &mut Caveats,
    ) -> Option<AdmissionDenial> {
        let priority = spec
            .priority_class_name
            .as_deref()
            .filter(|name| !self.admission.has_priority_class(name));
        let runtime = spec
            .runtime_class_name
            .as_deref()
            .filter(|name| self.store.find(kinds::RUNTIME_CLASS, "", name).is_none());
        for (kind, name) in [
            (kinds::PRIORITY_CLASS, priority),
            (kinds::RUNTIME_CLASS, runtime),
        ] {
            let Some(name) = name.filter(|name| !name.is_empty()) else {
                continue;
            };
            let class = format!("{} {name}", kind.1);
            if self.store.has_all(kind) {
                return Some(AdmissionDenial {
                    reason: format!("there is no {class}, so the API server refuses the pod"),
                    fix: format!("create {class}, or name another"),
                });
            } else if kind == kinds::RUNTIME_CLASS {
                caveats.not_counted(
                    &format!("The overhead and the node selector of {class}, which was not seen"),
                    [workload.id()],
                );
            } else {
                caveats.assume(
                    &format!("Whether {class} exists, without which pods are refused"),
                    [workload.id()],
                );
            }
        }
        None
    }

    fn insecurity(&self, workload: &SourcedObject) -> Option<AdmissionDenial> {
        // Operators add the security settings themselves.
        let namespace = self
            .store
            .find(kinds::NAMESPACE, "", &workload.namespace)
            .filter(|_| !workload.is_derived)?;
        let level = namespace.body["metadata"]["labels"][pod_security::ENFORCE_LABEL].as_str()?;
        let violations = pod_security::violations(
            level,
            workload.get(&format!("{}/spec", template::pointer(workload)))?,
        );
        (!violations.is_empty()).then(|| AdmissionDenial {
            reason: format!(
                "namespace {} enforces PodSecurity {level:?}, and the pod {}",
                namespace.name,
                violations.join(", ")
            ),
            fix: format!(
                "change the pod, or the namespace's label {}",
                pod_security::ENFORCE_LABEL
            ),
        })
    }
}

impl AdmittedPod {
    /// What it asks of a node.
    pub(super) fn shape(&self, workload: &SourcedObject, storage: &Storage) -> Result<Pod, Error> {
        let name = format!("{} {}", workload.kind, workload.name);
        let path = field_path(&format!("{}/spec", template::pointer(workload)));
        pod_shape(
            &name,
            &path,
            &workload.namespace,
            &self.labels,
            &self.spec,
            storage,
        )
        .map_err(|error| workload.error(error))
    }

    /// Adds the labels that the workload's controller gives its pods, which selectors and
    /// `matchLabelKeys` may name. `same_revision` is a running pod of the same template.
    pub(super) fn add_controller_labels(
        &mut self,
        workload: &SourcedObject,
        same_revision: Option<&Pod>,
    ) {
        let (by_name, by_revision): (&[&str], &[&str]) = match workload.kind.as_str() {
            "Deployment" => (&[], &["pod-template-hash"]),
            "Rollout" => (&[], &["rollouts-pod-template-hash"]),
            "StatefulSet" => (&[], &["controller-revision-hash"]),
            "Job" | "CronJob" => (
                &["batch.kubernetes.io/job-name", "job-name"],
                &["batch.kubernetes.io/controller-uid", "controller-uid"],
            ),
            _ => return,
        };
        for &key in by_name {
            self.labels.insert(key.to_owned(), workload.name.clone());
        }
        for &key in by_revision {
            let present = same_revision.and_then(|pod| pod.labels.get(key)).cloned();
            self.labels.insert(
                key.to_owned(),
                present.unwrap_or_else(|| format!("new-{}", workload.name)),
            );
        }
    }
}

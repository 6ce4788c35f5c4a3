//! The dry runs for one write of a release.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use davit_kube::{Client, Discovery, DryRun, Error, Patch, Resource, Write as Request, path};
use futures::{StreamExt, stream};
use serde_json::{Value, json};

use super::problem::{Cause, Problem};
use super::quota::Remaining;
use super::{pod, request};
use crate::cluster_objects::{Live, LiveObjects};
use crate::diff::{Method, ObjectChange, ObjectDiff, Operation, Write, crds, is_by_hand, live};
use crate::manifest::{Object, ObjectId};
use crate::stored::Driver;
use crate::{ReleaseId, ownership};

const PARALLEL_REQUESTS: usize = 8;
/// The fields of a StatefulSet's `spec` that may change. The server's error names these, and not the
/// one that it objects to.
const MUTABLE_IN_STATEFUL_SET: [&str; 7] = [
    "replicas",
    "ordinals",
    "template",
    "updateStrategy",
    "revisionHistoryLimit",
    "persistentVolumeClaimRetentionPolicy",
    "minReadySeconds",
];

/// One write of a release, to be tried.
pub struct Trial<'a> {
    /// What helm does.
    pub write: Write<'a>,
    /// The objects to try.
    pub entries: Vec<&'a ObjectDiff>,
    /// What is known of the cluster. Any other object is read.
    pub live: &'a LiveObjects,
    /// `forceConflicts`.
    pub forces_conflicts: bool,
    /// Whether helm first merges the fields that it has written on the client's side into its own.
    pub migrates_fields: bool,
    /// Whether helm adopts objects that are not the release's.
    pub takes_ownership: bool,
    /// Whether helm creates the release's namespace.
    pub creates_namespace: bool,
    /// Whether davit applies the files of `crds/`.
    pub upgrades_crds: bool,
    /// The objects of the base revision that davit first repairs, and so takes back from their editors.
    pub repairs: &'a [Arc<Object>],
    /// Names another release that creates an object too. It is told whether the kind has namespaces.
    pub other_creator: &'a (dyn Fn(&Object, bool) -> Option<ReleaseId> + Sync),
}

/// What a [`Trial`] has found.
#[derive(Default)]
pub struct Findings {
    /// For each entry, its problem if it has one.
    pub objects: Vec<Option<Problem>>,
    /// The problems that belong to no entry.
    pub release: Vec<Problem>,
}

struct Session<'a> {
    trial: &'a Trial<'a>,
    client: &'a Client,
    served: Arc<Discovery>,
    base: HashMap<&'a ObjectId, &'a Object>,
}

impl Trial<'_> {
    /// Tries every entry, side by side. `driver` is where helm keeps its record, if in the cluster.
    pub async fn run(&self, client: &Client, driver: Option<Driver>) -> Result<Findings, Error> {
        let base = self
            .write
            .base
            .objects()
            .iter()
            .filter(|object| !object.is_hook());
        let session = Session {
            trial: self,
            client,
            served: client.discovery().await?,
            base: base.map(|object| (&object.id, &**object)).collect(),
        };
        let tries: Vec<_> = self
            .entries
            .iter()
            .map(|entry| session.try_entry(entry))
            .collect();
        let objects = stream::iter(tries)
            .buffered(PARALLEL_REQUESTS)
            .collect::<Vec<_>>();
        let repairs: Vec<_> = self
            .repairs
            .iter()
            .map(|object| session.try_repair(object))
            .collect();
        let repairs = stream::iter(repairs)
            .buffered(PARALLEL_REQUESTS)
            .collect::<Vec<_>>();
        let (objects, repairs, record) =
            futures::join!(objects, repairs, session.try_record(driver));
        let release = repairs
            .into_iter()
            .chain([record])
            .filter_map(Result::err)
            .chain(session.unserved_old_kind())
            .collect();
        let objects = session.within_quotas(objects).await;
        Ok(Findings { objects, release })
    }
}

/// What an accepted request would do.
enum Effect {
    /// It adds a lasting object, which quotas count.
    Adds,
    Other,
}

impl Session<'_> {
    /// The problem of each entry, once the new objects of each namespace are counted together.
    async fn within_quotas(&self, tried: Vec<Result<Effect, Problem>>) -> Vec<Option<Problem>> {
        let mut added: BTreeMap<&str, Vec<_>> = BTreeMap::new();
        for (at, entry) in self.trial.entries.iter().enumerate() {
            if let (Ok(Effect::Adds), Ok(resource)) = (&tried[at], self.resource(&entry.object))
                && resource.is_namespaced
            {
                let alike = added.entry(&entry.object.id.namespace).or_default();
                alike.push((at, &entry.object, &resource.plural));
            }
        }
        let mut problems: Vec<_> = tried.into_iter().map(Result::err).collect();
        for (namespace, objects) in added.into_iter().filter(|(_, objects)| objects.len() > 1) {
            let path = path::collection("v1", "resourcequotas", namespace);
            // Who may not list quotas still has the server's verdict on each single object.
            let quotas = self.client.list(&path, &[]).await.unwrap_or_default();
            let mut remaining = Remaining::of(&quotas);
            for (at, object, plural) in objects {
                problems[at] = remaining.charge(object, plural).err();
            }
        }
        problems
    }

    async fn try_entry(&self, entry: &ObjectDiff) -> Result<Effect, Problem> {
        let object = &*entry.object;
        let resource = self.resource(object)?;
        let path = resource.object(&object.id.namespace, &object.id.name);
        if entry.change == ObjectChange::Removed {
            return match self.client.dry_run(&path, &[], &Request::Delete).await {
                Err(error) if !error.is_not_found() => Err(self.problem(&error, object).await),
                _ => Ok(Effect::Other),
            };
        }
        let read;
        let live = match self.trial.live.get(&object.id) {
            // A hook is deleted before it is created.
            _ if object.is_hook() || object.text_at("/metadata/name").is_none() => None,
            Live::Present(live) => Some(live),
            Live::Absent => None,
            Live::Unknown => {
                let found = self.client.with_brief_retries().find::<Value>(&path).await;
                read = found.map_err(|error| Problem::of(&error, &object.id.namespace))?;
                read.as_ref()
            }
        };
        let owner =
            (!object.is_hook() && !entry.is_in_crds_folder).then_some(self.trial.write.release);
        if owner.is_some()
            && !self.base.contains_key(&object.id)
            && entry.change != ObjectChange::MovedIn
        {
            self.check_ownership(object, resource, live)?;
        }
        let body = request::body(object, resource, owner);
        let stored = match live {
            None => self.create(entry, resource, body).await?,
            Some(live) => {
                let updated = self.update(entry, resource, body, live).await;
                updated.map_err(|problem| Problem {
                    is_update: true,
                    ..naming_immutable_fields(problem, entry)
                })?
            }
        };
        self.try_pod(object, &stored, live).await?;
        Ok(match live {
            None if !object.is_hook() => Effect::Adds,
            _ => Effect::Other,
        })
    }

    async fn try_repair(&self, object: &Object) -> Result<(), Problem> {
        let resource = self.resource(object)?;
        let (id, release) = (&object.id, self.trial.write.release);
        let path = resource.object(&id.namespace, &id.name);
        let tried = async {
            let (path, request) = match self.client.find::<Value>(&path).await? {
                None => (
                    resource.collection(&id.namespace),
                    Request::Create(request::body(object, resource, Some(release))),
                ),
                Some(found) => (
                    path.clone(),
                    Request::Replace(
                        live::compare(object, &found)
                            .map_or(found.clone(), |drift| drift.restored(&found)),
                    ),
                ),
            };
            self.send(&path, Method::ClientSide, false, &request).await
        };
        let Err(error) = tried.await else {
            return Ok(());
        };
        let problem = self.problem(&error, object).await;
        Err(Problem {
            message: format!("{id} cannot be repaired: {}", problem.message),
            ..problem
        })
    }

    fn resource(&self, object: &Object) -> Result<&Resource, Problem> {
        let (id, version) = (
            &object.id,
            object.text_at("/apiVersion").unwrap_or_default(),
        );
        if let Some(resource) = self.served.resource(version, &id.kind) {
            return Ok(resource);
        }
        Err(if !object.body.is_object() {
            Problem::new(Cause::Unknown, "it cannot be read as an object")
        } else if version.is_empty() || id.kind.is_empty() {
            Problem::new(Cause::Invalid, "it lacks `apiVersion` or `kind`")
        } else if self.served.unavailable.contains(version) {
            Problem::new(
                Cause::Unknown,
                format!("the server of {version} does not answer"),
            )
        } else {
            let others = self.served.versions_of(&id.group, &id.kind);
            let other = others
                .last()
                .map(|other| format!(", but in {}", other.api_version));
            Problem::new(
                Cause::UnknownKind(id.group.clone(), id.kind.clone()),
                format!(
                    "apiVersion: the cluster does not serve {} in {version}{}",
                    id.kind,
                    other.unwrap_or_default()
                ),
            )
        })
    }

    /// helm maps the kinds of the old manifest too, even those of objects that are gone.
    fn unserved_old_kind(&self) -> Option<Problem> {
        let mut old = self
            .trial
            .write
            .base
            .objects()
            .iter()
            .filter(|object| !object.is_hook());
        old.find_map(|object| {
            let Cause::UnknownKind(group, kind) = self.resource(object).err()?.cause else {
                return None;
            };
            let version = object.text_at("/apiVersion")?;
            let message = format!(
                "its stored revision has {} in {version}, which the cluster does not serve",
                object.id
            );
            Some(Problem::new(Cause::UnknownOldKind(group, kind), message))
        })
    }

    /// For an object that is new to the release.
    fn check_ownership(
        &self,
        object: &Object,
        resource: &Resource,
        live: Option<&Value>,
    ) -> Result<(), Problem> {
        let release = self.trial.write.release;
        let (cause, message) = match live {
            _ if self.trial.takes_ownership => return Ok(()),
            None => match (self.trial.other_creator)(object, resource.is_namespaced) {
                Some(other) => (
                    Cause::DeclaredTwice,
                    format!("release {other} creates it too"),
                ),
                None => return Ok(()),
            },
            Some(live) if ownership::is_marked_for(live, release) => return Ok(()),
            Some(live) => match ownership::owner(live, release).filter(|owner| owner != release) {
                Some(owner) => (
                    Cause::NotOwned,
                    format!("it exists, and release {owner} owns it"),
                ),
                None => (
                    Cause::NotOwned,
                    "it exists, and lacks helm's ownership label and annotations".to_owned(),
                ),
            },
        };
        Err(Problem::new(cause, message))
    }

    fn method(&self, entry: &ObjectDiff) -> Method {
        if entry.is_in_crds_folder && self.trial.upgrades_crds {
            Method::ServerSide
        } else {
            self.trial.write.method
        }
    }

    /// Returns the object as it would be stored.
    async fn create(
        &self,
        entry: &ObjectDiff,
        resource: &Resource,
        body: Value,
    ) -> Result<Value, Problem> {
        let (object, method) = (&*entry.object, self.method(entry));
        let (namespace, name) = (&object.id.namespace, object.text_at("/metadata/name"));
        let answer = match name.filter(|_| method == Method::ServerSide && !object.is_hook()) {
            Some(name) => {
                let request = Request::Patch(Patch::Apply, body.clone());
                self.send(&resource.object(namespace, name), method, false, &request)
                    .await
            }
            None => {
                self.send(
                    &resource.collection(namespace),
                    method,
                    false,
                    &Request::Create(body.clone()),
                )
                .await
            }
        };
        let mut problem = match answer {
            Ok(answer) => return Ok(self.stored(object, answer)),
            // The server finds that the name is taken only after validation and admission.
            Err(error) if error.is_conflict() => return Ok(body),
            Err(error) => self.problem(&error, object).await,
        };
        match problem.cause {
            Cause::NoNamespace(_) => {
                return Err(self
                    .validate_elsewhere(resource, method, body)
                    .await
                    .unwrap_or(problem));
            }
            // The hook's last run may still be counted.
            Cause::Quota | Cause::Allocated if object.is_hook() => problem.cause = Cause::Unknown,
            _ => {}
        }
        Err(problem)
    }

    /// The server validates nothing for a namespace that does not exist yet. But an object that is invalid
    /// in `default` is invalid anywhere.
    async fn validate_elsewhere(
        &self,
        resource: &Resource,
        method: Method,
        mut body: Value,
    ) -> Option<Problem> {
        *body.pointer_mut("/metadata/namespace")? = "default".into();
        let answer = self
            .send(
                &resource.collection("default"),
                method,
                false,
                &Request::Create(body),
            )
            .await;
        Some(Problem::of(&answer.err()?, "default"))
            .filter(|problem| problem.cause == Cause::Invalid)
    }

    /// Returns the object as it would be stored.
    async fn update(
        &self,
        entry: &ObjectDiff,
        resource: &Resource,
        mut body: Value,
        live: &Value,
    ) -> Result<Value, Problem> {
        let (object, method, trial) = (&*entry.object, self.method(entry), self.trial);
        let is_ours_to_apply = entry.is_in_crds_folder && trial.upgrades_crds;
        if is_ours_to_apply {
            crds::keep_injected_bundle(&mut body, live);
        }
        let old = self
            .base
            .get(&object.id)
            .map(|old| request::body(old, resource, None));
        let Some(request) = request::update(method, object, (old, body), live) else {
            return Err(Problem::new(
                Cause::Unknown,
                "a list in it repeats a key, so helm's patch cannot be foreseen",
            ));
        };
        let path = resource.object(&object.id.namespace, &object.id.name);
        let is_forced = trial.forces_conflicts || is_ours_to_apply;
        let answer = match self.send(&path, method, is_forced, &request).await {
            Err(error) if self.will_not_conflict(&error, entry) => {
                self.send(&path, method, true, &request).await
            }
            answer => answer,
        };
        match answer {
            Ok(answer) => Ok(self.stored(object, answer)),
            Err(error) => Err(self.problem(&error, object).await),
        }
    }

    /// Whether every conflict is over a field that helm takes over first, or that a hand-over or a repair sets.
    fn will_not_conflict(&self, error: &Error, entry: &ObjectDiff) -> bool {
        let details = error.status().and_then(|status| status.details.as_ref());
        let conflicts = details.map_or(&[][..], |details| &details.causes);
        let is_repaired = self
            .trial
            .repairs
            .iter()
            .any(|object| object.id == entry.object.id);
        let migrates = self.trial.migrates_fields && !entry.is_in_crds_folder;
        error.is_conflict()
            && !conflicts.is_empty()
            && conflicts.iter().all(|conflict| {
                let manager = conflict.message.split('"').nth(1).unwrap_or_default();
                (migrates && manager == "helm")
                    || (is_repaired && is_by_hand(manager))
                    || (entry.change == ObjectChange::MovedIn
                        && conflict.field.contains("meta.helm.sh/"))
            })
    }

    /// Tries one pod of a workload whose template is new.
    async fn try_pod(
        &self,
        object: &Object,
        stored: &Value,
        live: Option<&Value>,
    ) -> Result<(), Problem> {
        let id = &object.id;
        let running = live.and_then(|live| pod::template(id, live));
        let Some(template) =
            pod::template(id, stored).filter(|&template| Some(template) != running)
        else {
            return Ok(());
        };
        let (pods, mut pod) = (
            path::collection("v1", "pods", &id.namespace),
            pod::of(id, stored, template),
        );
        let mut answer = self
            .client
            .dry_run(&pods, &[], &Request::Create(pod.clone()))
            .await;
        let account = &template["spec"]["serviceAccountName"];
        let is_the_account =
            |other: &Arc<Object>| other.is("", "ServiceAccount") && *account == *other.id.name;
        let is_substituted = matches!(&answer, Err(error) if error.message().contains("looking up service account"))
            && self.trial.write.new.objects().iter().any(is_the_account);
        if is_substituted {
            pod::use_default_account(&mut pod);
            answer = self.client.dry_run(&pods, &[], &Request::Create(pod)).await;
        }
        let Err(error) = answer else {
            return Ok(());
        };
        let mut problem = self.problem(&error, object).await;
        let says_nothing = match problem.cause {
            // It is a controller that creates the pod.
            Cause::Rights => true,
            // Old pods make room as they go.
            Cause::Quota => running.is_some() || object.is_hook() || id.kind == "CronJob",
            _ => is_substituted && problem.message.to_lowercase().contains("account"),
        };
        if says_nothing {
            problem.cause = Cause::Unknown;
        }
        problem.is_of_pod = true;
        Err(problem)
    }

    /// helm's first write is its record or, before that, the namespace.
    async fn try_record(&self, driver: Option<Driver>) -> Result<(), Problem> {
        let (write, namespace) = (&self.trial.write, &self.trial.write.release.namespace);
        let Some(driver) = driver.filter(|_| write.operation != Operation::Uninstall) else {
            return Ok(());
        };
        let record = Request::Create(driver.empty_record(write.release));
        let Err(error) = self
            .client
            .dry_run(&driver.path(Some(namespace)), &[], &record)
            .await
        else {
            return Ok(());
        };
        let mut problem = Problem::of(&error, namespace);
        match problem.cause {
            Cause::NoNamespace(_) if self.trial.creates_namespace => {
                let metadata = json!({"name": namespace, "labels": {"name": namespace}});
                let request = Request::Create(
                    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata}),
                );
                match self
                    .client
                    .dry_run("/api/v1/namespaces", &[], &request)
                    .await
                {
                    Err(error) if !error.is_conflict() => problem = Problem::of(&error, namespace),
                    _ => return Ok(()),
                }
            }
            Cause::NoNamespace(_) | Cause::Rights => {}
            // An upgrade prunes the history first.
            Cause::Quota if write.operation == Operation::Install => {}
            _ => return Ok(()),
        }
        problem.message = format!("helm cannot store it: {}", problem.message);
        Err(problem)
    }

    async fn send(
        &self,
        path: &str,
        method: Method,
        is_forced: bool,
        request: &Request,
    ) -> Result<DryRun, Error> {
        let mut query = vec![("fieldManager", "helm")];
        if method == Method::ServerSide {
            query.push(("fieldValidation", "Strict"));
            query.extend(is_forced.then_some(("force", "true")));
        }
        self.client.dry_run(path, &query, request).await
    }

    /// On the client's side an unknown field is no error, and helm's own warning of it is never shown.
    fn stored(&self, object: &Object, answer: DryRun) -> Value {
        for warning in answer
            .warnings
            .iter()
            .filter(|warning| warning.starts_with("unknown field"))
        {
            tracing::warn!(
                "{}: {}: the cluster drops the {warning}",
                self.trial.write.release,
                object.id
            );
        }
        answer.object
    }

    /// A policy's verdict may rest on another object, so its kind is looked up.
    async fn problem(&self, error: &Error, object: &Object) -> Problem {
        let mut problem = Problem::of(error, &object.id.namespace);
        if let Cause::Policy(parameters) = &mut problem.cause
            && let Some((_, rest)) = error.message().split_once("ValidatingAdmissionPolicy '")
            && let Some((name, _)) = rest.split_once('\'')
        {
            let policies = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies";
            let policy = self
                .client
                .get::<Value>(&format!("{policies}/{}", path::segment(name)))
                .await;
            *parameters = policy
                .ok()
                .and_then(|policy| Some(policy["spec"]["paramKind"]["kind"].as_str()?.to_owned()));
        }
        problem
    }
}

fn naming_immutable_fields(mut problem: Problem, entry: &ObjectDiff) -> Problem {
    if entry.object.is("apps", "StatefulSet") && problem.message.contains("Forbidden: updates to") {
        let is_mutable = |field: &str| {
            MUTABLE_IN_STATEFUL_SET
                .iter()
                .any(|name| field.starts_with(name))
        };
        let mut fields = entry.paths();
        fields.retain(|path| {
            path.strip_prefix("spec.")
                .is_some_and(|field| !is_mutable(field))
        });
        if !fields.is_empty() {
            problem.message = format!(
                "{}: Forbidden: updates are not allowed, since the field is immutable",
                fields.join(", ")
            );
        }
    }
    problem
}

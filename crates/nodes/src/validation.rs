//! Tries each class by a dry run, so that its status shows a missing permission before a pod needs it.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use davit_cloud::{CloudError, ErrorKind};
use jiff::Timestamp;

use crate::cluster::{Kind, Target};
use crate::context::{Context, wait};
use crate::discovery::Launchable;
use crate::launch::{DryRun, dry_run};
use crate::state::Dirty;

/// A class that has passed is tried again after this long. Any other is tried at each refresh.
const PASS_LIFETIME: Duration = Duration::from_hours(1);

pub(crate) async fn run(context: &Context) {
    // By class, the generation that was tried, and when it is due again.
    let mut tried: BTreeMap<Target, (Option<i64>, Timestamp)> = BTreeMap::new();
    loop {
        wait(
            &context.signals.validation,
            context.options.refresh_interval,
        )
        .await;
        let classes: Vec<Arc<Launchable>> = (context.state().resolved.values())
            .filter_map(|resolved| resolved.launchable.clone().ok())
            .collect();
        let target_of = |class: &Launchable| Target::of(Kind::EC2NodeClass, &class.object.metadata);
        tried.retain(|known, _| classes.iter().any(|class| target_of(class) == *known));
        for class in classes {
            let (target, generation) = (target_of(&class), class.object.metadata.generation);
            if (tried.get(&target))
                .is_some_and(|(of, due)| *of == generation && context.now() < *due)
            {
                continue;
            }
            let outcome = dry_run(context, &class).await;
            let lifetime = match outcome {
                DryRun::Passed(_) => PASS_LIFETIME,
                _ => context.options.refresh_interval,
            };
            tried.insert(target.clone(), (generation, context.now() + lifetime));
            record(context, &class, target, outcome);
        }
    }
}

/// Any other refusal may be the fault of the trial, and must not stop a class that works.
fn stops_every_launch(class: &Launchable, error: &CloudError) -> bool {
    let names_profile = class.object.spec.instance_profile.is_some();
    error.kind == ErrorKind::Unauthorized
        || (error.kind == ErrorKind::InstanceProfileNotVisible && names_profile)
}

fn record(context: &Context, class: &Launchable, target: Target, outcome: DryRun) {
    let name = class.name.clone();
    let refusal = match outcome {
        DryRun::Inconclusive(why) => {
            return tracing::debug!("EC2NodeClass {name} was not tried: {why}");
        }
        DryRun::Passed(_) => None,
        DryRun::Refused(error) => {
            let message = format!("EC2 refuses a dry run: {error}");
            context.events.warn(target, "DryRunFailed", &message);
            stops_every_launch(class, &error).then_some((class.object.metadata.generation, message))
        }
    };
    let before = match refusal.clone() {
        Some(refusal) => context.state().dry_run_refusals.insert(name, refusal),
        None => context.state().dry_run_refusals.remove(&name),
    };
    if before != refusal {
        context.wake_claims(|claim| claim.provider_id().is_none());
        context.notify(Dirty {
            discovery: true,
            ..Dirty::default()
        });
    }
}

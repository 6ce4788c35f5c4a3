//! The instance profile of a class.

use std::time::Duration;

use davit_api::EC2NodeClass;
use davit_api::names::tag;
use davit_cloud::{CloudError, ErrorKind, InstanceProfile};
use kube::ResourceExt;

use super::Account;
use crate::context::Context;
use crate::error::RetryableError;

const IAM_PATIENCE: Duration = Duration::from_secs(3);

/// The name of the profile that is made for the class's role, and the role without its path.
///
/// A new role gets a new profile, so that running machines keep the one that they started with.
pub(crate) fn managed<'a>(class: &'a EC2NodeClass, account: &Account) -> Option<(String, &'a str)> {
    let role = class.spec.role.as_deref()?.rsplit('/').next()?;
    Some((
        format!(
            "davit-{}",
            davit_api::digest(&(&account.cluster_uid, class.name_any(), role))
        ),
        role,
    ))
}

fn unless<T>(kind: ErrorKind, result: Result<T, CloudError>) -> Result<Option<T>, CloudError> {
    match result {
        Err(error) if error.kind == kind => Ok(None),
        result => result.map(Some),
    }
}

pub(crate) async fn read(
    context: &Context,
    name: &str,
) -> Result<Option<InstanceProfile>, CloudError> {
    let found = (context.aws).call("GetInstanceProfile", |cloud| {
        cloud.get_instance_profile(name)
    });
    unless(ErrorKind::NotFound, found.await)
}

/// A private cluster usually cannot reach IAM, so a stated profile is taken on trust unless IAM says
/// promptly that there is none. It is asked once for each generation of the class.
async fn is_plausible(context: &Context, class: &EC2NodeClass, name: &str) -> bool {
    let is_known = (context.state().resolution(class))
        .is_some_and(|known| known.status.instance_profile.is_some());
    is_known
        || !matches!(
            tokio::time::timeout(IAM_PATIENCE, read(context, name)).await,
            Ok(Ok(None))
        )
}

/// The name of the class's profile, which is made if the class has a role.
pub(super) async fn ensure(
    context: &Context,
    class: &EC2NodeClass,
    account: &Account,
) -> Result<Option<String>, CloudError> {
    let aws = &context.aws;
    let Some((name, role)) = managed(class, account) else {
        let name = class.spec.instance_profile.as_deref().unwrap_or_default();
        return Ok(is_plausible(context, class, name)
            .await
            .then(|| name.to_owned()));
    };
    let found = read(context, &name).await?;
    if found.is_none() {
        let mut tags = class.spec.tags.clone();
        tags.extend(account.tags(&class.name_any()));
        tags.insert(tag::REGION.into(), account.region.clone());
        let created = aws
            .call("CreateInstanceProfile", |cloud| {
                cloud.create_instance_profile(&name, &tags)
            })
            .await;
        unless(ErrorKind::AlreadyExists, created)?;
    }
    if found.is_none_or(|profile| profile.role.is_none()) {
        match aws
            .call("AddRoleToInstanceProfile", |cloud| {
                cloud.add_role_to_instance_profile(&name, role)
            })
            .await
        {
            // It has the role already, which a lagging read did not show.
            Err(error) if error.code == "LimitExceeded" => {}
            result => result?,
        }
    }
    Ok(Some(name))
}

/// Deletes the profile that was made for the class's role, if there is one.
pub(crate) async fn delete(context: &Context, class: &EC2NodeClass) -> Result<(), RetryableError> {
    let Some((name, role)) = managed(class, &*context.account()?) else {
        return Ok(());
    };
    // IAM would deny a change to a missing profile, since it lacks the tag that the policy asks for.
    if read(context, &name).await?.is_none() {
        return Ok(());
    }
    let aws = &context.aws;
    let removed = aws.call("RemoveRoleFromInstanceProfile", |cloud| {
        cloud.remove_role_from_instance_profile(&name, role)
    });
    unless(ErrorKind::NotFound, removed.await)?;
    unless(
        ErrorKind::NotFound,
        aws.call("DeleteInstanceProfile", |cloud| {
            cloud.delete_instance_profile(&name)
        })
        .await,
    )?;
    Ok(())
}

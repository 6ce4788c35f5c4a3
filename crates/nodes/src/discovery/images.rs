//! The images of a class, and the machines that each suits.

use std::cmp::Reverse;

use davit_api::names::label;
use davit_api::{
    AmiFamily, EC2NodeClass, ImageStatus, ImageTerm, NodeRequirement, RequirementOperator,
};
use davit_cloud::{CloudError, ErrorKind, Filter, Image, ImageQuery};
use jiff::Timestamp;

use crate::context::Context;

const GPUS: &str = "karpenter.k8s.aws/instance-gpu-count";
const ACCELERATORS: &str = "karpenter.k8s.aws/instance-accelerator-count";

/// Labels that a machine must have (true) or lack (false).
type Needs = &'static [(&'static str, bool)];

/// The SSM parameters under which AWS publishes the variants of an alias.
fn parameters(family: AmiFamily, version: &str, kubernetes: &str) -> Vec<(String, Needs)> {
    let al2023 = |arch: &str, variant: &str| {
        let release = match version {
            "latest" => "recommended".to_owned(),
            date => format!("amazon-eks-node-al2023-{arch}-{variant}-{kubernetes}-{date}"),
        };
        format!(
            "/aws/service/eks/optimized-ami/{kubernetes}/amazon-linux-2023/{arch}/{variant}/{release}/image_id"
        )
    };
    let bottlerocket = |arch: &str, variant: &str| {
        let version = version.trim_start_matches('v');
        format!("/aws/service/bottlerocket/aws-k8s-{kubernetes}{variant}/{arch}/{version}/image_id")
    };
    let mut all: Vec<(String, Needs)> = Vec::new();
    for arch in ["x86_64", "arm64"] {
        if family == AmiFamily::Bottlerocket {
            all.push((bottlerocket(arch, ""), &[(GPUS, false)]));
            all.push((bottlerocket(arch, "-nvidia"), &[(GPUS, true)]));
        } else {
            all.push((
                al2023(arch, "standard"),
                &[(GPUS, false), (ACCELERATORS, false)],
            ));
            all.push((al2023(arch, "nvidia"), &[(GPUS, true)]));
        }
    }
    if family != AmiFamily::Bottlerocket {
        all.push((al2023("x86_64", "neuron"), &[(ACCELERATORS, true)]));
    }
    all
}

pub(super) async fn resolve(
    context: &Context,
    class: &EC2NodeClass,
    kubernetes: &str,
) -> Result<Vec<ImageStatus>, CloudError> {
    let terms = &class.spec.ami_selector_terms;
    let mut published = class
        .alias()
        .map(|(family, version)| parameters(family, version, kubernetes))
        .unwrap_or_default();
    published.extend(
        terms
            .iter()
            .filter_map(|term| term.ssm_parameter.clone())
            .map(|name| (name, &[] as Needs)),
    );
    let mut named = Vec::new();
    for (name, needs) in &published {
        match context
            .aws
            .call("GetParameter", |cloud| cloud.get_parameter(name))
            .await
        {
            Ok(id) => named.push((id, *needs)),
            // Not every release has every variant.
            Err(error) if error.kind == ErrorKind::NotFound => {}
            Err(error) => return Err(error),
        }
    }
    let by_id = ImageQuery {
        owners: Vec::new(),
        filters: vec![Filter::new("image-id", named.iter().map(|(id, _)| id))],
    };
    let queries: Vec<_> = (!named.is_empty())
        .then_some(by_id)
        .into_iter()
        .chain(terms.iter().filter_map(query))
        .collect();
    let mut found = Vec::new();
    for query in &queries {
        for image in context
            .aws
            .call("DescribeImages", |cloud| cloud.describe_images(query))
            .await?
        {
            let needs = named
                .iter()
                .find(|(id, _)| *id == image.id)
                .map(|(_, needs)| *needs);
            found.push((image, needs.unwrap_or_default()));
        }
    }
    Ok(preferred(found, context.now()))
}

fn query(term: &ImageTerm) -> Option<ImageQuery> {
    let id = term.id.iter().map(|id| Filter::new("image-id", [id]));
    let name = term.name.iter().map(|name| Filter::new("name", [name]));
    let filters: Vec<_> = id
        .chain(name)
        .chain(term.tags.iter().map(|(key, value)| Filter::tag(key, value)))
        .collect();
    // Anyone can publish an image under any name, so a name alone must not match a stranger's.
    let owners = match (&term.owner, &term.name) {
        (Some(owner), _) => vec![owner.clone()],
        (None, Some(_)) => vec!["self".into(), "amazon".into()],
        (None, None) => Vec::new(),
    };
    (!filters.is_empty()).then_some(ImageQuery { owners, filters })
}

/// For each kind of machine, the newest image that is not deprecated, or else the newest.
fn preferred(mut found: Vec<(Image, Needs)>, now: Timestamp) -> Vec<ImageStatus> {
    let is_deprecated = |image: &Image| image.deprecated_at.is_some_and(|at| at <= now);
    found.sort_by_key(|(image, _)| {
        (
            is_deprecated(image),
            Reverse(image.created),
            image.id.clone(),
        )
    });
    let mut kept: Vec<ImageStatus> = Vec::new();
    for (image, needs) in found {
        let needs = needs.iter().map(|(key, present)| NodeRequirement {
            operator: if *present {
                RequirementOperator::Exists
            } else {
                RequirementOperator::DoesNotExist
            },
            ..NodeRequirement::one_of(key, [""; 0])
        });
        let requirements: Vec<_> = [NodeRequirement::one_of(label::ARCH, [&image.architecture])]
            .into_iter()
            .chain(needs)
            .collect();
        if kept
            .iter()
            .all(|better| better.requirements != requirements)
        {
            let deprecated = is_deprecated(&image).then_some(true);
            kept.push(ImageStatus {
                id: image.id,
                name: Some(image.name),
                deprecated,
                requirements,
            });
        }
    }
    kept
}

#[cfg(test)]
mod tests {
    use super::*;

    fn image(
        id: &str,
        architecture: &str,
        created: i64,
        deprecated: Option<i64>,
    ) -> (Image, Needs) {
        let at = |second| Timestamp::from_second(second).unwrap();
        let image = Image {
            id: id.into(),
            name: id.into(),
            architecture: architecture.into(),
            created: at(created),
            deprecated_at: deprecated.map(at),
            tags: davit_cloud::Tags::new(),
        };
        (image, &[])
    }

    #[test]
    fn the_newest_image_that_is_not_deprecated_wins_for_each_architecture() {
        let found = vec![
            image("old", "amd64", 1, None),
            image("deprecated", "amd64", 3, Some(5)),
            image("current", "amd64", 2, Some(50)),
            image("only", "arm64", 1, Some(5)),
        ];
        let kept = preferred(found, Timestamp::from_second(10).unwrap());
        let kept: Vec<_> = kept
            .iter()
            .map(|image| (image.id.as_str(), image.deprecated))
            .collect();
        assert_eq!(kept, [("current", None), ("only", Some(true))]);
    }

    #[test]
    fn a_name_without_an_owner_matches_no_strangers_image() {
        let term = ImageTerm {
            name: Some("my-*".into()),
            ..ImageTerm::default()
        };
        assert_eq!(query(&term).unwrap().owners, ["self", "amazon"]);
    }

    #[test]
    fn a_pinned_alias_names_its_release() {
        assert_eq!(
            parameters(AmiFamily::AL2023, "v20240625", "1.34")[0].0,
            "/aws/service/eks/optimized-ami/1.34/amazon-linux-2023/x86_64/standard/amazon-eks-node-al2023-x86_64-standard-1.34-v20240625/image_id"
        );
        assert_eq!(
            parameters(AmiFamily::Bottlerocket, "v1.50.0", "1.34")[3].0,
            "/aws/service/bottlerocket/aws-k8s-1.34-nvidia/arm64/1.50.0/image_id"
        );
    }
}

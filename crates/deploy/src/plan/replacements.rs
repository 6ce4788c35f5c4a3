//! Which nodes a change to their pool or class will have replaced.

use davit_api::inventory::SubnetRecord;
use davit_api::names::{annotation, label};
use davit_api::{
    ClaimPlan, DriftCheck, EC2NodeClass, MetadataOptions, NodeClaim, NodePool, Stored,
};
use kube::ResourceExt;

use super::object::SourcedObject;
use super::reduce;
use super::report::ReplacedNode;
use super::store::ObjectStore;

/// The rules of drift for one pool.
///
/// davit's claims carry digests of what they were launched from. Karpenter's do not, and what a
/// selector matches only AWS can say, so the cluster's version of each object is compared too.
pub(super) struct Replacements {
    pool: String,
    check: DriftCheck,
    has_template_changed: bool,
    class: String,
    /// Its digest, and the one that earlier releases gave the nodes that they took over.
    class_hashes: [String; 2],
    /// How the deploy changes the class, as the end of a sentence.
    class_change: Option<&'static str>,
    /// The known subnets that the class does not select.
    unselected: Vec<String>,
}

impl Replacements {
    pub(super) fn new<'a>(
        store: &ObjectStore<'a>,
        pool: &NodePool,
        live_pool: Option<&NodePool>,
        (class_object, class): (&'a SourcedObject, &EC2NodeClass),
        subnets: &[SubnetRecord],
    ) -> Self {
        let live_object = store.live_version(class_object);
        let live_class: Option<EC2NodeClass> = live_object.and_then(|live| live.decode().ok());
        let class = with_defaults_of(class, live_class.as_ref());
        let class_hash = reduce::class_hash(class_object, &class);
        let class_change = live_object.zip(live_class).and_then(|(object, live)| {
            let (old, new) = (&live.spec, &class.spec);
            let changes = [
                (
                    reduce::class_hash(object, &live) != class_hash,
                    "has changed",
                ),
                (
                    old.ami_selector_terms != new.ami_selector_terms,
                    "selects its images by other terms",
                ),
                (
                    old.security_group_selector_terms != new.security_group_selector_terms,
                    "selects its security groups by other terms",
                ),
                (
                    subnets.is_empty()
                        && old
                            .subnet_selector_terms
                            .iter()
                            .any(|term| !new.subnet_selector_terms.contains(term)),
                    "selects its subnets by other terms",
                ),
            ];
            changes
                .into_iter()
                .find_map(|(differs, how)| differs.then_some(how))
        });
        let unselected = subnets
            .iter()
            .filter(|subnet| !class.selects_subnet(&subnet.id, &subnet.tags));
        Self {
            pool: pool.name_any(),
            check: DriftCheck::of(pool),
            has_template_changed: live_pool.is_some_and(|live| live.hash() != pool.hash()),
            class: class.name_any(),
            class_hashes: [class_hash, class.hash_with_reservation_terms()],
            class_change,
            unselected: unselected.map(|subnet| subnet.id.clone()).collect(),
        }
    }

    /// The claim's node, if it will be replaced.
    pub(super) fn of(&self, claim: &NodeClaim) -> Option<ReplacedNode> {
        let by_template = || {
            let has_no_digest = claim.annotation(annotation::POOL_HASH).is_none();
            (has_no_digest && self.has_template_changed)
                .then(|| format!("the template of pool {} has changed", self.pool))
        };
        let reason = self
            .check
            .difference(claim)
            .or_else(by_template)
            .or_else(|| self.by_class(claim))?;
        let node = claim
            .status
            .as_ref()
            .and_then(|status| status.node_name.clone());
        Some(ReplacedNode {
            node: node.unwrap_or_else(|| claim.name_any()),
            pool: self.pool.clone(),
            instance_type: claim.label(label::INSTANCE_TYPE).map(str::to_owned),
            reason,
        })
    }

    /// A claim that is not launched yet will be from the new class.
    fn by_class(&self, claim: &NodeClaim) -> Option<String> {
        claim.provider_id()?;
        let class = &self.class;
        let has_other_digest = (self.class_hashes.iter())
            .all(|own| claim.has_other_digest(annotation::CLASS_HASH, own));
        if let Some(how) = self
            .class_change
            .or(has_other_digest.then_some("has changed"))
        {
            return Some(format!("EC2NodeClass {class} {how}"));
        }
        let subnet = ClaimPlan::of(claim).ok()??.subnet?;
        self.unselected
            .contains(&subnet)
            .then(|| format!("EC2NodeClass {class} no longer selects {subnet}"))
    }
}

/// `class` with those metadata options that Karpenter's CRD filled in for the live one. It will do
/// so again, so leaving them out is no change.
fn with_defaults_of(class: &EC2NodeClass, live: Option<&EC2NodeClass>) -> EC2NodeClass {
    let mut class = class.clone();
    if let Some(live) = live.and_then(|live| live.spec.metadata_options.as_ref()) {
        let stated = class.spec.metadata_options.take().unwrap_or_default();
        let default =
            |live: &Option<String>, value: &str| live.clone().filter(|live| live == value);
        class.spec.metadata_options = Some(MetadataOptions {
            http_endpoint: stated
                .http_endpoint
                .or(default(&live.http_endpoint, "enabled")),
            http_protocol_ipv6: stated
                .http_protocol_ipv6
                .or(default(&live.http_protocol_ipv6, "disabled")),
            http_put_response_hop_limit: stated
                .http_put_response_hop_limit
                .or(live.http_put_response_hop_limit.filter(|&hops| hops == 1)),
            http_tokens: stated
                .http_tokens
                .or(default(&live.http_tokens, "required")),
            unknown: stated.unknown,
        });
    }
    class
}

//! Karpenter's NodeOverlay, of `karpenter.sh/v1alpha1`.

use davit_capacity::{CPU, EPHEMERAL_STORAGE, MEMORY, Overlay, PODS, PriceChange, Usd};
use kube::ResourceExt;

use super::{requirements, resources};
use crate::error::{FieldError, no_unknown};
use crate::{Error, NodeOverlay, NodeOverlaySpec};

/// A NodeOverlay as the catalogue applies it.
pub fn node_overlay(stated: &NodeOverlay) -> Result<Overlay, Error> {
    let (name, spec) = (stated.name_any(), &stated.spec);
    let object = format!("NodeOverlay {name}");
    no_unknown("spec", &spec.unknown).map_err(|error| error.of(&object))?;
    let standard = [CPU, EPHEMERAL_STORAGE, MEMORY, PODS];
    if let Some(name) = standard
        .iter()
        .find(|name| spec.capacity.contains_key(**name))
    {
        let field = format!("spec.capacity[{name}]");
        return Err(FieldError::new(field, "only extended resources can be set").of(&object));
    }
    Ok(Overlay {
        weight: spec.weight.unwrap_or(0),
        requirements: requirements(&object, "spec.requirements", &spec.requirements)?,
        price: price_change(spec).map_err(|error| error.of(&object))?,
        capacity: resources(&object, "spec.capacity", &spec.capacity)?,
        name,
    })
}

fn price_change(spec: &NodeOverlaySpec) -> Result<Option<PriceChange>, FieldError> {
    let number = |text: &str| text.parse::<f64>().ok().filter(|number| number.is_finite());
    match (spec.price.as_deref(), spec.price_adjustment.as_deref()) {
        (None, None) => Ok(None),
        (Some(_), Some(_)) => Err(FieldError::new(
            "spec.price",
            "cannot be set together with priceAdjustment",
        )),
        (Some(text), None) => match number(text) {
            Some(dollars) if dollars >= 0.0 => {
                Ok(Some(PriceChange::To(Usd::from_dollars(dollars))))
            }
            _ => Err(FieldError::new(
                "spec.price",
                format!("{text:?} is not an hourly price such as \"0.096\""),
            )),
        },
        (None, Some(text)) => {
            let change = match text.strip_suffix('%') {
                Some(percent) => number(percent)
                    .filter(|percent| *percent >= -100.0)
                    .map(PriceChange::ByPercent),
                None => number(text).map(PriceChange::ByDollars),
            };
            let problem = format!("{text:?} is not a change such as \"-40%\" or \"+0.05\"");
            change
                .filter(|_| text.starts_with(['+', '-']))
                .map(Some)
                .ok_or_else(|| FieldError::new("spec.priceAdjustment", problem))
        }
    }
}

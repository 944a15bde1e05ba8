//! LimitRanges and ResourceQuotas.

use super::quantity::{List, look_up, parse};
use k8s_openapi::api::core::v1::{LimitRange, ResourceQuota};
use trimtab_common::units::Resource;
use trimtab_engine::{
    cluster::Limits,
    event::Object,
    resources::{Bounds, Field, PerResource, Resources},
};

/// A pod's bounds are taken for each container's, which is exact for a pod of one.
pub fn range(LimitRange { metadata, spec }: LimitRange) -> Option<Object> {
    let items = spec?.limits.into_iter().filter(|item| matches!(item.type_.as_str(), "Container" | "Pod"));
    let each = items.map(|item| Limits {
        bounds: PerResource::from_fn(|resource| Bounds {
            min: look_up(&item.min, resource),
            max: look_up(&item.max, resource),
        }),
        pod_max: PerResource::from_fn(|resource| look_up(&item.max, resource).filter(|_| item.type_ == "Pod")),
        ratio: PerResource::from_fn(|resource| {
            let ratio = item.max_limit_request_ratio.as_ref()?.get(&resource.to_string())?;
            Some(parse(Resource::Cpu, &ratio.0)? as f64 / 1000.0)
        }),
        left: Resources::default(),
    });
    let limits = each.fold(Limits::default(), |all, limits| all.and(&limits));
    Some(Object::Limits((metadata.namespace?, format!("limitrange/{}", metadata.name?)), limits))
}

/// One with a scope is taken to hold for every pod.
pub fn quota(ResourceQuota { metadata, spec, status }: ResourceQuota) -> Option<Object> {
    let (hard, used) = (spec?.hard, status.and_then(|status| status.used));
    let left = Resources::from_fn(|field| {
        let names = match field {
            Field::Request(resource) => vec![format!("requests.{resource}"), resource.to_string()],
            Field::Limit(resource) => vec![format!("limits.{resource}")],
        };
        let amount = |list: &List, name: &String| parse(field.resource(), &list.as_ref()?.get(name)?.0);
        names
            .iter()
            .filter_map(|name| Some(amount(&hard, name)?.saturating_sub(amount(&used, name).unwrap_or(0))))
            .min()
    });
    Some(Object::Limits(
        (metadata.namespace?, format!("resourcequota/{}", metadata.name?)),
        Limits { left, ..Limits::default() },
    ))
}

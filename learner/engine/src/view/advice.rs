//! The sizes that history calls for, whether or not anything may act on them.

use super::{ContainerView, PodView};
use crate::resources::{Field, Floor, PerResource, Resources};
use std::time::Duration;
use trimtab_common::units::{Bytes, Millicores, Resource};
use trimtab_sizing::sizer::Sizer;

/// Below these a container runtime itself has trouble, and nothing is left to save.
const LEAST: Resources = Resources {
    cpu_request: Some(Millicores(5)),
    cpu_limit: Some(Millicores(100)),
    memory_request: Some(Bytes::mib(4)),
    memory_limit: Some(Bytes::mib(32)),
};

/// How long a request must last.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Span {
    /// Until the next resize in place.
    Now,
    Lasting,
}

/// Rounded up to whole millicores and mebibytes. A resource with too little history has no size.
pub fn sizes(sizers: PerResource<Option<&Sizer>>, warm_up: Duration, span: Span) -> Resources {
    Resources::from_fn(|field| {
        let sizer = sizers[field.resource()].filter(|sizer| sizer.observed() >= warm_up)?;
        let amount = match (field, span) {
            (Field::Request(_), Span::Now) => sizer.request(),
            (Field::Request(_), Span::Lasting) => sizer.lasting_request(),
            (Field::Limit(_), _) => sizer.limit(),
        }?;
        let amount = match field.resource() {
            Resource::Cpu => (amount * 1000.0).ceil() as u64,
            Resource::Memory => Bytes(amount as u64).ceil_to(Bytes::mib(1)).0,
        };
        Some(amount).max(LEAST.get(field))
    })
}

impl PodView<'_> {
    /// The same for a container in the cluster, with what its history does not show.
    pub fn advice(&self, container: &ContainerView<'_>, span: Span) -> Option<Resources> {
        let (series, declared) = (container.series?, container.declared);
        let floor = |floor| Floor::at(floor, self.view.now);
        let mut sizes =
            sizes(PerResource::from_fn(|resource| Some(&series.sizers[resource])), self.view.settings.warm_up, span);

        let is_disposable = series.memo.cache_disposable_until > Some(self.view.now);
        let active = if is_disposable { Bytes(0) } else { Bytes(floor(series.memo.active_cache).unwrap_or(0)) };
        let reread = Bytes(floor(series.memo.reread_cache).unwrap_or(0));
        let with_unmeasured = |size: Bytes, own: Option<Bytes>| {
            // Cache that is read again is need. It fills whatever it is given, so that has a bound.
            let most =
                declared.memory_limit.unwrap_or(size.max(declared.memory_request.unwrap_or_default()).times(2.0));
            let needed = (size + reread).min(most);
            // Other active cache, and a GPU's buffers, are a reason not to cut, but none to raise.
            let own = own.unwrap_or_default();
            let possible = if self.has_gpu_buffers() { own } else { (size + active).min(own) };
            size.max(needed).max(possible)
        };
        sizes.memory_request = sizes.memory_request.map(|size| with_unmeasured(size, declared.memory_request));
        sizes.memory_limit = sizes.memory_limit.map(|size| with_unmeasured(size, declared.memory_limit));
        sizes.memory_limit = sizes.memory_limit.max(sizes.memory_request);
        if container.sizes_itself_by_limit() && sizes.memory_limit.is_some() {
            sizes.memory_limit = sizes.memory_limit.max(declared.memory_limit);
        }

        // What kills and throttling have shown needs no history.
        sizes.cpu_limit = sizes.cpu_limit.max(floor(series.memo.limit_floors.cpu).map(Millicores));
        sizes.memory_limit = sizes.memory_limit.max(floor(series.memo.wanted_by_kills).map(Bytes));
        Some(sizes)
    }

    /// How low right-sizing may take a field for now. A till that is idle all night says nothing of its day, so a cut
    /// starts at a tenth of what was declared, and deepens to half as history comes to cover a day. A job has no day.
    pub fn least_so_far(&self, container: &ContainerView<'_>, field: Field) -> u64 {
        let observed = container.series.map(|series| series.sizers[field.resource()].observed()).unwrap_or_default();
        if observed >= self.view.settings.full_cuts_after || self.workload.is_job() {
            return 0;
        }
        let tenths_cut = 1 + (5.0 * observed.div_duration_f64(self.view.settings.full_cuts_after)) as u64;
        let least = container.declared.get(field).unwrap_or(0).saturating_mul(10 - tenths_cut).div_ceil(10);
        match field.resource() {
            Resource::Cpu => least,
            Resource::Memory => Bytes(least).ceil_to(Bytes::mib(1)).0,
        }
    }
}

//! A container's requests and limits.

use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, fmt};
use trimtab_common::units::{Bytes, Millicores, Resource, Size, Time};

/// `None` is a field that is not set or, in a change, not touched.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resources {
    pub cpu_request: Option<Millicores>,
    pub cpu_limit: Option<Millicores>,
    pub memory_request: Option<Bytes>,
    pub memory_limit: Option<Bytes>,
}

/// By container name.
pub type Sizes = BTreeMap<String, Resources>;

/// One of the four fields, for rules that treat them alike. Amounts are in the resource's own unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Field {
    Request(Resource),
    Limit(Resource),
}

pub const RESOURCES: [Resource; 2] = [Resource::Cpu, Resource::Memory];
pub const MEMORY_LIMIT: Field = Field::Limit(Resource::Memory);

impl Field {
    pub const ALL: [Self; 4] =
        [Self::Request(Resource::Cpu), Self::Limit(Resource::Cpu), Self::Request(Resource::Memory), MEMORY_LIMIT];

    pub fn resource(self) -> Resource {
        match self {
            Self::Request(resource) | Self::Limit(resource) => resource,
        }
    }
}

impl fmt::Display for Field {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Request(resource) => write!(f, "{resource} request"),
            Self::Limit(resource) => write!(f, "{resource} limit"),
        }
    }
}

pub fn show(resource: Resource, amount: u64) -> String {
    match resource {
        Resource::Cpu => Millicores(amount).to_string(),
        Resource::Memory => Bytes(amount).to_string(),
    }
}

impl Resources {
    pub fn get(&self, field: Field) -> Option<u64> {
        match field {
            Field::Request(Resource::Cpu) => self.cpu_request.map(|amount| amount.0),
            Field::Limit(Resource::Cpu) => self.cpu_limit.map(|amount| amount.0),
            Field::Request(Resource::Memory) => self.memory_request.map(|amount| amount.0),
            Field::Limit(Resource::Memory) => self.memory_limit.map(|amount| amount.0),
        }
    }

    pub fn set(&mut self, field: Field, amount: Option<u64>) {
        match field {
            Field::Request(Resource::Cpu) => self.cpu_request = amount.map(Millicores),
            Field::Limit(Resource::Cpu) => self.cpu_limit = amount.map(Millicores),
            Field::Request(Resource::Memory) => self.memory_request = amount.map(Bytes),
            Field::Limit(Resource::Memory) => self.memory_limit = amount.map(Bytes),
        }
    }

    pub fn from_fn(mut amount: impl FnMut(Field) -> Option<u64>) -> Self {
        let mut resources = Self::default();
        Field::ALL.into_iter().for_each(|field| resources.set(field, amount(field)));
        resources
    }

    /// The fields that are set.
    pub fn fields(&self) -> impl Iterator<Item = (Field, u64)> + use<> {
        let resources = *self;
        Field::ALL.into_iter().filter_map(move |field| Some((field, resources.get(field)?)))
    }

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// These fields, and those of `base` where they are not set.
    pub fn over(&self, base: &Self) -> Self {
        Self::from_fn(|field| self.get(field).or(base.get(field)))
    }

    /// These fields, as far as `other` has them too.
    pub fn only(&self, other: &Self) -> Self {
        Self::from_fn(|field| other.get(field).and(self.get(field)))
    }

    /// The fields that differ from `base`.
    pub fn unlike(&self, base: &Self) -> Self {
        Self::from_fn(|field| self.get(field).filter(|amount| Some(*amount) != base.get(field)))
    }

    /// As a pod gets them from a manifest: a limit stands in for a request that is left out.
    pub fn defaulted(&self) -> Self {
        Self::from_fn(|field| self.get(field).or(self.get(Field::Limit(field.resource()))))
    }

    /// The larger of each field.
    pub fn max(&self, other: &Self) -> Self {
        Self::from_fn(|field| self.get(field).max(other.get(field)))
    }

    pub fn request(&self, resource: Resource) -> u64 {
        self.get(Field::Request(resource)).unwrap_or(0)
    }

    pub fn is_guaranteed(&self) -> bool {
        RESOURCES.into_iter().all(|resource| {
            self.get(Field::Limit(resource)).is_some_and(|limit| limit > 0 && limit == self.request(resource))
        })
    }
}

/// If a pod's containers would make it Guaranteed, one request stays just under its limit. The API server refuses a
/// resize that changes the QoS class.
pub fn keep_burstable(before: &[Resources], after: &mut [Resources], plain_init: &[Resources]) {
    if !after.iter().chain(plain_init).all(Resources::is_guaranteed) {
        return;
    }
    for (before, after) in before.iter().zip(after) {
        for resource in RESOURCES {
            let (request, limit) = (Field::Request(resource), Field::Limit(resource));
            if before.get(request) != before.get(limit) {
                return after.set(request, after.get(limit).map(|limit| limit.saturating_sub(1)));
            }
        }
    }
}

/// A setting that each resource has its own of.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct PerResource<T> {
    pub cpu: T,
    pub memory: T,
}

impl<T> PerResource<T> {
    pub fn from_fn(mut value: impl FnMut(Resource) -> T) -> Self {
        Self { cpu: value(Resource::Cpu), memory: value(Resource::Memory) }
    }
}

impl<T> std::ops::Index<Resource> for PerResource<T> {
    type Output = T;

    fn index(&self, resource: Resource) -> &T {
        match resource {
            Resource::Cpu => &self.cpu,
            Resource::Memory => &self.memory,
        }
    }
}

impl<T> std::ops::IndexMut<Resource> for PerResource<T> {
    fn index_mut(&mut self, resource: Resource) -> &mut T {
        match resource {
            Resource::Cpu => &mut self.cpu,
            Resource::Memory => &mut self.memory,
        }
    }
}

/// In the resource's own unit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Bounds {
    pub min: Option<u64>,
    pub max: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Quota {
    /// In the resource's own unit.
    Limit(u64),
    OfCapacity(f64),
    /// Of the use measured before the policy acted; a share of current use would ratchet to nothing.
    OfUsage(f64),
}

/// An amount in the resource's own unit that holds for a while.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Floor {
    pub amount: u64,
    pub until: Time,
}

impl Floor {
    pub fn at(floor: Option<Self>, now: Time) -> Option<u64> {
        floor.filter(|floor| now < floor.until).map(|floor| floor.amount)
    }
}

impl PerResource<u64> {
    pub fn fits_in(self, room: Self) -> bool {
        self.cpu <= room.cpu && self.memory <= room.memory
    }
}

impl From<Size> for PerResource<u64> {
    fn from(size: Size) -> Self {
        Self { cpu: size.cpu.0, memory: size.memory.0 }
    }
}

impl From<PerResource<u64>> for Size {
    fn from(amounts: PerResource<u64>) -> Self {
        Self { cpu: Millicores(amounts.cpu), memory: Bytes(amounts.memory) }
    }
}

impl std::ops::Add for PerResource<u64> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self::from_fn(|resource| self[resource].saturating_add(other[resource]))
    }
}

/// Stops at zero.
impl std::ops::Sub for PerResource<u64> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self::from_fn(|resource| self[resource].saturating_sub(other[resource]))
    }
}

impl std::iter::Sum for PerResource<u64> {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), |sum, more| sum + more)
    }
}

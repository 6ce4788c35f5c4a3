//! Resources as fixed arrays, for the inner loops.

use std::ops::{Index, IndexMut};

use crate::volumes::VolumeLimits;
use crate::{CPU, EPHEMERAL_STORAGE, Input, MEMORY, POD_ENI, PODS, PlanError, Pod, Resources};

pub(crate) const MILLICORES: usize = 0;
pub(crate) const MEMORY_BYTES: usize = 1;
pub(crate) const POD_SLOTS: usize = 2;
/// Pods that need an address of their own.
pub(crate) const POD_ADDRESSES: usize = 3;
/// The first of the extended resources.
pub(crate) const EXTENDED: usize = STANDARD.len();
pub(crate) const WIDTH: usize = 12;
const STANDARD: [&str; 5] = [CPU, MEMORY, PODS, "pod addresses", EPHEMERAL_STORAGE];
pub(crate) const MAX_EXTENDED: usize = WIDTH - STANDARD.len();

/// Whole amounts by dimension. Floats hold them exactly up to 2^53, and never overflow.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Vector(pub(crate) [f64; WIDTH]);

impl Vector {
    pub(crate) fn fits(&self, room: &Self) -> bool {
        // Without a branch, all dimensions are compared at once.
        let pairs = self.0.iter().zip(&room.0);
        pairs.fold(true, |fits, (need, room)| fits & (need <= room))
    }

    /// How many times this fits into `room`.
    pub(crate) fn times_in(&self, room: &Self) -> u32 {
        let asked = self.0.iter().zip(&room.0).filter(|(need, _)| **need > 0.0);
        let times = asked.map(|(need, room)| room / need);
        times.fold(f64::INFINITY, f64::min) as u32
    }

    /// The largest part that this takes of any dimension of `room`.
    pub(crate) fn share_of(&self, room: &Self) -> f64 {
        let asked = self.0.iter().zip(&room.0).filter(|(need, _)| **need > 0.0);
        asked.map(|(need, room)| need / room).fold(0.0, f64::max)
    }

    pub(crate) fn add(&mut self, other: &Self, times: f64) {
        self.0
            .iter_mut()
            .zip(&other.0)
            .for_each(|(sum, other)| *sum += other * times);
    }

    pub(crate) fn zip(&self, other: &Self, combine: impl Fn(f64, f64) -> f64) -> Self {
        Self(std::array::from_fn(|at| combine(self.0[at], other.0[at])))
    }

    pub(crate) fn dot(&self, other: &Self) -> f64 {
        self.0.iter().zip(&other.0).map(|(a, b)| a * b).sum()
    }

    /// A form that can be hashed.
    pub(crate) fn key(&self) -> [u64; WIDTH] {
        self.0.map(|amount| amount as u64)
    }
}

impl Index<usize> for Vector {
    type Output = f64;

    fn index(&self, dimension: usize) -> &f64 {
        &self.0[dimension]
    }
}

impl IndexMut<usize> for Vector {
    fn index_mut(&mut self, dimension: usize) -> &mut f64 {
        &mut self.0[dimension]
    }
}

/// The resources that the pods of one plan ask for, in the order of a [`Vector`].
pub(crate) struct Dimensions<'a> {
    /// The name of each resource. Those of CSI drivers with an attachment limit come last.
    pub(crate) names: Vec<&'a str>,
    /// The dimension of the first CSI driver.
    first_driver: usize,
    /// The dimension of [`POD_ENI`], if any pod requests it.
    pub(crate) pod_eni: Option<usize>,
}

impl<'a> Dimensions<'a> {
    pub(crate) fn of(
        input: &'a Input,
        volume_limits: &VolumeLimits<'_>,
    ) -> Result<Self, PlanError> {
        let waiting = input
            .pods
            .iter()
            .filter(|group| group.count > 0)
            .map(|group| &group.pod);
        let pods = waiting.chain(input.daemon_sets.iter().map(|daemons| &daemons.pod));
        let mut names = STANDARD.to_vec();
        let add = |names: &mut Vec<&'a str>, name: &'a str| match names.contains(&name) {
            true => Ok(()),
            false if names.len() == WIDTH => Err(PlanError::TooManyResources {
                resource: name.to_owned(),
            }),
            false => {
                names.push(name);
                Ok(())
            }
        };
        for (name, _) in pods
            .clone()
            .flat_map(|pod| pod.requests.iter())
            .filter(|(_, amount)| *amount > 0)
        {
            add(&mut names, name)?;
        }
        let first_driver = names.len();
        for driver in pods
            .flat_map(|pod| pod.volumes.keys())
            .filter(|driver| volume_limits.applies_to(driver))
        {
            add(&mut names, driver)?;
        }
        let pod_eni = names.iter().position(|name| *name == POD_ENI);
        Ok(Self {
            names,
            first_driver,
            pod_eni,
        })
    }

    /// The dimensions that count attached volumes, each with its CSI driver.
    pub(crate) fn drivers(&self) -> impl Iterator<Item = (usize, &'a str)> {
        self.names
            .iter()
            .copied()
            .enumerate()
            .skip(self.first_driver)
    }

    pub(crate) fn is_driver(&self, dimension: usize) -> bool {
        dimension >= self.first_driver
    }

    /// The room of a node with these allocatable resources and each driver's attachment `limit`.
    pub(crate) fn room(
        &self,
        allocatable: &Resources,
        limit: impl Fn(&str) -> Option<u32>,
    ) -> Vector {
        let mut room = self.vector(allocatable);
        for (at, driver) in self.drivers() {
            room[at] = limit(driver).unwrap_or(u32::MAX).into();
        }
        room
    }

    fn vector(&self, resources: &Resources) -> Vector {
        let mut vector = Vector::default();
        for (name, amount) in resources.iter() {
            if let Some(dimension) = self.names.iter().position(|known| *known == name) {
                vector[dimension] = amount.max(0) as f64;
            }
        }
        vector
    }

    pub(crate) fn need(&self, pod: &Pod) -> Vector {
        let mut need = self.vector(&pod.requests);
        need[POD_SLOTS] = 1.0;
        need[POD_ADDRESSES] = pod.uses_node_address().into();
        for (at, driver) in self.drivers() {
            need[at] = pod.volumes.get(driver).copied().unwrap_or(0).into();
        }
        need
    }
}

//! The books of a GPU's memory: regions from the driver, cut into blocks for tensors.
//!
//! The same requests always get the same addresses, which is what lets a run be replayed.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::Address;

/// What the driver guarantees, and what cuBLASLt's fastest kernels want.
const ALIGNMENT: usize = 256;
/// The size of the GPU's pages.
const SMALLEST_REGION: usize = 2 << 20;

/// How memory is taken from the driver.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Growth {
    /// The whole limit, as TensorFlow does by default.
    AllAtOnce,
    /// In regions that double what is held.
    OnDemand,
    /// Exactly each tensor's bytes, given back at once, so that a sanitizer sees every overrun.
    PerTensor,
}

pub(crate) struct Pool {
    pub growth: Growth,
    limit: usize,
    /// The bytes in regions, and those of them in blocks that are taken.
    pub reserved: usize,
    pub used: usize,
    /// Sizes, by start.
    regions: BTreeMap<Address, usize>,
    /// The free blocks, twice.
    free_by_start: BTreeMap<Address, usize>,
    free_by_size: BTreeSet<(usize, Address)>,
}

impl Pool {
    pub fn new(limit: usize, growth: Growth) -> Self {
        let (regions, free_by_start, free_by_size) = Default::default();
        Self { growth, limit, reserved: 0, used: 0, regions, free_by_start, free_by_size }
    }

    /// The size of the block for a tensor of `bytes`.
    pub fn block_size(&self, bytes: usize) -> usize {
        match self.growth {
            Growth::PerTensor => bytes,
            _ => bytes.checked_next_multiple_of(ALIGNMENT).unwrap_or(usize::MAX),
        }
    }

    /// Takes the front of the smallest free block that is large enough.
    pub fn take(&mut self, size: usize) -> Option<Address> {
        let &(found, start) = self.free_by_size.range((size, 0)..).next()?;
        self.unlist(start);
        if found > size {
            self.list(start + size as Address, found - size);
        }
        self.used += size;
        Some(start)
    }

    /// Frees a block, and joins it with free neighbours in its own region.
    pub fn give_back(&mut self, mut start: Address, mut size: usize) {
        self.used -= size;
        let end = start + size as Address;
        if !self.regions.contains_key(&end) {
            size += self.unlist(end).unwrap_or(0);
        }
        if let Some((&before, &its_size)) = self.free_by_start.range(..start).next_back()
            && before + its_size as Address == start
            && !self.regions.contains_key(&start)
        {
            self.unlist(before);
            (start, size) = (before, size + its_size);
        }
        self.list(start, size);
    }

    /// The sizes to ask of the driver, in turn, for a region with a block of `size`. There are
    /// none if that would pass the limit.
    pub fn region_sizes(&self, size: usize) -> impl Iterator<Item = usize> + use<> {
        let room = self.limit - self.reserved;
        let wanted = match self.growth {
            Growth::AllAtOnce => room,
            Growth::OnDemand => self.reserved.max(SMALLEST_REGION).min(room),
            Growth::PerTensor => size,
        };
        let fitting = move |wanted: usize| (wanted / ALIGNMENT * ALIGNMENT).max(size);
        let first = (size <= room).then(|| fitting(wanted));
        std::iter::successors(first, move |&last| (last > size).then(|| fitting(last / 4 * 3)))
    }

    pub fn add_region(&mut self, start: Address, size: usize) {
        self.regions.insert(start, size);
        self.reserved += size;
        self.list(start, size);
    }

    /// Forgets the regions that no tensor is in, and returns them for the driver to free.
    pub fn remove_idle_regions(&mut self) -> Vec<Address> {
        let is_idle = |(start, size): &(&Address, &usize)| self.regions.get(start) == Some(size);
        let idle =
            Vec::from_iter(self.free_by_start.iter().filter(is_idle).map(|(&start, _)| start));
        for start in &idle {
            self.regions.remove(start);
            self.reserved -= self.unlist(*start).unwrap_or(0);
        }
        idle
    }

    fn list(&mut self, start: Address, size: usize) {
        self.free_by_start.insert(start, size);
        self.free_by_size.insert((size, start));
    }

    fn unlist(&mut self, start: Address) -> Option<usize> {
        let size = self.free_by_start.remove(&start)?;
        self.free_by_size.remove(&(size, start));
        Some(size)
    }
}

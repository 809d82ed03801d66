//! A backend's cache in memory of compiled kernels, routines and transforms, which its programs share.

use std::hash::Hash;
use std::sync::Arc;

use accfuse_compiler::Result;
use accfuse_compiler::bitonic::Network;
use accfuse_compiler::kernel::Variant;
use accfuse_compiler::q15::Pass;
use accfuse_compiler::schedule::gpu::Phased;
use accfuse_compiler::schedule::routine::Routine;
use accfuse_compiler::target::Target;
use accfuse_compiler::transform::Request;
use lru::LruCache;
use rustc_hash::FxBuildHasher;
use tracing::info_span;

use super::prepared::PreparedTransform;
use crate::eviction::Evictable;
use crate::{Device, HostPool};

/// The cache holds at most this many operations for each entry of its capacity, since one kernel can have a
/// million.
const OPERATIONS_PER_KERNEL: u64 = 1024;

/// The twiddle tables of the cached transforms take at most a quarter of the memory budget.
const TABLE_BUDGET_DIVISOR: u64 = 4;

pub(super) struct Cache<D: Device> {
    /// The most entries of each kind.
    capacity: usize,
    kernels: Evictable<Lru<Variant, D::Code>>,
    transforms: Evictable<Lru<Request, PreparedTransform<D>>>,
    routines: Evictable<Lru<RoutineKey, D::Routine>>,
}

/// What a routine is built from.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum RoutineKey {
    Q15(Pass),
    Network(Network),
    Phased(Phased),
}

impl RoutineKey {
    pub fn routine(&self, target: &Target) -> Routine {
        match self {
            RoutineKey::Q15(pass) => pass.routine(target),
            RoutineKey::Network(network) => network.routine(target),
            RoutineKey::Phased(phased) => phased.routine(target),
        }
    }
}

/// The most recently used values, limited in number and in total weight.
struct Lru<K, V> {
    entries: LruCache<K, (Arc<V>, u64), FxBuildHasher>,
    weight: u64,
}

impl<K: Hash + Eq, V> Default for Lru<K, V> {
    fn default() -> Self {
        Self { entries: LruCache::unbounded_with_hasher(FxBuildHasher), weight: 0 }
    }
}

impl<K: Hash + Eq, V> Lru<K, V> {
    fn get(&mut self, key: &K) -> Option<Arc<V>> {
        self.entries.get(key).map(|entry| entry.0.clone())
    }

    /// Adds an entry, and drops the oldest of the others until both limits hold.
    fn put(&mut self, key: K, value: &Arc<V>, weight: u64, (most_entries, most_weight): (usize, u64)) {
        self.weight += weight;
        self.weight -= self.entries.put(key, (value.clone(), weight)).map_or(0, |replaced| replaced.1);
        while self.entries.len() > 1 && (self.entries.len() > most_entries || self.weight > most_weight) {
            self.weight -= self.entries.pop_lru().map_or(0, |(_, oldest)| oldest.1);
        }
    }
}

impl<D: Device> Cache<D> {
    pub fn new(capacity: usize, host: &HostPool) -> Self {
        // The budget does not count code, so dropping that helps only when the system is short.
        Self {
            capacity,
            kernels: Evictable::new(None),
            transforms: host.cache(),
            routines: Evictable::new(None),
        }
    }

    /// The code and the twiddles of a transform.
    pub fn transform(&self, device: &D, request: Request) -> Result<Arc<PreparedTransform<D>>> {
        if let Some(prepared) = self.transforms.lock().get(&request) {
            return Ok(prepared);
        }
        let prepared = Arc::new(
            info_span!(target: "accfuse", "compile_transform", len = request.len)
                .in_scope(|| PreparedTransform::new(device, &request))?,
        );
        let limits = (self.capacity, device.host().budget() / TABLE_BUDGET_DIVISOR);
        self.transforms.lock().put(request, &prepared, prepared.table.size(), limits);
        Ok(prepared)
    }

    /// The code of a routine.
    pub fn routine(&self, device: &D, key: RoutineKey) -> Result<Arc<D::Routine>> {
        if let Some(code) = self.routines.lock().get(&key) {
            return Ok(code);
        }
        let span = match key {
            RoutineKey::Q15(_) => info_span!(target: "accfuse", "compile_transform"),
            _ => info_span!(target: "accfuse", "compile_kernel"),
        };
        let code = Arc::new(span.in_scope(|| device.compile_routine(key.routine(device.target())))?);
        self.routines.lock().put(key, &code, 0, (self.capacity, 0));
        Ok(code)
    }

    /// The code of a variant. It is compiled unlocked, so that other threads' calls go on.
    pub fn code(&self, device: &D, variant: Variant) -> Result<Arc<D::Code>> {
        if let Some(code) = self.kernels.lock().get(&variant) {
            return Ok(code);
        }
        let operations: u64 = variant.kernel.funcs().map(|func| func.insts.len() as u64).sum();
        let span = info_span!(target: "accfuse", "compile_kernel", operations);
        let code = Arc::new(span.in_scope(|| device.compile(&variant))?);
        let limits = (self.capacity, self.capacity as u64 * OPERATIONS_PER_KERNEL);
        self.kernels.lock().put(variant, &code, operations, limits);
        Ok(code)
    }
}

//! Memory that is kept only to save time, and is given up before an allocation fails.
//!
//! A budget belongs to one backend, so exceeding it evicts that backend's caches alone. But the system's
//! limits hold for the whole process, and may be met by another backend or by a copy into a `Vec`. So every
//! pool and cache is also on one global list of weak references.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Weak};

use accfuse_compiler::{ErrorKind, Result};
use parking_lot::{Mutex, MutexGuard};

/// A pool or a cache.
pub(crate) trait Evict: Send + Sync {
    /// Drops all that it keeps for later.
    fn evict(&self);
}

/// Names a memory budget.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct BudgetId(u64);

/// Each entry has the budget that its contents count against, if they do.
type Registry = Vec<(Option<BudgetId>, Weak<dyn Evict>)>;

static REGISTRY: Mutex<Registry> = Mutex::new(Vec::new());

pub(crate) fn register(budget_id: Option<BudgetId>, holder: Weak<dyn Evict>) {
    let mut registry = REGISTRY.lock();
    if registry.len() == registry.capacity() {
        registry.retain(|(_, holder)| holder.strong_count() > 0);
        // Doubling the room keeps the amortised cost of these sweeps constant.
        let live = registry.len();
        registry.reserve(live);
    }
    registry.push((budget_id, holder));
}

/// Evicts the newest first, since a cache returns its buffers to an older pool, which then frees them.
fn evict_where(is_chosen: impl Fn(Option<BudgetId>) -> bool) {
    let chosen: Vec<Arc<dyn Evict>> = REGISTRY
        .lock()
        .iter()
        .filter(|entry| is_chosen(entry.0))
        .filter_map(|entry| entry.1.upgrade())
        .collect();
    chosen.iter().rev().for_each(|holder| holder.evict());
}

impl BudgetId {
    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }

    /// Empties the caches whose contents count against it.
    pub fn evict_caches(self) {
        evict_where(|budget_id| budget_id == Some(self));
    }
}

/// Calls `allocate`. If that is `OutOfMemory`, every backend of the process frees its idle buffers
/// and its caches, and it is called once more.
#[inline]
pub fn retry_after_eviction<T>(mut allocate: impl FnMut() -> Result<T>) -> Result<T> {
    match allocate() {
        Err(error) if error.kind() == ErrorKind::OutOfMemory => {
            evict_where(|_| true);
            allocate()
        }
        outcome => outcome,
    }
}

/// A cache behind a lock, which is reset when memory runs out. Leasing from a pool may reset it, and so
/// would deadlock while it is locked.
pub(crate) struct Evictable<T>(Arc<Mutex<T>>);

impl<T: Default + Send> Evict for Mutex<T> {
    fn evict(&self) {
        let contents = std::mem::take(&mut *self.lock());
        drop(contents);
    }
}

impl<T: Default + Send + 'static> Evictable<T> {
    /// An empty cache, whose contents will count against `budget_id`.
    pub fn new(budget_id: Option<BudgetId>) -> Self {
        let cache = Arc::new(Mutex::default());
        register(budget_id, Arc::<Mutex<T>>::downgrade(&cache));
        Self(cache)
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock()
    }
}

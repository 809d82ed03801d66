//! Memory that is kept only to save time, and is given up before an allocation fails.
//!
//! A budget belongs to one backend, so exceeding it evicts that backend's caches alone. The system's
//! limits hold for the whole process, and the one who meets them may be another backend or a copy
//! into a `Vec`. So every pool and cache is on one list, which holds them weakly.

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
pub(crate) struct Account(u64);

/// Each entry has the budget that its contents count against, if they do.
type Registry = Vec<(Option<Account>, Weak<dyn Evict>)>;

static REGISTRY: Mutex<Registry> = Mutex::new(Vec::new());

pub(crate) fn register(account: Option<Account>, holder: Weak<dyn Evict>) {
    let mut registry = REGISTRY.lock();
    if registry.len() == registry.capacity() {
        registry.retain(|(_, holder)| holder.strong_count() > 0);
        // As much room again keeps the cost of these sweeps constant for each entry.
        let live = registry.len();
        registry.reserve(live);
    }
    registry.push((account, holder));
}

/// The newest go first. A cache returns its buffers to a pool that is older, which then frees them.
fn evict_where(is_chosen: impl Fn(Option<Account>) -> bool) {
    let chosen: Vec<Arc<dyn Evict>> = REGISTRY
        .lock()
        .iter()
        .filter(|entry| is_chosen(entry.0))
        .filter_map(|entry| entry.1.upgrade())
        .collect();
    chosen.iter().rev().for_each(|holder| holder.evict());
}

impl Account {
    pub fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }

    /// Empties the caches whose contents count against it.
    pub fn evict_caches(self) {
        evict_where(|account| account == Some(self));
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

/// A cache behind a lock, which goes back to its default when memory runs out. So nothing may be
/// leased from a pool while it is locked.
pub(crate) struct Evictable<T>(Arc<Mutex<T>>);

impl<T: Default + Send> Evict for Mutex<T> {
    fn evict(&self) {
        let contents = std::mem::take(&mut *self.lock());
        drop(contents);
    }
}

impl<T: Default + Send + 'static> Evictable<T> {
    /// An empty cache, whose contents will count against `account`.
    pub fn new(account: Option<Account>) -> Self {
        let cache = Arc::new(Mutex::default());
        register(account, Arc::<Mutex<T>>::downgrade(&cache));
        Self(cache)
    }

    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock()
    }
}

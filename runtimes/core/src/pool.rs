//! A bounded pool of buffers under a memory budget.
//!
//! A fresh large buffer costs several times a used one, in page faults on the host and in
//! clearing on a GPU, so a dropped buffer waits here for the next request of about its size.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use accfuse_compiler::{Error, ErrorKind, Result};
use parking_lot::{Mutex, MutexGuard};

use crate::eviction::{BudgetId, Evict, register};
use crate::{HostPool, retry_after_eviction};

const MOST_IDLE_BUFFERS: usize = 256;

/// Buffers of type `B`, in use and idle, that together stay within a budget.
pub struct Pool<B> {
    budget: u64,
    /// Finds the caches that hold its buffers.
    budget_id: BudgetId,
    state: Mutex<State<B>>,
}

struct State<B> {
    /// Buffers and their sizes, the longest idle first.
    idle: Vec<(B, u64)>,
    idle_bytes: u64,
    leased_bytes: u64,
    peak_leased_bytes: u64,
    is_closed: bool,
}

/// A buffer that returns to its pool when dropped.
pub struct Lease<B> {
    buffer: Option<B>,
    bytes: u64,
    pool: Arc<Pool<B>>,
    is_retired: AtomicBool,
}

impl<B> Lease<B> {
    fn new(buffer: Option<B>, bytes: u64, pool: &Arc<Pool<B>>) -> Self {
        Self { buffer, bytes, pool: pool.clone(), is_retired: false.into() }
    }

    /// Keeps the buffer from returning to the pool, since someone else has a handle to it.
    pub fn retire(&self) {
        self.is_retired.store(true, Ordering::Relaxed);
    }

    /// Whether it was [retired](Self::retire).
    pub fn is_retired(&self) -> bool {
        self.is_retired.load(Ordering::Relaxed)
    }
}

impl<B: Send> Evict for Pool<B> {
    fn evict(&self) {
        self.free_idle();
    }
}

impl<B: Send + 'static> Pool<B> {
    /// An empty pool that never holds more than `budget` bytes.
    pub fn new(budget: u64) -> Arc<Self> {
        Self::with_budget_id(budget, BudgetId::new())
    }

    /// A pool for the memory of a device. The caches of the backend that has `host` keep copies of their
    /// tables there, and are evicted before this budget is exceeded.
    pub fn beside(host: &HostPool, budget: u64) -> Arc<Self> {
        Self::with_budget_id(budget, host.budget_id())
    }

    fn with_budget_id(budget: u64, budget_id: BudgetId) -> Arc<Self> {
        let state = State {
            idle: Vec::new(),
            idle_bytes: 0,
            leased_bytes: 0,
            peak_leased_bytes: 0,
            is_closed: false,
        };
        let pool = Arc::new(Self { budget, budget_id, state: Mutex::new(state) });
        register(None, Arc::<Self>::downgrade(&pool));
        pool
    }
}

impl<B> Pool<B> {
    /// A buffer of at least `bytes`, from `create` if none is idle. Caches and idle buffers are
    /// given up before it is `OutOfMemory`.
    pub fn lease(self: &Arc<Self>, bytes: u64, create: impl FnMut() -> Result<B>) -> Result<Lease<B>> {
        let mut state = self.state.lock();
        if let Some(place) = state.idle.iter().rposition(|idle| serves(idle.1, bytes)) {
            let (buffer, bytes) = state.idle.remove(place);
            state.idle_bytes -= bytes;
            state.add_leased(bytes);
            return Ok(Lease::new(Some(buffer), bytes, self));
        }
        self.admit(&mut state, bytes)?;
        state.add_leased(bytes);
        // Idle buffers may at most double what the program has ever needed at once.
        let room = (self.budget - state.leased_bytes).min(state.peak_leased_bytes);
        let evicted = (state.take_superseded(bytes), state.evict(room));
        drop(state);
        drop(evicted);
        // The lease exists before the buffer, so that a failure gives the bytes back.
        let mut lease = Lease::new(None, bytes, self);
        lease.buffer = Some(retry_after_eviction(create)?);
        Ok(lease)
    }

    /// Frees every idle buffer, for when memory runs out before the budget does.
    pub fn free_idle(&self) {
        let evicted = self.state.lock().evict(0);
        drop(evicted);
    }

    /// Keeps no idle buffer from now on, since a lease may outlive all who could use one.
    pub fn close(&self) {
        self.state.lock().is_closed = true;
        self.free_idle();
    }

    /// Whether it was [closed](Self::close).
    pub fn is_closed(&self) -> bool {
        self.state.lock().is_closed
    }

    /// The most bytes that it holds.
    pub fn budget(&self) -> u64 {
        self.budget
    }

    pub(crate) fn budget_id(&self) -> BudgetId {
        self.budget_id
    }

    /// Fails if `bytes` more would exceed the budget, even with the caches emptied.
    pub fn check_room(&self, bytes: u64) -> Result<()> {
        self.admit(&mut self.state.lock(), bytes)
    }

    /// Like [`Self::check_room`], for memory from outside the pool. Idle buffers are freed to make way for
    /// it.
    pub(crate) fn make_room(&self, bytes: u64) -> Result<()> {
        let mut state = self.state.lock();
        self.admit(&mut state, bytes)?;
        let room = self.budget - state.leased_bytes - bytes;
        let evicted = state.evict(room);
        drop(state);
        drop(evicted);
        Ok(())
    }

    fn admit(&self, state: &mut MutexGuard<State<B>>, bytes: u64) -> Result<()> {
        if bytes > self.budget - state.leased_bytes && bytes <= self.budget {
            MutexGuard::unlocked(state, || self.budget_id.evict_caches());
        }
        if bytes <= self.budget - state.leased_bytes {
            return Ok(());
        }
        let (used, budget) = (state.leased_bytes, self.budget);
        let message =
            format!("cannot allocate {bytes} bytes: {used} of the memory budget of {budget} are in use");
        Err(Error::new(ErrorKind::OutOfMemory, message))
    }
}

/// Whether a buffer of this size is right for a request.
fn serves(size: u64, request: u64) -> bool {
    size >= request && size - request <= request / 8
}

impl<B> State<B> {
    /// Takes out a buffer that is a little too small, since a new one of `bytes` will serve its requests too.
    fn take_superseded(&mut self, bytes: u64) -> Option<B> {
        let place = self.idle.iter().position(|idle| serves(bytes, idle.1))?;
        let (buffer, size) = self.idle.remove(place);
        self.idle_bytes -= size;
        Some(buffer)
    }

    fn add_leased(&mut self, bytes: u64) {
        self.leased_bytes += bytes;
        self.peak_leased_bytes = self.peak_leased_bytes.max(self.leased_bytes);
    }

    /// Takes out the oldest buffers until the rest fit `room`. The caller frees them unlocked.
    fn evict(&mut self, room: u64) -> Vec<B> {
        let mut evicted = Vec::new();
        while self.idle_bytes > room || self.idle.len() > MOST_IDLE_BUFFERS {
            let (buffer, bytes) = self.idle.remove(0);
            self.idle_bytes -= bytes;
            evicted.push(buffer);
        }
        evicted
    }
}

impl<B> Drop for Lease<B> {
    fn drop(&mut self) {
        let mut state = self.pool.state.lock();
        state.leased_bytes -= self.bytes;
        if let Some(buffer) = self.buffer.take_if(|_| !*self.is_retired.get_mut()) {
            state.idle.push((buffer, self.bytes));
            state.idle_bytes += self.bytes;
            let room = if state.is_closed { 0 } else { self.pool.budget / 4 };
            let evicted = state.evict(room);
            drop(state);
            drop(evicted);
        }
    }
}

impl<B> Deref for Lease<B> {
    type Target = B;

    fn deref(&self) -> &B {
        self.buffer.as_ref().expect("a lease holds its buffer until it is dropped")
    }
}

impl<B> DerefMut for Lease<B> {
    fn deref_mut(&mut self) -> &mut B {
        self.buffer.as_mut().expect("a lease holds its buffer until it is dropped")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dropped_buffer_serves_the_next_request_of_its_size_only() {
        let pool = Pool::new(1 << 20);
        drop(pool.lease(1000, || Ok("first")).unwrap());
        assert_eq!(*pool.lease(990, || Ok("second")).unwrap(), "first");
        assert_eq!(*pool.lease(100, || Ok("third")).unwrap(), "third");
    }

    #[test]
    fn a_buffer_that_is_a_little_larger_takes_the_place_of_an_idle_one() {
        let pool = Pool::new(1 << 20);
        drop([1000, 5000].map(|bytes| pool.lease(bytes, || Ok(())).unwrap()));
        drop(pool.lease(1010, || Ok(())).unwrap());
        assert_eq!(pool.state.lock().idle_bytes, 6010);
    }

    #[test]
    fn the_budget_counts_what_is_leased_and_nothing_that_failed() {
        let pool = Pool::new(100);
        let held = pool.lease(60, || Ok(())).unwrap();
        assert_eq!(pool.lease(60, || Ok(())).err().map(|error| error.kind()), Some(ErrorKind::OutOfMemory));
        assert!(pool.lease(40, || Err(Error::new(ErrorKind::Device, "no"))).is_err());
        drop(held);
        assert!(pool.lease(100, || Ok(())).is_ok());
    }

    #[test]
    fn caches_make_way_within_their_own_budget_alone() {
        let hosts = [(); 2].map(|()| HostPool::new(Some(100)));
        let pools = hosts.each_ref().map(|host| Pool::beside(host, 100));
        let caches = hosts.each_ref().map(HostPool::cache::<Option<Lease<()>>>);
        for (pool, cache) in pools.iter().zip(&caches) {
            let table = pool.lease(60, || Ok(())).unwrap();
            *cache.lock() = Some(table);
        }
        assert!(pools[0].lease(101, || Ok(())).is_err() && caches[0].lock().is_some());
        assert!(pools[0].lease(90, || Ok(())).is_ok());
        assert_eq!(caches.map(|cache| cache.lock().is_some()), [false, true]);
    }

    #[test]
    fn a_closed_pool_keeps_nothing() {
        let (pool, buffer) = (Pool::new(1 << 20), Arc::new(()));
        let [idle, held] = [10, 1000].map(|bytes| pool.lease(bytes, || Ok(buffer.clone())).unwrap());
        drop(idle);
        assert_eq!(Arc::strong_count(&buffer), 3);
        pool.close();
        assert_eq!(Arc::strong_count(&buffer), 2);
        drop(held);
        assert_eq!(Arc::strong_count(&buffer), 1);
    }

    #[test]
    fn ever_growing_requests_leave_little_idle() {
        let pool = Pool::new(u64::MAX);
        for bytes in (1..2000).map(|k| k * 1000) {
            drop(pool.lease(bytes, || Ok(())).unwrap());
            assert!(pool.state.lock().idle_bytes <= 2 * bytes);
        }
    }
}

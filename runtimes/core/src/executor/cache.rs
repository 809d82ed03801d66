//! The kernels that a backend has compiled lately.

use std::num::NonZeroUsize;
use std::sync::Arc;

use accfuse_compiler::Result;
use accfuse_compiler::kernel::Variant;
use lru::LruCache;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;

use crate::Device;

/// How many operations the cached kernels may have on average, since a kernel can have a million.
const OPERATIONS_PER_KERNEL: usize = 1024;

pub(super) struct Cache<D: Device> {
    capacity: usize,
    entries: Mutex<Entries<D::Code>>,
}

struct Entries<Code> {
    codes: LruCache<Variant, Arc<Code>, FxBuildHasher>,
    operations: usize,
}

fn operations(variant: &Variant) -> usize {
    variant.kernel.funcs().map(|func| func.insts.len()).sum()
}

impl<D: Device> Cache<D> {
    pub fn new(capacity: usize) -> Self {
        let capacity = capacity.max(1);
        let codes = LruCache::with_hasher(NonZeroUsize::MIN.saturating_add(capacity), FxBuildHasher);
        Self { capacity, entries: Mutex::new(Entries { codes, operations: 0 }) }
    }

    /// The code of a variant. It is compiled unlocked, so that other threads' calls go on.
    pub fn code(&self, device: &D, variant: Variant) -> Result<Arc<D::Code>> {
        if let Some(code) = self.entries.lock().codes.get(&variant) {
            return Ok(code.clone());
        }
        let code = Arc::new(device.compile(&variant)?);
        let (mut entries, added) = (self.entries.lock(), operations(&variant));
        if entries.codes.put(variant, code.clone()).is_none() {
            entries.operations += added;
        }
        while entries.codes.len() > self.capacity
            || entries.codes.len() > 1 && entries.operations > self.capacity * OPERATIONS_PER_KERNEL
        {
            let (oldest, _) = entries.codes.pop_lru().expect("it is not empty");
            entries.operations -= operations(&oldest);
        }
        Ok(code)
    }
}

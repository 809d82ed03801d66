//! The kernels that a backend has compiled lately.

use std::num::NonZeroUsize;
use std::sync::Arc;

use accfuse_compiler::Result;
use accfuse_compiler::kernel::Variant;
use accfuse_compiler::q15::Pass;
use accfuse_compiler::transform::Request;
use lru::LruCache;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;
use tracing::info_span;

use super::prepared::Prepared;
use crate::Device;

/// How many operations the cached kernels may have on average, since a kernel can have a million.
const OPERATIONS_PER_KERNEL: usize = 1024;

/// How many bytes of twiddles the cached transforms may have on average.
const TABLE_BYTES_PER_KERNEL: u64 = 32 << 10;

pub(super) struct Cache<D: Device> {
    capacity: usize,
    entries: Mutex<Entries<D::Code>>,
    transforms: Mutex<LruCache<Request, Arc<Prepared<D>>, FxBuildHasher>>,
    passes: Mutex<LruCache<Pass, Arc<D::Routine>, FxBuildHasher>>,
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
        // A transform has as much code as a dozen kernels.
        let transforms =
            LruCache::with_hasher(NonZeroUsize::MIN.saturating_add(capacity / 12), FxBuildHasher);
        let passes =
            LruCache::with_hasher(NonZeroUsize::MIN.saturating_add(capacity / 4), FxBuildHasher).into();
        Self {
            capacity,
            passes,
            entries: Mutex::new(Entries { codes, operations: 0 }),
            transforms: transforms.into(),
        }
    }

    /// The code and the twiddles of a transform.
    pub fn transform(&self, device: &D, request: Request) -> Result<Arc<Prepared<D>>> {
        if let Some(prepared) = self.transforms.lock().get(&request) {
            return Ok(prepared.clone());
        }
        let prepared = Arc::new(
            info_span!(target: "accfuse", "compile_transform", len = request.len)
                .in_scope(|| Prepared::new(device, &request))?,
        );
        let mut transforms = self.transforms.lock();
        transforms.put(request, prepared.clone());
        let mut bytes: u64 = transforms.iter().map(|(_, prepared)| prepared.table.size()).sum();
        while transforms.len() > 1 && bytes > self.capacity as u64 * TABLE_BYTES_PER_KERNEL {
            bytes -= transforms.pop_lru().map_or(0, |(_, oldest)| oldest.table.size());
        }
        Ok(prepared)
    }

    /// The code of a fixed-point pass.
    pub fn pass(&self, device: &D, pass: Pass) -> Result<Arc<D::Routine>> {
        if let Some(code) = self.passes.lock().get(&pass) {
            return Ok(code.clone());
        }
        let code = Arc::new(
            info_span!(target: "accfuse", "compile_transform")
                .in_scope(|| device.compile_routine(pass.routine(device.target())))?,
        );
        self.passes.lock().put(pass, code.clone());
        Ok(code)
    }

    /// The code of a variant. It is compiled unlocked, so that other threads' calls go on.
    pub fn code(&self, device: &D, variant: Variant) -> Result<Arc<D::Code>> {
        if let Some(code) = self.entries.lock().codes.get(&variant) {
            return Ok(code.clone());
        }
        let added = operations(&variant);
        let span = info_span!(target: "accfuse", "compile_kernel", operations = added);
        let code = Arc::new(span.in_scope(|| device.compile(&variant))?);
        let mut entries = self.entries.lock();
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

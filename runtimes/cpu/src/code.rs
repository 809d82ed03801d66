//! Machine code in executable memory, whichever emitter wrote it.

#![allow(unsafe_code)]

use std::ops::Range;

use accfuse_compiler::{Error, ErrorKind, Result};
use accfuse_runtime::retry_after_eviction;
use cranelift::codegen::ir::{AbiParam, Signature, types};
use cranelift::codegen::isa::{CallConv, OwnedTargetIsa, TargetIsa};
use cranelift_jit::{JITBuilder, JITMemoryProvider, JITModule};
use cranelift_module::{Module, ModuleError, default_libcall_names};
use parking_lot::Mutex;

use crate::object::Object;

#[cfg(target_os = "macos")]
type Memory = crate::map_jit::JitMemory<crate::map_jit::MacOs>;
#[cfg(not(target_os = "macos"))]
type Memory = cranelift_jit::SystemMemoryProvider;

/// The most stack that a kernel may take. It runs on a helper's stack, or on the one that
/// [`on_large_stack`](accfuse_runtime::on_large_stack) gives the caller.
pub const MAX_FRAME_BYTES: u32 = 1 << 20;

/// The signature of every kernel: see [`Code::call`]. On x86-64 it is the same on every system.
#[cfg(target_arch = "x86_64")]
type Entry = unsafe extern "sysv64" fn(*const *mut u8, *const u64, *mut u32, u64, u64, Streaming);
#[cfg(not(target_arch = "x86_64"))]
type Entry = unsafe extern "C" fn(*const *mut u8, *const u64, *mut u32, u64, u64, Streaming);

/// The signature of every kernel, for Cranelift.
pub fn signature(isa: &dyn TargetIsa) -> Signature {
    let mut signature =
        Signature::new(if isa.name() == "x64" { CallConv::SystemV } else { isa.default_call_conv() });
    signature.params = vec![AbiParam::new(types::I64); 6];
    signature
}

/// Which stores to outputs are non-temporal, and so bypass the cache: those whose address has none of these
/// bits. It is a parameter of the kernel, so that small and large launches share one compilation.
#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u64)]
pub enum Streaming {
    Never = u64::MAX,
    WholeLines = 63,
}

/// One kernel, ready to run. Dropping it frees its memory.
pub struct Code {
    entry: Entry,
    _pages: Pages,
}

/// Frees the memory of a `JITModule`, which would otherwise leak. The lock is only there to make it `Sync`.
struct Pages(Mutex<Option<JITModule>>);

impl Code {
    /// Copies `object` into executable memory. `isa` is that of this processor.
    pub fn load(isa: &OwnedTargetIsa, object: &Object) -> Result<Self> {
        retry_after_eviction(|| Self::load_into(Box::new(Memory::new()), isa, object))
    }

    pub fn load_into(
        memory: Box<dyn JITMemoryProvider + Send>,
        isa: &OwnedTargetIsa,
        object: &Object,
    ) -> Result<Self> {
        let mut builder = JITBuilder::with_isa(isa.clone(), default_libcall_names());
        builder.memory_provider(memory);
        if !object.relocations.is_empty() {
            builder.symbols(library());
        }
        let mut pages = Pages(Mutex::new(None));
        let module = pages.0.get_mut().insert(JITModule::new(builder));
        let id = module.declare_anonymous_function(&signature(&**isa)).map_err(refusal)?;
        module
            .define_function_bytes(id, object.alignment, &object.bytes, &object.relocations)
            .map_err(refusal)?;
        module.finalize_definitions().map_err(refusal)?;
        let entry = module.get_finalized_function(id).wrapping_add(object.entry);
        // SAFETY: the address is not null, which is all that a function pointer needs until it is called.
        let entry = unsafe { std::mem::transmute::<*const u8, Entry>(entry) };
        Ok(Self { entry, _pages: pages })
    }

    /// Runs the kernel on a range of its work.
    ///
    /// # Safety
    ///
    /// The object was emitted for this processor, with the signature of a kernel. `columns[2 * k]` is the
    /// base of input `k` and `columns[2 * k + 1]` that of output `k`, for each that the kernel names, and
    /// every index that it uses for this work lies in its column. `arguments` holds every argument that it
    /// reads, and `status` points to a whole `Status`. Nothing else touches that, or the elements that the
    /// kernel writes, until it returns.
    #[inline]
    pub unsafe fn call(
        &self,
        columns: *const *mut u8,
        arguments: *const u64,
        status: *mut u32,
        work: Range<u64>,
        streaming: Streaming,
    ) {
        // SAFETY: the code lives as long as `self`, and touches only what the caller vouches for.
        unsafe { (self.entry)(columns, arguments, status, work.start, work.end, streaming) }
        // Without a fence, another thread could learn that this work is done before it sees the
        // non-temporal stores.
        #[cfg(target_arch = "x86_64")]
        if streaming != Streaming::Never {
            // SAFETY: every x86-64 processor has SSE.
            unsafe { std::arch::x86_64::_mm_sfence() }
        }
    }
}

impl Drop for Pages {
    fn drop(&mut self) {
        if let Some(module) = self.0.get_mut().take() {
            // SAFETY: the only pointer into the module is in the `Code` that is being dropped,
            // which every call borrows.
            unsafe { module.free_memory() }
        }
    }
}

/// The error for a kernel that needs more than [`MAX_FRAME_BYTES`].
pub fn frame_too_large() -> Error {
    let message = "a closure keeps more values at once than a kernel's stack holds; split it into several";
    Error::new(ErrorKind::Unsupported, message)
}

fn refusal(error: ModuleError) -> Error {
    let kind = match error {
        ModuleError::Allocation { ref err } if err.kind() == std::io::ErrorKind::OutOfMemory => {
            ErrorKind::OutOfMemory
        }
        // Windows has several codes for a lack of memory, and no other reason to refuse.
        ModuleError::Allocation { .. } if cfg!(windows) => ErrorKind::OutOfMemory,
        _ => ErrorKind::Device,
    };
    let advice = match cfg!(target_os = "macos") && kind == ErrorKind::Device {
        true => "; a signed app needs the entitlement com.apple.security.cs.allow-jit",
        false => "",
    };
    Error::new(kind, format!("the system gave no executable memory for a kernel: {error}{advice}"))
}

/// What Cranelift calls on a processor that lacks the instruction. A process need not export the C library's
/// functions, and MinGW's `fma` rounds twice, so these are `libm`'s.
fn library() -> impl IntoIterator<Item = (&'static str, *const u8)> {
    macro_rules! functions {
        ($($name:ident = $function:ident($($arg:ident),*): $float:ident;)*) => {[$({
            extern "C" fn $name($($arg: $float),*) -> $float {
                libm::$function($($arg),*)
            }
            (stringify!($name), $name as *const u8)
        }),*]};
    }
    functions! {
        fmaf = fmaf(a, b, c): f32;
        fma = fma(a, b, c): f64;
        floorf = floorf(x): f32;
        floor = floor(x): f64;
        ceilf = ceilf(x): f32;
        ceil = ceil(x): f64;
        truncf = truncf(x): f32;
        trunc = trunc(x): f64;
        nearbyintf = roundevenf(x): f32;
        nearbyint = roundeven(x): f64;
    }
}

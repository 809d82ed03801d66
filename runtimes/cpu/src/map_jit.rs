//! Executable memory on macOS.
//!
//! A signed app with the hardened runtime may run generated code only from a `MAP_JIT` mapping, for
//! which it needs the entitlement `com.apple.security.cs.allow-jit`. Cranelift's own memory is not one.
//!
//! Such a mapping is readable, writable and executable for all its life. Apple silicon refuses to
//! change that, and has a switch in each thread instead: the thread can either write to all such
//! mappings or run code from them. So other threads' kernels run on while this one loads another.

#![allow(unsafe_code)]

use std::io;
use std::marker::PhantomData;
use std::ops::Range;

use cranelift_jit::{BranchProtection, JITMemoryKind, JITMemoryProvider};
use cranelift_module::ModuleResult;

/// What this needs of macOS, so that it can be tested elsewhere.
pub trait System {
    /// The flag of `mmap`.
    const MAP_JIT: libc::c_int;

    /// Lets this thread write to such mappings, or else run code from them.
    fn set_writable(is_writable: bool);

    /// Makes the processor forget the instructions that were at these addresses.
    fn invalidate_instruction_cache(addresses: Range<usize>);
}

/// The memory of one kernel. The thread that allocates from it must also finalize or free it, and
/// can run no generated code until then.
pub struct JitMemory<S> {
    mappings: Vec<Range<usize>>,
    is_writing: bool,
    system: PhantomData<fn() -> S>,
}

impl<S: System> JitMemory<S> {
    pub fn new() -> Self {
        Self { mappings: Vec::new(), is_writing: false, system: PhantomData }
    }

    fn set_writing(&mut self, is_writing: bool) {
        if std::mem::replace(&mut self.is_writing, is_writing) != is_writing {
            S::set_writable(is_writing);
        }
    }
}

impl<S: System> JITMemoryProvider for JitMemory<S> {
    /// A kernel has only code, and that needs less alignment than a page has.
    fn allocate(&mut self, size: usize, _: u64, _: JITMemoryKind) -> io::Result<*mut u8> {
        let protection = libc::PROT_READ | libc::PROT_WRITE | libc::PROT_EXEC;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANON | S::MAP_JIT;
        // SAFETY: the system picks the address, so no memory that is in use is replaced.
        let start = unsafe { libc::mmap(std::ptr::null_mut(), size, protection, flags, -1, 0) };
        if start == libc::MAP_FAILED {
            return Err(io::Error::last_os_error());
        }
        self.mappings.push(start.expose_provenance()..start.addr() + size);
        self.set_writing(true);
        Ok(start.cast())
    }

    fn finalize(&mut self, _: BranchProtection) -> ModuleResult<()> {
        self.set_writing(false);
        self.mappings.iter().cloned().for_each(S::invalidate_instruction_cache);
        Ok(())
    }

    unsafe fn free_memory(&mut self) {
        self.set_writing(false);
        for mapping in self.mappings.drain(..) {
            // SAFETY: `allocate` mapped this range, and the caller vouches that nothing uses it.
            unsafe { libc::munmap(std::ptr::with_exposed_provenance_mut(mapping.start), mapping.len()) };
        }
    }
}

/// The real system. An Intel processor has no such switch, and keeps its caches coherent.
#[cfg(target_os = "macos")]
pub struct MacOs;

#[cfg(target_os = "macos")]
impl System for MacOs {
    const MAP_JIT: libc::c_int = libc::MAP_JIT;

    fn set_writable(_is_writable: bool) {
        // SAFETY: it changes only what this thread may do, and is undone before it runs generated code.
        #[cfg(target_arch = "aarch64")]
        unsafe {
            libc::pthread_jit_write_protect_np((!_is_writable).into())
        }
    }

    fn invalidate_instruction_cache(addresses: Range<usize>) {
        unsafe extern "C" {
            fn sys_icache_invalidate(start: *mut libc::c_void, len: libc::size_t);
        }
        // SAFETY: the range is mapped, and its contents stay as they are.
        unsafe {
            sys_icache_invalidate(std::ptr::with_exposed_provenance_mut(addresses.start), addresses.len())
        }
    }
}

#[cfg(all(test, target_os = "linux", target_arch = "x86_64"))]
mod tests {
    use std::cell::RefCell;

    use cranelift::codegen::settings;

    use super::*;
    use crate::code::{Code, Streaming};
    use crate::object::Object;

    #[derive(Debug, PartialEq)]
    enum Event {
        Writable(bool),
        Invalidated(usize),
    }

    thread_local!(static EVENTS: RefCell<Vec<Event>> = const { RefCell::new(Vec::new()) });

    /// Linux's own mappings, with a record of the other calls.
    struct Recorded;

    impl System for Recorded {
        const MAP_JIT: libc::c_int = 0;

        fn set_writable(is_writable: bool) {
            EVENTS.with_borrow_mut(|events| events.push(Event::Writable(is_writable)));
        }

        fn invalidate_instruction_cache(addresses: Range<usize>) {
            EVENTS.with_borrow_mut(|events| events.push(Event::Invalidated(addresses.len())));
        }
    }

    #[test]
    fn a_kernel_is_written_then_protected_then_run() {
        let isa =
            cranelift_native::builder().unwrap().finish(settings::Flags::new(settings::builder())).unwrap();
        // `mov [rdx], ecx; ret` stores the start of the work in the status.
        let object =
            Object { bytes: vec![0x89, 0x0a, 0xc3], entry: 0, alignment: 64, relocations: Vec::new() };
        let code = Code::load_into(Box::new(JitMemory::<Recorded>::new()), &isa, &object).unwrap();
        assert_eq!(EVENTS.take(), [Event::Writable(true), Event::Writable(false), Event::Invalidated(3)]);
        let mut status = 0;
        // SAFETY: this code touches only the first word of the status.
        unsafe { code.call(std::ptr::null(), std::ptr::null(), &mut status, 77..78, Streaming::Never) };
        assert_eq!(status, 77);
        // Any thread may drop a kernel, and its switch is not ours to move.
        drop(code);
        assert_eq!(EVENTS.take(), []);
    }

    #[test]
    fn a_load_that_fails_leaves_the_thread_able_to_run_code() {
        let mut memory = JitMemory::<Recorded>::new();
        assert!(memory.allocate(1 << 62, 64, JITMemoryKind::Executable).is_err());
        assert_eq!(EVENTS.take(), []);
        memory.allocate(100, 64, JITMemoryKind::Executable).unwrap();
        // SAFETY: nothing points into it.
        unsafe { memory.free_memory() };
        assert_eq!(EVENTS.take(), [Event::Writable(true), Event::Writable(false)]);
    }
}

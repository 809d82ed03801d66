//! A large stack for each thread that calls a backend.
//!
//! A thread may have as little as 64 KiB, as those of a C program or an event loop often do. But a
//! kernel's tiles and spill slots take up to 1 MiB, the passes recurse over nested blocks, and a GPU
//! driver compiles on the thread that asks. So a backend switches stacks on entry. That takes a few
//! instructions, where handing the work to another thread would take microseconds.

use accfuse_compiler::Result;

/// Runs `work` on this thread with 8 MiB of stack, however little the thread has of its own.
///
/// # Errors
/// Those of `work`, and `OutOfMemory` if the thread's first call cannot map the stack.
#[inline]
pub fn on_large_stack<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    // The result stays in this frame. Handing it back through the switch would copy it several times.
    let (mut work, mut outcome) = (Some(work), None);
    switch(&mut || outcome = work.take().map(|work| work()))?;
    outcome.expect("the work has run")
}

/// The same for work that has no way to report an error. With no memory for the large stack, it
/// runs on the thread's own.
pub fn on_large_stack_if_possible<T>(mut work: impl FnMut() -> T) -> T {
    on_large_stack(|| Ok(work())).unwrap_or_else(|_| work())
}

#[cfg(not(all(windows, target_arch = "aarch64")))]
fn switch(work: &mut dyn FnMut()) -> Result<()> {
    use std::cell::RefCell;

    use accfuse_compiler::{Error, ErrorKind};
    use corosensei::on_stack;
    use corosensei::stack::DefaultStack;

    /// As much as the main thread has on Linux. Only the pages that are touched take memory.
    const STACK_BYTES: usize = 8 << 20;

    thread_local! {
        /// It is borrowed for as long as the thread runs on it.
        static STACK: RefCell<Option<DefaultStack>> = const { RefCell::new(None) };
    }

    let refusal =
        |error| Error::new(ErrorKind::OutOfMemory, format!("cannot map a stack for this thread: {error}"));
    let new_stack = || crate::retry_after_eviction(|| DefaultStack::new(STACK_BYTES).map_err(refusal));
    let kept = STACK.try_with(|slot| {
        match slot.try_borrow_mut().as_deref_mut() {
            Ok(Some(stack)) => on_stack(stack, &mut *work),
            Ok(empty) => on_stack(empty.insert(new_stack()?), &mut *work),
            Err(_) => work(),
        }
        Ok(())
    });
    // The destructor of another thread-local may call a backend after that of ours has run.
    kept.unwrap_or_else(|_| new_stack().map(|stack| on_stack(stack, work)))
}

/// `corosensei` cannot switch stacks on this system, so the thread's own has to do.
#[cfg(all(windows, target_arch = "aarch64"))]
fn switch(work: &mut dyn FnMut()) -> Result<()> {
    work();
    Ok(())
}

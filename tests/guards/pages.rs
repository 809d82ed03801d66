//! Memory between pages that cannot be touched.

#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::marker::PhantomData;

use accfuse::{Array, Prim};
use bytemuck::Pod;

/// A multiple of the page size of every system.
const PAGE: usize = 1 << 16;
const LINE: usize = 64;

/// `len` bytes of zeros, a whole number of pages, with a guard on either side.
fn map(len: usize) -> *mut u8 {
    // SAFETY: the mapping is new, and only pages within it are opened.
    unsafe {
        let whole = libc::mmap(
            std::ptr::null_mut(),
            len + 2 * PAGE,
            libc::PROT_NONE,
            libc::MAP_PRIVATE | libc::MAP_ANON,
            -1,
            0,
        );
        assert!(
            whole != libc::MAP_FAILED
                && libc::mprotect(whole.add(PAGE), len, libc::PROT_READ | libc::PROT_WRITE) == 0
        );
        whole.add(PAGE).cast()
    }
}

/// # Safety
///
/// `start` and `len` are those of a call to [`map`], whose memory nothing uses any more.
unsafe fn unmap(start: *mut u8, len: usize) {
    // SAFETY: as the caller promises.
    unsafe { libc::munmap(start.sub(PAGE).cast(), len + 2 * PAGE) };
}

/// Puts a guard right after whatever is aligned to a cache line, as the buffers of a backend are.
pub struct Guarded;

// SAFETY: a mapping is its own, and its end is a multiple of `LINE` after the block's start.
unsafe impl GlobalAlloc for Guarded {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let (size, len) = (layout.pad_to_align().size(), layout.size().next_multiple_of(PAGE));
        // SAFETY: the block lies within its mapping, and other layouts are passed on as they are.
        unsafe { if layout.align() == LINE { map(len).add(len - size) } else { System.alloc(layout) } }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        let (size, len) = (layout.pad_to_align().size(), layout.size().next_multiple_of(PAGE));
        // SAFETY: this undoes `alloc` of the same layout.
        unsafe {
            if layout.align() == LINE {
                unmap(block.sub(len - size), len)
            } else {
                System.dealloc(block, layout)
            }
        }
    }
}

/// The bytes between the end of a CPU's result and its guard.
pub fn rest_of_line<T: Prim>(result: &Array<T>) -> &[u8] {
    let elements = result.as_slice().unwrap();
    let (end, size) = (elements.as_ptr_range().end.cast::<u8>(), size_of_val(elements));
    // SAFETY: a backend's buffers are whole cache lines, and this one is borrowed.
    unsafe { std::slice::from_raw_parts(end, size.next_multiple_of(LINE) - size) }
}

/// A copy of some elements, against a guard.
pub struct Fenced<T> {
    pages: *mut u8,
    offset: usize,
    len: usize,
    marker: PhantomData<T>,
}

/// The whole pages that hold so many bytes.
fn room(bytes: usize) -> usize {
    bytes.max(1).next_multiple_of(PAGE)
}

impl<T: Pod> Fenced<T> {
    pub fn starting_at_a_guard(elements: &[T]) -> Self {
        Self::new(elements, 0)
    }

    pub fn ending_at_a_guard(elements: &[T]) -> Self {
        Self::new(elements, room(size_of_val(elements)) - size_of_val(elements))
    }

    fn new(elements: &[T], offset: usize) -> Self {
        assert!(offset + size_of_val(elements) <= room(size_of_val(elements)));
        let pages = map(room(size_of_val(elements)));
        // SAFETY: the elements fit the new mapping.
        unsafe { pages.add(offset).copy_from(elements.as_ptr().cast(), size_of_val(elements)) };
        Self { pages, offset, len: elements.len(), marker: PhantomData }
    }

    pub fn elements(&self) -> &[T] {
        // SAFETY: `new` put them there, a whole number of elements from an end of the pages.
        unsafe { std::slice::from_raw_parts(self.pages.add(self.offset).cast(), self.len) }
    }
}

impl<T> Drop for Fenced<T> {
    fn drop(&mut self) {
        // SAFETY: `new` mapped them, and `elements` borrows `self`.
        unsafe { unmap(self.pages, room(self.len * size_of::<T>())) }
    }
}

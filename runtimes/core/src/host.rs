//! Memory on the host: adopted from a `Vec`, or leased from a pool.

use std::sync::Arc;

use accfuse_compiler::{Error, ErrorKind, Result};
use bytemuck::{CheckedBitPattern, NoUninit};
use memmap2::MmapMut;

use crate::{Lease, Pool};

/// From this size on, memory is mapped, so that it can have huge pages.
const HUGE_PAGE: usize = 2 << 20;

/// Bytes on the host.
pub struct HostBuffer(Owner);

enum Owner {
    Adopted(Box<dyn Elements>),
    Realigned { words: Vec<u128>, len: usize },
    Leased { block: Lease<Block>, len: usize },
}

/// Pooled memory, aligned for any element and to a cache line.
enum Block {
    Heap(Box<[CacheLine]>),
    Mapped(MmapMut),
}

#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C, align(64))]
struct CacheLine([u8; 64]);

trait Elements: std::any::Any + Send + Sync {
    fn bytes(&self) -> &[u8];

    fn start(&mut self) -> *mut u8;
}

impl<T: NoUninit + Send + Sync> Elements for Vec<T> {
    fn bytes(&self) -> &[u8] {
        bytemuck::cast_slice(self)
    }

    fn start(&mut self) -> *mut u8 {
        self.as_mut_ptr().cast()
    }
}

impl HostBuffer {
    /// Takes over a vector's memory, without a copy.
    ///
    /// A column may be read as any type of its size, such as four `u32`s as a `u128`. The usual
    /// allocators align it for that; if this one has not, it is copied.
    pub fn adopt<T: NoUninit + Send + Sync>(elements: Vec<T>) -> Self {
        let alignment = if matches!(size_of::<T>(), 8 | 16) { size_of::<T>() } else { 1 };
        if elements.as_ptr().addr().is_multiple_of(alignment) {
            return Self(Owner::Adopted(Box::new(elements)));
        }
        let len = elements.bytes().len();
        let mut words = vec![0; len.div_ceil(size_of::<u128>())];
        bytemuck::cast_slice_mut(&mut words)[..len].copy_from_slice(elements.bytes());
        Self(Owner::Realigned { words, len })
    }

    /// The bytes.
    #[inline]
    pub fn bytes(&self) -> &[u8] {
        match &self.0 {
            Owner::Adopted(elements) => elements.bytes(),
            Owner::Realigned { words, len } => &bytemuck::cast_slice(words)[..*len],
            Owner::Leased { block, len } => match &**block {
                Block::Heap(lines) => &bytemuck::cast_slice(lines)[..*len],
                Block::Mapped(pages) => &pages[..*len],
            },
        }
    }

    /// The elements, for writing; `None` if the memory was adopted as another type.
    #[inline]
    pub fn elements_mut<T: NoUninit + CheckedBitPattern>(&mut self) -> Option<&mut [T]> {
        let bytes = match &mut self.0 {
            Owner::Adopted(elements) => {
                let elements: &mut dyn std::any::Any = &mut **elements;
                return elements.downcast_mut::<Vec<T>>().map(Vec::as_mut_slice);
            }
            Owner::Realigned { words, len } => &mut bytemuck::cast_slice_mut(words)[..*len],
            Owner::Leased { block, len } => match &mut **block {
                Block::Heap(lines) => &mut bytemuck::cast_slice_mut(lines)[..*len],
                Block::Mapped(pages) => &mut pages[..*len],
            },
        };
        bytemuck::checked::try_cast_slice_mut(bytes).ok()
    }

    /// Where its bytes start, for code that writes elements of the machine type that it has.
    #[inline]
    pub fn start(&mut self) -> *mut u8 {
        match &mut self.0 {
            Owner::Adopted(elements) => elements.start(),
            _ => self.bytes_mut().as_mut_ptr(),
        }
    }

    /// The bytes of a buffer from a [`HostPool`], for writing.
    #[inline]
    pub fn bytes_mut(&mut self) -> &mut [u8] {
        self.elements_mut().expect("only pooled buffers are written as bytes")
    }
}

/// The bytes that the process can have. The system promises more, and would kill it for using them.
pub fn machine_memory() -> u64 {
    let mut system = sysinfo::System::new();
    system.refresh_memory();
    let bytes = system.cgroup_limits().map_or(system.total_memory(), |limits| limits.total_memory);
    #[cfg(target_os = "linux")]
    let bytes = rlimit::Resource::AS.get_soft().map_or(bytes, |cap| bytes.min(cap));
    bytes
}

/// Where a backend gets its host memory.
pub struct HostPool(Arc<Pool<Block>>);

impl HostPool {
    /// A pool within `budget` bytes, or else within the [machine's memory](machine_memory).
    pub fn new(budget: Option<u64>) -> Self {
        Self(Pool::new(budget.unwrap_or_else(machine_memory)))
    }

    /// `len` bytes of no particular value.
    #[inline]
    pub fn allocate(&self, len: usize) -> Result<HostBuffer> {
        let bytes = len.next_multiple_of(size_of::<CacheLine>());
        let block = self.0.lease(bytes as u64, || {
            Block::new(bytes).ok_or_else(|| {
                Error::new(ErrorKind::OutOfMemory, format!("the system cannot allocate {len} bytes"))
            })
        })?;
        Ok(HostBuffer(Owner::Leased { block, len }))
    }

    /// Fails if `bytes` more would exceed the budget.
    pub fn check_room(&self, bytes: u64) -> Result<()> {
        self.0.check_room(bytes)
    }

    /// A copy of `bytes`.
    pub fn copy(&self, bytes: &[u8]) -> Result<HostBuffer> {
        let mut buffer = self.allocate(bytes.len())?;
        buffer.bytes_mut().copy_from_slice(bytes);
        Ok(buffer)
    }

    /// Keeps no idle memory from now on. Dropping the pool does so too.
    pub fn close(&self) {
        self.0.close();
    }
}

impl Drop for HostPool {
    fn drop(&mut self) {
        self.close();
    }
}

impl Block {
    fn new(bytes: usize) -> Option<Self> {
        if bytes < HUGE_PAGE {
            return bytemuck::try_zeroed_slice_box(bytes / size_of::<CacheLine>()).ok().map(Block::Heap);
        }
        let pages = MmapMut::map_anon(bytes).ok()?;
        // Only advice: without huge pages the memory is slower to touch, and as good otherwise.
        #[cfg(target_os = "linux")]
        let _ = pages.advise(memmap2::Advice::HugePage);
        Some(Block::Mapped(pages))
    }
}

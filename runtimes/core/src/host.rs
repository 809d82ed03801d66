//! Memory on the host: adopted from a `Vec`, or leased from a pool.

use std::sync::Arc;

use accfuse_compiler::{Error, ErrorKind, Result};
use bytemuck::{CheckedBitPattern, NoUninit};
use memmap2::MmapMut;

use crate::eviction::{BudgetId, Evictable};
use crate::machine::{Machine, resident_bytes};
use crate::{Lease, Pool, retry_after_eviction};

/// From this size on, memory is mapped, so that it can have huge pages.
const HUGE_PAGE: usize = 2 << 20;

/// From this size on, asking the system whether it has room takes far less time than filling the memory.
const WORTH_ASKING: u64 = 16 << 20;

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
    /// No bytes, and no allocation.
    pub(crate) const EMPTY: Self = Self(Owner::Realigned { words: Vec::new(), len: 0 });

    /// Takes over a vector's memory, without a copy.
    ///
    /// A column may be read as any type of its size, such as four `u32`s as a `u128`. The usual
    /// allocators align it for that; if this one has not, it is copied.
    pub fn adopt<T: NoUninit + Send + Sync>(elements: Vec<T>) -> Self {
        let alignment = if matches!(size_of::<T>(), 8 | 16) { size_of::<T>() } else { 1 };
        if elements.as_ptr().addr().is_multiple_of(alignment) {
            return Self(Owner::Adopted(Box::new(elements)));
        }
        Self::realigned(elements.bytes(), vec![0; elements.bytes().len().div_ceil(size_of::<u128>())])
    }

    /// A copy of some bytes that belongs to no pool.
    pub fn copy_of(bytes: &[u8]) -> Result<Self> {
        let words = || {
            bytemuck::try_zeroed_vec(bytes.len().div_ceil(size_of::<u128>()))
                .map_err(|()| refusal(bytes.len() as u64))
        };
        Ok(Self::realigned(bytes, retry_after_eviction(words)?))
    }

    fn realigned(bytes: &[u8], mut words: Vec<u128>) -> Self {
        bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
        Self(Owner::Realigned { words, len: bytes.len() })
    }

    /// The vector that it has adopted, if that has elements of this type.
    #[inline]
    pub(crate) fn adopted<T: 'static>(&mut self) -> Option<&mut Vec<T>> {
        let Owner::Adopted(elements) = &mut self.0 else { return None };
        (&mut **elements as &mut dyn std::any::Any).downcast_mut()
    }

    /// The bytes.
    #[inline(always)]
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

    /// Gives it another length, if it is from a pool and has the room. Its bytes then have no particular value.
    #[inline]
    pub(crate) fn resize(&mut self, bytes: usize) -> bool {
        let Owner::Leased { block, len } = &mut self.0 else { return false };
        let fits = matches!(&**block, Block::Heap(lines) if bytes <= size_of_val(&**lines));
        *len = if fits { bytes } else { *len };
        fits
    }

    /// The elements, for writing; `None` if the memory was adopted as another type.
    #[inline]
    pub fn elements_mut<T: NoUninit + CheckedBitPattern>(&mut self) -> Option<&mut [T]> {
        match self.0 {
            Owner::Adopted(_) => self.adopted().map(Vec::as_mut_slice),
            _ => bytemuck::checked::try_cast_slice_mut(self.bytes_mut()).ok(),
        }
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
        // A checked cast would visit every byte in a build that is not optimised.
        match &mut self.0 {
            Owner::Adopted(_) => unreachable!("only pooled buffers are written as bytes"),
            Owner::Realigned { words, len } => &mut bytemuck::cast_slice_mut(words)[..*len],
            Owner::Leased { block, len } => match &mut **block {
                Block::Heap(lines) => &mut bytemuck::cast_slice_mut(lines)[..*len],
                Block::Mapped(pages) => &mut pages[..*len],
            },
        }
    }
}

/// Where a backend gets its host memory.
pub struct HostPool {
    blocks: Arc<Pool<Block>>,
    /// The most bytes that the whole process may have in use.
    ceiling: u64,
}

impl HostPool {
    /// A pool within `budget` bytes, or else within the [machine's memory](crate::machine_memory).
    pub fn new(budget: Option<u64>) -> Self {
        let machine = Machine::detect();
        let budget = budget.unwrap_or(machine.memory);
        // A user who grants more than a control group's limit may know that the group can swap.
        Self { blocks: Pool::new(budget), ceiling: machine.fatal_bytes.max(budget) }
    }

    /// The most bytes that it holds.
    #[inline]
    pub fn budget(&self) -> u64 {
        self.blocks.budget()
    }

    pub(crate) fn budget_id(&self) -> BudgetId {
        self.blocks.budget_id()
    }

    /// An empty cache for what holds buffers of this pool.
    pub(crate) fn cache<T: Default + Send + 'static>(&self) -> Evictable<T> {
        Evictable::new(Some(self.budget_id()))
    }

    /// `len` bytes of no particular value.
    #[inline]
    pub fn allocate(&self, len: usize) -> Result<HostBuffer> {
        let bytes = len.next_multiple_of(size_of::<CacheLine>());
        let block = self.blocks.lease(bytes as u64, || {
            self.can_touch(bytes as u64)
                .then(|| Block::new(bytes))
                .flatten()
                .ok_or_else(|| refusal(len as u64))
        })?;
        Ok(HostBuffer(Owner::Leased { block, len }))
    }

    /// Fails if `bytes` would exceed the budget, even with nothing else in use.
    pub fn check_budget(&self, bytes: u64) -> Result<()> {
        if bytes > self.budget() { self.blocks.check_room(bytes) } else { Ok(()) }
    }

    /// Makes room within the budget for work that takes `bytes` from the heap, or fails. A lack of
    /// memory during that work would end the process.
    pub fn check_room(&self, bytes: u64) -> Result<()> {
        self.blocks.make_room(bytes)?;
        self.check_system_room(bytes)
    }

    /// Like [`Self::check_room`], for work that the budget does not count.
    pub(crate) fn check_system_room(&self, bytes: u64) -> Result<()> {
        // A trial mapping that is never touched costs little, and is subject to the same limits as real
        // allocations.
        let has_room =
            || bytes < WORTH_ASKING || self.can_touch(bytes) && MmapMut::map_anon(bytes as usize).is_ok();
        retry_after_eviction(|| if has_room() { Ok(()) } else { Err(refusal(bytes)) })
    }

    /// Fails unless the system has `bytes` for compiling, which the budget does not count.
    pub fn check_room_to_compile(&self, bytes: u64) -> Result<()> {
        self.check_system_room(bytes).map_err(|error| {
            let message = format!(
                "compiling this program takes about {} MiB, which the system cannot give: \
                 write a long chain of operations as a `while_loop`",
                bytes >> 20
            );
            Error::new(error.kind(), message)
        })
    }

    /// Whether the process survives using `bytes` more, beside its other backends and its own data.
    fn can_touch(&self, bytes: u64) -> bool {
        bytes < WORTH_ASKING || resident_bytes().saturating_add(bytes) <= self.ceiling
    }

    /// A copy of `bytes`.
    pub fn copy(&self, bytes: &[u8]) -> Result<HostBuffer> {
        let mut buffer = self.allocate(bytes.len())?;
        buffer.bytes_mut().copy_from_slice(bytes);
        Ok(buffer)
    }

    /// Keeps no idle memory from now on. Dropping the pool does so too.
    pub fn close(&self) {
        self.blocks.close();
    }
}

impl Drop for HostPool {
    fn drop(&mut self) {
        self.close();
    }
}

fn refusal(bytes: u64) -> Error {
    Error::new(ErrorKind::OutOfMemory, format!("the system cannot allocate {bytes} bytes"))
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

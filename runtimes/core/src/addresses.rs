//! The table of pointers through which machine code finds its columns. It is here so that the executor can
//! keep one from step to step of a loop.

use std::marker::PhantomData;

use crate::HostBuffer;

/// An out-of-bounds read loads element 0 instead. For an empty input it loads these, which have room for
/// the widest element.
#[repr(align(64))]
struct Zeros([u8; 1024]);
static ZEROS: Zeros = Zeros([0; 1024]);

/// Input `k` is at entry `2 * k`, and output `k` at `2 * k + 1`. Their memory stays borrowed for as long as
/// this lives.
pub struct Addresses<'a> {
    table: &'a mut [*mut u8],
    /// The bytes of the inputs, and of the outputs.
    pub sizes: [usize; 2],
    memory: PhantomData<&'a mut [u8]>,
}

impl<'a> Addresses<'a> {
    /// The address of a column that has no elements.
    pub const EMPTY: *mut u8 = ZEROS.0.as_ptr().cast_mut();

    /// Starts with all columns empty. The table has two entries for each input or output, whichever are
    /// more.
    #[inline]
    pub fn new(table: &'a mut [*mut u8]) -> Self {
        table.fill(Self::EMPTY);
        Self { table, sizes: [0; 2], memory: PhantomData }
    }

    /// Gives an input its memory.
    #[inline]
    pub fn input(&mut self, k: usize, bytes: &'a [u8]) {
        self.sizes[0] += bytes.len();
        self.table[2 * k] = if bytes.is_empty() { Self::EMPTY } else { bytes.as_ptr().cast_mut() };
    }

    /// The same for an output.
    #[inline]
    pub fn output(&mut self, k: usize, buffer: &'a mut HostBuffer) {
        self.sizes[1] += buffer.bytes().len();
        self.table[2 * k + 1] = buffer.start();
    }

    /// The table.
    #[inline]
    pub fn table(&self) -> &[*mut u8] {
        self.table
    }
}

//! Finds bindings for the part of each column that a dispatch touches.
//!
//! Pieces are bound as they are if there are enough bindings. If not, the smaller parts are copied
//! side by side into temporary buffers: *packs*.

use std::ops::Range;

use super::pieces::{Layout, Placement};
use super::{Schedule, per_word};
use crate::ir::Type;

/// What a dispatch binds as one storage buffer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Binding {
    /// A whole piece.
    Piece {
        /// Of which column.
        column: usize,
        /// Which piece.
        piece: usize,
    },
    /// A temporary buffer with parts of inputs, or else of outputs, in order of their offsets.
    Pack(Vec<Part>),
}

/// Whole words of a column, in a pack.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Part {
    /// Of which column.
    pub column: usize,
    /// Which of its bytes.
    pub bytes: Range<u64>,
    /// Where they start in the pack.
    pub offset: u64,
    /// Whether to copy them in before the dispatch. An output may share words with another dispatch.
    pub is_read: bool,
    /// Whether to copy them out after it.
    pub is_written: bool,
}

impl Part {
    /// Where it ends in the pack.
    pub fn end(&self) -> u64 {
        self.offset + self.bytes.end - self.bytes.start
    }
}

/// A layout, with what goes into its bindings and arguments.
pub(super) struct Arrangement {
    pub layout: Layout,
    pub bindings: Vec<Binding>,
    pub arguments: Vec<u32>,
}

impl Schedule {
    /// The layout of every launch whose columns are small, and of most others.
    pub fn common_layout(&self) -> Option<Layout> {
        let first_elements = self.column_types().map(|_| 0..1).collect::<Vec<_>>();
        self.arrange(&first_elements).map(|arrangement| arrangement.layout)
    }

    /// Binds a range of elements, never empty, of each column that is used.
    pub(super) fn arrange(&self, ranges: &[Range<u64>]) -> Option<Arrangement> {
        self.try_arrange(ranges, false).or_else(|| self.try_arrange(ranges, true))
    }

    fn try_arrange(&self, ranges: &[Range<u64>], packs: bool) -> Option<Arrangement> {
        let (capacity, most) = (self.gpu().binding_bytes, self.target.max_columns);
        let mut found =
            Arrangement { layout: Layout(Vec::new()), bindings: Vec::new(), arguments: Vec::new() };
        for (column, (ty, range)) in self.column_types().zip(ranges).enumerate() {
            let piece_len = self.gpu().piece_len(ty);
            let pieces = match self.is_loaded.get(column) {
                Some(false) => 0..0,
                _ => (range.start / piece_len) as usize..range.end.div_ceil(piece_len) as usize,
            };
            let part = self.part(column, ty, range);
            // A copy is made only if it can save a binding: it replaces several pieces, or leaves room for
            // another part.
            let is_packed = match pieces.len() {
                0 => false,
                1 => packs && part.end() <= capacity / 2,
                _ => packs && part.end() <= capacity,
            };
            if is_packed {
                found.pack(part, ty, capacity);
            } else if pieces.len() <= most {
                found.bind(column, pieces);
            } else {
                return None;
            }
        }
        (found.bindings.len() <= most).then_some(found)
    }

    fn part(&self, column: usize, ty: Type, range: &Range<u64>) -> Part {
        let (size, is_written) = (u64::from(ty.bytes()), column >= self.kernel.inputs.len());
        let bytes = range.start * size / 4 * 4..(range.end * size).next_multiple_of(4);
        Part {
            column,
            bytes,
            offset: 0,
            is_read: !is_written
                || per_word(ty) > 1
                || self.kernel.scatter.is_some()
                || self.kernel.is_recurrence()
                || self.kernel.is_chained(),
            is_written,
        }
    }
}

impl Arrangement {
    fn bind(&mut self, column: usize, pieces: Range<usize>) {
        if pieces.len() > 1 {
            self.arguments.push(pieces.start as u32);
        }
        let first = self.bindings.len() as u32;
        self.bindings.extend(pieces.map(|piece| Binding::Piece { column, piece }));
        self.layout.0.push(Placement::Pieces(first..self.bindings.len() as u32));
    }

    /// Adds a part to the first pack of its kind that has room, at a multiple of its element's size.
    fn pack(&mut self, mut part: Part, ty: Type, capacity: u64) {
        let size = u64::from(ty.bytes());
        let room = |(number, binding): (usize, &Binding)| {
            let Binding::Pack(parts) = binding else { return None };
            let last = parts.last().filter(|last| last.is_written == part.is_written)?;
            let offset = last.end().next_multiple_of(size);
            (offset + part.end() <= capacity).then_some((number, offset))
        };
        let (binding, offset) =
            self.bindings.iter().enumerate().find_map(room).unwrap_or((self.bindings.len(), 0));
        part.offset = offset;
        self.arguments.push((offset / size).wrapping_sub(part.bytes.start / size) as u32);
        self.layout.0.push(Placement::Packed(binding as u32));
        match self.bindings.get_mut(binding) {
            Some(Binding::Pack(parts)) => parts.push(part),
            _ => self.bindings.push(Binding::Pack(vec![part])),
        }
    }
}

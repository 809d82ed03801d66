//! How numbers lie in a GPU's memories: their words side by side, so that up to 16 bytes move at once.

use crate::arithmetic::{Arithmetic, Number, bundle, bundle_type, unbundle};
use crate::build::Val;
use crate::ir::{Access, Memory, Type};
use crate::schedule::gpu::CELL_BYTES;
use crate::schedule::routine::Team;
use crate::transform::ends::End;

/// The rows of a batch between two passes.
pub struct Rows {
    pub memory: Memory,
    pub ty: Type,
    pub len: u64,
    pub bound: u32,
}

impl<'b> End<'b> for Rows {
    fn len(&self) -> u64 {
        self.len
    }

    fn load(&self, row: Val<'b>, index: Val<'b>) -> Number<'b> {
        let loaded = row.builder.load(Access::of(self.memory, self.ty), self.ty, row * self.len + index);
        Number { words: unbundle(loaded), bound: self.bound }
    }

    fn store(&self, row: Val<'b>, index: Val<'b>, number: &Number<'b>) {
        row.builder.store(Access::of(self.memory, self.ty), row * self.len + index, bundle(&number.words));
    }
}

/// Numbers in workgroup memory. A wide one is cut into cells that each have an array of their own,
/// or else neighbours would meet in the same banks.
pub struct Tile {
    arrays: Vec<(Access, Type)>,
}

impl Tile {
    pub fn new(team: Team, arithmetic: &dyn Arithmetic, len: u64) -> Self {
        let (word, words) = arithmetic.words();
        let in_cell = (CELL_BYTES / word.bytes()) as usize;
        let types = (0..words).step_by(in_cell).map(|first| bundle_type(word, in_cell.min(words - first)));
        Self { arrays: types.map(|ty| (team.scratch(ty, len), ty)).collect() }
    }

    pub fn load<'b>(&self, slot: Val<'b>, bound: u32) -> Number<'b> {
        let cells = self.arrays.iter().map(|&(array, ty)| slot.builder.load(array, ty, slot));
        Number { words: cells.flat_map(unbundle).collect(), bound }
    }

    pub fn store<'b>(&self, slot: Val<'b>, number: &Number<'b>) {
        let cells = number.words.chunks(self.arrays[0].1.part_count().into());
        self.arrays
            .iter()
            .zip(cells)
            .for_each(|(array, cell)| slot.builder.store(array.0, slot, bundle(cell)));
    }
}

//! The kernel of a *chained* scan, which a GPU runs in one pass.
//!
//! Each block publishes its total in a *state*, and takes its carry from the states before it. Which totals it
//! finds there depends on timing, so the combiner must give the same bits in any grouping.

use super::{Kernel, Scan};
use crate::build::Builder;
use crate::ir::{Inst, Stage, Type};

/// The largest total, in 32-bit words. A workgroup keeps two for each invocation in its memory.
const MOST_WORDS: u32 = 8;

/// The 32-bit words that hold a value of each of these types, where none shares a word with another.
pub(crate) fn word_count(types: impl Iterator<Item = Type>) -> u32 {
    types.map(|ty| ty.bytes().div_ceil(4)).sum()
}

impl Kernel {
    /// Whether this fold can become a chained scan. A block may be totalled twice, by two copies of the code, and
    /// a driver may round those differently. A combiner that faults would do so in another place each time.
    pub fn can_chain(&self) -> bool {
        let combine = &self.folds[0].combine;
        self.total_words() <= MOST_WORDS
            && !self.has_loop()
            && !self.funcs().any(|func| func.any(Inst::rounds))
            && !combine.any(|inst| inst.op.can_fault())
    }

    /// This fold, as a chained scan. Its last output has a state for each block, which must be zero at first.
    pub fn chained(&self, block_len: u64) -> Kernel {
        let scan = Some(Scan { block_len, carries: 0, is_chained: true });
        Kernel { stored: self.outputs().len(), scan, ..self.clone() }
    }

    /// Whether it is a chained scan.
    pub fn is_chained(&self) -> bool {
        self.scan.is_some_and(|scan| scan.is_chained)
    }

    /// The 32-bit words of a total of its first fold.
    pub fn total_words(&self) -> u32 {
        word_count(self.folds[0].combine.result_types())
    }

    /// The type of a block's state: a counter that hands out blocks, and then a word for each 16 bits of a
    /// total. The other half of each word says which total it is part of.
    pub fn state_type(&self) -> Type {
        Type::record(Type::U32, 1 + 2 * self.total_words() as usize)
    }

    /// The map, of no inputs, that clears the states.
    pub fn clearing_states(&self) -> Kernel {
        let (b, ty) = (Builder::new(Stage::Fused), self.state_type());
        Kernel { inputs: Vec::new(), element: b.finish(&[b.int(ty, 0)]), ..Kernel::copy(ty) }
    }
}

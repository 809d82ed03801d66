//! How numbers lie in a CPU's memory: as a struct of arrays of words, so that a vector loads the same word of
//! several numbers.

use crate::arithmetic::Number;
use crate::build::Val;
use crate::ir::{Access, Type};
use crate::transform::ends::End;

/// Unpacked numbers in memory, whose words are a `plane` apart.
#[derive(Clone, Copy)]
pub struct Area<'b> {
    pub access: Access,
    pub word: Type,
    pub words: usize,
    pub start: Val<'b>,
    pub plane: u64,
}

impl<'b> Area<'b> {
    /// The constant is added last, where it becomes part of the address.
    fn places(self, index: Val<'b>, further: u64) -> impl Iterator<Item = Val<'b>> {
        (0..self.words as u64).map(move |k| self.start + index + (further + k * self.plane))
    }

    pub fn load(self, index: Val<'b>, further: u64, bound: u32) -> Number<'b> {
        Number {
            words: self
                .places(index, further)
                .map(|place| index.builder.load(self.access, self.word, place))
                .collect(),
            bound,
        }
    }

    pub fn prefetch(self, index: Val<'b>, further: u64) {
        for place in self.places(index, further) {
            index.builder.prefetch(self.access, place.cast(Type::U64));
        }
    }

    pub fn store(self, index: Val<'b>, further: u64, number: &Number<'b>) {
        self.places(index, further)
            .zip(&number.words)
            .for_each(|(place, &word)| index.builder.store(self.access, place, word));
    }
}

/// The one row between the two transforms of a chain.
impl<'b> End<'b> for Area<'b> {
    fn len(&self) -> u64 {
        self.plane
    }

    fn load(&self, _: Val<'b>, index: Val<'b>) -> Number<'b> {
        Area::load(*self, index, 0, 1)
    }

    fn store(&self, _: Val<'b>, index: Val<'b>, number: &Number<'b>) {
        Area::store(*self, index, 0, number);
    }
}

//! Elements as bytes. `bytemuck` cannot derive this for types whose parameter is only a marker.
//!
//! Any element can be read as bytes, but only words below the modulus can be read as an element.
#![allow(unsafe_code)]

use accfuse_runtime::HostBuffer;
use bytemuck::{CheckedBitPattern, NoUninit, Pod, TransparentWrapper, Zeroable};

use super::montgomery::{Words, words_of};
use super::{Field, FieldParameters, Fp, Tower, TowerParameters};

// SAFETY: `Fp` is `repr(transparent)` over its word, which is `Pod`.
unsafe impl<P: FieldParameters> Zeroable for Fp<P> {}
// SAFETY: As above.
unsafe impl<P: FieldParameters> NoUninit for Fp<P> {}
// SAFETY: As above.
unsafe impl<P: FieldParameters> CheckedBitPattern for Fp<P> {
    type Bits = P::Word;

    #[inline]
    fn is_valid_bit_pattern(word: &P::Word) -> bool {
        *word < Self::MODULUS
    }
}

// SAFETY: `Tower` is `repr(transparent)` over an array of elements of a sealed `Field`, and so of words.
unsafe impl<T: TowerParameters<D>, const D: usize> Zeroable for Tower<T, D> {}
// SAFETY: As above.
unsafe impl<T: TowerParameters<D>, const D: usize> NoUninit for Tower<T, D> {}
// SAFETY: As above.
unsafe impl<T: TowerParameters<D>, const D: usize> CheckedBitPattern for Tower<T, D> {
    type Bits = [<T::Coefficient as Field>::Words; D];

    #[inline]
    fn is_valid_bit_pattern(words: &Self::Bits) -> bool {
        words.iter().all(T::Coefficient::are_reduced)
    }
}

/// An element in a column or a constant. It was checked on its way in, or computed, so reading it
/// needs no second pass over the data.
#[derive(Clone, Copy, TransparentWrapper)]
#[repr(transparent)]
pub(super) struct Trusted<F>(F);

// SAFETY: `Field` is sealed, so `F` is an `Fp` or a `Tower`, and is made of `Pod` words alone.
// No unsafe code relies on their being reduced, so memory is safe even if a user's shader spoilt them.
unsafe impl<F: Field> Zeroable for Trusted<F> {}
// SAFETY: As above.
unsafe impl<F: Field> Pod for Trusted<F> {}

impl<F: Field> Trusted<F> {
    pub fn read(bytes: &[u8]) -> F {
        bytemuck::pod_read_unaligned::<Self>(bytes).0
    }

    pub fn view(bytes: &[u8]) -> &[F] {
        Self::peel_slice(bytemuck::cast_slice(bytes))
    }

    /// A buffer from a pool can be viewed as any type, and one from a vector only as that vector's.
    pub fn view_mut(buffer: &mut HostBuffer) -> Option<&mut [F]> {
        if buffer.elements_mut::<Self>().is_none() {
            return buffer.elements_mut();
        }
        buffer.elements_mut().map(Self::peel_slice_mut)
    }
}

/// The same low bytes as either type.
#[repr(C)]
union Overlay<W: Pod> {
    word: W,
    words: Words,
}

/// An integer with zeros above it.
#[inline(always)]
pub(super) const fn widen<W: Pod>(word: W) -> Words {
    let mut overlay = Overlay { words: words_of(0) };
    overlay.word = word;
    // SAFETY: Every byte of `words` was written, and a `Pod` has no padding that could undo that.
    unsafe { overlay.words }
}

/// The low bits of an integer.
#[inline(always)]
pub(super) const fn narrow<W: Pod>(words: Words) -> W {
    assert!(size_of::<W>() <= size_of::<Words>());
    // SAFETY: `words` covers every byte of `word`, and any bytes are a `Pod`.
    unsafe { Overlay { words }.word }
}

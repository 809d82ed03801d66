//! Elements as plain bytes. `bytemuck` cannot derive this for types whose parameter is only a marker.
#![allow(unsafe_code)]

use bytemuck::{Pod, Zeroable};

use super::montgomery::{Words, words_of};
use super::{Extension, ExtensionParameters, FieldParameters, Fp};

// SAFETY: `Fp` is `repr(transparent)` over its word, which is `Pod`. No unsafe code relies on its value.
unsafe impl<P: FieldParameters> Zeroable for Fp<P> {}
// SAFETY: As above.
unsafe impl<P: FieldParameters> Pod for Fp<P> {}
// SAFETY: `Extension` is `repr(transparent)` over an array of `Fp`.
unsafe impl<E: ExtensionParameters<D>, const D: usize> Zeroable for Extension<E, D> {}
// SAFETY: As above.
unsafe impl<E: ExtensionParameters<D>, const D: usize> Pod for Extension<E, D> {}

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

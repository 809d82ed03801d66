//! Non-temporal stores for a peer, as our kernels use on large arrays. They spare reading the output's cache lines.
#![allow(unsafe_code)]

use std::arch::x86_64::{__m128i, __m512i, _mm_sfence, _mm_stream_si128};
use std::ops::Range;

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

use crate::peer::Kernel;

/// Has `kernel` write a block that stays in the first cache, and streams that to `out`, which starts on 16 bytes.
pub fn stream<T: Pod>(part: Range<usize>, out: &mut [T], kernel: &Kernel<T>) {
    let mut block = [__m512i::zeroed(); 32];
    let len = size_of_val(&block) / size_of::<T>();
    let (mut blocks, mut first) = (out.chunks_exact_mut(len), part.start);
    for out in &mut blocks {
        kernel(first..first + len, cast_slice_mut(&mut block));
        for (place, &vector) in cast_slice_mut::<T, __m128i>(out).iter_mut().zip(cast_slice(&block)) {
            // SAFETY: The place is a reference, and nothing else touches it before the fence below.
            unsafe { _mm_stream_si128(place, vector) };
        }
        first += len;
    }
    // SAFETY: Every x86-64 has SSE.
    unsafe { _mm_sfence() };
    kernel(first..part.end, blocks.into_remainder());
}

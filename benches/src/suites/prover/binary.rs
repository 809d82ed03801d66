//! A chain of products in GF(2^128), against `vpclmulqdq` by hand.
#![allow(unsafe_code)]

use accfuse::prelude::*;
use accfuse_crypto::Gf128;

use super::rounds::LINKS;
use super::{Contest, Result, check_elements, host, ours, random};
use crate::peer::Threads;

pub fn chain(backend: &Backend, len: usize) -> Result<Contest> {
    let values = random::<u128>(len / 16 * 16, 1);
    let input = Array::from_iter(host(&values).iter().map(|&x| Gf128(x)));
    let program = backend.run1(|x: Acc<Gf128>| x.map(|x| (0..LINKS).fold(x, |product, _| product * x)))?;
    let (result, ours) = ours(move || program.call(&input))?;
    let peer = move |threads: Threads, out: &mut [u128]| {
        threads.fill(out, |part, out| powers(&host(&values)[part], out))
    };
    let expected = Vec::from_iter(result.iter().map(|x| x.0));
    Contest::judged(expected.len(), ours, Box::new(peer), &|out| {
        check_elements(&expected, out, |a, b| a == b)
    })
}

/// The widest products that this processor has. With none, it is the host's product, bit by bit.
fn powers(x: &[u128], out: &mut [u128]) {
    #[cfg(target_arch = "x86_64")]
    {
        let (level, has_wide_products) =
            (crate::isa::Isa::of_peers(), is_x86_feature_detected!("vpclmulqdq"));
        if level >= crate::isa::Isa::Avx512 && has_wide_products {
            // SAFETY: it has the features.
            return unsafe { x86::in_fours(x, out) };
        }
        if level >= crate::isa::Isa::Avx2 && has_wide_products {
            // SAFETY: likewise.
            return unsafe { x86::in_twos(x, out) };
        }
        if is_x86_feature_detected!("pclmulqdq") {
            // SAFETY: likewise.
            return unsafe { x86::singly(x, out) };
        }
    }
    for (out, &x) in out.iter_mut().zip(x) {
        *out = (0..LINKS).fold(Gf128(x), |product, _| product * Gf128(x)).0;
    }
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::*;

    use super::LINKS;

    /// Four chains at a time hide the latency of each.
    macro_rules! powers {
        ($name:ident, $features:literal, $Vector:ty, $lanes:literal, $times:ident, $xor:ident, $up:ident) => {
            #[target_feature(enable = $features)]
            pub fn $name(x: &[u128], out: &mut [u128]) {
                let wrap: $Vector = bytemuck::cast([0x87u128; $lanes]);
                let lowered = |low, high| $xor($xor(low, $up::<8>(high)), $times::<0x01>(high, wrap));
                for (out, &x) in
                    out.as_chunks_mut::<{ 4 * $lanes }>().0.iter_mut().zip(x.as_chunks::<{ 4 * $lanes }>().0)
                {
                    let x: [$Vector; 4] = bytemuck::cast(x);
                    let mut products = x;
                    for _ in 0..LINKS {
                        for (a, b) in products.iter_mut().zip(x) {
                            let middle = $xor($times::<0x01>(*a, b), $times::<0x10>(*a, b));
                            *a = lowered($times::<0x00>(*a, b), lowered(middle, $times::<0x11>(*a, b)));
                        }
                    }
                    *out = bytemuck::cast(products);
                }
            }
        };
    }
    powers!(
        in_fours,
        "avx512bw,vpclmulqdq",
        __m512i,
        4,
        _mm512_clmulepi64_epi128,
        _mm512_xor_si512,
        _mm512_bslli_epi128
    );
    powers!(
        in_twos,
        "avx2,vpclmulqdq",
        __m256i,
        2,
        _mm256_clmulepi64_epi128,
        _mm256_xor_si256,
        _mm256_bslli_epi128
    );
    powers!(singly, "pclmulqdq", __m128i, 1, _mm_clmulepi64_si128, _mm_xor_si128, _mm_bslli_si128);
}

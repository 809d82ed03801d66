//! The round constants of Poseidon and Poseidon2, which its paper draws from Grain's shift register.

use accfuse::{FieldParameters, Fp};

/// The constants for a width and for numbers of full and partial rounds, in the order in which they are added.
pub(crate) fn constants<P: FieldParameters>(
    [width, full, partial]: [usize; 3],
) -> impl Iterator<Item = Fp<P>> {
    let modulus = Vec::from_iter(
        bytemuck::bytes_of(&Fp::<P>::MODULUS).iter().flat_map(|byte| (0..8).map(move |k| byte >> k & 1 == 1)),
    );
    let modulus = Vec::from_iter(modulus.into_iter().rev().skip_while(|&bit| !bit));
    // The initial state, as values with their widths: 1 for a prime field, 0 for an S-box that is a power,
    // the four sizes, and 30 ones. The register has 80 bits, and its oldest is the highest.
    let fields =
        [(1, 2), (0, 4), (modulus.len(), 12), (width, 12), (full, 10), (partial, 10), ((1 << 30) - 1, 30)];
    let mut state = fields.into_iter().fold(0u128, |state, (value, bits)| state << bits | value as u128);
    let mut step = move || {
        let bit = [0, 13, 23, 38, 51, 62].into_iter().fold(0, |sum, tap| sum ^ state >> (79 - tap) & 1);
        state = state << 1 | bit;
        bit == 1
    };
    (0..160).for_each(|_| _ = step());
    // Of each pair of bits, the first says whether the second is used.
    let mut bits =
        std::iter::repeat_with(move || (step(), step())).filter_map(|(is_used, bit)| is_used.then_some(bit));
    let draw =
        move || Some(Vec::from_iter(bits.by_ref().take(modulus.len()))).filter(|number| *number < modulus);
    let element =
        |number: Vec<bool>| number.into_iter().fold(Fp::ZERO, |high, bit| high + high + Fp::new(bit.into()));
    std::iter::repeat_with(draw).flatten().map(element)
}

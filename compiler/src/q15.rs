//! Radix-4 passes over `Complex<i16>`, in the fixed-point arithmetic of KISS FFT and XNNPACK.
//!
//! A number is a `u32` with its real part in the low half. A pass sees an array as *blocks* of four
//! quarters, and a butterfly takes the same place of each quarter.

use std::f64::consts::TAU;

use crate::build::Val;
use crate::ir::{Access, Memory, Op, PairOp, Type};
use crate::schedule::routine::{Routine, Team};
use crate::target::Target;
use crate::{Error, ErrorKind, Result};

/// The most places of a quarter that a thread takes from each block, so that their twiddles stay in the cache.
const MOST_PLACES: u64 = 256;
/// The butterflies in a thread's unit, which share the fetching of those twiddles.
const UNIT_BUTTERFLIES: u64 = 4096;
/// Up to this length of a quarter, each lane of a vector takes a block. Beyond it, each takes a place.
const SHORT_QUARTER: u64 = 2;

/// One pass. Its inputs are the array and the table of twiddles.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Pass {
    /// The length of a quarter.
    pub samples: u64,
    /// The length of the rows, if it reads them with the base-4 digits of each index reversed.
    pub reordered_len: Option<u64>,
}

impl Pass {
    const BLOCKS: usize = 1;
    const STRIDE: usize = 2;

    /// The pass of `bfly4`, if it suits rows of `len` and a table of `table_len` twiddles.
    pub fn checked(len: u64, [samples, stride, table_len]: [u64; 3]) -> Result<Self> {
        if samples.checked_mul(4).and_then(|block| len.checked_rem(block)) != Some(0) {
            let message = format!("a row of {len} values does not consist of blocks of 4 × {samples}");
            return Err(Error::new(ErrorKind::InvalidSize, message));
        }
        let last = 3 * u128::from(samples - 1) * u128::from(stride);
        if last >= table_len.into() {
            let message = format!(
                "the table of {table_len} twiddles is too short: {samples} samples at a stride of {stride} need {}",
                last + 1
            );
            return Err(Error::new(ErrorKind::OutOfBounds, message));
        }
        Ok(Self { samples, reordered_len: None })
    }

    /// The passes of `fft_q15` for rows of `len`, each with its stride in the [`table`].
    pub fn of_transform(len: u64) -> Result<impl Iterator<Item = (Self, u64)>> {
        if len != 0 && !(len.is_power_of_two() && len.ilog2().is_multiple_of(2)) {
            let message = format!("a fixed-point transform needs a length that is a power of 4, not {len}");
            return Err(Error::new(ErrorKind::InvalidSize, message));
        }
        Ok((0..len.max(1).ilog2() / 2).map(move |k| {
            (
                Self { samples: 1 << (2 * k), reordered_len: (k == 0 && len > 4).then_some(len) },
                len >> (2 * k + 2),
            )
        }))
    }

    /// The arguments of its routine for an array of `count` numbers.
    pub fn arguments(self, count: u64, stride: u64, target: &Target) -> Result<[u64; 3]> {
        let blocks = count / 4 / self.samples;
        let units = match target.gpu() {
            Some(_) if count.max(3 * (self.samples - 1) * stride) > u32::MAX.into() => {
                let message = format!(
                    "a radix-4 pass on a GPU cannot index {count} values at a stride of {stride} in 32 bits"
                );
                return Err(Error::new(ErrorKind::Unsupported, message));
            }
            Some(gpu) => (count / 4).div_ceil(gpu.workgroup_size.into()),
            None => blocks.div_ceil(self.unit_blocks()) * self.samples.div_ceil(self.places()),
        };
        Ok([units, blocks, stride])
    }

    fn places(self) -> u64 {
        self.samples.min(MOST_PLACES)
    }

    fn unit_blocks(self) -> u64 {
        UNIT_BUTTERFLIES / self.places()
    }

    /// Its code.
    pub fn routine(self, target: &Target) -> Routine {
        let (func, team_size) = Team::build(target, u32::MAX >> 1, |team, unit| match target.gpu() {
            Some(gpu) => self.by_invocation(team, unit, gpu.workgroup_size.into()),
            None if self.samples <= SHORT_QUARTER => self.across_blocks(team, unit),
            None => self.along_quarters(team, unit),
        });
        let (inputs, outputs) = (vec![Type::U32; 2], vec![Type::U32]);
        Routine { func, inputs, outputs, argument_count: 3, team_size, unit_cost: 48 * UNIT_BUTTERFLIES }
    }

    /// For a GPU. Each invocation takes one butterfly.
    fn by_invocation<'b>(self, team: Team<'b>, unit: Val<'b>, size: u64) {
        let left = team.argument(Self::BLOCKS) * self.samples - unit * size;
        team.each_within(
            1,
            size,
            |_| left,
            |_, lane| {
                let number = unit * size + lane;
                let (block, place) = (number / self.samples, number % self.samples);
                self.run(block, place, [1, 2, 3].map(|q| Twiddle::of(twiddle(team, place * q))));
            },
        );
    }

    /// For short quarters. Each lane takes a whole block, whose strided loads become shuffles in registers.
    fn across_blocks<'b>(self, team: Team<'b>, unit: Val<'b>) {
        let (b, samples, first) = (team.b, self.samples, unit * self.unit_blocks());
        let field = |memory, k: u64| Access {
            memory,
            stride: 16 * samples as u16,
            offset: 4 * k as u16,
            is_pinned: false,
        };
        team.each_within(
            1,
            self.unit_blocks(),
            |_| team.argument(Self::BLOCKS) - first,
            |_, lane| {
                let block = first + lane;
                let term = |place: u64, q: u64| match self.reordered_len {
                    Some(_) => self.load(block, team.index(place), q),
                    None => b.load(field(Memory::Input(0), place + q * samples), Type::U32, block),
                };
                let results = Vec::from_iter((0..samples).map(|place| {
                    let twiddles = [1, 2, 3].map(|q| Twiddle::of(twiddle(team, team.index(place * q))));
                    butterfly([0, 1, 2, 3].map(|q| term(place, q)), twiddles)
                }));
                for k in 0..4 * samples {
                    b.store(
                        field(Memory::Output(0), k),
                        block,
                        results[(k % samples) as usize][(k / samples) as usize],
                    );
                }
            },
        );
    }

    /// For long quarters. The twiddles of some places are packed into scratch space once, and serve many
    /// blocks.
    fn along_quarters<'b>(self, team: Team<'b>, unit: Val<'b>) {
        let (b, places) = (team.b, self.places());
        let parts = self.samples.div_ceil(places);
        let (first_block, first_place) = (unit / parts * self.unit_blocks(), unit % parts * places);
        let present = |_| {
            team.index(self.samples)
                - if self.samples.is_multiple_of(places) { team.index(0) } else { first_place }
        };
        let scratch = team.scratch(Type::U32, 6 * places);
        team.each_within(3, places, present, |k, lane| {
            let Twiddle { straight, crossed } = Twiddle::of(twiddle(team, (first_place + lane) * (k + 1)));
            b.store(scratch, k * (2 * places) + lane, straight);
            b.store(scratch, k * (2 * places) + lane + places, crossed);
        });
        team.in_turn(
            first_block..team.argument(Self::BLOCKS).min(first_block + self.unit_blocks()),
            |block| {
                team.each_within(1, places, present, |_, lane| {
                    let load = |row: u64| b.load(scratch, Type::U32, lane + row * places);
                    self.run(
                        block,
                        first_place + lane,
                        [0, 2, 4].map(|row| Twiddle { straight: load(row), crossed: load(row + 1) }),
                    );
                });
            },
        );
    }

    fn load<'b>(self, block: Val<'b>, place: Val<'b>, quarter: u64) -> Val<'b> {
        let index = match self.reordered_len {
            None => block * (4 * self.samples) + place + quarter * self.samples,
            Some(len) => {
                let (digits, within) = (len.ilog2() / 2 - 1, block % (len / 4));
                let reversed =
                    (0..digits).fold(block.like(0), |reversed, k| reversed << 2 | (within >> (2 * k)) & 3);
                (block - within) * 4 + reversed + quarter * (len / 4)
            }
        };
        block.builder.load(Access::of(Memory::Input(0), Type::U32), Type::U32, index)
    }

    fn run<'b>(self, block: Val<'b>, place: Val<'b>, twiddles: [Twiddle<'b>; 3]) {
        let first = block * (4 * self.samples) + place;
        for (k, result) in (0u64..).zip(butterfly([0, 1, 2, 3].map(|q| self.load(block, place, q)), twiddles))
        {
            block.builder.store(Access::of(Memory::Output(0), Type::U32), first + k * self.samples, result);
        }
    }
}

/// The twiddles of `fft_q15` for rows of `len`.
pub fn table(len: u64) -> impl Iterator<Item = [i16; 2]> {
    (0..len / 4 * 3).map(move |k| {
        let angle = -TAU * k as f64 / len as f64;
        [angle.cos(), angle.sin()].map(|part| (0.5 + 32767.0 * part).floor() as i16)
    })
}

fn twiddle<'b>(team: Team<'b>, steps: Val<'b>) -> Val<'b> {
    team.b.load(Access::of(Memory::Input(1), Type::U32), Type::U32, steps * team.argument(Pass::STRIDE))
}

#[derive(Clone, Copy)]
struct Twiddle<'b> {
    straight: Val<'b>,
    /// With its parts exchanged.
    crossed: Val<'b>,
}

impl<'b> Twiddle<'b> {
    fn of(straight: Val<'b>) -> Self {
        Self { straight, crossed: straight.rotate(16) }
    }

    /// The rounded product with `x`. The real part needs one factor conjugated. That is `x`, because a
    /// twiddle's part may be -32768, which has no negative.
    fn times(self, x: Val<'b>) -> Val<'b> {
        let rounded = |x: Val<'b>, y| x.binary(Op::Pairs(PairOp::Dot), y) + (1 << 14);
        (rounded(conjugate(x), self.straight) >> 15) & 0xffff
            | (rounded(x, self.crossed) << 1) & 0xffff_0000u32
    }
}

fn conjugate(x: Val) -> Val {
    x.binary(Op::Pairs(PairOp::Mul), 0xffff_0001u32)
}

fn butterfly<'b>(terms: [Val<'b>; 4], twiddles: [Twiddle<'b>; 3]) -> [Val<'b>; 4] {
    let scaled = terms.map(|x| x.binary(Op::Pairs(PairOp::MulRounded), 8191 << 16 | 8191));
    let [b, c, d] = [0, 1, 2].map(|k| twiddles[k].times(scaled[k + 1]));
    let radix_2 = |x: Val<'b>, y| [PairOp::Add, PairOp::Sub].map(|op| x.binary(Op::Pairs(op), y));
    let ([even_sum, even_difference], [odd_sum, odd_difference]) = (radix_2(scaled[0], c), radix_2(b, d));
    let times_minus_i = conjugate(odd_difference.rotate(16));
    let ([first, third], [second, fourth]) =
        (radix_2(even_sum, odd_sum), radix_2(even_difference, times_minus_i));
    [first, second, third, fourth]
}

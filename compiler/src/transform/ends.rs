//! Where an FFT gets its elements and leaves its results.
//!
//! A pass loads and stores through an [`End`]. So it need not know whether it reads a buffer or a fused
//! kernel, or whether the order is bit-reversed.

use super::roots::Roots;
use crate::arithmetic::Number;
use crate::build::{Val, inline};
use crate::ir::{Access, Memory, Op, Type};
use crate::kernel::{Kernel, Variant};
use crate::target::{Isa, Target};

/// The source or the sink of a pass: the rows of an array, indexed in the FFT's natural order.
pub trait End<'b> {
    /// The length of a row. A longer transform reads zeros past it, and writes nothing there.
    fn len(&self) -> u64;

    fn load(&self, row: Val<'b>, index: Val<'b>) -> Number<'b>;

    fn store(&self, row: Val<'b>, index: Val<'b>, number: &Number<'b>);

    /// Prefetches what a load will read. The element need not exist.
    fn prefetch(&self, _row: Val<'b>, _index: Val<'b>) {}
}

/// A function of a row, an index and the number there.
pub type Change<'a, 'b> = &'a dyn Fn(Val<'b>, Val<'b>, &Number<'b>) -> Number<'b>;

/// An end that applies a function to each element that is loaded or stored.
pub struct Changed<'a, 'b> {
    pub end: &'a dyn End<'b>,
    pub change: Change<'a, 'b>,
}

impl<'b> End<'b> for Changed<'_, 'b> {
    fn len(&self) -> u64 {
        self.end.len()
    }

    fn load(&self, row: Val<'b>, index: Val<'b>) -> Number<'b> {
        (self.change)(row, index, &self.end.load(row, index))
    }

    fn store(&self, row: Val<'b>, index: Val<'b>, number: &Number<'b>) {
        self.end.store(row, index, &(self.change)(row, index, number));
    }

    fn prefetch(&self, row: Val<'b>, index: Val<'b>) {
        self.end.prefetch(row, index);
    }
}

/// The kernel before a transform, which computes its elements, or the one after it, which has
/// them for its first input.
pub struct Neighbour<'a, 'b> {
    pub variant: &'a Variant,
    pub roots: &'a Roots,
    pub len: u64,
    pub is_reversed: bool,
    pub is_down_columns: bool,
    /// Whether its elements are the real parts of the numbers.
    pub is_real: bool,
    pub target: &'a Target,
    /// Where its arguments and inputs start among those of the routine.
    pub first_argument: usize,
    pub first_input: usize,
    /// The row of the array that the routine counts from, as a `u64`.
    pub first_row: Val<'b>,
}

/// Elements in their stored form, each with the number that it was packed from. A product in the same field
/// uses that number, which saves a reduction.
type Packed<'b> = Vec<(Val<'b>, Number<'b>)>;

impl<'b> Neighbour<'_, 'b> {
    fn pack(&self, number: Number<'b>, packed: &mut Packed<'b>) -> Val<'b> {
        if self.is_real {
            return number.words[0];
        }
        packed.push((self.roots.arithmetic().pack(&number), number));
        packed[packed.len() - 1].0
    }

    fn unpack(&self, stored: Val<'b>, packed: &Packed<'b>) -> Number<'b> {
        if self.is_real {
            return Number { words: [stored, stored.like(0.0)].into_iter().collect(), bound: 1 };
        }
        let known = packed.iter().find(|entry| entry.0 == stored);
        known.map_or_else(|| self.roots.arithmetic().unpack(stored), |entry| entry.1.clone())
    }

    /// Applies a kernel between two FFTs to a result of the first. The number that it gives has a bound of 1.
    pub fn pass_on(&self, row: Val<'b>, index: Val<'b>, number: &Number<'b>) -> Number<'b> {
        let packed = &mut Packed::new();
        let (results, _) = self.apply(row, index, Some(self.pack(number.clone(), packed)), packed);
        self.roots.arithmetic().unpack(results[0])
    }

    /// Applies the kernel to the elements `2 * pair` and `2 * pair + 1` of a row of even length, and stores
    /// its results.
    pub fn store_pair(&self, row: Val<'b>, pair: Val<'b>, elements: [Val<'b>; 2]) {
        let apply = |k: usize| self.apply(row, pair * 2 + k as u64, Some(elements[k]), &mut Packed::new());
        let (b, halves) = (row.builder, [0, 1].map(apply));
        let pair =
            self.whole_row(row) * (self.len / 2) + pair.cast(Type::U64).assume_at_most(self.len / 2 - 1);
        for output in 0..halves[0].0.len() {
            for (k, (results, position)) in (0..).zip(&halves) {
                let own = Access::of(Memory::Output(output as u32), results[output].ty());
                // Seen as the fields of a record, the two are interleaved in a CPU's registers.
                let field = Access { stride: 2 * own.stride, offset: k * own.stride, ..own };
                let (access, index) =
                    if self.target.gpu().is_some() { (own, *position) } else { (field, pair) };
                b.store(access, index, results[output]);
            }
        }
    }

    /// The number of a row in the whole array.
    fn whole_row(&self, row: Val<'b>) -> Val<'b> {
        (self.first_row + row.cast(Type::U64)).assume_at_most(self.variant.most() / self.len)
    }

    /// The kernel's results, and their position.
    fn apply(
        &self,
        row: Val<'b>,
        index: Val<'b>,
        transformed: Option<Val<'b>>,
        packed: &mut Packed<'b>,
    ) -> (Vec<Val<'b>>, Val<'b>) {
        self.apply_with([row, index], transformed, packed, &|access, ty, place| {
            row.builder.load(access, ty, place)
        })
    }

    /// The same as [`apply`](Self::apply), with `load` in place of the kernel's loads.
    fn apply_with(
        &self,
        [row, mut index]: [Val<'b>; 2],
        transformed: Option<Val<'b>>,
        packed: &mut Packed<'b>,
        load: &dyn Fn(Access, Type, Val<'b>) -> Val<'b>,
    ) -> (Vec<Val<'b>>, Val<'b>) {
        let (b, most) = (row.builder, self.variant.most());
        if self.is_reversed {
            index = index.reverse_bits() >> (index.ty().bits() - self.len.ilog2());
        }
        let argument = |word: u32, ty| b.op(Op::Argument(word + 2 * self.first_argument as u32), ty, &[]);
        let (row, index) = (self.whole_row(row), index.cast(Type::U64).assume_at_most(self.len - 1));
        let (row, column, width, known) = match self.is_down_columns {
            true => (
                index,
                row,
                argument(2 * Kernel::COLUMNS as u32, Type::U64).assume_at_most(most),
                Kernel::ROWS,
            ),
            false => (row, index, index.like(self.len), Kernel::COLUMNS),
        };
        let position = (row * width + column).assume_at_most(most);
        let results = inline(b, &self.variant.flattened().element, &[], |inst, args| match inst.op {
            Op::Position => Some(position),
            Op::Row => Some(row),
            Op::Column => Some(column),
            op if op == Kernel::argument(known) => Some(b.bits(inst.ty, self.len)),
            Op::Argument(word) => Some(argument(word, inst.ty)),
            Op::Load(access @ Access { memory: Memory::Input(input), .. }) => {
                transformed.filter(|_| input == 0).or_else(|| {
                    let memory =
                        Memory::Input(self.first_input as u32 + input - u32::from(transformed.is_some()));
                    Some(load(Access { memory, ..access }, inst.ty, args[0]))
                })
            }
            op => {
                let field = self.roots.multiplier(op)?;
                let first = usize::from(packed.iter().any(|entry| entry.0 == args[1]));
                Some(self.pack(field.by_element(&self.unpack(args[first], packed), args[1 - first]), packed))
            }
        });
        (results, position)
    }
}

impl<'b> End<'b> for Neighbour<'_, 'b> {
    fn len(&self) -> u64 {
        self.len
    }

    fn load(&self, row: Val<'b>, index: Val<'b>) -> Number<'b> {
        let packed = &mut Packed::new();
        self.unpack(self.apply(row, index, None, packed).0[0], packed)
    }

    fn store(&self, row: Val<'b>, index: Val<'b>, number: &Number<'b>) {
        let packed = &mut Packed::new();
        let (results, position) = self.apply(row, index, Some(self.pack(number.clone(), packed)), packed);
        for (output, result) in (0..).zip(results) {
            row.builder.store(Access::of(Memory::Output(output), result.ty()), position, result);
        }
    }

    fn prefetch(&self, row: Val<'b>, index: Val<'b>) {
        // A loop might never end on the zeros that stand for the loads. Wide elements are slow to use anyway.
        let (b, element) = (row.builder, &self.variant.kernel.element);
        if self.target.isa() >= Isa::Avx2
            && !element.body.has_loop()
            && self.variant.kernel.inputs.iter().all(|ty| ty.is_int() && ty.bytes() <= 8)
        {
            self.apply_with([row, index % self.len], None, &mut Packed::new(), &|access, ty, place| {
                b.prefetch(access, place);
                b.int(ty, 0)
            });
        }
    }
}

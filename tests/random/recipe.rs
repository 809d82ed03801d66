//! Random programs as plain data.
//!
//! An operand counts back from the latest value or array, modulo their number, and is cast to the
//! type that is needed. So every recipe is a valid program, and so is every shrunk one.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use super::detour::{Arithmetic, Careful, Domain, Function};
use super::operation::{Ending, Form, Move, Operation, form, on_rows, operation};

pub type Back = usize;

macro_rules! choices {
    ($($(#[$doc:meta])* $Name:ident: $($variant:ident)*;)*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq)]
        pub enum $Name { $($variant),* }

        impl $Name {
            pub const ALL: &[Self] = &[$(Self::$variant),*];
        }
    )*};
}
pub(super) use choices;

choices! {
    /// The floats come last.
    Type: U32 I32 U8 I8 U16 I16 U64 I64 Usize U96 U128 I160 Bool F32 F64;
    Operator: Add Sub Mul And Or Xor Min Max Eq Ne Lt Le Gt Ge Neg Not Abs Signum Clamp Shl Shr Shift Rotate
        SetBit ClearBit ComplementBit TestBit CountOnes LeadingZeros TrailingZeros;
    Division: Quot Rem DivFloor ModFloor DivEuclid RemEuclid;
    Combiner: Sum Xor And Or Least Greatest Product OddProduct LoopedSum CarriedSum First Last FirstNonZero Affine Mix;
}

impl Combiner {
    /// So many, from the first on, commute.
    pub const COMMUTING: usize = 10;
}

/// How the index of a read is made.
#[derive(Debug, Clone, Copy)]
pub enum Index {
    /// `stride * position + offset`, perhaps from the end, and read only where it is in range.
    Affine { stride: usize, offset: usize, is_reversed: bool },
    /// A value modulo the length.
    Wrapped(Back),
    /// The low bits of a value, which may be out of range.
    Unchecked(Back),
    /// A row and a column, in rows whose length is one of the divisors of the array's. Each is a
    /// value modulo its extent, or else the low bits of one.
    Cell { divisor: usize, coords: (Back, Back), is_wrapped: bool },
}

#[derive(Debug, Clone)]
pub enum Instruction {
    Apply(Operator, Back, Back),
    Careful(Careful, Back, Back),
    /// A function of an `f32`, or if the flag is set of an `f64`.
    Coarse(Function, bool, Back),
    Detour(Domain, Back, Back, Vec<Arithmetic>),
    Constant(Type, i64),
    Cast(Type, Back),
    Divide {
        division: Division,
        operands: (Back, Back),
        is_guarded: bool,
    },
    Select(Back, Back, Back),
    Read(Back, Index),
    /// The sum of an array, as a scalar.
    Total(Back),
    Cond(Back, Code, Code),
    /// At most three steps, with two values as the state.
    Loop {
        count: Back,
        state: (Back, Back),
        body: Code,
    },
    /// A `fold_range` from the latest value, whose bounds are the low bits of two values.
    Range(Back, Back, Code),
}

pub type Code = Vec<Instruction>;

#[derive(Debug, Clone)]
pub enum Step {
    Map(Back, Type, Code),
    ZipWith(Back, Back, Type, Code),
    Tabulate(usize, Type, Code),
    Grid(usize, usize, Type, Code),
    Compute(Back),
    /// If it slips, an argument is a little off.
    Operate {
        array: Back,
        form: Form,
        operation: Operation,
        slips: bool,
    },
    /// An `array_while` of at most three rounds. Its state is the latest array and another, and the
    /// number of rounds is the low bits of a sum, or else a constant.
    While {
        other: Back,
        rounds: Result<usize, Back>,
        body: Vec<Step>,
    },
    /// An `array_cond` on the lowest bit of the sum of an array.
    Cond(Back, Vec<Step>, Vec<Step>),
}

#[derive(Debug, Clone)]
pub struct Program {
    pub len: usize,
    pub inputs: Vec<Type>,
    pub steps: Vec<Step>,
    /// The results besides the last array.
    pub results: [Back; 2],
}

impl Program {
    /// Whether it has a transform, or some index depends on data.
    pub fn binds_whole_arrays(&self) -> bool {
        any_step(&self.steps, &|step| match step {
            Step::Map(.., code)
            | Step::ZipWith(.., code)
            | Step::Tabulate(.., code)
            | Step::Grid(.., code) => gathers(code),
            Step::Operate { operation, .. } => operation_binds_whole_arrays(operation),
            Step::Compute(_) | Step::While { .. } | Step::Cond(..) => false,
        })
    }

    /// Whether a closure computes indices that may miss, so that it and their reader can both fault.
    pub fn has_stray_indices(&self) -> bool {
        any_step(&self.steps, &|step| {
            let Step::Operate { operation, slips: true, .. } = step else { return false };
            matches!(
                operation,
                Operation::FoldIntoBins(..)
                    | Operation::Histogram(..)
                    | Operation::Axes { ending: Ending::Gather(..) | Ending::Scatter(..), .. }
            )
        })
    }

    /// Whether some shape may be wrong.
    pub fn slips(&self) -> bool {
        any_step(&self.steps, &|step| matches!(step, Step::Operate { slips: true, .. }))
    }
}

fn any_step(steps: &[Step], test: &dyn Fn(&Step) -> bool) -> bool {
    steps.iter().any(|step| match step {
        Step::While { body, .. } => any_step(body, test),
        Step::Cond(_, yes, no) => any_step(yes, test) || any_step(no, test),
        _ => test(step),
    })
}

fn gathers(code: &Code) -> bool {
    code.iter().any(|instruction| match instruction {
        Instruction::Read(_, index) => !matches!(index, Index::Affine { .. }),
        Instruction::Cond(_, yes, no) => gathers(yes) || gathers(no),
        Instruction::Loop { body, .. } | Instruction::Range(.., body) => gathers(body),
        _ => false,
    })
}

impl Move {
    /// Whether some index depends on data.
    pub fn gathers(&self) -> bool {
        matches!(self, Move::Stencil { code, .. } | Move::Imap(code) if gathers(code))
    }
}

fn operation_binds_whole_arrays(operation: &Operation) -> bool {
    match operation {
        Operation::Axes { moves, ending, .. } => {
            moves.iter().any(|(_, next)| next.gathers())
                || matches!(ending, Ending::Filter(_) | Ending::Gather(..) | Ending::Scatter(..))
        }
        Operation::Matmul { .. } | Operation::Convolve { .. } => false,
        _ => true,
    }
}

/// Mostly the latest value, so that little of a program is dead.
fn recent() -> impl Strategy<Value = Back> {
    prop_oneof![3 => Just(0usize), 1 => 0..4usize]
}

pub fn back() -> impl Strategy<Value = Back> {
    0..8usize
}

pub fn types(has_floats: bool) -> impl Strategy<Value = Type> {
    select(&Type::ALL[..Type::ALL.len() - if has_floats { 0 } else { 2 }])
}

pub fn number() -> impl Strategy<Value = i64> {
    prop_oneof![3 => -2..9i64, 2 => (0..64u32, -1..2i64).prop_map(|(k, d)| (1i64 << k).wrapping_add(d)), 1 => any::<i64>()]
}

/// Around the sizes of vectors, blocks and bindings of 4 KiB, and with divisors around those of tiles.
pub fn len() -> impl Strategy<Value = usize> {
    let near_a_power =
        |bits: std::ops::Range<u32>| (bits, 0..3usize).prop_map(|(bits, k)| (1usize << bits) + k - 1);
    prop_oneof![
        4 => 0..2usize,
        24 => 0..70usize,
        10 => select(&[96, 128, 255, 360, 17 * 33, 33 * 65, 40 * 72][..]),
        // Many ways to be cut into short and odd axes, and large enough for a CPU to specialise on those.
        4 => select(&[3 * 5 * 7 * 80, 2 * 3 * 17 * 97, 9 * 11 * 100][..]),
        8 => near_a_power(7..13),
        3 => 1020..1300usize,
        1 => near_a_power(13..15),
    ]
}

pub fn code(has_floats: bool, reads_totals: bool, max_len: usize) -> impl Strategy<Value = Code> {
    use Instruction::{
        Apply, Cast, Coarse, Cond, Constant, Detour, Divide, Loop, Range, Read, Select, Total,
    };
    let index = prop_oneof![
        8 => (0..3usize, 0..3usize, any::<bool>())
            .prop_map(|(stride, offset, is_reversed)| Index::Affine { stride, offset, is_reversed }),
        4 => recent().prop_map(Index::Wrapped),
        1 => recent().prop_map(Index::Unchecked),
        4 => (back(), (back(), recent()), prop::bool::weighted(0.7))
            .prop_map(|(divisor, coords, is_wrapped)| Index::Cell { divisor, coords, is_wrapped }),
    ];
    let domains = select(&Domain::ALL[..Domain::ALL.len() - if has_floats { 0 } else { Domain::INEXACT }]);
    // An inversion takes the interpreter a hundred products.
    let arithmetic =
        prop_oneof![5 => select(&Arithmetic::ALL[..Arithmetic::ALL.len() - 1]), 1 => select(Arithmetic::ALL)];
    let unusual = prop_oneof![
        2 => (select(Careful::ALL), recent(), back()).prop_map(|(op, a, b)| Instruction::Careful(op, a, b)),
        1 => (select(Function::ALL), any::<bool>(), recent()).prop_map(move |(f, is_wide, a)| Coarse(f, is_wide && has_floats, a)),
        2 => (domains, recent(), back(), vec(arithmetic, 1..5)).prop_map(|(domain, a, b, steps)| Detour(domain, a, b, steps)),
    ];
    let simple = prop_oneof![
        3 => unusual,
        12 => (select(Operator::ALL), recent(), back()).prop_map(|(op, a, b)| Apply(op, a, b)),
        3 => (types(has_floats), number()).prop_map(|(ty, value)| Constant(ty, value)),
        3 => (types(has_floats), recent()).prop_map(|(ty, a)| Cast(ty, a)),
        2 => (select(Division::ALL), (back(), recent()), prop::bool::weighted(0.8))
            .prop_map(|(division, operands, is_guarded)| Divide { division, operands, is_guarded }),
        2 => (back(), recent(), back()).prop_map(|(test, a, b)| Select(test, a, b)),
        3 => (back(), index).prop_map(|(array, index)| Read(array, index)),
        1 => back().prop_map(move |array| if reads_totals { Total(array) } else { Select(array, 0, 1) }),
    ];
    let instruction = simple.prop_recursive(2, 12, 3, |inner| {
        let block = || vec(inner.clone(), 0..4);
        prop_oneof![
            (back(), block(), block()).prop_map(|(test, yes, no)| Cond(test, yes, no)),
            (back(), (recent(), back()), block()).prop_map(|(count, state, body)| Loop {
                count,
                state,
                body
            }),
            (back(), back(), block()).prop_map(|(start, end, body)| Range(start, end, body)),
        ]
    });
    vec(instruction, 0..max_len)
}

fn program(has_floats: bool, steps: impl Strategy<Value = Vec<Step>>) -> impl Strategy<Value = Program> {
    (len(), vec(types(has_floats), 1..4), steps, [back(), back()])
        .prop_map(|(len, inputs, steps, results)| Program { len, inputs, steps, results })
}

fn operate(has_floats: bool, is_single: bool) -> impl Strategy<Value = Step> {
    let slips = prop::bool::weighted(if is_single { 0.2 } else { 0.02 });
    let plain = operation(has_floats, is_single).boxed();
    let operation = if is_single { plain } else { prop_oneof![2 => plain, 1 => on_rows(has_floats)].boxed() };
    (recent(), form(), operation, slips).prop_map(|(array, form, operation, slips)| Step::Operate {
        array,
        form,
        operation,
        slips,
    })
}

pub fn graph(has_floats: bool, most_steps: usize) -> impl Strategy<Value = Program> {
    let closure = || (types(has_floats), code(has_floats, true, 5));
    let simple = prop_oneof![
        3 => (recent(), closure()).prop_map(|(a, (ty, code))| Step::Map(a, ty, code)),
        3 => (recent(), back(), closure()).prop_map(|(a, b, (ty, code))| Step::ZipWith(a, b, ty, code)),
        1 => (len(), closure()).prop_map(|(len, (ty, code))| Step::Tabulate(len, ty, code)),
        1 => (0..12usize, 0..40usize, closure()).prop_map(|(r, c, (ty, code))| Step::Grid(r, c, ty, code)),
        1 => recent().prop_map(Step::Compute),
        9 => operate(has_floats, false).boxed(),
    ]
    .boxed();
    let nested = |inner: BoxedStrategy<Step>| {
        let body = || vec(inner.clone(), 0..3);
        prop_oneof![
            16 => simple.clone(),
            1 => (back(), prop::result::maybe_ok(0..4usize, back()), body())
                .prop_map(|(other, rounds, body)| Step::While { other, rounds, body }),
            1 => (back(), body(), body()).prop_map(|(test, yes, no)| Step::Cond(test, yes, no)),
        ]
        .boxed()
    };
    program(has_floats, vec(nested(nested(simple.clone())), 1..=most_steps))
}

pub fn single_operation(has_floats: bool) -> impl Strategy<Value = Program> {
    program(has_floats, operate(has_floats, true).prop_map(|step| vec![step]))
}

pub fn single_closure(has_floats: bool) -> impl Strategy<Value = Program> {
    let step =
        (types(has_floats), code(has_floats, false, 16)).prop_map(|(ty, code)| vec![Step::Map(0, ty, code)]);
    // A long closure is slow in the interpreter, and a map has no blocks for a long array to cross.
    program(has_floats, step).prop_map(|program| Program { len: program.len % 1300, ..program })
}

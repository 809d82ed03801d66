//! Random programs as plain data.
//!
//! An operand counts back from the latest value or array, modulo their number, and is cast to the
//! type that is needed. So every recipe is a valid program, and so is every shrunk one.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

pub type Back = usize;

macro_rules! choices {
    ($($(#[$doc:meta])* $Name:ident: $($variant:ident)*;)*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, PartialEq)]
        pub enum $Name { $($variant),* }

        impl $Name {
            const ALL: &[Self] = &[$(Self::$variant),*];
        }
    )*};
}

choices! {
    /// The floats come last.
    Type: U32 I32 U8 I8 U16 I16 U64 I64 Usize U96 U128 I160 Bool F32 F64;
    Operator: Add Sub Mul And Or Xor Min Max Eq Ne Lt Le Gt Ge Neg Not Abs Signum Clamp Shl Shr Shift Rotate
        SetBit ClearBit ComplementBit TestBit CountOnes LeadingZeros TrailingZeros;
    Division: Quot Rem DivFloor ModFloor DivEuclid RemEuclid;
    /// The first four commute.
    Combiner: Sum Xor Least Greatest First Last FirstNonZero Affine;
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
}

pub type Code = Vec<Instruction>;

#[derive(Debug, Clone)]
pub enum Step {
    Map(Back, Type, Code),
    ZipWith(Back, Back, Type, Code),
    Tabulate(usize, Type, Code),
    Grid(usize, usize, Type, Code),
    Compute(Back),
    /// Reshapes to rows, whose length is one of the divisors of the array's, and folds them.
    Fold {
        array: Back,
        divisor: usize,
        combiner: Combiner,
        seed: Option<i64>,
    },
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
    /// Whether some index depends on data.
    pub fn has_gather(&self) -> bool {
        fn gathers(code: &Code) -> bool {
            code.iter().any(|instruction| match instruction {
                Instruction::Read(_, index) => !matches!(index, Index::Affine { .. }),
                Instruction::Cond(_, yes, no) => gathers(yes) || gathers(no),
                Instruction::Loop { body, .. } => gathers(body),
                _ => false,
            })
        }
        self.steps.iter().any(|step| match step {
            Step::Map(.., code)
            | Step::ZipWith(.., code)
            | Step::Tabulate(.., code)
            | Step::Grid(.., code) => gathers(code),
            Step::Compute(_) | Step::Fold { .. } => false,
        })
    }
}

/// Mostly the latest value, so that little of a program is dead.
fn recent() -> impl Strategy<Value = Back> {
    prop_oneof![3 => Just(0usize), 1 => 0..4usize]
}

fn back() -> impl Strategy<Value = Back> {
    0..8usize
}

fn types(has_floats: bool) -> impl Strategy<Value = Type> {
    select(&Type::ALL[..Type::ALL.len() - if has_floats { 0 } else { 2 }])
}

fn number() -> impl Strategy<Value = i64> {
    prop_oneof![3 => -2..9i64, 2 => (0..64u32, -1..2i64).prop_map(|(k, d)| (1i64 << k).wrapping_add(d)), 1 => any::<i64>()]
}

fn len() -> impl Strategy<Value = usize> {
    prop_oneof![6 => 0..70usize, 2 => select(&[96, 128, 255, 360][..]), 1 => 1020..1300usize]
}

fn code(has_floats: bool, reads_totals: bool, max_len: usize) -> impl Strategy<Value = Code> {
    use Instruction::*;
    let index = prop_oneof![
        8 => (0..3usize, 0..3usize, any::<bool>())
            .prop_map(|(stride, offset, is_reversed)| Index::Affine { stride, offset, is_reversed }),
        4 => recent().prop_map(Index::Wrapped),
        1 => recent().prop_map(Index::Unchecked),
        4 => (back(), (back(), recent()), prop::bool::weighted(0.7))
            .prop_map(|(divisor, coords, is_wrapped)| Index::Cell { divisor, coords, is_wrapped }),
    ];
    let simple = prop_oneof![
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
        ]
    });
    vec(instruction, 0..max_len)
}

fn program(has_floats: bool, steps: impl Strategy<Value = Vec<Step>>) -> impl Strategy<Value = Program> {
    (len(), vec(types(has_floats), 1..4), steps, [back(), back()])
        .prop_map(|(len, inputs, steps, results)| Program { len, inputs, steps, results })
}

pub fn graph(has_floats: bool) -> impl Strategy<Value = Program> {
    let closure = || (types(has_floats), code(has_floats, true, 5));
    let step = prop_oneof![
        3 => (recent(), closure()).prop_map(|(a, (ty, code))| Step::Map(a, ty, code)),
        3 => (recent(), back(), closure()).prop_map(|(a, b, (ty, code))| Step::ZipWith(a, b, ty, code)),
        1 => (len(), closure()).prop_map(|(len, (ty, code))| Step::Tabulate(len, ty, code)),
        1 => (0..12usize, 0..40usize, closure()).prop_map(|(r, c, (ty, code))| Step::Grid(r, c, ty, code)),
        1 => recent().prop_map(Step::Compute),
        2 => (recent(), back(), select(Combiner::ALL), prop::option::of(number()))
            .prop_map(|(array, divisor, combiner, seed)| Step::Fold { array, divisor, combiner, seed }),
    ];
    program(has_floats, vec(step, 1..9))
}

pub fn single_closure(has_floats: bool) -> impl Strategy<Value = Program> {
    let step =
        (types(has_floats), code(has_floats, false, 16)).prop_map(|(ty, code)| vec![Step::Map(0, ty, code)]);
    program(has_floats, step)
}

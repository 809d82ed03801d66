//! The types that arrays hold.

pub(crate) mod layout;

use std::fmt::Debug;

use accfuse_compiler::Location;
use accfuse_compiler::field::Prime;
use accfuse_compiler::ir::{Op, Type};
use accfuse_runtime::HostBuffer;
use bytemuck::{CheckedBitPattern, NoUninit, Pod};

pub(crate) use layout::{Columns, Layout, push_words, types_of};

use crate::exp::order;
use crate::exp::trace::{self, Term};
use crate::sealed::Sealed;
use crate::{Exp, IntoExp, Result, Traced};

/// A type that an array can hold: a [`Prim`], a tuple of up to 12 elements, a fixed-size array of
/// elements, or a struct that [derives](derive@crate::Elem) it, nested at will.
///
/// Each primitive in it is stored in a column of its own.
///
/// ```
/// # use accfuse::prelude::*;
/// let points = Array::from(vec![[3.0f32, 4.0], [5.0, 12.0]]).acc();
/// let squares = points.map(|[x, y]| x * x + y * y);
/// assert_eq!(Backend::auto()?.run(squares)?.to_vec()?, [25.0, 169.0]);
/// # Ok::<(), accfuse::Error>(())
/// ```
#[diagnostic::on_unimplemented(
    message = "an array cannot hold `{Self}`",
    note = "an element is a `bool`, a number, a tuple or an array of elements, or a struct with `#[derive(Elem)]`"
)]
pub trait Elem: Copy + Send + Sync + 'static + Layout {
    /// What a closure sees: an [`Exp`] for a primitive, and else the same shape with an `Exp` for each.
    type Exp: Traced<Elem = Self>;
}

/// An element that is not a tuple.
pub trait Leaf: Elem {}

/// An element that a closure sees as one [`Exp`], and that an array can lend as a slice.
pub trait Prim: Leaf + Elem<Exp = Exp<Self>> + IntoExp<Self> + PartialEq + Debug + Machine {}

/// `bool` and the integers, which have `&`, `|`, `^` and `!`.
pub trait Bits: Prim {}

/// The numbers, which have `+`, `-`, `*` and `/`.
pub trait Num: Prim {
    /// What [`Exp::pow`] takes: `u64` in a field, and else `u32`.
    type Exponent: Integer;
    /// What many of these are added or multiplied in: itself, unless it is made of `f16`.
    #[doc(hidden)]
    type Accumulator: Num;
}

/// The elements that have a Fourier transform: those of a [`Field`](crate::Field), and complex floats.
pub trait Fft: Num {
    /// What is transformed: the coefficients of an extension, and else the elements themselves.
    #[doc(hidden)]
    type Coefficient: Prim;
    /// The base field, unless this is complex.
    #[doc(hidden)]
    const PRIME: Option<&'static Prime> = None;

    /// Checks the parameters of a field, as any program that computes in it does.
    ///
    /// # Errors
    /// `InvalidProgram` if the modulus is composite, the generator is a square, or the
    /// polynomial of an extension has a factor.
    fn check_parameters() -> Result<()> {
        Ok(())
    }
}

/// The integers and floats, which can be compared and cast.
pub trait Ordered: Num<Exponent = u32> + PartialOrd {
    /// The unsigned integer of the same size.
    #[doc(hidden)]
    type Key: Integer;
    /// Whether it is a [`Float`], whatever its machine type is.
    #[doc(hidden)]
    const IS_FLOAT: bool = Self::MACHINE_TYPE.is_float();

    /// A key whose unsigned order is the order of the values, as [`Acc::sort`](crate::Acc::sort) defines it.
    #[doc(hidden)]
    #[track_caller]
    fn sort_key(x: Exp<Self>) -> Exp<Self::Key> {
        order::key_of(x)
    }
}

/// The integers: Rust's own except `isize`, and the [wide](crate::BigWord) ones. Their arithmetic wraps.
pub trait Integer: Ordered + Bits + Pod {
    /// The unsigned integer of the same width.
    type Unsigned: Integer;
}

/// The floats and the complex floats, which have `sqrt`, `exp` and `ln`.
pub trait Analytic: Num {}

/// [`f16`](crate::f16), `f32` and `f64`.
pub trait Float: Ordered + Analytic + Pod {
    /// The unsigned integer of the same size.
    type Unsigned: Integer;
    /// Its accumulator, known to be a float.
    #[doc(hidden)]
    type Working: Float;
    #[doc(hidden)]
    const LEAST_NORMAL: f64;
}

/// The targets of [`Exp::cast`] from `T`: any integer or float, from any of those or from `bool`;
/// an element of a field, from an integer or `bool`; and an integer, from an element of a prime field.
pub trait CastFrom<T>: Prim + Sealed<fn(T)> {}
impl<T: Ordered, U: Ordered> CastFrom<T> for U {}
impl<U: Ordered> CastFrom<bool> for U {}
impl<T: Ordered, U: Ordered> Sealed<fn(T)> for U {}
impl<U: Ordered> Sealed<fn(bool)> for U {}

/// A test of an element inside a closure, and the line that asks for it.
pub type Predicate<T> = fn(Exp<T>, Location) -> Exp<bool>;

/// How the compiler sees a primitive. Its bytes are the same there as in Rust.
///
/// The methods suit a type whose arithmetic is that of its machine type.
pub trait Machine: NoUninit + CheckedBitPattern + Send + Sync {
    #[doc(hidden)]
    const MACHINE_TYPE: Type;
    /// For the element of a field, the test that bytes from outside are below the modulus.
    #[doc(hidden)]
    const REDUCTION_TEST: Option<Predicate<Self>> = None;

    /// What the serialised form calls it. Two types share a name only if their stored data are the same.
    #[doc(hidden)]
    fn stored_name() -> String {
        Self::MACHINE_TYPE.to_string()
    }

    /// The value of a constant.
    #[doc(hidden)]
    fn read_constant(bytes: &[u8]) -> Self {
        bytemuck::checked::pod_read_unaligned(bytes)
    }

    /// The elements of a column.
    #[doc(hidden)]
    fn view_column(bytes: &[u8]) -> &[Self] {
        bytemuck::checked::cast_slice(bytes)
    }

    /// The elements of a column for writing, unless its memory came in a vector of another type.
    #[doc(hidden)]
    fn view_column_mut(buffer: &mut HostBuffer) -> Option<&mut [Self]> {
        buffer.elements_mut()
    }

    /// Records an operation whose first operand has this type.
    #[doc(hidden)]
    fn operate(op: Op, result: Type, args: &[Term], caller: Location) -> Term {
        trace::operate(op, Self::MACHINE_TYPE, result, args, caller)
    }

    /// The machine type of its [`Num::Accumulator`].
    #[doc(hidden)]
    const ACCUMULATOR_TYPE: Type = Self::MACHINE_TYPE;

    /// The same number as its [`Num::Accumulator`].
    #[doc(hidden)]
    fn widen(term: Term, _caller: Location) -> Term {
        term
    }

    /// Rounds an accumulator to the nearest value of this type.
    #[doc(hidden)]
    fn narrow(term: Term, _caller: Location) -> Term {
        term
    }

    /// The integer, float or `bool` that a cast starts from.
    #[doc(hidden)]
    fn cast_to_number(term: Term, _caller: Location) -> (Type, Term) {
        (Self::MACHINE_TYPE, term)
    }

    /// The cast of such a number to this type.
    #[doc(hidden)]
    fn cast_from_number(_ty: Type, number: Term, caller: Location) -> Term {
        trace::apply(Op::Cast, Self::MACHINE_TYPE, &[number], caller)
    }

    /// [`lit`](crate::lit).
    #[doc(hidden)]
    fn literal(value: f64, caller: Location) -> Term {
        trace::literal(value, Self::MACHINE_TYPE, caller)
    }
}

// With one impl for all primitives, a closure knows that it has an `Exp` while the type of a
// literal, as in `vec![1, 2]`, is still open.
#[diagnostic::do_not_recommend]
impl<T: Machine> Elem for T {
    type Exp = Exp<T>;
}

macro_rules! primitives {
    ($generics:tt $T:ty = $machine:expr $(=> $name:expr)?, $($Trait:ident)*) => {
        primitives!(@impl $generics $T: $crate::elem::Machine {
            const MACHINE_TYPE: Type = $machine;
            $(fn stored_name() -> String { $name })?
        });
        primitives!(@impl $generics $T: $crate::Leaf {});
        primitives!(@impl $generics $T: $crate::Prim {});
        $(primitives!(@marker $generics $T: $Trait);)*
    };
    (@marker $generics:tt $T:ty: Num) => {
        primitives!(@impl $generics $T: $crate::Num { type Exponent = u32; type Accumulator = Self; });
    };
    (@marker $generics:tt $T:ty: $Trait:ident) => {
        primitives!(@impl $generics $T: $crate::$Trait {});
    };
    (@impl [$($generics:tt)*] $T:ty: $Trait:path { $($items:tt)* }) => {
        impl<$($generics)*> $Trait for $T { $($items)* }
    };
}
pub(crate) use primitives;

macro_rules! integers {
    ($($Unsigned:ty: $($T:ty)*;)*) => {$($(
        primitives!([] $T = Type::Int { bits: <$T>::BITS as u16, signed: <$T>::MIN != 0 }, Bits Num);

        impl Ordered for $T {
            type Key = $Unsigned;
        }

        impl Integer for $T {
            type Unsigned = $Unsigned;
        }
    )*)*};
}

primitives!([] bool = Type::Bool, Bits);
primitives!([] f32 = Type::F32, Num Analytic);
primitives!([] f64 = Type::F64, Num Analytic);
integers!(u8: u8 i8; u16: u16 i16; u32: u32 i32; u64: u64 i64; u128: u128 i128; usize: usize;);

impl Ordered for f32 {
    type Key = u32;
}

impl Float for f32 {
    type Unsigned = u32;
    type Working = Self;
    const LEAST_NORMAL: f64 = Self::MIN_POSITIVE as f64;
}

impl Ordered for f64 {
    type Key = u64;
}

impl Float for f64 {
    type Unsigned = u64;
    type Working = Self;
    const LEAST_NORMAL: f64 = Self::MIN_POSITIVE;
}

/// Calls a macro for each number that Rust has literals of.
macro_rules! for_each_native_number {
    ($apply:ident) => {
        $apply!(integer: i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 usize);
        $apply!(float: f32 f64);
    };
}
pub(crate) use for_each_native_number;

/// Calls a macro for each kind of [`Fft`] element: its generics, its type, and that of a literal for it.
macro_rules! for_each_fft_literal {
    ($apply:ident $first:ident) => {
        $apply!($first [F: $crate::Field] F, u64);
        $apply!($first [P: $crate::FieldParameters] $crate::Fp<P>, $crate::Fp<P>);
        $apply!($first [E: $crate::TowerParameters<N>, const N: usize] $crate::Tower<E, N>, $crate::Tower<E, N>);
        $apply!($first [T: $crate::Float] $crate::Complex<T>, $crate::Complex<T>);
    };
}
pub(crate) use for_each_fft_literal;

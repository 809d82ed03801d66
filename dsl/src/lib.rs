//! An embedded array language. Write an array program once, as a lazy graph; a compiler fuses it
//! and runs it as vectorised, multi-threaded CPU code or as GPU shaders.
//!
//! ```
//! use accfuse::prelude::*;
//!
//! let backend = Backend::auto()?;
//! // One kernel, compiled once. The lengths and the scalar arrive with each call.
//! let norm = backend.run1(|(a, x, y): (Scalar<f32>, Acc<f32>, Acc<f32>)| {
//!     x.zip_with(&y, |x, y| a.get() * x + y).map(|v| v * v).sum()
//! })?;
//! let (x, y) = (vec![1.0, 2.0, 3.0], vec![0.0, 1.0, 0.0]);
//! assert_eq!(norm.call((2.0, &x, &y))?.value()?, 65.0);
//! assert_eq!(norm.plan().kernel_count(), 1);
//! # Ok::<(), accfuse::Error>(())
//! ```
//!
//! | Type | What it is |
//! |---|---|
//! | [`Array`] | Data, on the host or on a device |
//! | [`Acc`], [`Scalar`] | An array that is described and not yet computed |
//! | [`Exp`] | One element, as a closure sees it |
//! | [`BigWord`], [`BigInt`] | Integers of up to 4,096 bits, which are elements like `u32` or `i128` |
//! | [`Fp`], [`Extension`], [`Tower`], [`Complex`] | Elements of prime fields and their extensions, and complex numbers |
//! | [`Backend`] | Where programs run: [`run`](Backend::run) once, or [`run1`](Backend::run1) and call often |
//!
//! Building a graph never fails. A mistake in it, like a fault while it runs, comes back from
//! `run`, `run1` or `call` as an [`Error`] that names your line.
//!
//! The features `cpu` and `gpu` are the backends, and are on by default. `gpu` also brings the
//! re-export of `wgpu`, `Array::from_buffer` and `Array::buffer`.
//!
//! The features `ndarray`, `num-bigint`, `ruint` and `arkworks` add conversions to and from those
//! crates, `rand` and `serde` implement their traits, and `npy` reads and writes NumPy's files.
//! All seven are off by default.
//!
//! [`FieldParameters`], [`ExtensionParameters`] and [`TowerParameters`] are yours to implement, and
//! [`Elem`](derive@Elem) and [`Arrays`](derive@Arrays) can be derived. All other traits are sealed: use them
//! as bounds in generic code. What these pages do not show is no part of the API, even where a bound lets you
//! name it.

#[cfg(not(all(target_pointer_width = "64", target_endian = "little")))]
compile_error!("accfuse needs a 64-bit little-endian host");

mod acc;
mod array;
mod backend;
#[cfg(feature = "gpu")]
mod buffers;
mod complex;
mod ecosystem;
mod elem;
mod error;
mod exp;
mod field;
mod float16;
mod index;
mod inspect;
mod shape;
mod view;
mod wide;

pub use acc::{Acc, Edge, FftOptions, IntoScalar, Operand, Scalar, Window, fill, sequence, tabulate};
pub use acc::{Broadcast, Factors, IntoOffset, Matmul, Offsets, Part, Rows, Selector, Stackable};
pub use acc::{Pullback, custom_vjp, grad, jvp, value_and_grad, vjp};
pub use acc::{Random, random, random_normal};
pub use acc::{Segments, array_cond, array_for, array_scan, array_while, einsum, linspace, stack, vmap};
/// Makes a struct of arrays, such as the parameters of a model, [`Arrays`](trait@Arrays).
///
/// Programs, loops and [`grad`] then take and give it. For a struct `Line` it defines `LineValues`, which has an
/// [`Array`] for each [`Acc`]. A call takes that or a reference to it, and gives it.
///
/// ```
/// use accfuse::{Arrays, grad, prelude::*};
///
/// #[derive(Arrays)]
/// struct Line {
///     slopes: Acc<f32>,
///     offset: Scalar<f32>,
/// }
///
/// # fn main() -> accfuse::Result<()> {
/// let gradient = Backend::auto()?.run1(|(line, x): (Line, Acc<f32>)| grad(line, |line| line.slopes.dot(&x) + line.offset))?;
/// let line = LineValues { slopes: Array::from(vec![0.0, 0.0]), offset: Array::from_shape_vec((), vec![0.0])? };
/// let LineValues { slopes, offset } = gradient.call((&line, &[2.0, 3.0]))?;
/// assert_eq!((slopes.to_vec()?, offset.value()?), (vec![2.0, 3.0], 1.0));
/// # Ok(())
/// # }
/// ```
///
pub use accfuse_derive::Arrays;
/// Makes a struct an [`Elem`](trait@Elem), stored as a column for each field.
///
/// For a struct `Particle` it defines `ParticleExp`, which is what a closure sees and returns. That
/// has the same visibility, parameters and fields, with an [`Exp`] for each primitive. Either struct
/// may be an arm of [`select`](Exp::select) or a seed, and a `Particle` may be passed for a [`Scalar`].
///
/// The struct must be `Copy`, and every field an element.
///
/// ```
/// # #![forbid(missing_docs, unsafe_code)]
/// # //! The generated code passes these lints.
/// use accfuse::{Elem, prelude::*};
///
/// /// A point that moves diagonally.
/// #[derive(Elem, Clone, Copy, Debug, PartialEq)]
/// pub struct Particle {
///     /// Where it is.
///     pub position: [f32; 2],
///     speed: f32,
/// }
///
/// # fn main() -> accfuse::Result<()> {
/// let particles = Array::from(vec![Particle { position: [0.0, 1.0], speed: 2.0 }]).acc();
/// let moved = particles.map(|p| ParticleExp { position: p.position.map(|x| x + p.speed), ..p });
/// assert_eq!(Backend::auto()?.run(moved)?.to_vec()?, [Particle { position: [2.0, 3.0], speed: 2.0 }]);
/// # Ok(())
/// # }
/// ```
///
/// Enums, unions, references and fields that are no elements do not compile.
///
/// ```compile_fail
/// #[derive(accfuse::Elem, Clone, Copy)]
/// enum Colour { Red, Green }
/// ```
/// ```compile_fail,E0277
/// #[derive(accfuse::Elem, Clone, Copy)]
/// struct Letter(char);
/// ```
///
pub use accfuse_derive::Elem;
#[cfg(feature = "gpu")]
pub use accfuse_gpu::wgpu;
pub use array::Array;
pub use backend::{Args, Arrays, Backend, BackendBuilder, Compiled, InstructionSet, Program, Stats};
#[cfg(feature = "npy")]
pub use ecosystem::npy::{NpyElem, NpzReader, NpzWriter};
pub use elem::{Analytic, Bits, CastFrom, Elem, Fft, Float, Integer, Leaf, Num, Ordered, Prim};
pub use error::{Error, ErrorKind, Result};
pub use exp::philox4x32;
pub use exp::{Exp, IntoExp, Rhs, Traced, cond, constant, fold_range, lit, while_loop};
pub use field::{
    BabyBear, BabyBear4, Bls12381Fr, Bn254Fr, Goldilocks, Goldilocks2, Goldilocks3, RiscZeroBabyBear4,
    Stark252,
};
pub use field::{Bls12381Fq, Bls12381Fq2, Bls12381Fq6, Bls12381Fq12, Bn254Fq, Bn254Fq2, Bn254Fq6, Bn254Fq12};
pub use field::{Cm31, KoalaBear, KoalaBear4, Mersenne31, Qm31};
pub use field::{
    Extension, ExtensionParameters, Field, FieldParameters, Fp, OverPrime, Tower, TowerParameters, parameters,
};
/// The 16-bit float of the `half` crate. It is a [`Float`] on every backend, with no device feature.
///
/// ```
/// # use accfuse::{f16, prelude::*};
/// let halves = fill(5000, f16::from_f32(0.25)).map(|x| x * 2.0);
/// assert_eq!(Backend::auto()?.run(halves.sum())?.value()?, f16::from_f32(2500.0));
/// # Ok::<(), accfuse::Error>(())
/// ```
pub use half::f16;
pub use index::{IndexOf, IntoCoordinate, IntoIndex};
pub use inspect::{KernelProfile, Plan, Profile};
pub use num_complex::Complex;
pub use shape::{Axis, Dim, Dim0, Dim1, Dim2, Dim3, Dim4, Dim5, Dim6, Growable, HostShape, IntoShape, Shape};
pub use view::View;
pub use wide::{BigInt, Int96, Int128, Int160, Int192, Int224, Int256, Int512};
pub use wide::{BigWord, Word96, Word128, Word160, Word192, Word224, Word256, Word512};

/// What most programs use. The list is fixed and has no trait, `Result` or `Error`, so importing
/// all of it is safe from later versions.
pub mod prelude {
    pub use crate::{Acc, Array, Backend, Compiled, Complex, Dim0, Dim1, Dim2, Exp, Scalar};
    pub use crate::{BabyBear, Bls12381Fr, Bn254Fr, Goldilocks, Stark252};
    pub use crate::{BigInt, BigWord, Int128, Int256, Word128, Word256};
    pub use crate::{cond, constant, fill, fold_range, lit, sequence, tabulate, while_loop};
}

/// What the code of the derives names. It is no part of the API, and may change in any version.
#[doc(hidden)]
pub mod __private {
    pub use accfuse_compiler::ir::Type;
    pub use accfuse_runtime::Column;

    pub use crate::acc::lazy::Lazy;
    pub use crate::backend::{Arguments, Flat, Kind, Values};
    pub use crate::elem::layout::{Columns, Layout, join_field, split_field, try_tabulate};
    pub use crate::elem::layout::{struct_structure, tuple_structure};
    pub use crate::exp::trace::Term;
    pub use crate::sealed::Sealed;
}

mod sealed {
    /// Keeps a trait from being implemented elsewhere, so that it can gain items later.
    /// A trait with parameters passes them on, or another crate could supply a type of its own there.
    pub trait Sealed<Parameters = ()> {}

    /// Whether the tests have checked some parameters. No other crate can make one.
    pub struct Trust(pub(crate) bool);
}

/// Calls a macro for each size of tuple, with two type parameters and the index of each field.
macro_rules! for_each_tuple {
    ($apply:ident) => {
        crate::for_each_tuple!($apply [] A0 X0 0, A1 X1 1, A2 X2 2, A3 X3 3, A4 X4 4, A5 X5 5, A6 X6 6, A7 X7 7,
            A8 X8 8, A9 X9 9, A10 X10 10, A11 X11 11,);
    };
    ($apply:ident [$($done:tt)*] $A:ident $X:ident $k:tt, $($rest:tt)*) => {
        $apply!($($done)*);
        crate::for_each_tuple!($apply [$($done)* $A $X $k] $($rest)*);
    };
    ($apply:ident [$($done:tt)*]) => {
        $apply!($($done)*);
    };
}
use for_each_tuple;

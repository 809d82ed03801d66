//! `f16`, which the IR holds as a `u16`, so that no device needs a feature for it.
//!
//! A traced closure computes with it in `f32`, between [`Op::FromHalf`](crate::ir::Op::FromHalf)
//! and [`Op::ToHalf`](crate::ir::Op::ToHalf). A `Complex<f16>` is a `u32` with the real part below.

mod accumulator;
mod convert;

pub use accumulator::{narrow, widen, widened_combiner};
pub(crate) use convert::lower;

/// The sign bit.
pub const SIGN: u16 = 0x8000;
/// The bits of infinity. A greater magnitude is a NaN.
pub const INFINITY: u16 = 0x7c00;

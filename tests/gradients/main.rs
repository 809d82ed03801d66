//! The conformance tests of differentiation. Expected values come from finite differences of the function itself
//! on the interpreter, and from formulas.

mod closures;
mod control;
mod conventions;
mod differences;
mod errors;
mod plans;
mod reads;
mod rows;

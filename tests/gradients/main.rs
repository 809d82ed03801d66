//! The conformance tests of differentiation. Expected values come from finite differences of the function itself
//! on the interpreter, from formulas, and from the identity between the two modes.

mod closures;
mod control;
mod conventions;
mod differences;
mod errors;
mod plans;
mod random;
mod reads;
mod rows;

//! Turns every operation into those that the target has.

pub mod math;

//! Turns every operation into those that the target has.

pub mod division;
pub mod limbs;
pub mod math;

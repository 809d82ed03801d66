//! Turns every operation into those that the target has.

pub mod carryless;
pub mod checks;
pub mod division;
pub mod faults;
pub mod limbs;
pub mod machine;
pub mod math;
pub mod narrow;
pub mod pairs;
pub mod products;
pub mod records;
pub mod subword;
mod verify;

pub use verify::verify;

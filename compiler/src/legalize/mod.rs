//! Legalisation: rewrites every operation as those that the target has, so that an emitter only picks
//! instructions.
//!
//! Each module is one pass, and `pipeline.rs` puts them in order.
//!
//! - `faults` turns failed checks into flags, and `checks` turns some of those back into branches.
//! - `records`, `limbs` and `subword` remove the types that the machine lacks.
//! - `math`, `carryless`, `pairs` and `machine` expand the operations that it lacks.
//! - `division`, `narrow` and `products` replace slow operations by faster ones.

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

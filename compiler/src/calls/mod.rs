//! Calls, which keep the code of a large closure in proportion to what the user wrote.
//!
//! A product in a field is from a dozen to several hundred instructions, and a hash or a set of
//! constraints has thousands of products. Spelt out in place they take seconds to compile, and run at
//! the pace at which the processor can fetch them.
//!
//! - `outline` makes a callee of each kind of operation that long code repeats, before legalisation.
//!   The passes after it, the vectoriser among them, see a call as one pure operation.
//! - `groups` joins short operations, so that one call computes several.
//! - `convention` compiles each callee once for each number of lanes, and passes its operands in memory.
//! - `slots` lays that memory out.

mod convention;
mod groups;
mod outline;
mod slots;

pub use convention::pass_in_memory;
pub use outline::{Calls, outline};

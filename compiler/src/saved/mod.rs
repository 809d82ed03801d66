//! Saved programs: a traced graph in a form that every later release reads.
//!
//! The form shares no type with the compiler, so the IRs can change freely. It is flat, so that reading it
//! never recurses over what a file says. A checksum catches damage. Whatever passes that is still not trusted:
//! each operation is type-checked as it is rebuilt, and each promise on which the safety of a kernel rests is
//! either seen to hold, dropped, or turned into a check.
//!
//! - `form` has the types that serde sees, and `names` pairs their variants with the compiler's.
//! - `write` makes them from a graph.
//! - `read` rebuilds a graph, `function` its closures, and `check` has what its verifier leaves out.

mod check;
mod form;
mod function;
mod names;
mod read;
mod write;

use std::borrow::Cow;

pub use form::Saved;

use crate::graph::{Graph, Signature};

/// A traced function with all that a call needs.
pub struct Program<'a> {
    /// What it computes.
    pub graph: Cow<'a, Graph>,
    /// Its parameters. The last are the constants.
    pub signature: Cow<'a, Signature>,
    /// The words of the scalars that it has captured.
    pub words: Cow<'a, [u64]>,
    /// The bytes of the columns that it has captured.
    pub columns: Vec<Cow<'a, [u8]>>,
    /// The name of the type of each array that it takes, and of each that it gives.
    pub arrays: [Vec<String>; 2],
    /// The lengths of the `Vec`s among those.
    pub lengths: [Vec<usize>; 2],
}

/// What is wrong with a program.
type Problem = Cow<'static, str>;

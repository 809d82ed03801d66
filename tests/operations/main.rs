//! The conformance tests of recurrences, updates, nesting, selection and everyday algebra. Expected values come
//! from plain loops on the host.

mod algebra;
mod arguments;
mod in_order;
mod nesting;
mod recurrences;
mod rewrites;
mod selection;
mod steps;
mod support;
mod updates;

//! The features that join accfuse to other crates. Expected values come from those crates, or
//! from the form that `docs/ecosystem.md` defines.

mod arkworks;
mod damaged;
mod element_types;
mod floats;
mod fuzz;
mod ndarray;
mod num_bigint;
mod rand;
mod ruint;
mod stored;
mod support;
mod tracing;

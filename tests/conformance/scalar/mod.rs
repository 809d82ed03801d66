//! Every scalar operation on every type, against native Rust or its definition.

mod casts;
mod floats;
mod integers;
mod non_finite;
mod syntax;
mod table;

//! Every scalar operation on every type, against native Rust or its definition.

mod casts;
mod floats;
mod integers;
mod syntax;
mod table;

//! Structs, fixed-size arrays and `f16` as elements, their sort keys, and random elements.

mod arrays;
mod float16;
mod float16_casts;
mod keys;
mod random;
mod structs;

//! What joins our types to other crates, each behind a feature.

#[cfg(feature = "arkworks")]
mod arkworks;
#[cfg(feature = "ndarray")]
mod ndarray;
#[cfg(feature = "npy")]
pub(crate) mod npy;
#[cfg(feature = "num-bigint")]
mod num_bigint;
#[cfg(feature = "rand")]
mod rand;
#[cfg(feature = "ruint")]
mod ruint;
#[cfg(feature = "serde")]
mod serde;

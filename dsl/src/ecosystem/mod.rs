//! What joins our types to other crates, each behind a feature.

#[cfg(feature = "arkworks")]
mod arkworks;
#[cfg(feature = "ndarray")]
mod ndarray;
#[cfg(feature = "num-bigint")]
mod num_bigint;
#[cfg(feature = "rand")]
mod rand;
#[cfg(feature = "ruint")]
mod ruint;
#[cfg(feature = "serde")]
mod serde;

/// The number with these bytes, least significant first, as a `T` that has room for it.
#[cfg(any(feature = "arkworks", feature = "num-bigint", feature = "ruint"))]
fn from_magnitude<T: bytemuck::Pod>(bytes: &[u8]) -> Option<T> {
    let (low, high) = bytes.split_at(bytes.len().min(size_of::<T>()));
    let mut number = T::zeroed();
    bytemuck::bytes_of_mut(&mut number)[..low.len()].copy_from_slice(low);
    high.iter().all(|&byte| byte == 0).then_some(number)
}

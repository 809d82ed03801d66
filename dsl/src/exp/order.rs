//! Unsigned keys that sort as the numbers do.

use super::{Exp, lit};
use crate::{Integer, Ordered};

#[track_caller]
pub(crate) fn key_of<T: Ordered>(x: Exp<T>) -> Exp<T::Key> {
    let bits: Exp<T::Key> = x.reinterpret();
    let bits = if T::IS_FLOAT { with_one_nan::<T>(bits) } else { bits };
    bits ^ flipped_bits::<T>(top_bit(bits))
}

/// The number that has a key.
#[track_caller]
pub(crate) fn value_of<T: Ordered>(key: Exp<T::Key>) -> Exp<T> {
    (key ^ flipped_bits::<T>(top_bit(!key))).reinterpret()
}

/// The bits of a float, with every NaN made the positive quiet one, which sorts after infinity.
/// The sign and the payload of a computed NaN depend on the backend, so they must not decide the order.
#[track_caller]
fn with_one_nan<T: Ordered>(bits: Exp<T::Key>) -> Exp<T::Key> {
    let [sign, infinity] = [-0.0, f64::INFINITY].map(|x| lit::<T>(x).reinterpret::<T::Key>());
    (bits & !sign).gt(infinity).choose(infinity | infinity >> 1, bits)
}

#[track_caller]
fn top_bit<K: Integer>(bits: Exp<K>) -> Exp<K> {
    bits >> (Exp::<K>::WIDTH - 1)
}

/// Where a value with this sign bit differs from its key. Flipping the sign puts negative numbers
/// first. A float holds a magnitude, whose order is then reversed too.
#[track_caller]
fn flipped_bits<T: Ordered>(sign: Exp<T::Key>) -> Exp<T::Key> {
    let sign_position = lit::<T::Key>(1) << (Exp::<T::Key>::WIDTH - 1);
    match (T::IS_FLOAT, T::MACHINE_TYPE.is_signed()) {
        (true, _) => -sign | sign_position,
        (false, true) => sign_position,
        (false, false) => lit(0),
    }
}

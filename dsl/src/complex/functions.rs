//! The elementary functions of complex numbers, on their parts.

use crate::{Complex, Exp, Float, Rhs, lit};

impl<T: Float> Exp<Complex<T>> {
    /// The number with this magnitude and this angle.
    #[track_caller]
    pub fn from_polar(magnitude: impl Rhs<T>, angle: impl Rhs<T>) -> Self {
        let [re, im] = polar(magnitude.into_rhs().working(), angle.into_rhs().working());
        Self::new(re.narrowed::<T>(), im.narrowed::<T>())
    }

    /// The angle, from −π to π.
    #[track_caller]
    pub fn arg(self) -> Exp<T> {
        self.im().atan2(self.re())
    }
}

/// The parts of `magnitude · e^(i·angle)`. An angle of 0 gives a real number, even if the magnitude is
/// infinite.
pub(super) fn polar<T: Float>(magnitude: Exp<T>, angle: Exp<T>) -> [Exp<T>; 2] {
    let im = magnitude * angle.sin();
    [magnitude * angle.cos(), angle.eq(lit::<T>(0)).choose(angle, im).differentiated_as(|| im)]
}

/// The root whose real part is not negative. Its greater part is `sqrt((|re| + |z|) / 2)`, in which nothing cancels,
/// and the other follows by a division. A scale keeps that sum from overflow and from underflow.
pub(super) fn sqrt<T: Float>(re: Exp<T>, im: Exp<T>) -> [Exp<T>; 2] {
    let number = |value: f64| lit::<T>(value);
    let root_of_scale =
        re.abs().max(im.abs()).gt(number(1.0)).choose(number(0.25), number(f64::from(1 << 30)));
    let [a, b] = [re, im].map(|part| part * (root_of_scale * root_of_scale));
    let size = a.abs().differentiated_as(|| re.lt(number(0.0)).choose(-a, a));
    let greater = ((size + a.hypot(b)) * number(0.5)).sqrt() / root_of_scale;
    let lesser = greater
        .eq(number(0.0))
        .choose(greater, im.abs().differentiated_as(|| im.copysign(number(1.0))) / (greater + greater));
    let lesser = im.is_infinite().choose(greater, lesser);
    let [real, imaginary] = re.lt(number(0.0)).choose([lesser, greater], [greater, lesser]);
    [real, imaginary.copysign(im)]
}

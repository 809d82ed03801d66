//! Short Weierstrass curves, and their points in affine coordinates.

use std::fmt::Debug;
use std::ops::{Add, Mul, Neg};

use accfuse::{Bls12381Fq, Bn254Fq, Elem, Error, ErrorKind, Field, FieldParameters, Fp, Result, parameters};

/// The curve `y² = x³ + A·x + B`. Implement it on a unit struct of your own.
pub trait Curve: Debug + Copy + Eq + 'static {
    /// The field of the coordinates. Its characteristic is neither 2 nor 3.
    type Base: Field;
    /// The parameters of the field of the scalars.
    type Scalar: FieldParameters;
    /// The coefficient of `x`.
    const A: Self::Base;
    /// The constant term. It is not 0, so that `(0, 0)` is free to stand for the identity.
    const B: Self::Base;

    /// The coordinates of the usual generator.
    fn generator() -> [Self::Base; 2];
}

/// The group G1 of BN254: `y² = x³ + 3`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bn254;

impl Curve for Bn254 {
    type Base = Bn254Fq;
    type Scalar = parameters::Bn254Fr;
    const A: Bn254Fq = Fp::ZERO;
    const B: Bn254Fq = Fp::new(3);

    fn generator() -> [Bn254Fq; 2] {
        [1, 2].map(Fp::new)
    }
}

/// The curve that holds the group G1 of BLS12-381: `y² = x³ + 4`. It has other points too, and [`Point::new`]
/// takes them. [`Point::is_in_subgroup`] tells them apart.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Bls12381;

impl Curve for Bls12381 {
    type Base = Bls12381Fq;
    type Scalar = parameters::Bls12381Fr;
    const A: Bls12381Fq = Fp::ZERO;
    const B: Bls12381Fq = Fp::new(4);

    fn generator() -> [Bls12381Fq; 2] {
        [
            "0x17f1d3a73197d7942695638c4fa9ac0fc3688c4f9774b905a14e3a3f171bac586c55e83ff97a1aeffb3af00adb22c6bb",
            "0x08b3f481e3aaa0f1a09e30ed741d8ae4fcf5e095d5d00af600db18cb2c04b3edd03cc744a2888ae40caa232946c5e7e1",
        ]
        .map(|text| text.parse().expect("it is an element"))
    }
}

pub use point::Point;
pub(crate) use point::PointExp;

/// This module keeps the derived `PointExp` private, so that no closure can make a point that is not on its
/// curve.
mod point {
    use super::{Curve, Elem};

    /// A point of a curve, or the identity. It is an element of arrays.
    ///
    /// On the host, `+` takes an inversion and `*` takes hundreds, so use [`msm`](crate::msm()) for more than
    /// a few points.
    ///
    /// ```
    /// use accfuse::Fp;
    /// use accfuse_crypto::{Bn254, Point};
    ///
    /// let g = Point::<Bn254>::new(Fp::new(1), Fp::new(2))?;
    /// assert_eq!(g + g + -g, Point::generator());
    /// assert!(Point::<Bn254>::new(Fp::new(1), Fp::new(3)).is_err());
    /// # Ok::<(), accfuse::Error>(())
    /// ```
    #[derive(Elem, Debug, Clone, Copy, PartialEq, Eq)]
    pub struct Point<C: Curve> {
        pub(crate) x: C::Base,
        pub(crate) y: C::Base,
    }
}

impl<C: Curve> Point<C> {
    /// The point at infinity.
    pub const IDENTITY: Self = Self { x: C::Base::ZERO, y: C::Base::ZERO };

    /// The point with these coordinates.
    ///
    /// # Errors
    /// `OutOfRange` if it is not on the curve, and `InvalidProgram` if the curve's `B` is 0.
    pub fn new(x: C::Base, y: C::Base) -> Result<Self> {
        if C::B == C::Base::ZERO {
            return Err(Error::new(ErrorKind::InvalidProgram, "the `B` of a curve must not be 0"));
        }
        if y * y == (x * x + C::A) * x + C::B {
            return Ok(Self { x, y });
        }
        let message = format!("the point ({x}, {y}) is not on the curve y² = x³ + {}·x + {}", C::A, C::B);
        Err(Error::new(ErrorKind::OutOfRange, message))
    }

    /// The curve's generator.
    ///
    /// # Panics
    /// If [`Curve::generator`] is not on the curve.
    pub fn generator() -> Self {
        let [x, y] = C::generator();
        Self::new(x, y).unwrap_or_else(|error| panic!("the generator is wrong: {error}"))
    }

    /// `x` and `y`, unless it is the identity.
    pub fn coordinates(self) -> Option<[C::Base; 2]> {
        (self != Self::IDENTITY).then_some([self.x, self.y])
    }

    /// Whether it is in the subgroup whose order is the modulus of the scalars. It costs a scalar
    /// multiplication.
    pub fn is_in_subgroup(self) -> bool {
        self * -Fp::ONE == -self
    }
}

impl<C: Curve> Neg for Point<C> {
    type Output = Self;

    fn neg(self) -> Self {
        Self { y: -self.y, ..self }
    }
}

impl<C: Curve> Add for Point<C> {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        let slope = match (self.coordinates(), other.coordinates()) {
            (None, _) => return other,
            (_, None) => return self,
            _ if self == -other => return Self::IDENTITY,
            _ if self == other => (C::Base::from(3) * self.x * self.x + C::A) / (self.y + self.y),
            _ => (other.y - self.y) / (other.x - self.x),
        };
        let x = slope * slope - self.x - other.x;
        Self { x, y: slope * (self.x - x) - self.y }
    }
}

/// The scalar counts as the integer below its modulus.
impl<C: Curve> Mul<Fp<C::Scalar>> for Point<C> {
    type Output = Self;

    fn mul(self, scalar: Fp<C::Scalar>) -> Self {
        let integer = scalar.to_integer();
        let bits = bytemuck::bytes_of(&integer)
            .iter()
            .rev()
            .flat_map(|byte| (0..8).rev().map(move |k| byte >> k & 1 == 1));
        bits.fold(Self::IDENTITY, |half, bit| if bit { half + half + self } else { half + half })
    }
}

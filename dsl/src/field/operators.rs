//! The standard traits of elements on the host. Deriving them would ask the same of the parameters.

use std::fmt::{self, Debug, Display};
use std::hash::{Hash, Hasher};
use std::iter::{Product, Sum};
use std::ops::{Add, AddAssign, Div, DivAssign, Mul, MulAssign, Neg, Sub, SubAssign};

use num_traits::{One, Zero};

use super::{FieldParameters, Fp, Tower, TowerParameters};

macro_rules! standard {
    ([$($generics:tt)*] $T:ty) => {
        impl<$($generics)*> $T {
            /// `self` to a power. 0 to the power 0 is 1.
            pub fn pow(self, exponent: u64) -> Self {
                super::power(self, &[exponent])
            }

            /// A square root, or `None` if it is no square.
            pub fn checked_sqrt(self) -> Option<Self> {
                super::roots::checked_sqrt(self)
            }

            #[track_caller]
            fn over(self, divisor: Self) -> Self {
                assert!(divisor != Self::ZERO, "attempt to divide {self} by zero");
                self * divisor.inv()
            }
        }

        impl<$($generics)*> Clone for $T {
            fn clone(&self) -> Self {
                *self
            }
        }

        impl<$($generics)*> Copy for $T {}

        impl<$($generics)*> PartialEq for $T {
            fn eq(&self, other: &Self) -> bool {
                self.0 == other.0
            }
        }

        impl<$($generics)*> Eq for $T {}

        impl<$($generics)*> Hash for $T {
            fn hash<H: Hasher>(&self, state: &mut H) {
                self.0.hash(state);
            }
        }

        impl<$($generics)*> Default for $T {
            fn default() -> Self {
                Self::ZERO
            }
        }

        impl<$($generics)*> Debug for $T {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                Display::fmt(self, f)
            }
        }

        impl<$($generics)*> Neg for $T {
            type Output = Self;

            #[inline]
            fn neg(self) -> Self {
                Self::ZERO - self
            }
        }

        impl<$($generics)*> Zero for $T {
            fn zero() -> Self {
                Self::ZERO
            }

            fn is_zero(&self) -> bool {
                *self == Self::ZERO
            }
        }

        impl<$($generics)*> One for $T {
            fn one() -> Self {
                Self::ONE
            }
        }

        standard!(@binary [$($generics)*] $T: Add add AddAssign add_assign plus);
        standard!(@binary [$($generics)*] $T: Sub sub SubAssign sub_assign minus);
        standard!(@binary [$($generics)*] $T: Mul mul MulAssign mul_assign times);
        standard!(@binary [$($generics)*] $T: Div div DivAssign div_assign over);
        standard!(@fold [$($generics)*] $T: Sum sum ZERO plus);
        standard!(@fold [$($generics)*] $T: Product product ONE times);
    };
    (@binary [$($generics:tt)*] $T:ty: $Trait:ident $method:ident $Assign:ident $assign:ident $inherent:ident) => {
        impl<$($generics)*> $Trait for $T {
            type Output = Self;

            #[inline]
            #[track_caller]
            fn $method(self, other: Self) -> Self {
                self.$inherent(other)
            }
        }

        impl<$($generics)*> $Assign for $T {
            #[inline]
            #[track_caller]
            fn $assign(&mut self, other: Self) {
                *self = self.$inherent(other);
            }
        }
    };
    (@fold [$($generics:tt)*] $T:ty: $Trait:ident $method:ident $NEUTRAL:ident $inherent:ident) => {
        impl<$($generics)*> $Trait for $T {
            #[inline]
            fn $method<I: Iterator<Item = Self>>(elements: I) -> Self {
                elements.reduce(Self::$inherent).unwrap_or(Self::$NEUTRAL)
            }
        }

        impl<'a, $($generics)*> $Trait<&'a Self> for $T {
            fn $method<I: Iterator<Item = &'a Self>>(elements: I) -> Self {
                elements.copied().$method()
            }
        }
    };
}
standard!([P: FieldParameters] Fp<P>);
standard!([T: TowerParameters<D>, const D: usize] Tower<T, D>);

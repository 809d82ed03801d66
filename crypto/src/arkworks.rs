//! Whole arrays to and from arkworks.
//!
//! Both libraries store elements in Montgomery's form. If their words have the same width, as in the fields
//! of every pairing-friendly curve, a conversion is a copy. Other fields are converted by way of their
//! integers.

use accfuse::{Array, Error, ErrorKind, FieldParameters, Fp, Result};
use ark_ec::AffineRepr;
use ark_ec::short_weierstrass::{Affine, SWCurveConfig};
use ark_ff::{BigInt, MontBackend, MontConfig, PrimeField};

use crate::{Curve, Point};

type Theirs<C, const N: usize> = ark_ff::Fp<MontBackend<C, N>, N>;

/// Converts the elements of one field.
#[derive(Clone, Copy)]
struct Conversion {
    is_copy: bool,
}

impl Conversion {
    fn new<P: FieldParameters, C: MontConfig<N>, const N: usize>() -> Result<Self> {
        let (ours, theirs) = (Fp::<P>::MODULUS, C::MODULUS);
        if ours.to_string() != theirs.to_string() {
            let message =
                format!("the fields differ: the modulus is {ours} in accfuse, and {theirs} in arkworks");
            return Err(Error::new(ErrorKind::InvalidProgram, message));
        }
        Ok(Self { is_copy: bytemuck::bytes_of(&Fp::<P>::ONE) == bytemuck::bytes_of(&C::R.0) })
    }

    #[inline]
    fn ours<P: FieldParameters, C: MontConfig<N>, const N: usize>(self, x: Theirs<C, N>) -> Result<Fp<P>> {
        let words = if self.is_copy { x.0 } else { x.into_bigint() }.0;
        let bytes = &bytemuck::bytes_of(&words)[..size_of::<P::Word>()];
        match self.is_copy {
            true => bytemuck::checked::try_pod_read_unaligned(bytes).map_err(|_| {
                Error::new(ErrorKind::OutOfRange, "an element of arkworks is not below its modulus")
            }),
            false => Ok(Fp::from_integer(bytemuck::pod_read_unaligned(bytes))),
        }
    }

    #[inline]
    fn theirs<P: FieldParameters, C: MontConfig<N>, const N: usize>(self, x: Fp<P>) -> Theirs<C, N> {
        let (word, mut words) = (if self.is_copy { bytemuck::cast(x) } else { x.to_integer() }, [0; N]);
        bytemuck::bytes_of_mut(&mut words)[..size_of::<P::Word>()].copy_from_slice(bytemuck::bytes_of(&word));
        if self.is_copy { Theirs::new_unchecked(BigInt(words)) } else { Theirs::new(BigInt(words)) }
    }
}

/// Collects into one allocation, which `collect` cannot size for a `Result`.
fn collected<T>(mut results: impl ExactSizeIterator<Item = Result<T>>) -> Result<Vec<T>> {
    let mut all = Vec::with_capacity(results.len());
    results.try_for_each(|result| result.map(|value| all.push(value))).map(|()| all)
}

/// Copies field elements of arkworks into an array.
///
/// # Errors
/// `InvalidProgram` if the moduli differ.
pub fn from_elements<P: FieldParameters, C: MontConfig<N>, const N: usize>(
    elements: &[Theirs<C, N>],
) -> Result<Array<Fp<P>>> {
    let conversion = Conversion::new::<P, C, N>()?;
    collected(elements.iter().map(|&x| conversion.ours(x))).map(Array::from)
}

/// Copies an array into field elements of arkworks.
///
/// # Errors
/// `InvalidProgram` if the moduli differ, and the errors of [`Array::as_slice`].
pub fn to_elements<P: FieldParameters, C: MontConfig<N>, const N: usize>(
    array: &Array<Fp<P>>,
) -> Result<Vec<Theirs<C, N>>> {
    let conversion = Conversion::new::<P, C, N>()?;
    Ok(array.as_slice()?.iter().map(|&x| conversion.theirs(x)).collect())
}

/// Copies points of arkworks into an array. It checks that each is on the curve `C`, which costs three
/// products.
///
/// # Errors
/// `InvalidProgram` if the fields differ, and `OutOfRange`, with its index, for a point that is not on the
/// curve.
pub fn from_points<C, P, A, F, const N: usize>(points: &[Affine<A>]) -> Result<Array<Point<C>>>
where
    C: Curve<Base = Fp<P>>,
    P: FieldParameters,
    A: SWCurveConfig<BaseField = Theirs<F, N>>,
    F: MontConfig<N>,
{
    let conversion = Conversion::new::<P, F, N>()?;
    let point = |(place, point): (usize, &Affine<A>)| {
        let Some((x, y)) = point.xy() else { return Ok(Point::IDENTITY) };
        Point::new(conversion.ours(x)?, conversion.ours(y)?)
            .map_err(|error| Error::new(error.kind(), format!("at place {place}, {error}")))
    };
    collected(points.iter().enumerate().map(point)).map(Array::from)
}

/// Converts one point, such as the result of [`msm`](crate::msm()), to a point of arkworks.
///
/// # Errors
/// `InvalidProgram` if the curves differ.
pub fn to_point<C, P, A, F, const N: usize>(point: Point<C>) -> Result<Affine<A>>
where
    C: Curve<Base = Fp<P>>,
    P: FieldParameters,
    A: SWCurveConfig<BaseField = Theirs<F, N>>,
    F: MontConfig<N>,
{
    let conversion = Conversion::new::<P, F, N>()?;
    if [C::A, C::B].map(|x| conversion.theirs(x)) != [A::COEFF_A, A::COEFF_B] {
        return Err(Error::new(
            ErrorKind::InvalidProgram,
            "the curves have other coefficients in accfuse and in arkworks",
        ));
    }
    Ok(point.coordinates().map_or(Affine::identity(), |[x, y]| {
        Affine::new_unchecked(conversion.theirs(x), conversion.theirs(y))
    }))
}

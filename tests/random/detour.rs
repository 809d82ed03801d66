//! Scalar work in types that no [`Value`] holds, and in operations with no one right result. Each
//! starts from values, and ends in an integer that is exact.

use accfuse::prelude::*;
use accfuse::{BabyBear4, Cm31, Goldilocks2, Goldilocks3, KoalaBear4, Mersenne31};
use accfuse::{CastFrom, Float, Int512, Integer, Num, f16};

use super::closure::Value;
use super::recipe::choices;

choices! {
    /// Those with inexact floats come last.
    Domain: BabyBear Goldilocks Mersenne31 Stark252 Bn254 BabyBear4 KoalaBear4 Goldilocks2 Goldilocks3 Cm31
        Word256 Int512 I128 Gaussian F16 Complex32 Complex64;
    Arithmetic: Add Sub Mul Neg Square Cube Choose Div;
    Careful: SaturatingAdd SaturatingSub SaturatingMul CheckedAdd CheckedSub CheckedMul CheckedNeg CheckedAbs
        CheckedDiv CheckedRem CheckedPow CheckedShl CheckedShr OverflowingAdd OverflowingSub OverflowingMul
        WideningMul CarrylessMul MulMod PowMod Pow SwapBytes ReverseBits;
    Function: Exp Exp2 ExpM1 Ln Log2 Log10 Ln1p Cbrt Sin Cos Tan Asin Acos Atan Sinh Cosh Tanh Asinh Acosh Atanh
        Erf Erfc Powf Hypot Atan2;
}

impl Domain {
    pub const INEXACT: usize = 3;
}

/// Each step takes the latest two numbers. A quotient may fault.
fn chain<T: Num>(start: [Exp<T>; 2], steps: &[Arithmetic]) -> Exp<T> {
    let step = |[a, b]: [Exp<T>; 2], step: &Arithmetic| {
        let next = match step {
            Arithmetic::Add => a + b,
            Arithmetic::Sub => a - b,
            Arithmetic::Mul => a * b,
            Arithmetic::Neg => -a,
            Arithmetic::Square => a * a,
            Arithmetic::Cube => a.pow(lit::<T::Exponent>(3)),
            Arithmetic::Choose => a.eq(b).select::<T>(-b, a),
            Arithmetic::Div => b / a,
        };
        [next, a]
    };
    steps.iter().fold(start, step)[0]
}

/// Every bit of an integer of up to 512 bits affects the result.
fn digest<T: Integer>(x: Exp<T>) -> Exp<u64> {
    (0..size_of::<T>().div_ceil(8) as u32).fold(lit(0), |sum, k| sum * 3 + (x >> (64 * k)).cast::<u64>())
}

fn spread<T: Integer>([a, b]: [Exp<i64>; 2]) -> [Exp<T>; 2] {
    [(a, b), (b, a)].map(|(low, high)| low.cast::<T>() ^ (high.cast::<T>() << (high.cast::<u32>() % 500)))
}

fn in_prime<F: Num + CastFrom<Word256>>(words: [Exp<i64>; 2], steps: &[Arithmetic]) -> Exp<u64>
where
    Word256: CastFrom<F>,
{
    digest(chain(spread::<Word256>(words).map(Exp::cast::<F>), steps).cast::<Word256>())
}

/// The sign and the payload of a NaN may differ among backends.
fn bits<T: Float>(x: Exp<T>) -> Exp<u64> {
    x.is_nan().select::<u64>(1, x.to_bits().cast::<u64>())
}

fn in_complex<T: Float>([a, b]: [Exp<T>; 2], steps: &[Arithmetic]) -> Exp<u64> {
    let z = chain([Exp::<Complex<T>>::new(a, b), Exp::<Complex<T>>::new(b * b, -a)], steps);
    bits(z.re()) * 3 + bits(z.im())
}

pub fn detour(domain: Domain, values: [Value; 2], steps: &[Arithmetic]) -> Value {
    let words = values.map(Value::to::<i64>);
    macro_rules! in_extension {
        ($E:ident) => {{
            let element = |word: Exp<i64>| {
                Exp::<$E>::from_coefficients(std::array::from_fn(|k| (word >> (9 * k as u32)).cast()))
            };
            let coefficients = chain(words.map(element), steps).coefficients();
            coefficients.iter().fold(lit(0), |sum, coefficient| sum * 3 + coefficient.cast::<u64>())
        }};
    }
    Value::U64(match domain {
        Domain::BabyBear => chain(words.map(Exp::cast::<BabyBear>), steps).cast(),
        Domain::Goldilocks => chain(words.map(Exp::cast::<Goldilocks>), steps).cast(),
        Domain::Mersenne31 => chain(words.map(Exp::cast::<Mersenne31>), steps).cast(),
        Domain::Stark252 => in_prime::<Stark252>(words, steps),
        Domain::Bn254 => in_prime::<Bn254Fr>(words, steps),
        Domain::BabyBear4 => in_extension!(BabyBear4),
        Domain::KoalaBear4 => in_extension!(KoalaBear4),
        Domain::Goldilocks2 => in_extension!(Goldilocks2),
        Domain::Goldilocks3 => in_extension!(Goldilocks3),
        Domain::Cm31 => in_extension!(Cm31),
        Domain::Word256 => digest(chain(spread::<Word256>(words), steps)),
        Domain::Int512 => digest(chain(spread::<Int512>(words), steps)),
        Domain::I128 => digest(chain(spread::<i128>(words), steps)),
        // One step on small whole numbers is exact on a GPU too.
        Domain::Gaussian => {
            let [a, b] = words.map(|word| (word & 7).cast::<f16>().cast::<f32>());
            let step =
                steps.iter().position(|&step| step != Arithmetic::Div).map_or(&[][..], |k| &steps[k..=k]);
            let z = chain([Exp::<Complex<f32>>::new(a, b), Exp::<Complex<f32>>::new(b, -a)], step);
            (z.re() * 1024.0 + z.im()).cast::<i32>().cast()
        }
        Domain::F16 => bits(chain(values.map(|value| value.to::<f32>().cast::<f16>()), steps)),
        Domain::Complex32 => in_complex(values.map(Value::to::<f32>), steps),
        Domain::Complex64 => in_complex(values.map(Value::to::<f64>), steps),
    })
}

/// A flag inverts the number that it comes with.
pub fn careful<T: Integer>(op: Careful, a: Exp<T>, b: Exp<T>) -> Exp<T> {
    use Careful::*;
    let (exponent, amount) = (b.cast::<u32>() & 7, b.cast::<u32>() & 255);
    let (number, flag) = match op {
        SaturatingAdd => return a.saturating_add(b),
        SaturatingSub => return a.saturating_sub(b),
        SaturatingMul => return a.saturating_mul(b),
        WideningMul => return a.widening_mul(b).0.cast::<T>() + a.widening_mul(b).1,
        CarrylessMul => return a.carryless_mul(b) + a.widening_carryless_mul(b).1.cast::<T>(),
        MulMod => return a.mul_mod(a + lit::<T>(1), b | lit::<T>(2)),
        PowMod => return a.pow_mod(exponent.cast::<T::Unsigned>(), b | lit::<T>(8)),
        Pow => return a.pow(exponent),
        SwapBytes => return a.swap_bytes(),
        ReverseBits => return a.reverse_bits(),
        CheckedAdd => a.checked_add(b),
        CheckedSub => a.checked_sub(b),
        CheckedMul => a.checked_mul(b),
        CheckedNeg => a.checked_neg(),
        CheckedAbs => a.checked_abs(),
        CheckedDiv => a.checked_div(b),
        CheckedRem => a.checked_rem(b),
        CheckedPow => a.checked_pow(exponent),
        CheckedShl => a.checked_shl(amount),
        CheckedShr => a.checked_shr(amount),
        OverflowingAdd => a.overflowing_add(b),
        OverflowingSub => a.overflowing_sub(b),
        OverflowingMul => a.overflowing_mul(b),
    };
    flag.select::<T>(!number, number)
}

/// A function at one of 16 points, to 6 bits. None of those values is near a step.
pub fn coarse<T: Float>(function: Function, point: Exp<u32>) -> Exp<i32> {
    use Function::*;
    let x = (point & 15).cast::<T>() * lit::<T>(0.0587) + lit::<T>(0.0331);
    let other = x + lit::<T>(1);
    let y = match function {
        Exp => x.exp(),
        Exp2 => x.exp2(),
        ExpM1 => x.exp_m1(),
        Ln => x.ln(),
        Log2 => x.log2(),
        Log10 => x.log10(),
        Ln1p => x.ln_1p(),
        Cbrt => x.cbrt(),
        Sin => x.sin(),
        Cos => x.cos(),
        Tan => x.tan(),
        Asin => x.asin(),
        Acos => x.acos(),
        Atan => x.atan(),
        Sinh => x.sinh(),
        Cosh => x.cosh(),
        Tanh => x.tanh(),
        Asinh => x.asinh(),
        Acosh => other.acosh(),
        Atanh => x.atanh(),
        Erf => x.erf(),
        Erfc => x.erfc(),
        Powf => other.powf(x),
        Hypot => x.hypot(other),
        Atan2 => x.atan2(other),
    };
    (y * lit::<T>(64)).round().cast()
}

//! Field elements among the rest of the language: casts, literals, control flow, faults and mistakes.

use accfuse::ErrorKind::{DivideByZero, InvalidProgram, OutOfBounds};
use accfuse::prelude::*;
use accfuse::{BabyBear4, Field};
use accfuse_tests::{Line, Subject, conform};

use super::parameters::*;

conform! {
    literals_are_reduced, extensions_have_coefficients, extensions_pass_through_control_flow,
    a_fault_in_one_coefficient_spoils_all, parameters_that_cannot_work_are_refused,
}
conform!(long on [gpu_tiny]: division_by_zero_names_the_dividend);
conform!(long on [gpu]: casts_to_integers_give_the_canonical_value);

const P: u64 = 2_013_265_921;

fn casts_to_integers_give_the_canonical_value(t: &Subject) {
    let xs = Array::from(vec![0, 300, P - 1, P + 5]).acc();
    let narrow = xs.map(|x| x.cast::<BabyBear>()).compute();
    t.check(
        narrow.map(|x| (x.cast::<i64>(), x.cast::<u8>())),
        [(0, 0), (300, 44), (P as i64 - 1, 0), (5, 5)],
    );
    let wide = xs.map(|x| -x.cast::<Stark252>()).compute();
    let p = (Word256::ONE << 251) + (Word256::from(17) << 192) + Word256::ONE;
    t.check(
        wide.map(|x| x.cast::<Word256>()),
        [0, 300, P - 1, P + 5].map(|x| (p - Word256::from(u128::from(x))) % p),
    );
    t.check(xs.map(|x| x.gt(0).cast::<Goldilocks>().cast::<u128>()), [0, 1, 1, 1]);
}

fn literals_are_reduced(t: &Subject) {
    let xs = Array::from(vec![BabyBear::new(5)]).acc();
    let number = |x: Exp<BabyBear>| x.cast::<u64>();
    t.check(
        xs.map(|x| (number(x + (P + 1)), number(3 - x), number(x * lit::<BabyBear>(-2)))),
        [(6, P - 2, P - 10)],
    );
    t.check((20 / (BabyBear::ONE + &xs * 2 - 1)).map(number), [2]);
    for value in [0.5, 1e20, f64::NAN] {
        let line = Line::default();
        t.fails(xs.map(|x| x + line.mark(lit::<BabyBear>(value))), InvalidProgram, &line, &["must be whole"]);
    }
}

fn quartic(coefficients: [u64; 4]) -> BabyBear4 {
    BabyBear4::new(coefficients.map(BabyBear::new))
}

fn extensions_have_coefficients(t: &Subject) {
    let xs = Array::from(vec![quartic([1, 2, 3, 4])]).acc();
    let mirrored = |x: Exp<BabyBear4>| {
        let [a, b, c, d] = x.coefficients();
        Exp::<BabyBear4>::from_coefficients([d, c, b, a]).scale(b) + Exp::<BabyBear4>::from_base(c)
    };
    t.check(xs.map(mirrored), [quartic([11, 6, 4, 2])]);
    let others = [[1, 2, 3, 4], [0, 2, 3, 4], [1, 0, 3, 4], [1, 2, 0, 4], [1, 2, 3, 0]].map(quartic);
    let compared = Array::from(others.to_vec()).acc().map(|y| (y.eq(xs.at(0)), y.ne(others[0])));
    t.check(compared, (0..5).map(|k| (k == 0, k != 0)));
}

/// `x^n` is `11^(n / 4)` times `x^(n % 4)`.
fn extensions_pass_through_control_flow(t: &Subject) {
    let powers = tabulate(35, |n| {
        let start = (lit::<BabyBear4>(1), constant(0usize));
        let power =
            while_loop(start, |(_, k)| k.lt(n), |(power, k)| (power * quartic([0, 1, 0, 0]), k + 1)).0;
        cond((n % 3).eq(0), || power + power, || power)
    });
    let expected = |n: u32| {
        let size = 11u64.pow(n / 4) * if n.is_multiple_of(3) { 2 } else { 1 };
        quartic([0, 1, 2, 3].map(|k| if k == n % 4 { size } else { 0 }))
    };
    let stored = powers.compute();
    t.check(tabulate(35, |k| stored.at(k * 3 % 35)), (0..35).map(|k| expected(k * 3 % 35)));
    t.check(stored.fold1(|_, last| last), [expected(34)]);
}

fn division_by_zero_names_the_dividend(t: &Subject) {
    fn divide<F: Field>(t: &Subject, phrase: &str) {
        let (divisors, line) = (Array::from([4, 0, 2].map(F::from).to_vec()).acc(), Line::default());
        t.fails(divisors.map(|d| line.mark((d + 1234) / d)), DivideByZero, &line, &[phrase]);
        t.check(divisors.map(|d| d.eq(0).select::<F>(d, 12 / d)), [3, 0, 6].map(F::from));
    }
    divide::<BabyBear>(t, "divide 1234 by zero");
    divide::<BabyBear4>(t, "divide 1234 by zero");
    divide::<P96>(t, "0x4d2");
}

fn a_fault_in_one_coefficient_spoils_all(t: &Subject) {
    let (xs, line) = (Array::from(vec![BabyBear::ONE; 3]).acc(), Line::default());
    let first = tabulate(3, |i| {
        let coefficients = [xs.at(i), xs.at(i), line.mark(xs.at(i + 1)), xs.at(i)];
        Exp::<BabyBear4>::from_coefficients(coefficients).coefficients()[0]
    });
    t.fails(first, OutOfBounds, &line, &["index 3"]);
}

fn parameters_that_cannot_work_are_refused(t: &Subject) {
    fn refused<F: Field>(t: &Subject, phrase: &str) {
        let line = Line::default();
        t.fails(fill(1, F::ONE).map(|x| line.mark(x * x)), InvalidProgram, &line, &[phrase]);
        assert!(F::check_parameters().unwrap_err().to_string().contains(phrase));
    }
    refused::<Composite>(t, "3215031751 of a field is not prime");
    refused::<OverComposite>(t, "not prime");
    refused::<SquareGenerator>(t, "2 is no generator modulo 17");
    refused::<ZeroGenerator>(t, "34 is no generator modulo 17");
    refused::<WithSquareRoot>(t, "x^4 = 9 defines no field");
    refused::<WithCubeRoot>(t, "x^3 = 8 defines no field");
    refused::<WithoutCubeRootsOfUnity>(t, "x^3 = 2 defines no field");
    refused::<WithQuadraticFactors>(t, "x^4 = -1 defines no field");
}

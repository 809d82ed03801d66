//! Saved programs. The configuration `cpu_baseline` also saves and loads the programs of the other suites.

use accfuse::{Edge, ErrorKind, Program, array_cond, array_for, prelude::*};
use accfuse_tests::config::shared;

pub type Takes = (Acc<i32>, Scalar<u8>);
pub type Gives = (Acc<i32>, Acc<u32>, Acc<Goldilocks>, Scalar<f32>);

/// The fixtures were saved from this. With `has_loops` off, no change to it can keep it from ending.
pub fn sample((xs, bins): Takes, has_loops: bool) -> Gives {
    let table = Array::from(vec![10, 20, 30]).acc();
    let shifted = xs.stencil(Edge::Wrap, |w| w.at(1)).map(|x| x + table.at(x.cast::<usize>() % 3));
    let mut sorted = shifted.filter(|x| x.ne(21)).sort().scanl1(|a, b| a + b);
    if has_loops {
        sorted = array_for(0, 2, sorted, |sorted, _| {
            sorted.map(|x| fold_range(0, 3, x, |x, k| x + k.cast::<i32>()))
        });
    }
    let counts = array_cond(
        &bins.gt(0),
        || xs.map(|x| x.cast::<u8>() % &bins).histogram(bins.cast::<usize>()),
        || fill(0, 0u32),
    );
    let spectrum = xs.take(2).map(|x| x.cast::<Goldilocks>()).fft();
    (
        sorted,
        counts,
        spectrum,
        xs.map_shards(|part| part.map(|x| cond(x.lt(5), || x.cast::<f32>().exp2(), || lit(0.5)))).sum(),
    )
}

#[track_caller]
fn check(program: &Program<Takes, Gives>) {
    for subject in [shared::interpreter(), shared::cpu(), shared::gpu()] {
        let compiled = subject.backend.compile(program).unwrap();
        if subject.executes() {
            let (sorted, counts, spectrum, total) = compiled.call((&[3, 1, 8, 2], 2)).unwrap();
            assert_eq!(sorted.to_vec().unwrap(), [13 + 6, 13 + 32 + 6, 13 + 32 + 38 + 6]);
            assert_eq!(counts.to_vec().unwrap(), [2, 2]);
            assert_eq!(spectrum.to_vec().unwrap(), [4, 2].map(Goldilocks::new));
            assert!((total.value().unwrap() - 14.5).abs() < 1e-4);
        }
    }
}

#[test]
fn version_1_loads_and_runs_on_every_backend() {
    let from_json = serde_json::from_str(include_str!("fixtures/program1.json")).unwrap();
    check(&from_json);
    check(&postcard::from_bytes(include_bytes!("fixtures/program1.postcard")).unwrap());
    // What was loaded can be saved again, also with its keys sorted.
    check(&serde_json::from_value(serde_json::to_value(&from_json).unwrap()).unwrap());
}

#[test]
fn a_fault_names_the_line_that_was_saved() {
    let (program, line) = (Program::trace(|x: Acc<u8>| x.map(|x| 9 / x)).unwrap(), line!());
    let loaded: Program<Acc<u8>, Acc<u8>> =
        ciborium::from_reader(&crate::stored::to_cbor(&program)[..]).unwrap();
    let error = shared::cpu().backend.compile(&loaded).unwrap().call(&[1, 0]).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::DivideByZero);
    assert!(error.to_string().contains(&format!("{}:{line}", file!())), "{error}");
}

#[test]
fn vectors_of_arrays_keep_their_lengths() {
    type Sums = Program<Vec<Acc<u8>>, Vec<Scalar<u8>>>;
    let program = Sums::trace_with_lengths(&[2], |arrays| arrays.iter().map(Acc::sum).collect()).unwrap();
    let text = serde_json::to_string(&program).unwrap();
    let sums = Backend::interpreter().compile(&serde_json::from_str::<Sums>(&text).unwrap()).unwrap();
    assert_eq!(sums.call(vec![&[1, 2], &[3, 4]]).unwrap()[1].value().unwrap(), 7);
    assert_eq!(sums.call(vec![&[1]]).unwrap_err().kind(), ErrorKind::ShapeMismatch);
    let error = serde_json::from_str::<Program<[Acc<u8>; 2], Vec<Scalar<u8>>>>(&text).unwrap_err();
    assert!(error.to_string().contains("takes 1 `Vec`s of arrays, but 0"), "{error}");
}

#[test]
fn other_types_versions_and_damage_are_refused() {
    fn refused<A: accfuse::Arrays, R: accfuse::Arrays>(text: &str, phrase: &str) {
        let error = serde_json::from_str::<Program<A, R>>(text).unwrap_err();
        assert!(error.to_string().contains(phrase), "{error}");
    }
    let text =
        serde_json::to_string(&Program::trace(|x: Acc<BabyBear>| x.map(|x| x + 1).sum()).unwrap()).unwrap();
    refused::<Acc<u32>, Scalar<BabyBear>>(
        &text,
        "takes (field(2013265921) of rank 1), but (u32 of rank 1) was asked for",
    );
    refused::<Acc<BabyBear>, Acc<BabyBear>>(&text, "gives (field(2013265921) of rank 0), but");
    let refused = refused::<Acc<BabyBear>, Scalar<BabyBear>>;
    refused(&text.replace(r#""accfuse_program":1"#, r#""accfuse_program":2"#), "format version 2");
    refused(&text.replacen(r#""Add""#, r#""Mul""#, 1), "damaged");
}

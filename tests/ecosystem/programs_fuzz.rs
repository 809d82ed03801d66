//! Seeded damage to saved programs, as a disk would do it and as an editor who mends the checksum would.

use accfuse::{ErrorKind, Program, prelude::*};
use accfuse_compiler::saved::Saved;
use accfuse_tests::{scaled, setting};
use rand::rngs::SmallRng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use serde_json::Value;

use crate::fuzz::mutated;
use crate::programs::{Gives, Takes, sample};
use crate::support::rng;

type Sample = Program<Takes, Gives>;

#[test]
fn no_change_of_its_bytes_gives_another_program() {
    let (rng, original) = (&mut rng(), include_bytes!("fixtures/program1.postcard"));
    let contents =
        |bytes: &[u8]| postcard::to_stdvec(&postcard::from_bytes::<Saved>(bytes).unwrap()).unwrap();
    for _ in 0..scaled(1000, 200_000) {
        let bytes = mutated(original, &[0, 1, 2, 127, 128, 255], rng);
        assert!(postcard::from_bytes::<Sample>(&bytes).is_err() || contents(&bytes) == original);
    }
}

/// The pointer to each value within one.
fn places(value: &Value, path: String, found: &mut Vec<String>) {
    match value {
        Value::Array(items) => {
            items.iter().enumerate().for_each(|(k, item)| places(item, format!("{path}/{k}"), found))
        }
        Value::Object(fields) => {
            fields.iter().for_each(|(key, field)| places(field, format!("{path}/{key}"), found))
        }
        _ => {}
    }
    found.push(path);
}

/// Nudges a number, flips a flag, drops or repeats an item, or puts in a value from a like place.
fn edit(program: &mut Value, all: &[String], rng: &mut SmallRng) {
    let kind = |place: &str| place.replace(|letter: char| letter.is_ascii_digit(), "");
    let place = all.choose(rng).unwrap();
    let like = all
        .sample(rng, 50)
        .find(|other| kind(other) == kind(place))
        .and_then(|other| program.pointer(other))
        .cloned();
    let Some(value) = program.pointer_mut(place) else { return };
    match (value, like, rng.random_range(0..4)) {
        (value, Some(like), 0 | 1) => *value = like,
        (Value::Number(number), ..) => {
            *number = number
                .as_u64()
                .unwrap()
                .wrapping_add_signed(*[-2, -1, 1, 1, 2, 32, 1 << 31].choose(rng).unwrap())
                .into()
        }
        (Value::Bool(flag), ..) => *flag = !*flag,
        (Value::Array(items), _, 2) => _ = items.pop(),
        (Value::Array(items), ..) => items.extend(items.last().cloned()),
        _ => {}
    }
}

#[test]
fn what_loads_compiles_and_gives_what_the_interpreter_does() {
    let rng = &mut SmallRng::seed_from_u64(setting("ACCFUSE_RANDOM_SEED").unwrap_or(1));
    let builder = || Backend::builder().threads(1).memory_budget(1 << 20);
    let (backends, mut compared) = ([builder().interpreter(), builder().cpu().unwrap()], 0);
    for has_loops in [false, true] {
        let original =
            serde_json::to_value(Sample::trace(|takes| sample(takes, has_loops)).unwrap()).unwrap();
        let mut all = Vec::new();
        places(&original["contents"], "/contents".into(), &mut all);
        for case in 0..setting("ACCFUSE_RANDOM_CASES").unwrap_or(scaled(300, 20_000)) {
            let mut edited = original.clone();
            (0..rng.random_range(1..4)).for_each(|_| edit(&mut edited, &all, rng));
            let Some(mut saved) =
                serde_json::from_value::<Saved>(edited.clone()).ok().filter(|_| edited != original)
            else {
                continue;
            };
            saved.reseal();
            let Ok(program) = postcard::from_bytes::<Sample>(&postcard::to_stdvec(&saved).unwrap()) else {
                continue;
            };
            let [reference, compiled] = backends.each_ref().map(|backend| backend.compile(&program).unwrap());
            if has_loops {
                continue;
            }
            let run = |compiled: &Compiled<Takes, Gives>| {
                let (sorted, counts, spectrum, _) = compiled.call((&[3, 1, 8, 2], 2))?;
                Ok::<_, accfuse::Error>((sorted.to_vec()?, counts.to_vec()?, spectrum.to_vec()?))
            };
            // Fusion may skip a fault of an element that nothing reads, and needs less memory.
            match run(&reference) {
                Ok(expected) => {
                    compared += 1;
                    assert_eq!(run(&compiled).map_err(|error| error.to_string()), Ok(expected), "case {case}")
                }
                Err(error) if error.kind() == ErrorKind::OutOfMemory => {}
                Err(_) => assert!(
                    run(&compiled).err().is_none_or(|error| !error.to_string().contains("internal")),
                    "case {case}"
                ),
            }
        }
    }
    assert!(compared >= 5, "only {compared} programs had results to compare");
}

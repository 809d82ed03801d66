//! Programs, in the compiler's saved form. This adds their Rust types to it, and checks those.

use std::borrow::Cow;
use std::iter::repeat;
use std::panic::Location;

use accfuse_compiler::graph::{Graph, Signature};
use accfuse_compiler::ir::Type;
use accfuse_compiler::saved::{self, Saved};
use accfuse_compiler::{Error, ErrorKind, Result};
use accfuse_runtime::{Column, HostBuffer, on_large_stack};
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::acc::flatten::{Captured, Flattener};
use crate::acc::lazy::{Lazy, Operation};
use crate::backend::Kind;
use crate::backend::program::UntypedProgram;
use crate::{Arrays, Program};

/// The most items that all the `Vec`s among the parameters or the results may have together.
const MOST_ITEMS: usize = 1 << 20;
/// The most characters of a list of types that an error repeats.
const MOST_SHOWN: usize = 1000;

/// A struct of `accfuse_program`, which is the version and is 1, `checksum` and `contents`. It has the lines of
/// your code, and the arrays that the function captured.
///
/// ```
/// # use accfuse::{Program, prelude::*};
/// let text = serde_json::to_string(&Program::trace(|xs: Acc<i32>| xs.map(|x| x * x).sum())?)?;
///
/// let program: Program<Acc<i32>, Scalar<i32>> = serde_json::from_str(&text)?;
/// assert_eq!(Backend::auto()?.compile(&program)?.call(&[3, 4])?.value()?, 25);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
impl<A: Arrays, R: Arrays> Serialize for Program<A, R> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let UntypedProgram { graph, signature, captured, lengths } = &*self.traced;
        let saved = on_large_stack(|| {
            Saved::new(saved::Program {
                graph: Cow::Borrowed(graph),
                signature: Cow::Borrowed(signature),
                words: Cow::Borrowed(&captured.scalars),
                columns: captured
                    .columns
                    .iter()
                    .map(|column| column.bytes().map(Cow::Borrowed))
                    .collect::<Result<_>>()?,
                arrays: [kinds::<A>(&lengths[0]), kinds::<R>(&lengths[1])].map(|kinds| names(&kinds.0)),
                lengths: lengths.clone(),
            })
        });
        saved.map_err(ser::Error::custom)?.serialize(serializer)
    }
}

/// Other types or ranks, an unknown version, damage, and anything that no traced function could be are errors.
///
/// ```
/// # use accfuse::{Program, prelude::*};
/// let text = serde_json::to_string(&Program::trace(|xs: Acc<i32>| xs.sum())?)?;
/// let refusal = serde_json::from_str::<Program<Acc<f32>, Scalar<f32>>>(&text).unwrap_err();
/// assert!(refusal.to_string().contains("takes (i32 of rank 1), but (f32 of rank 1) was asked for"));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
impl<'de, A: Arrays, R: Arrays> Deserialize<'de> for Program<A, R> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let saved = Saved::deserialize(deserializer)?;
        on_large_stack(|| typed::<A, R>(saved.open()?))
            .map(|traced| Self::of(traced.into()))
            .map_err(de::Error::custom)
    }
}

fn refusal(message: String) -> Error {
    Error::new(ErrorKind::InvalidData, format!("the saved program {message}"))
}

fn typed<A: Arrays, R: Arrays>(program: saved::Program) -> Result<UntypedProgram> {
    let saved::Program { graph, signature, words, columns, arrays, lengths } = program;
    if lengths.iter().any(|lengths| lengths.iter().copied().fold(0, usize::saturating_add) > MOST_ITEMS) {
        return Err(refusal(format!("has `Vec`s of more than {MOST_ITEMS} arrays")));
    }
    let wanted = [kinds::<A>(&lengths[0]), kinds::<R>(&lengths[1])];
    for (k, verb) in ["takes", "gives"].into_iter().enumerate() {
        let ((kinds, vectors), stored) = (&wanted[k], &arrays[k]);
        if *vectors != lengths[k].len() {
            return Err(refusal(format!(
                "{verb} {} `Vec`s of arrays, but {vectors} were asked for",
                lengths[k].len()
            )));
        }
        if *stored != names(kinds) {
            let [stored, wanted] = [stored, &names(kinds)].map(|names| names.join(", "));
            return Err(refusal(format!("{verb} ({stored:.MOST_SHOWN$}), but ({wanted}) was asked for")));
        }
    }
    if !takes(&signature, &wanted[0].0, [words.len(), columns.len()])? || !gives(&graph, &wanted[1].0) {
        return Err(refusal("is not valid: its graph does not have the types that it names".into()));
    }
    let columns = columns.iter().map(|bytes| HostBuffer::copy_of(bytes).map(Column::on_host));
    let captured = Captured { scalars: words.into(), columns: columns.collect::<Result<_>>()? };
    Ok(UntypedProgram { graph: graph.into_owned(), signature: signature.into_owned(), captured, lengths })
}

/// The arrays of an `A` whose `Vec`s have these lengths, and how many `Vec`s it has.
fn kinds<A: Arrays>(lengths: &[usize]) -> (Vec<Kind>, usize) {
    let (mut kinds, mut vectors, any) =
        (Vec::new(), 0, Lazy::new("argument", Location::caller(), Operation::Zip, []));
    let mut note = |kind| {
        kinds.push(kind);
        any.clone()
    };
    A::build(&mut note, &mut lengths.iter().copied().chain(repeat(0)).inspect(|_| vectors += 1));
    (kinds, vectors)
}

/// Stored data depend on this text.
fn names(kinds: &[Kind]) -> Vec<String> {
    kinds.iter().map(|kind| format!("{} of rank {}", (kind.structure)(), kind.rank)).collect()
}

/// Whether the signature has these arrays, and after them this many captured words and columns.
fn takes(signature: &Signature, kinds: &[Kind], [words, columns]: [usize; 2]) -> Result<bool> {
    let mut flattener = Flattener::new(Location::caller(), 0);
    kinds.iter().for_each(|kind| _ = flattener.parameter(&kind.types, kind.rank));
    let (_, own, _) = flattener.finish(&[])?;
    let count = |signature: &Signature| signature.words()[signature.scalars.len()];
    Ok(signature.scalars.starts_with(&own.scalars)
        && signature.inputs.starts_with(&own.inputs)
        && (count(signature), signature.inputs.len()) == (count(&own) + words, own.inputs.len() + columns))
}

fn gives(graph: &Graph, kinds: &[Kind]) -> bool {
    graph.outputs.len() == kinds.len()
        && graph.outputs.iter().zip(kinds).all(|(view, kind)| {
            let types = view.shape.iter().chain(&view.columns).map(|&column| graph.ty(column));
            view.shape.len() == kind.rank
                && types.eq(vec![Type::U64; kind.rank].into_iter().chain(kind.types.clone()))
        })
}

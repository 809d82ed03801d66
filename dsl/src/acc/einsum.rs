//! Sums of products in Einstein's notation.

use std::sync::Arc;

use accfuse_compiler::kernel::MOST_AXES;

use super::lazy::Lazy;
use crate::sealed::Sealed;
use crate::{Acc, Dim, ErrorKind, Exp, Num, Scalar, fill};

/// The operands of an [`einsum`]: a reference to an [`Acc`] of any rank, or a tuple of them.
pub trait Factors<T>: Sealed<(Lazy, T)> {
    /// Appends each operand with its rank, widened to the type that it is summed in.
    #[doc(hidden)]
    #[track_caller]
    fn push_factors(self, factors: &mut Vec<(Arc<Lazy>, usize)>);
}

impl<T: Num, D: Dim> Sealed<(Lazy, T)> for &Acc<T, D> {}

impl<T: Num, D: Dim> Factors<T> for &Acc<T, D> {
    fn push_factors(self, factors: &mut Vec<(Arc<Lazy>, usize)>) {
        factors.push((self.widened().lazy, D::RANK));
    }
}

macro_rules! tuple {
    () => {};
    ($($A:ident $X:ident $k:tt)*) => {
        impl<T, $($A: Factors<T>),*> Sealed<(Lazy, T)> for ($($A,)*) {}

        impl<T, $($A: Factors<T>),*> Factors<T> for ($($A,)*) {
            fn push_factors(self, factors: &mut Vec<(Arc<Lazy>, usize)>) {
                $(self.$k.push_factors(factors);)*
            }
        }
    };
}
crate::for_each_tuple!(tuple);

/// A sum of products, in the notation of NumPy's `einsum`.
///
/// The specification has a letter for each axis of each operand, and after `->` the letters of the result.
/// The other letters are summed over. Without `->`, the result has the letters that occur once, in
/// alphabetical order.
///
/// The operands are multiplied in turn from the left, and a letter is summed as soon as no later operand has
/// it. So put first the two whose product is smallest. A specification that is malformed, or does not suit
/// the ranks, is `InvalidProgram`, and a letter with two extents is a `ShapeMismatch`. Both errors point at
/// the letter.
///
/// ```
/// use accfuse::{einsum, prelude::*};
/// let a = Array::from_shape_vec((2, 2), vec![1, 2, 3, 4])?.acc();
/// let gram: Acc<i32, Dim2> = einsum("ki,kj->ij", (&a, &a));
/// let trace: Scalar<i32> = einsum("ii", &a);
/// let (gram, trace) = Backend::auto()?.run((gram, trace))?;
/// assert_eq!((gram.to_vec()?, trace.value()?), (vec![10, 14, 14, 20], 5));
/// # Ok::<(), accfuse::Error>(())
/// ```
#[doc(alias = "tensordot")]
#[track_caller]
pub fn einsum<T: Num, D: Dim>(specification: &str, operands: impl Factors<T>) -> Acc<T, D> {
    let mut arrays = Vec::new();
    operands.push_factors(&mut arrays);
    let ranks = Vec::from_iter(arrays.iter().map(|array| array.1));
    let (operands, result) = match parse(specification, &ranks, D::RANK) {
        Ok(parsed) => parsed,
        Err((place, problem)) => {
            return fill((), ()).refused("einsum", pointing(specification, place, &problem));
        }
    };
    let (mut extents, mut factors) = (Vec::<(char, Scalar<usize>)>::new(), Vec::new());
    for ((lazy, _), letters) in arrays.into_iter().zip(operands) {
        let array = Acc::<T::Accumulator>::of(lazy);
        for (axis, &(place, letter)) in letters.iter().enumerate() {
            let own = array.extent(axis);
            let Some((_, known)) = extents.iter_mut().find(|known| known.0 == letter) else {
                extents.push((letter, own));
                continue;
            };
            let message = pointing(
                specification,
                place,
                &format!("`{letter}` has the extent {{}} here, but {{}} before"),
            );
            *known = known.require_that(ErrorKind::ShapeMismatch, &message, &own.eq(&*known), &[&own, known]);
        }
        factors.push(Factor { array, letters: letters.iter().map(|letter| letter.1).collect() });
    }
    while factors.len() > 2 {
        let later = factors.split_off(2);
        let is_needed = |letter: &char| {
            result.contains(letter) || later.iter().any(|factor| factor.letters.contains(letter))
        };
        let kept = Vec::from_iter(letters_of(&factors).into_iter().filter(is_needed));
        factors = [contract(&factors, kept, &extents)].into_iter().chain(later).collect();
    }
    Acc::<T::Accumulator, D>::of(contract(&factors, result, &extents).array.lazy).narrowed()
}

/// An array of any rank, with a letter for each axis.
struct Factor<T> {
    array: Acc<T>,
    letters: Vec<char>,
}

/// The distinct letters of some factors, in order.
fn letters_of<T>(factors: &[Factor<T>]) -> Vec<char> {
    let letters = factors.iter().flat_map(|factor| &factor.letters).copied();
    indexmap::IndexSet::<char>::from_iter(letters).into_iter().collect()
}

/// The product of some factors, summed over all letters but those that are kept.
#[track_caller]
fn contract<T: Num>(factors: &[Factor<T>], kept: Vec<char>, extents: &[(char, Scalar<usize>)]) -> Factor<T> {
    let axes = Vec::from_iter(
        kept.iter().copied().chain(letters_of(factors).into_iter().filter(|letter| !kept.contains(letter))),
    );
    let extent = |letter: &char| {
        extents.iter().find(|known| known.0 == *letter).expect("each letter has one").1.clone()
    };
    let mut array = Acc::<T>::from_coordinates("einsum", axes.iter().map(extent).collect(), |at| {
        let coordinate =
            |letter: &char| at[axes.iter().position(|axis| axis == letter).expect("each letter has one")];
        let element = |factor: &Factor<T>| {
            factor.array.at_coordinates(&Vec::from_iter(factor.letters.iter().map(coordinate)))
        };
        factors.iter().map(element).reduce(|product: Exp<T>, next| product * next).expect("there is a factor")
    });
    for _ in kept.len()..axes.len() {
        array = Acc::of(array.sum().lazy);
    }
    Factor { array, letters: kept }
}

/// Letters, each with its place among the characters of the specification.
type Letters = Vec<(usize, char)>;

/// The letters of each operand and those of the result, or else a place and what is wrong there.
fn parse(
    specification: &str,
    ranks: &[usize],
    rank: usize,
) -> Result<(Vec<Letters>, Vec<char>), (usize, String)> {
    let (mut groups, mut ends, mut has_result) = (vec![Letters::new()], Vec::new(), false);
    let mut characters = specification.chars().enumerate().filter(|(_, c)| !c.is_whitespace()).peekable();
    while let Some((place, character)) = characters.next() {
        match character {
            'a'..='z' | 'A'..='Z' => groups[ends.len()].push((place, character)),
            ',' | '-'
                if !has_result
                    && (character == ',' || characters.next_if(|next| next.1 == '>').is_some()) =>
            {
                has_result = character == '-';
                groups.push(Letters::new());
                ends.push(place);
            }
            '.' => return Err((place, "an ellipsis is not supported: give each axis a letter".into())),
            _ => return Err((place, format!("`{character}` has no place here"))),
        }
    }
    let end = specification.chars().count();
    ends.push(end);
    let result = groups.pop_if(|_| has_result);
    if groups.len() != ranks.len() {
        return Err((
            ends[groups.len().min(ranks.len()) - 1],
            format!("the number of operands is {} here, but {} in the call", groups.len(), ranks.len()),
        ));
    }
    let check_rank = |what: &str, letters: &Letters, rank: usize, end: usize| match letters.len() == rank {
        true => Ok(()),
        false => Err((
            letters.get(rank).map_or(end, |letter| letter.0),
            format!("{what} has rank {rank}, and {} letters", letters.len()),
        )),
    };
    for (k, (letters, &rank)) in groups.iter().zip(ranks).enumerate() {
        check_rank(&format!("operand {}", k + 1), letters, rank, ends[k])?;
    }
    let all = groups.concat();
    let count =
        |letters: &[(usize, char)], wanted: char| letters.iter().filter(|letter| letter.1 == wanted).count();
    let mut distinct = (0..all.len()).filter(|&k| count(&all[..k], all[k].1) == 0);
    if let Some(k) = distinct.nth(MOST_AXES) {
        return Err((all[k].0, format!("it has more than {MOST_AXES} distinct letters")));
    }
    let result = result.unwrap_or_else(|| {
        let mut once = Vec::from_iter(all.iter().copied().filter(|letter| count(&all, letter.1) == 1));
        once.sort_by_key(|letter| letter.1);
        once
    });
    for (k, &(place, letter)) in result.iter().enumerate() {
        match (count(&all, letter), count(&result[..k], letter)) {
            (0, _) => return Err((place, format!("`{letter}` is in the result, but in no operand"))),
            (_, 1..) => return Err((place, format!("`{letter}` is in the result twice"))),
            _ => {}
        }
    }
    check_rank("the result", &result, rank, end)?;
    Ok((groups, result.into_iter().map(|letter| letter.1).collect()))
}

/// A message with the specification under it, and a mark under one of its characters.
fn pointing(specification: &str, place: usize, problem: &str) -> String {
    format!(
        "in this `einsum`, {problem}\n    {}\n    {}^",
        specification.replace(char::is_whitespace, " "),
        " ".repeat(place)
    )
}

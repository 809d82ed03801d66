//! Puts the passes of an FFT together as routines. A runtime asks with a [`Request`], which is also its cache
//! key, and runs the steps of the [`Recipe`] that it gets.

use std::fmt;

use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use super::chain::Chain;
use super::chirp::{Chirp, WORK_BYTES, padded_len};
use super::layout::{Layout, is_smooth};
use super::real::{Real, complex_len};
use super::roots::{Roots, Table};
use super::{Transform, thread, workgroup};
use crate::arithmetic::complex::Complex;
use crate::ir::Type;
use crate::kernel::Variant;
use crate::schedule::routine::Routine;
use crate::target::Target;
use crate::{Error, ErrorKind, Result};

/// From this many rows on, a CPU's threads take whole ones.
const BATCH_ROWS: u64 = 32;
/// This many bytes keep every invocation of a GPU busy. With fewer, its time is that of one of them.
const BUSY_BYTES: u64 = 4 << 20;
/// The bytes of a batch between passes. On a CPU they stay in the last-level cache, and on a GPU they hide
/// the cost of starting a pass.
const BATCH_BYTES: [u64; 2] = [4 << 20, 256 << 20];
/// The shortest row for which a CPU chains two FFTs. A shorter one takes a single pass with lanes across the
/// batch, while a chain needs two.
const CHAINED_LEN: u64 = 256;
/// The fewest columns of a matrix that go side by side. Fewer would fill too little of a vector.
const LEAST_SIDE_BY_SIDE: u64 = 3;
/// A tile takes this much of each row of a matrix.
const SIDE_BY_SIDE_BYTES: u64 = 256;
/// The longest row. Its tables are made on the host.
const MOST_LEN: u64 = 1 << 32;

/// All that the code of a transform depends on.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Request {
    /// One transform, or two in one domain that [may be chained](Self::may_chain).
    pub transforms: SmallVec<[Transform; 2]>,
    /// The length of the FFTs. It is not one at which they are [the identity](Transform::is_identity).
    pub len: u64,
    /// See [`Request::is_batch`].
    pub is_batch: bool,
    /// See [`Request::side_by_side`].
    pub side_by_side: Option<u64>,
    /// The kernel that computes the elements, and then one for each transform, which has the results
    /// of that for its first input. They have no faults and no folds.
    pub kernels: SmallVec<[Variant; 3]>,
}

impl Request {
    /// Whether so many rows of `len` elements are work enough for all of the machine.
    pub fn is_batch(rows: u64, len: u64, ty: Type, target: &Target) -> bool {
        match target.gpu() {
            // The radices follow from this, and how floats round must not depend on the batch.
            Some(_) => ty.part().is_float() || (rows * len).saturating_mul(ty.bytes().into()) >= BUSY_BYTES,
            None => rows >= BATCH_ROWS,
        }
    }

    /// How many of so many columns go through all the passes side by side, unless each goes alone as a row does.
    pub fn side_by_side(transform: &Transform, columns: u64, ty: Type) -> Option<u64> {
        let most = (SIDE_BY_SIDE_BYTES / u64::from(ty.bytes())).next_power_of_two().max(8);
        (transform.is_down_columns && columns >= LEAST_SIDE_BY_SIDE)
            .then(|| columns.min(most).next_power_of_two())
    }

    /// Whether the results of a transform can go on to another without being stored.
    pub fn may_chain([first, second]: [&Transform; 2], len: u64, target: &Target) -> bool {
        let is_in_order = !first.is_reversed[1] && !second.is_reversed[0];
        let least_len = if target.gpu().is_some() { 2 } else { CHAINED_LEN };
        let is_plain = !first.is_real() && !first.is_down_columns && !second.is_down_columns;
        first.domain == second.domain && is_plain && is_in_order && is_smooth(len) && len >= least_len
    }

    /// The type that it computes in.
    fn ty(&self) -> Type {
        self.transforms[0].number_type(self.kernels[1].kernel.inputs[0])
    }

    /// The length of a row of results.
    pub fn result_len(&self) -> u64 {
        self.transforms[0].row_lens(self.len)[1]
    }

    /// The length of its transforms, once real rows have become complex ones.
    pub(super) fn complex_len(&self) -> u64 {
        if self.transforms[0].is_real() { complex_len(self.len) } else { self.len }
    }

    /// The length that the passes transform for rows of `len` elements, unless that is too long.
    #[inline]
    pub fn inner_len(len: u64, ty: Type, target: &Target) -> Result<u64> {
        let bytes = u64::from(ty.bytes());
        // A GPU counts the words of a row in 32 bits, and unpacked they are at most three times as many.
        let most = if target.gpu().is_some() { (1 << 32) / bytes } else { MOST_LEN };
        let inner_len = if len > most || is_smooth(len) { len } else { padded_len(len) };
        if inner_len > most {
            let message = format!("a row of {len} elements is too long for this backend to transform");
            return Err(Error::new(ErrorKind::Unsupported, message));
        }
        Ok(inner_len)
    }

    /// About the most memory that making the table of a long row takes on the host.
    pub fn table_work_bytes(&self, target: &Target) -> Result<u64> {
        let bytes = if is_smooth(self.len) { self.ty().bytes().into() } else { WORK_BYTES };
        Ok(Self::inner_len(self.len, self.ty(), target)? * bytes)
    }
}

/// How to run a transform: the steps in order, for each batch of rows in turn.
///
/// The inputs of every step are the table, what the step before wrote, and those of each kernel
/// that are no transform's results. The arguments are [`Recipe::OWN_ARGUMENTS`], then each kernel's.
#[derive(Serialize, Deserialize)]
pub struct Recipe<R = Routine> {
    /// The type of what lies between steps.
    pub between: Type,
    /// The most rows in a batch.
    pub batch_rows: u64,
    /// The last one writes the outputs of the last kernel.
    pub steps: Vec<Step<R>>,
    layout: Layout,
}

impl<R> fmt::Display for Recipe<R> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} lanes, with the radices {:?}", self.layout.lanes[0], self.layout.passes)
    }
}

/// One routine of a [`Recipe`].
#[derive(Serialize, Deserialize)]
pub struct Step<R> {
    /// The routine, or its code.
    pub routine: R,
    /// The number of units for each group of rows.
    pub(super) units: u64,
    /// The rows in such a group.
    pub(super) rows: u64,
    /// The elements that it writes for each row, unless it is the last.
    pub(super) row_len: u64,
    /// It writes those of so many rows together.
    pub(super) interleaved: u64,
}

impl<R> Step<R> {
    /// The elements that it writes for so many rows, unless it is the last.
    pub fn written(&self, count: u64) -> u64 {
        count.next_multiple_of(self.interleaved) * self.row_len
    }

    /// Its first arguments, for the `count` rows from `first` on.
    pub fn own_arguments(&self, first: u64, count: u64) -> [u64; Recipe::OWN_ARGUMENTS] {
        [count.div_ceil(self.rows) * self.units, first, count]
    }
}

impl Recipe {
    /// The number of units, the first row, and the number of rows.
    pub const OWN_ARGUMENTS: usize = 3;
    pub(super) const FIRST_ROW: usize = 1;
    pub(super) const ROWS: usize = 2;
    /// The input that holds what the step before wrote.
    pub(super) const CARRIED: u32 = 1;
    /// The inputs before those of the kernels.
    pub const OWN_INPUTS: usize = 2;

    /// The recipe of a request, and the bytes of its table.
    pub fn new(request: &Request, target: &Target) -> Result<(Self, Vec<u8>)> {
        let (first @ Transform { domain, is_inverse, .. }, len) =
            (&request.transforms[0], request.complex_len());
        let (ty, is_direct, inner_len) =
            (request.ty(), is_smooth(len), Request::inner_len(len, request.ty(), target)?);
        let directions: Vec<bool> = match is_direct {
            true => request.transforms.iter().map(|transform| transform.is_inverse).collect(),
            false => vec![false, true],
        };
        let roots: Vec<Roots> = directions
            .iter()
            .map(|&is_inverse| Roots::new(domain, ty, inner_len, is_inverse, target))
            .collect();
        let layout = Layout::new(inner_len, roots.len(), roots[0].arithmetic(), request, target);
        let mut table = Table::new(&roots[0], target);
        let complex = || Complex::new(ty.part(), target);
        let chirp = (!is_direct).then(|| Chirp::new(len, *is_inverse, &complex(), &mut table));
        let real = first.is_real().then(|| Real::new(request.len, *is_inverse, complex(), &mut table));
        let chain = Chain { request, target, roots: &roots, layout: &layout, chirp, real };
        let (between, steps) = match target.gpu() {
            Some(_) => workgroup::steps(&chain, &mut table),
            None => thread::steps(&chain, &mut table),
        };
        let batch_bytes = target.gpu().map_or(BATCH_BYTES[0].min(16 * target.cache_bytes), |gpu| {
            BATCH_BYTES[1].min(gpu.binding_bytes / 2)
        });
        let row_bytes = steps[0].row_len * u64::from(between.bytes());
        let batch_rows = if steps.len() == 1 {
            1 << 30
        } else {
            (batch_bytes / row_bytes).max(1).next_multiple_of(steps[0].interleaved)
        };
        Ok((Self { between, batch_rows, steps, layout }, table.bytes))
    }

    /// The same, with each routine compiled.
    pub fn compile<R>(self, compile: impl Fn(Routine) -> Result<R>) -> Result<Recipe<R>> {
        let step = |Step { routine, units, rows, row_len, interleaved }| {
            Ok(Step { routine: compile(routine)?, units, rows, row_len, interleaved })
        };
        Ok(Recipe {
            layout: self.layout,
            between: self.between,
            batch_rows: self.batch_rows,
            steps: self.steps.into_iter().map(step).collect::<Result<_>>()?,
        })
    }
}

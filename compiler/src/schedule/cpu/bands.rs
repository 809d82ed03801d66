//! Cuts some [`Phases`] into *bands* of rows, each of which a thread takes through all the phases while
//! it is in the cache.
//!
//! A band is a range of each kernel's units. So the code is that of the kernels when they run apart, with
//! whichever nests suit them, and so are the results.

use std::ops::Range;

use num_integer::gcd;
use smallvec::SmallVec;

use super::units::{Side, Units};
use crate::analysis::{PhaseLaunch, Rows};
use crate::ir::Op;
use crate::kernel::Phases;
use crate::target::Target;

/// A band takes one part in so many of a core's cache if it can, and at most so many times the whole cache.
const SHARE_OF_CACHE: u64 = 16;
const MOST_CACHES: u64 = 4;
/// With fewer bands, threads would wait for each other at the end.
const BANDS_PER_THREAD: u64 = 8;

/// The bands of a launch.
pub struct Bands {
    /// How many there are.
    pub count: u64,
    /// The rows in each but the last.
    pub rows: u64,
    /// The units of each phase in a band, and in all.
    units: SmallVec<[[u64; 2]; 4]>,
}

impl Bands {
    /// The bands for phases with these units, unless their rows are too long or too few.
    pub fn of(
        phases: &Phases,
        rows: &Rows,
        launches: &[(&PhaseLaunch, &Units)],
        threads: u64,
        target: &Target,
    ) -> Option<Self> {
        let grains: Vec<_> =
            launches.iter().map(|(launch, units)| grain(launch, units, rows.count)).collect::<Option<_>>()?;
        let least = grains
            .iter()
            .try_fold(1, |least: u64, grain| least.checked_mul(grain.0 / gcd(least, grain.0)))?;
        let row_bytes: u64 =
            rows.lens.iter().map(|(&link, len)| len * u64::from(phases.ty(link).bytes())).sum();
        let bytes =
            least.checked_mul(row_bytes).filter(|&bytes| bytes <= MOST_CACHES * target.cache_bytes)?;
        // A phase may compute far more positions than it stores bytes. Such a band has enough work with fewer
        // rows.
        let positions = launches.iter().map(|(launch, _)| launch.size() / rows.count * least).max()?;
        let band = least << (target.cache_bytes / SHARE_OF_CACHE / bytes.max(positions)).max(1).ilog2();
        let count = rows.count.div_ceil(band);
        let units = launches
            .iter()
            .zip(grains)
            .map(|((launch, all), (rows, units))| [band / rows * units, all.count(launch.arguments).0]);
        (count >= BANDS_PER_THREAD * threads).then(|| Self { count, rows: band, units: units.collect() })
    }

    /// The units of a phase in a band.
    #[inline]
    pub fn units(&self, phase: usize, band: u64) -> Range<u64> {
        let [each, all] = self.units[phase];
        band * each..all.min((band + 1) * each)
    }
}

/// The smallest number of rows that always makes a whole number of a kernel's units, and that number of
/// units. `rows` is the count in the whole launch.
fn grain(launch: &PhaseLaunch, units: &Units, mut rows: u64) -> Option<(u64, u64)> {
    let (mut left, sides) = match units {
        Units::Positions => return Some((1, launch.size() / rows)),
        Units::Tiles(sides, _) => (units.count(launch.arguments).0, sides),
        Units::Scatter(_) | Units::Serial => return None,
    };
    // A range of units is a range of rows only while the dimensions of the units are in the order of the
    // axes.
    let axes = launch.kernel.axes.of(Op::Position).into_iter().filter(|&axis| launch.extent(axis) > 1);
    let sides = sides.iter().filter(|side| launch.arguments[side.extent] > side.tile);
    for (k, (axis, &Side { axis: own, tile, .. })) in axes.zip(sides).enumerate() {
        let extent = launch.extent(axis);
        let divides = rows.is_multiple_of(extent) || extent.is_multiple_of(rows);
        // Past the first dimension, the last tile of a line might end anywhere.
        if own != Some(axis) || rows == 1 || !divides || k > 0 && tile > 1 {
            break;
        }
        left /= extent.div_ceil(tile);
        if tile > 1 || extent > rows {
            let per_row = (extent / rows).max(1);
            let coordinates = tile / gcd(tile, per_row) * per_row;
            return Some((coordinates / per_row * (rows / extent).max(1), coordinates / tile * left));
        }
        rows /= extent;
    }
    Some((rows, left))
}

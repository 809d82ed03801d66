//! How the loads of a kernel move through memory along each of its axes.
//!
//! This is what a schedule is chosen by. It describes the usual case, and no result depends on it:
//! a clamp or a remainder is taken to pass its index through, and marks the access as piecewise.

use cranelift_entity::SecondaryMap;
use smallvec::{SmallVec, smallvec};

use crate::ir::{Func, Op, Type, Value};
use crate::kernel::{Axes, AxisSet};

/// The least divisor whose quotient stays the same for long enough to be taken for a constant.
pub const LEAST_PERIOD: u64 = 32;

/// How far an index moves when one coordinate grows by one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stride {
    /// By this many elements.
    Exact(i64),
    /// By an amount that only a launch knows, and that is taken to be large.
    Large,
    /// Anywhere.
    Irregular,
}

/// How one value depends on the coordinates.
#[derive(Debug, Clone, Default)]
pub struct Affine {
    /// Its stride along each axis.
    pub strides: SmallVec<[Stride; 4]>,
    /// The axes that it depends on in any way.
    pub axes: AxisSet,
    /// The axes along which its stride holds only between edges.
    pub piecewise: AxisSet,
}

/// A load or a store of a kernel.
#[derive(Debug, Clone)]
pub struct Stream {
    /// The type of the elements.
    pub ty: Type,
    /// Their index.
    pub index: Affine,
}

/// The [`Affine`] of each value of an element.
pub struct Strides<'f> {
    func: &'f Func,
    values: SecondaryMap<Value, Affine>,
}

/// A shift or a mask that either keeps or drops all the low bits of an index. The result is then affine
/// within each aligned period, as `i ^ 1024` is.
#[derive(Clone, Copy)]
pub struct Bits {
    /// A power of two. If the operand is no constant, the period is its lowest set bit.
    pub period: Option<u64>,
    /// Whether the result moves with the index. If not, it stays the same.
    pub keeps_low: bool,
}

impl Bits {
    /// Describes an operation on an index and this operand, unless it is of another kind or its period is
    /// short.
    pub fn of(op: Op, operand: Option<u64>) -> Option<Self> {
        let (low_bits, keeps_low) = match (op, operand) {
            (Op::Or | Op::Xor, None) => return Some(Self { period: None, keeps_low: true }),
            (Op::Or | Op::Xor, Some(mask)) => (mask.trailing_zeros(), true),
            (Op::And, Some(mask)) if mask & 1 == 1 => (mask.trailing_ones(), true),
            (Op::And, Some(mask)) => (mask.trailing_zeros(), false),
            (Op::Shr, Some(amount @ ..64)) => (amount as u32, false),
            _ => return None,
        };
        let period = 1u64.checked_shl(low_bits).filter(|&period| period >= LEAST_PERIOD)?;
        Some(Self { period: Some(period), keeps_low })
    }
}

const ZERO: Stride = Stride::Exact(0);

impl Stride {
    /// Whether neighbours along the axis are neighbours in memory, in either order.
    pub fn is_unit(self) -> bool {
        matches!(self, Stride::Exact(1 | -1))
    }

    fn plus(self, other: Self) -> Self {
        match (self, other) {
            (Stride::Irregular, _) | (_, Stride::Irregular) => Stride::Irregular,
            (Stride::Exact(a), Stride::Exact(b)) => a.checked_add(b).map_or(Stride::Large, Stride::Exact),
            _ => Stride::Large,
        }
    }

    /// The stride of a product with a factor that is the same along the axis, and may be a known constant.
    fn times(self, factor: Option<u64>) -> Self {
        match (self, factor) {
            (ZERO | Stride::Irregular, _) => self,
            (Stride::Exact(a), Some(b)) => a.checked_mul(b as i64).map_or(Stride::Large, Stride::Exact),
            _ => Stride::Large,
        }
    }

    /// The stride of a choice between two indices. The one that moves is taken to be the usual one.
    fn or(self, other: Self) -> Self {
        match (self, other) {
            (ZERO, either) | (either, ZERO) => either,
            _ if self == other => self,
            // A mirrored edge runs backwards.
            (Stride::Exact(a), Stride::Exact(b)) if a.checked_neg() == Some(b) => Stride::Exact(a.max(b)),
            _ => Stride::Irregular,
        }
    }
}

impl Affine {
    /// Describes the row-major index that `op` gives. An extent is `None` unless it is a constant.
    pub fn of_index(op: Op, axes: &Axes, extents: &[Option<u64>]) -> Self {
        let (mut strides, mut stride) = (smallvec![ZERO; axes.rank()], Stride::Exact(1));
        for &axis in axes.of(op).iter().rev() {
            strides[axis] = stride;
            stride = stride.times(extents[axis]);
        }
        // A loop along several inner axes at once finds each coordinate by division.
        let is_divided = matches!(op, Op::Coord(axis) if usize::from(axis) >= axes.parallel);
        let piecewise = axes.inner().filter(|_| is_divided).collect();
        Self { strides, axes: axes.of(op).into_iter().collect(), piecewise }
    }
}

impl<'f> Strides<'f> {
    /// Analyses the element of a kernel with these axes.
    pub fn of(func: &'f Func, axes: &Axes, extents: &[Option<u64>]) -> Self {
        let (mut values, selects) = (SecondaryMap::<Value, Affine>::new(), func.branches_as_selects());
        for (value, inst) in &func.insts {
            let (op, args) =
                selects[value].as_ref().map_or((inst.op, &inst.args[..]), |select| (Op::Select, select));
            values[value] = match op {
                Op::Param => Affine {
                    strides: smallvec![Stride::Irregular; axes.rank()],
                    axes: (0..axes.rank()).collect(),
                    piecewise: AxisSet::default(),
                },
                // A loop mostly counts over the same range for each element.
                _ if op == Op::Counter || args.is_empty() => Affine::of_index(op, axes, extents),
                _ => derived(func, op, args, &values),
            };
        }
        Self { func, values }
    }

    /// Its loads.
    pub fn loads(&self) -> impl Iterator<Item = Stream> {
        let loads = self.func.insts.values().filter(|inst| matches!(inst.op, Op::Load(_)));
        loads.map(|load| Stream { ty: load.ty, index: self[load.args[0]].clone() })
    }
}

impl std::ops::Index<Value> for Strides<'_> {
    type Output = Affine;

    fn index(&self, value: Value) -> &Affine {
        &self.values[value]
    }
}

/// The [`Affine`] of an operation's result, from those of its operands.
fn derived(func: &Func, op: Op, args: &[Value], values: &SecondaryMap<Value, Affine>) -> Affine {
    let union = |part: fn(&Affine) -> AxisSet| {
        args.iter().fold(AxisSet::default(), |all, &arg| all | part(&values[arg]))
    };
    let (axes, constant) = (union(|arg| arg.axes), |k: usize| func.constant(args[k]));
    let along = |axis: usize| {
        let (stride, moves) =
            (|k: usize| values[args[k]].strides[axis], |k: usize| values[args[k]].axes.has(axis));
        let is_regular = (0..args.len()).all(|k| stride(k) != Stride::Irregular);
        let has_long_period = || !moves(1) && constant(1).is_none_or(|period| period >= LEAST_PERIOD);
        match op {
            _ if !axes.has(axis) => ZERO,
            Op::AtMost(_) | Op::InBounds(_) | Op::NonZero(_) | Op::After => stride(0),
            Op::Cast if func.ty(args[0]).is_int() => stride(0),
            Op::Add => stride(0).plus(stride(1)),
            Op::Sub => stride(0).plus(stride(1).times(Some(u64::MAX))),
            Op::Neg | Op::Not => stride(0).times(Some(u64::MAX)),
            Op::Mul if !moves(1) => stride(0).times(constant(1)),
            Op::Mul if !moves(0) => stride(1).times(constant(0)),
            Op::Shl if !moves(1) => stride(0).times(constant(1).and_then(|by| 1u64.checked_shl(by as u32))),
            Op::Min | Op::Max => stride(0).or(stride(1)),
            Op::Select if is_regular => stride(1).or(stride(2)),
            Op::Lt | Op::Le | Op::Eq if is_regular => ZERO,
            Op::And | Op::Or if is_regular && func.ty(args[0]) == Type::Bool => ZERO,
            Op::Rem if has_long_period() => stride(0),
            Op::Div if has_long_period() && stride(0).is_unit() => ZERO,
            Op::Shr | Op::And | Op::Or | Op::Xor if !moves(1) && stride(0).is_unit() => {
                let bits = Bits::of(op, constant(1));
                bits.map_or(Stride::Irregular, |bits| if bits.keeps_low { stride(0) } else { ZERO })
            }
            _ => Stride::Irregular,
        }
    };
    let edges = match op {
        Op::Min | Op::Max | Op::Rem | Op::Div | Op::Lt | Op::Le | Op::Eq | Op::InBounds(_) => axes,
        Op::Shr | Op::And | Op::Or | Op::Xor if func.ty(args[0]) != Type::Bool => axes,
        _ => union(|arg| arg.piecewise),
    };
    Affine { strides: (0..values[args[0]].strides.len()).map(along).collect(), axes, piecewise: edges }
}

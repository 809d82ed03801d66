//! Counts the sectors of device memory that neighbouring invocations touch, and the loads of a product.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use accfuse_compiler::analysis::Indices;
use accfuse_compiler::build::{Builder, Val};
use accfuse_compiler::gpu_kernel;
use accfuse_compiler::ir::{Access, Memory, Op, Stage, Type};
use accfuse_compiler::kernel::{Assumptions, Axes, Fold, Kernel, Variant};
use accfuse_compiler::schedule::gpu::{Launch, Schedule};
use accfuse_compiler::status::Reporting;

use crate::invocation::{addresses, target};

const SECTOR_BYTES: u64 = 32;
const WARP: u64 = 32;

/// What the first workgroup of a launch does to the columns.
struct Traffic {
    /// The sectors that its warps touch, divided by the fewest that would hold those bytes.
    sectors: f64,
    loads: usize,
    /// The workgroups of the whole launch.
    groups: u64,
}

type Factors = for<'b> fn(&[Val<'b>], &[Val<'b>]) -> Vec<Val<'b>>;

/// That of a sum of `f32`s over the last of these axes. `indices` gives the index of each factor
/// from the coordinates and the extents.
fn traffic(extents: &[u64], indices: Factors) -> Traffic {
    let (b, rank) = (Builder::new(Stage::Fused), extents.len());
    let of_each = |op: fn(usize) -> Op| Vec::from_iter((0..rank).map(|axis| b.op(op(axis), Type::U64, &[])));
    let indices =
        indices(&of_each(|axis| Op::Coord(axis as u8)), &of_each(|axis| Kernel::argument(2 + axis)));
    let load = |(input, &index)| b.load(Access::of(Memory::Input(input), Type::F32), Type::F32, index);
    let kernel = Kernel {
        inputs: vec![Type::F32; indices.len()],
        axes: Axes { extents: (2..2 + rank).collect(), parallel: rank - 1, minor: 0 },
        element: b.finish(&[(0..).zip(&indices).map(load).reduce(|x, y| x * y).unwrap()]),
        stored: 0,
        folds: vec![Fold::sum(Type::F32)],
        argument_count: 2 + rank,
        extents: (0..2 + rank).collect(),
        ..Kernel::copy(Type::F32)
    };
    let arguments = [&[extents[rank - 1], extents[..rank - 1].iter().product()], extents].concat();
    let (lens, indices) = (vec![1 << 22; kernel.inputs.len() + 1], Indices::of(&kernel));
    let variant = Variant {
        kernel: Arc::new(kernel),
        assumptions: Assumptions::new(true, Default::default()),
        reporting: Reporting::Fast,
    };
    let (schedule, launch) = (
        Schedule::new(&variant, &target()),
        Launch { indices: &indices, arguments: &arguments, lens: &lens, most_groups: 65_535 },
    );
    let dispatches = schedule.dispatches(&launch, 0..schedule.workload(&launch).units).unwrap();
    let (func, mut warps, mut loads) =
        (gpu_kernel(&schedule, &dispatches[0].layout).unwrap().0, HashMap::<_, BTreeSet<u64>>::new(), 0);
    for id in 0..schedule.workgroup_size().into() {
        for (value, addresses) in addresses(&func, &dispatches[0].arguments, [0, id]) {
            if let memory @ (Memory::Input(_) | Memory::Output(_)) = func[value].op.access().unwrap().memory {
                loads += if matches!(memory, Memory::Input(_)) { addresses.len() } else { 0 };
                addresses.into_iter().enumerate().for_each(|(time, address)| {
                    _ = warps.entry((id / WARP, value, time)).or_default().insert(address)
                });
            }
        }
    }
    let touched: usize = warps
        .values()
        .map(|warp| BTreeSet::from_iter(warp.iter().map(|address| address / SECTOR_BYTES)).len())
        .sum();
    let least: u64 = warps.values().map(|warp| (4 * warp.len() as u64).div_ceil(SECTOR_BYTES)).sum();
    let groups =
        dispatches.iter().map(|dispatch| dispatch.groups.map(u64::from).iter().product::<u64>()).sum();
    Traffic { sectors: touched as f64 / least as f64, loads, groups }
}

#[test]
fn sums_of_columns_are_coalesced() {
    for extents in [[2048, 2048], [40, 1 << 16]] {
        let Traffic { sectors, .. } = traffic(&extents, |at, extents| vec![at[1] * extents[0] + at[0]]);
        assert!(sectors <= 1.25, "{extents:?}: {sectors}");
    }
    let middle =
        traffic(&[8, 256, 512], |at, extents| vec![(at[0] * extents[2] + at[2]) * extents[1] + at[1]]);
    assert!(middle.sectors <= 1.25, "{}", middle.sectors);
}

#[test]
fn products_are_tiled_in_every_layout() {
    let layouts: [Factors; 4] = [
        |at, n| vec![at[0] * n[2] + at[2], at[2] * n[1] + at[1]],
        |at, n| vec![at[2] * n[0] + at[0], at[2] * n[1] + at[1]],
        |at, n| vec![at[0] * n[2] + at[2], at[1] * n[2] + at[2]],
        |at, n| vec![at[2] * n[0] + at[0], at[1] * n[2] + at[2]],
    ];
    for (k, layout) in layouts.into_iter().enumerate() {
        let Traffic { sectors, loads, groups } = traffic(&[256, 128, 32], layout);
        assert!(sectors <= 1.25, "layout {k}: {sectors}");
        assert_eq!(32 * loads as u64 * groups, 256 * 128 * 32, "layout {k}");
    }
}

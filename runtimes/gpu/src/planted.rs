//! A shader with a race, which shows that `.ci/platforms validation` would find one.

use accfuse_compiler::build::Builder;
use accfuse_compiler::ir::{Access, Memory, Op, Stage, Type};
use smallvec::{SmallVec, smallvec};

use crate::context::Context;
use crate::limits::Limits;
use crate::pipeline::Pipeline;
use crate::queue::Command;
use crate::{Options, adapter};

const INVOCATIONS: u32 = 64;

/// Each invocation loads what another stores, with no barrier between.
#[test]
#[ignore = "only the validation layers can see what it does"]
fn a_race_in_workgroup_memory() {
    let b = Builder::new(Stage::Total);
    let (shared, id) = (b.scratch(Memory::Shared, Type::U32, INVOCATIONS), b.op(Op::LocalId, Type::U32, &[]));
    b.store(shared, id, id);
    b.store(Access::of(Memory::Output(0), Type::U32), id, b.load(shared, Type::U32, id ^ 33));

    let (device, queue) = adapter::open(&adapter::choose(None).unwrap()).unwrap();
    let limits = Limits::of(&device, &Options::default()).unwrap();
    let context = Context::new(device, queue, limits, None).unwrap();
    let pipeline = Pipeline::new(&context, &b.finish(&[]), context.limits.interface(INVOCATIONS, 0)).unwrap();
    let output = context.storage(4 * u64::from(INVOCATIONS)).unwrap();
    let group = context.bind_group(&pipeline.group_layout, smallvec![output.whole()]).unwrap();
    let dispatch =
        Command::Dispatch { pipeline: pipeline.compute, group, immediates: SmallVec::new(), groups: [1, 1] };
    context
        .record(|recorder| {
            recorder.push(dispatch);
            Ok(())
        })
        .unwrap();
    context.finish().unwrap();
}

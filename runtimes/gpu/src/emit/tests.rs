//! What no kernel on one device shows: naga's verdict on extreme shapes and on the least capabilities.

use accfuse_compiler::build::{Builder, Val};
use accfuse_compiler::ir::{Access, Func, LoopKind, MAX_NESTING, Memory, Op, Stage, Type};
use naga::valid::{Capabilities, ValidationFlags, Validator};

use super::{Interface, module};

const INTERFACE: Interface = Interface {
    workgroup_size: 64,
    argument_words: 3,
    has_immediates: false,
    has_word_pairs: true,
    needs_detours: false,
};

/// The function that stores `element(b, index)` at each invocation's index.
fn kernel(element: impl for<'b> Fn(&'b Builder, Val<'b>) -> Val<'b>) -> Func {
    let b = Builder::new(Stage::Total);
    let index = b.op(Op::GroupId, Type::U32, &[]) * 64 + b.op(Op::LocalId, Type::U32, &[]);
    let value = element(&b, index);
    b.store(Access::of(Memory::Output(0), value.ty()), index, value);
    b.finish(&[])
}

/// The WGSL of `func`, which must be valid with no more than these capabilities.
fn text(func: &Func, capabilities: Capabilities) -> String {
    let module = module(func, &INTERFACE).unwrap().module;
    let info = Validator::new(ValidationFlags::all(), capabilities).validate(&module).unwrap();
    naga::back::wgsl::write_string(&module, &info, naga::back::wgsl::WriterFlags::empty()).unwrap()
}

#[test]
fn only_what_is_touched_is_bound() {
    let func = kernel(|b, index| {
        let load = |input| b.load(Access::of(Memory::Input(input), Type::U32), Type::U32, index);
        let shared = b.scratch(Memory::Shared, Type::U32, 64);
        b.store(shared, index & 63, load(7) + load(2));
        b.op(Op::Barrier, Type::U32, &[]);
        b.op(Op::AtomicMin(Access::of(Memory::Status, Type::U32)), Type::U32, &[index.like(0), index]);
        b.load(shared, Type::U32, !index & 63) + b.op(Op::Argument(2), Type::U32, &[])
    });
    let expected = [Memory::Input(2), Memory::Input(7), Memory::Output(0), Memory::Status];
    assert_eq!(module(&func, &INTERFACE).unwrap().bindings, expected);
    let text = text(&func, Capabilities::empty());
    assert!(text.contains("@binding(4)\nvar<uniform> arguments"), "{text}");
    assert!(text.contains("status: array<atomic<u32>>"), "{text}");
}

#[test]
fn an_element_is_loaded_in_as_few_accesses_as_its_alignment_allows() {
    for (ty, stride, cell) in [
        (Type::U64, 8, "u64"),
        (Type::U64, 12, "u32"),
        (Type::U32, 8, "vec2<u32>"),
        (Type::U32, 32, "vec4<u32>"),
    ] {
        let func = kernel(|b, index| {
            b.load(Access { memory: Memory::Input(0), stride, offset: 0, is_pinned: false }, ty, index)
        });
        let text = text(&func, Capabilities::SHADER_INT64);
        assert!(text.contains(&format!(": array<{cell}>;\n@group(0) @binding(1)")), "{text}");
    }
}

#[test]
fn an_f64_needs_no_64_bit_integers() {
    let func = kernel(|b, _| {
        let x = b.op(Op::Argument(0), Type::F64, &[]) + f64::INFINITY;
        let [low, high] = [0, 1].map(|k| b.op(Op::FloatWord(k), Type::U32, &[x]));
        b.op(Op::FloatFromWords, Type::F64, &[high, low])
    });
    assert!(!text(&func, Capabilities::FLOAT64).contains("u64"));
}

#[test]
fn a_long_chain_is_written_in_short_lines() {
    let func = kernel(|_, index| (0..20_000).fold(index, |x, k| (x ^ k) * 3));
    assert!(text(&func, Capabilities::empty()).lines().all(|line| line.len() < 400));
}

#[test]
fn control_flow_may_nest_deeper_than_any_closure() {
    fn nest(x: Val, depth: usize) -> Val {
        let b = x.builder;
        match depth {
            0 => x * x,
            _ if depth.is_multiple_of(2) => b.branch(x.lt(9), || vec![nest(x + 1, depth - 1)], || vec![x])[0],
            _ => {
                b.count(LoopKind::Bounded, x.like(0)..x, &[x], |_, state| vec![nest(state[0], depth - 1)])[0]
            }
        }
    }
    let func = kernel(|_, index| nest(index, 3 * MAX_NESTING));
    assert_eq!(text(&func, Capabilities::empty()).matches("loop {").count(), 3 * MAX_NESTING / 2);
}

#[test]
fn what_is_not_legal_is_refused() {
    assert!(module(&kernel(|_, index| index.swap_bytes()), &INTERFACE).is_err());
    assert!(module(&kernel(|_, index| index.cast(Type::uint(8))), &INTERFACE).is_err());
    assert!(module(&kernel(|b, _| b.op(Op::Argument(2), Type::U64, &[])), &INTERFACE).is_err());
}

/// DXC takes signed overflow to be impossible, and would fold `x + 1 > x` to true.
#[test]
#[cfg(feature = "translations")]
fn signed_64_bit_arithmetic_is_unsigned_in_hlsl() {
    use naga::back::hlsl;

    for (op, symbol) in [(Op::Add, "+"), (Op::Sub, "-"), (Op::Mul, "*"), (Op::Shl, "<<"), (Op::Neg, "-")] {
        let func = kernel(|b, index| {
            let [x, y] = [0, 1].map(|k| b.load(Access::of(Memory::Input(k), Type::I64), Type::I64, index));
            match op {
                Op::Neg => -x,
                Op::Shl => x << 5,
                _ => x.binary(op, y),
            }
        });
        let module = module(&func, &INTERFACE).unwrap().module;
        let info =
            Validator::new(ValidationFlags::all(), Capabilities::SHADER_INT64).validate(&module).unwrap();
        let (mut text, options) =
            (String::new(), hlsl::Options { shader_model: hlsl::ShaderModel::V6_0, ..Default::default() });
        hlsl::Writer::new(&mut text, &options, &Default::default()).write(&module, &info, None).unwrap();
        let store = text.lines().find(|line| line.contains("output0") && line.contains("Store")).unwrap();
        let (_, value) =
            store.split_once(", int64_t((uint64_t(").unwrap_or_else(|| panic!("{op:?}: {store}"));
        let right = if op == Op::Shl { "5u" } else { "uint64_t(" };
        assert!(value.contains(&format!(") {symbol} {right}")), "{op:?}: {store}");
    }
}

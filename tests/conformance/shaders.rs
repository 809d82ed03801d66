//! The structure of shaders that their speed depends on, and the edges of their fast paths.

use accfuse::Arrays;
use accfuse::prelude::*;
use accfuse_tests::config::{device_with, shared};
use accfuse_tests::{Subject, Whole, assert_same, conform, noise};
use wgpu::Features;

conform!(
    runs_of_any_size_and_alignment,
    a_column_read_in_runs_and_singly,
    ranks_with_equal_and_distinct_keys
);

/// Runs a test on the GPU as users get it.
macro_rules! on_gpu {
    ($($name:ident),* $(,)?) => {$(
        mod $name {
            #[test]
            fn gpu() {
                super::shared::gpu().test(super::$name);
            }
        }
    )*};
}

on_gpu! {
    maps_move_sixteen_bytes_at_once, collectives_load_sixteen_bytes_at_once, indices_have_32_bits,
    subgroups_are_used_where_there_are_any, floats_do_not_depend_on_subgroups, passes_of_a_transform,
    idle_lanes_load_from_a_row_that_exists, no_literal_is_infinite_or_nan,
}

fn shader<A: Arrays, R: Arrays>(t: &Subject, f: impl FnOnce(A) -> R) -> String {
    t.compile(f).assembly().unwrap()
}

/// The size of an element of each storage buffer whose name starts so.
fn cell_bytes(shader: &str, name: &str) -> Vec<u32> {
    let bytes = |line: &str| {
        let cell = line.split_once(&format!("> {name}"))?.1.split_once(": array<")?.1;
        let count = cell.strip_prefix("vec").map_or(1, |rest| rest[..1].parse().unwrap());
        Some(count * if cell.contains("64") { 8 } else { 4 })
    };
    shader.lines().filter_map(bytes).collect()
}

/// How often the first input is loaded, and how often a whole vector is stored.
fn accesses(shader: &str) -> [usize; 2] {
    let stores_vector = |line: &&str| line.trim().starts_with("output") && line.contains("] = vec");
    [shader.matches("= input0_[").count(), shader.lines().filter(stores_vector).count()]
}

fn maps_move_sixteen_bytes_at_once(t: &Subject) {
    // Each has two full runs, and a loop for the end of the array.
    for (shader, widths) in [
        (shader(t, |(x, y): (Acc<f32>, Scalar<f32>)| x * y), [16, 16]),
        (shader(t, |x: Acc<u64>| x + 1), [16, 16]),
        (shader(t, |x: Acc<u16, Dim2>| x + 1), [16, 16]),
        (shader(t, |x: Acc<u8>| x + 1), [16, 16]),
        (shader(t, |x: Acc<u8>| x.map(|x| x.cast::<f32>())), [4, 16]),
        (shader(t, |x: Acc<u32>| x.map(|x| x.cast::<u64>())), [8, 16]),
    ] {
        assert_eq!([cell_bytes(&shader, "input")[0], cell_bytes(&shader, "output")[0]], widths, "{shader}");
        assert_eq!(accesses(&shader), [3, 2], "{shader}");
    }
    let wide = shader(t, |x: Acc<u128>| x + 1);
    assert_eq!([cell_bytes(&wide, "input"), cell_bytes(&wide, "output")], [[16]; 2], "{wide}");
    assert_eq!(accesses(&wide), [5, 5], "{wide}");
    let zipped = shader(t, |(x, y): (Acc<f32>, Acc<f32>)| x * 2.0 + y);
    assert_eq!(cell_bytes(&zipped, "input"), [16, 16], "{zipped}");
    // Neighbouring invocations must read neighbouring elements, for those loads to coalesce.
    let reversed = shader(t, |x: Acc<f32>| x.reverse());
    assert_eq!(cell_bytes(&reversed, "input"), [4], "{reversed}");
}

fn collectives_load_sixteen_bytes_at_once(t: &Subject) {
    for shader in [
        shader(t, |x: Acc<f32>| x.sum()),
        shader(t, |x: Acc<u8, Dim2>| x.maximum()),
        shader(t, |x: Acc<u32>| x.fold(0, |a, b| b.eq(0).select::<u32>(a, b))),
        shader(t, |x: Acc<u32>| x.scanl1(|a, b| a + b)),
        shader(t, |x: Acc<u32>| x.map(|x| (x & 255).cast::<usize>()).histogram(256)),
    ] {
        assert_eq!(cell_bytes(&shader, "input")[0], 16, "{shader}");
    }
}

fn indices_have_32_bits(t: &Subject) {
    for shader in [
        shader(t, |(x, y): (Acc<f32>, Acc<f32>)| x * 2.0 + y),
        shader(t, |x: Acc<f32, Dim2>| x.sum()),
        shader(t, |x: Acc<f32, Dim2>| x.transpose()),
        shader(t, |x: Acc<u32>| x.scanl1(|a, b| a + b)),
    ] {
        assert!(!shader.contains("u64") && !shader.contains("lu"), "{shader}");
    }
}

fn without_subgroups(t: &Subject) -> Subject {
    let (device, queue) = device_with(t.config.features() - Features::SUBGROUP);
    t.with(|builder| builder.device(device, queue))
}

fn subgroups_are_used_where_there_are_any(t: &Subject) {
    for (t, has_any) in
        [(t, t.config.features().contains(Features::SUBGROUP)), (&without_subgroups(t), false)]
    {
        for (shader, operation) in [
            (shader(t, |x: Acc<f32>| x.sum()), "subgroupShuffle"),
            (shader(t, |x: Acc<u128>| x.maximum()), "subgroupShuffle"),
            (shader(t, |x: Acc<f32>| x.scanl1(|a, b| a + b)), "subgroupShuffle"),
            (shader(t, |x: Acc<u32>| x.filter(|x| x.gt(9))), "subgroupBallot"),
        ] {
            assert_eq!([shader.contains(operation), shader.contains("subgroup")], [has_any; 2], "{shader}");
        }
    }
}

fn floats_do_not_depend_on_subgroups(t: &Subject) {
    let programs =
        [t, &without_subgroups(t)].map(|t| t.compile(|x: Acc<f32, Dim2>| (x.sum(), x.scanl1(|a, b| a + b))));
    for (rows, columns) in [(1, 20_011), (9, 1000), (300, 37)].into_iter().filter(|_| t.executes()) {
        let data = noise::<i32>(rows * columns, 5).into_iter().map(|x| x as f32 / 7.0).collect();
        let x = Array::from_shape_vec((rows, columns), data).unwrap();
        let [with, without] = programs.each_ref().map(|program| program.call(&x).unwrap());
        assert_same(&with.0.to_vec().unwrap(), &without.0.to_vec().unwrap());
        assert_same(&with.1.to_vec().unwrap(), &without.1.to_vec().unwrap());
    }
}

/// Metal's compiler assumes that none is, and may drop the comparison or the select that has one.
fn no_literal_is_infinite_or_nan(t: &Subject) {
    let joined =
        t.compile(|x: Acc<Complex<f32>>| x.fft().map(|z| z.re().lt(f32::INFINITY).select(z.im(), f32::NAN)));
    joined.call(&[Complex::new(1.0, 0.0); 8]).unwrap();
    for shader in [
        shader(t, |x: Acc<f32>| x.map(|x| x.lt(f32::INFINITY))),
        shader(t, |x: Acc<f32>| x.map(|x| x.gt(1.0).select(x, f32::NAN))),
        shader(t, |x: Acc<f32>| x.fold(f32::NEG_INFINITY, |a, b| a.max(b))),
        shader(t, |x: Acc<f32>| x.map(|x| x.ln())),
        joined.assembly().unwrap(),
    ] {
        // naga has no such literals, so the emitter spells one as a cast of its bits.
        let literal = |rest: &str| rest.split_once("u)")?.0.parse().ok().map(f32::from_bits);
        let literals = Vec::from_iter(shader.split("bitcast<f32>(").skip(1).filter_map(literal));
        assert!(literals.iter().all(|x| x.is_finite()), "{literals:?} in {shader}");
    }
}

/// Every device has the 16 KiB of workgroup memory that these counts need.
fn passes_of_a_transform(t: &Subject) {
    let t = t.fresh();
    let field = t.compile(|x: Acc<BabyBear, Dim2>| x.fft());
    let complex = t.compile(|x: Acc<Complex<f32>>| x.fft());
    let launches = |call: &dyn Fn()| {
        let before = t.backend.stats().kernels_launched;
        call();
        t.backend.stats().kernels_launched - before
    };
    // Few elements are cut finer, for the sake of more workgroups.
    for (shape, passes) in [((256, 4096), 1), ((1, 1024), 1), ((1, 1 << 16), 2)] {
        let x = Array::from_shape_vec(shape, vec![BabyBear::ONE; shape.0 * shape.1]).unwrap();
        assert_eq!(launches(&|| _ = field.call(&x).unwrap()), passes, "{shape:?}");
    }
    // A large prime factor takes two transforms, which share a pass.
    for (len, passes) in [(2048, 1), (1009, 1), (10_007, 3)] {
        assert_eq!(
            launches(&|| _ = complex.call(&vec![Complex::new(1.0, 0.0); len]).unwrap()),
            passes,
            "{len}"
        );
    }
    // Real rows of twice the length fit the same tile, and their spectra are made there.
    let real = t.compile(|x: Acc<f32>| x.rfft());
    assert_eq!(launches(&|| _ = real.call(&vec![1.0; 4096]).unwrap()), 1);
    let shader = complex.assembly().unwrap();
    assert!(shader.contains("var<workgroup> shared0_: array<vec2<f32>"), "{shader}");
}

/// Rows of odd lengths start at every place of a run, and those of multiples of 16 at none but the first.
fn runs_of_any_size_and_alignment(t: &Subject) {
    fn check<T: Whole>(t: &Subject, add: fn(T, T) -> T) {
        let program = t.compile(|x: Acc<T, Dim2>| x.sum());
        let running = t.compile(|x: Acc<T, Dim2>| x.scanl1(|a, b| a + b));
        let long = [(3, 1040), (2, 8209)].into_iter().filter(|_| !t.config.is_tiny);
        for (rows, columns) in long.chain([(17, 19), (2, 160)]).filter(|_| t.executes()) {
            let data = noise::<T>(rows * columns, 3);
            let x = Array::from_shape_vec((rows, columns), data.clone()).unwrap();
            let mut scanned = data;
            for k in (0..rows * columns).filter(|k| k % columns > 0) {
                scanned[k] = add(scanned[k - 1], scanned[k]);
            }
            let sums = Vec::from_iter(scanned.chunks(columns).map(|row| row[columns - 1]));
            assert_same(&program.call(&x).unwrap().to_vec().unwrap(), &sums);
            assert_same(&running.call(&x).unwrap().to_vec().unwrap(), &scanned);
        }
    }
    check(t, u8::wrapping_add);
    check(t, i16::wrapping_add);
    check(t, u32::wrapping_add);
    check(t, i64::wrapping_add);
}

fn a_column_read_in_runs_and_singly(t: &Subject) {
    let program = t.compile(|(x, k): (Acc<u8>, Scalar<usize>)| x.map(|own| own ^ x.at(k.get())));
    let x = noise::<u8>(9001, 7);
    for k in (0..16).chain([9000]).filter(|_| t.executes()) {
        let expected = Vec::from_iter(x.iter().map(|&own| own ^ x[k]));
        assert_same(&program.call((&x, k)).unwrap().to_vec().unwrap(), &expected);
    }
}

/// A subgroup may have one key, a few, or as many as it has lanes.
fn ranks_with_equal_and_distinct_keys(t: &Subject) {
    let program = t.compile(|x: Acc<u32>| x.sort_by_key(|x| x.cast::<u8>()));
    for mask in [0x80, 0x11, 0xff].into_iter().filter(|_| t.executes()) {
        let x = Vec::from_iter(
            (0..)
                .zip(noise::<u32>(if t.config.is_tiny { 1500 } else { 13_001 }, 9))
                .map(|(k, noise)| k << 8 | noise & mask),
        );
        let mut expected = x.clone();
        expected.sort_by_key(|&x| x as u8);
        assert_same(&program.call(&x).unwrap().to_vec().unwrap(), &expected);
    }
}

/// No result shows what an idle lane loads, so this follows the index back to the test for a block.
fn idle_lanes_load_from_a_row_that_exists(t: &Subject) {
    fn is_tested(shader: &str, expression: &str) -> bool {
        let definition = |name| shader.split_once(&format!("let {name} = "))?.1.lines().next();
        let names = expression.split(|c: char| !c.is_alphanumeric() && c != '_');
        expression.contains(" < ") || names.filter_map(definition).any(|value| is_tested(shader, value))
    }
    let shader =
        shader(t, |(a, means): (Acc<f32, Dim2>, Acc<f32>)| a.imap(|(i, _), x| x - means.at(i)).sum());
    let index = shader.split_once("= input1_[").unwrap().1.lines().next().unwrap();
    assert!(is_tested(&shader, index), "{shader}");
}

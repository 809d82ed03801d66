//! What a compiled function tells of itself: its graph, plan, picture and profile, and tables of arrays.

use std::fmt;

use accfuse::{Dim3, Elem, ErrorKind, array_while, prelude::*};
use accfuse_tests::{Subject, conform};

conform!(a_plan_says_why_it_stores, a_profile_counts_runs_and_bytes, a_profile_reports_faults);

fn a_plan_says_why_it_stores(t: &Subject) {
    let costly = |xs: Acc<f32>| xs.map(|x| (0..40).fold(x, |y, _| y * y + x));
    type Program<'a> = &'a dyn Fn(Acc<f32>) -> Acc<f32>;
    let programs: [(Program, &str); 6] = [
        (&|xs| (xs + 1.0).compute() * 2.0, "`compute` asks"),
        (&|xs| &xs - xs.sum(), "a fold must end"),
        (&|xs| xs.scanl1(|a, b| a + b) * 2.0, "passes of its own"),
        (&|xs| costly(xs).replicate(0, 3).flatten(), "more than once"),
        (&|xs| xs.map(|x| while_loop(x, |x| x.lt(9.0), |x| x + 1.0)).reverse(), "has a `while_loop`"),
        (
            &|xs| xs.map(|x| Exp::<Complex<f32>>::new(x, x)).fft().reverse().map(|z| z.re()),
            "a transform hands",
        ),
    ];
    for (program, reason) in programs {
        let plan = t.compile(program).plan();
        assert!(t.config.is_tiny || plan.to_string().contains(reason), "{plan} does not say {reason:?}");
        assert!(
            plan.to_string().contains("not fused further") && plan.to_svg().contains("not fused further")
        );
    }
    let fused = t.compile(|xs: Acc<f32>| (xs + 1.0).sum());
    assert!(!fused.plan().to_string().contains("not fused"), "{}", fused.plan());
    assert!(fused.graph().contains(&format!("sum at {}", file!())), "{}", fused.graph());
}

fn a_profile_counts_runs_and_bytes(t: &Subject) {
    let program = t.compile(|(bytes, steps): (Acc<u8>, Scalar<usize>)| {
        let start = (bytes.map(|byte| byte.cast::<u32>()), steps);
        array_while(start, |(_, left)| left.map(|left| left.gt(0)), |(xs, left)| (xs * 3, left - 1)).0
    });
    let outcome = program.profile((&[2; 100], 4));
    if t.is_interpreter() {
        return assert_eq!(outcome.unwrap_err().kind(), ErrorKind::Unsupported);
    }
    let (result, profile) = outcome.unwrap();
    assert!(!t.executes() || result.to_vec().unwrap() == [162; 100]);
    let totals = profile.kernels().iter().map(|k| (k.number, k.runs, k.bytes_read, k.bytes_written));
    assert_eq!(Vec::from_iter(totals), [(0, 1, 100, 400), (1, 4, 1600, 1600)], "{profile}");
    assert!(profile.kernels().iter().all(|kernel| !kernel.time.is_zero()));
}

fn a_profile_reports_faults(t: &Subject) {
    if t.executes() && !t.is_interpreter() {
        let error = t.compile(|xs: Acc<u32>| xs.map(|x| 6 / x)).profile(&[1, 0]).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::DivideByZero);
    }
}

#[test]
fn a_large_table_shows_its_corners() {
    let html = Array::from_shape_vec((100, 1000), Vec::from_iter(0..100_000)).unwrap().to_html().unwrap();
    for shown in [0, 4, 995, 4004, 95_000, 99_999] {
        assert!(html.contains(&format!("<td>{shown}</td>")), "{shown} is not in {html}");
    }
    assert_eq!(html.matches("<td>").count(), 11 * 11);
}

#[test]
fn a_table_has_any_rank() {
    let cube = Array::from_shape_vec((2, 3, 2), Vec::from_iter(0..12)).unwrap().to_html().unwrap();
    assert!(cube.contains("<th>1, 2</th><td>10</td><td>11</td>"), "{cube}");
    assert!(Array::from_shape_vec((), vec![7]).unwrap().to_html().unwrap().contains("<td>7</td>"));
    for shape in [(0, 3, 2), (1 << 40, 5, 0)] {
        let empty = Array::<u8, Dim3>::from_shape_vec(shape, Vec::new()).unwrap();
        assert!(!empty.to_html().unwrap().contains("<td>"));
    }
}

#[test]
fn a_users_text_stays_text() {
    #[derive(Elem, Clone, Copy)]
    struct Label(u8);

    impl fmt::Debug for Label {
        fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("<script>&\nEVCXR_END_CONTENT\n")
        }
    }

    let html = Array::from(vec![Label(0)]).to_html().unwrap();
    assert!(
        html.contains("&lt;script&gt;&amp;") && !html.contains("<script") && !html.contains('\n'),
        "{html}"
    );
}

#[test]
fn a_picture_of_a_long_plan_is_cut_short() {
    let chain =
        Backend::interpreter().run1(|xs: Acc<u32>| (0..500).fold(xs, |xs, _| (xs * 3).compute())).unwrap();
    let svg = chain.plan().to_svg();
    assert!(svg.matches("<rect").count() == 60 && svg.contains("and 442 more"));
}

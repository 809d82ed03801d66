//! Choosing a backend, its settings, and the loss of its device.

use std::mem::ManuallyDrop;
use std::process::Command;

use accfuse::ErrorKind;
use accfuse::prelude::*;
use accfuse_tests::config::{Kind, adapter, plain_device};
use accfuse_tests::{Subject, conform, is_child, run_in_child};

conform!(name_gives_the_kind, settings_are_checked, a_lost_device_is_an_error);

fn name_gives_the_kind(t: &Subject) {
    let kind = format!("{:?}", t.config.kind).to_lowercase();
    assert!(t.backend.name().starts_with(&kind), "{}", t.backend.name());
}

/// Each backend refuses bad values of its own settings, and ignores those of the others.
fn settings_are_checked(t: &Subject) {
    let refusal = |backend: accfuse::Result<Backend>| backend.err().map(|error| error.kind());
    let on = |kind| (t.config.kind == kind).then_some(ErrorKind::InvalidSize);
    assert_eq!(refusal(t.config.open(|builder| builder.threads(0))), on(Kind::Cpu));
    assert_eq!(refusal(t.config.open(|builder| builder.threads(1025))), on(Kind::Cpu));
    assert_eq!(refusal(t.config.open(|builder| builder.binding_limit(1023))), on(Kind::Gpu));
    for limit in [1024, 5000] {
        let t = t.with(|builder| builder.threads(1).binding_limit(limit));
        t.check(sequence::<u32>(3000).compute() + 1, 1..3001);
    }
}

fn a_lost_device_is_an_error(t: &Subject) {
    if !t.is_gpu() {
        return;
    }
    let (device, queue) = plain_device();
    let t = t.with(|builder| builder.device(device.clone(), queue));
    let step = t.compile(|xs: Acc<u32>| xs + 1);
    if t.executes() {
        let unread = step.call(&vec![1, 2]).unwrap();
        unread.wait().unwrap();
        device.destroy();
        let outcomes = [step.call(&vec![1, 2]), step.call(&unread), t.backend.run(sequence::<u32>(9) * 3)];
        for outcome in outcomes {
            let error = outcome.and_then(|array| array.to_vec()).unwrap_err();
            assert!(error.kind() == ErrorKind::Device && error.to_string().contains("is lost"), "{error}");
        }
        match unread.to_vec() {
            Ok(values) => assert_eq!(values, [2, 3]),
            Err(error) => assert_eq!(error.kind(), ErrorKind::Device),
        }
    }
}

#[test]
fn an_adapter_is_chosen_by_name() {
    let error = Backend::builder().adapter("no such adapter").gpu().unwrap_err();
    assert_eq!(error.kind(), ErrorKind::NoDevice);
    match adapter().map(|adapter| adapter.get_info().name) {
        Some(name) => {
            assert!(error.to_string().contains("no such adapter"), "{error}");
            let backend = Backend::builder().adapter(name.to_uppercase()).gpu().unwrap();
            assert!(backend.name().contains(&name), "{}", backend.name());
        }
        None => {
            let error = Backend::gpu().unwrap_err();
            assert!(
                error.kind() == ErrorKind::NoDevice && error.to_string().contains("install"),
                "{error:?}"
            );
        }
    }
}

#[test]
fn the_environment_overrides_auto() {
    if !is_child() {
        for word in ["", "interpreter", "cpu", "gpu", "abacus"] {
            run_in_child("backends::the_environment_overrides_auto", &[("ACCFUSE_BACKEND", word)]);
        }
        return;
    }
    let word = std::env::var("ACCFUSE_BACKEND").unwrap();
    let is_hardware = |adapter: &wgpu::Adapter| adapter.get_info().device_type != wgpu::DeviceType::Cpu;
    let expected = match word.as_str() {
        "" => Some(if adapter().is_some_and(is_hardware) { "gpu" } else { "cpu" }),
        "gpu" => adapter().map(|_| "gpu"),
        "abacus" => None,
        word => Some(word),
    };
    match (Backend::auto(), expected) {
        (Ok(backend), Some(kind)) => {
            assert!(backend.name().starts_with(kind), "{}", backend.name());
            let plan = backend.run1(|xs: Acc<u32>| xs + 1).unwrap().plan().to_string();
            assert_eq!(plan.starts_with(&format!("runs on {kind}")), word.is_empty(), "{plan}");
        }
        (Err(error), None) => {
            assert_eq!(error.kind(), ErrorKind::NoDevice);
            assert!(word == "gpu" || error.to_string().contains(&word), "{error}");
        }
        (outcome, _) => panic!("expected {expected:?}, but got {outcome:?}"),
    }
}

/// Mesa declares the device lost when a wait takes more milliseconds than a variable allows.
#[test]
fn a_driver_that_fails_during_a_wait_causes_no_panic() {
    if !adapter().is_some_and(|adapter| adapter.get_info().name.contains("llvmpipe")) {
        return;
    }
    if !is_child() {
        let mut command = Command::new(std::env::current_exe().unwrap());
        command.args(["a_driver_that_fails_during_a_wait", "--nocapture"]);
        let output =
            command.envs([(accfuse_tests::CHILD, "1"), ("MESA_VK_MAX_TIMEOUT", "1")]).output().unwrap();
        // Unlike a real watchdog, this leaves the driver's threads running, so the exit may be unclean.
        let stdout = String::from_utf8_lossy(&output.stdout);
        return assert!(stdout.contains("Device: the GPU device is lost"), "{output:?}");
    }
    // What `panic = "abort"` does.
    std::panic::set_hook(Box::new(|panic| {
        eprintln!("{panic}");
        std::process::abort()
    }));
    let scrambled = sequence::<u32>(1 << 22).map(|x| (0..100).fold(x, |y, _| y * y + x));
    // Those threads still use the shader and the results, so neither is freed.
    let program = ManuallyDrop::new(Backend::gpu().unwrap().run1(|()| scrambled).unwrap());
    let attempt = |_| program.call(()).and_then(|result| ManuallyDrop::new(result).wait()).err();
    println!("{:?}", (0..20).find_map(attempt));
}

//! The kernel cache on disk. A new backend shares nothing else with an old one, as a new process would not.

use std::fs;
use std::path::{Path, PathBuf};

use accfuse::{ErrorKind, prelude::*};
use accfuse_tests::{Line, Subject, conform, is_child, run_in_child};

conform!(but the interpreter: a_second_backend_compiles_nothing_and_damage_costs_a_compilation);

fn entries(folder: &Path) -> Vec<PathBuf> {
    let own = fs::read_dir(folder).unwrap().next().unwrap().unwrap().path();
    fs::read_dir(own).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// Runs a transform, a loop, calls of wide arithmetic and of a library, and a fault. Gives the kernels that it compiled.
fn work(backend: &Backend) -> u64 {
    let (line, one) = (Line::default(), Stark252::ONE);
    let program = backend.run1(|(x, y): (Acc<Stark252>, Acc<u32>)| {
        let doubled = accfuse::array_for(0, 3, y.map(|y| line.mark(6 / y)), |y, _| &y + y.reverse());
        (x.fft(), doubled.map(|y| (y.cast::<f32>() / 8.0).mul_add(1.0, 0.25).floor()))
    });
    let program = program.unwrap();
    let (spectrum, doubled) = program.call((&[one; 8], &[2, 3])).unwrap();
    assert_eq!(spectrum.to_vec().unwrap()[..2], [Stark252::new(8), Stark252::ZERO]);
    assert_eq!(doubled.to_vec().unwrap(), [2.0; 2]);
    line.expect(&program.call((&[one; 8], &[2, 0])).unwrap_err(), ErrorKind::DivideByZero, &[]);
    backend.stats().kernels_compiled
}

fn a_second_backend_compiles_nothing_and_damage_costs_a_compilation(subject: &Subject) {
    if !subject.executes() {
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    let compiled = || work(&subject.with(|builder| builder.kernel_cache(folder.path())).backend);
    let first = compiled();
    assert_eq!((first > 0, compiled()), (true, 0));
    let (all, mut previous) = (entries(folder.path()), Vec::new());
    for (k, path) in all.iter().enumerate() {
        let (mut bytes, middle) = (fs::read(path).unwrap(), fs::metadata(path).unwrap().len() as usize / 2);
        let whole = bytes.clone();
        match k % 3 {
            0 => bytes[middle] ^= 4,
            1 => bytes.truncate(middle),
            _ => bytes = previous,
        }
        fs::write(path, bytes).unwrap();
        previous = whole;
    }
    assert_eq!([compiled(), compiled()], [first, 0]);
}

#[test]
fn a_folder_that_is_deleted_comes_back() {
    let folder = tempfile::tempdir().unwrap();
    let open = || Backend::builder().kernel_cache(folder.path()).cpu().unwrap();
    let first = open();
    fs::remove_dir_all(&folder).unwrap();
    assert_eq!((work(&first) > 0, work(&open())), (true, 0));
}

#[test]
fn the_variable_serves_another_process() {
    if is_child() {
        return assert_eq!(work(&Backend::cpu().unwrap()), 0);
    }
    let folder = tempfile::tempdir().unwrap();
    let open = || Backend::builder().kernel_cache(folder.path()).cpu().unwrap();
    std::thread::scope(|scope| (0..2).for_each(|_| _ = scope.spawn(|| work(&open()))));
    run_in_child(
        "cache::the_variable_serves_another_process",
        &[("ACCFUSE_CACHE_DIR", folder.path().to_str().unwrap())],
    );
}

#[test]
fn it_keeps_within_its_limit_and_drops_the_oldest() {
    let folder = tempfile::tempdir().unwrap();
    let compiled = |constant: u32| {
        let cpu = Backend::builder()
            .threads(1)
            .kernel_cache(folder.path())
            .kernel_cache_limit(16 << 15)
            .cpu()
            .unwrap();
        assert_eq!(
            cpu.run1(|x: Acc<u32>| x.map(|x| x + constant)).unwrap().call(&[1]).unwrap().to_vec().unwrap(),
            [constant + 1]
        );
        cpu.stats().kernels_compiled
    };
    (1..30)
        .for_each(|constant| assert_eq!((compiled(constant), entries(folder.path()).len() <= 16), (1, true)));
    assert_eq!([compiled(29), compiled(1)], [0, 1]);
}

#[test]
#[cfg(unix)]
fn it_uses_nothing_that_others_could_write() {
    use std::os::unix::fs::PermissionsExt;
    let folder = tempfile::tempdir().unwrap();
    let compiled = |folder: &Path| {
        let cpu = Backend::builder().threads(1).kernel_cache(folder).cpu().unwrap();
        cpu.run1(|x: Acc<u32>| x + 1).unwrap();
        cpu.stats().kernels_compiled
    };
    let allow = |path: &Path, mode| fs::set_permissions(path, fs::Permissions::from_mode(mode)).unwrap();
    assert_eq!([(); 2].map(|()| compiled(folder.path())), [1, 0]);
    entries(folder.path()).iter().for_each(|path| allow(path, 0o666));
    assert_eq!([(); 2].map(|()| compiled(folder.path())), [1, 0]);
    let file = entries(folder.path()).remove(0);
    allow(file.parent().unwrap(), 0o777);
    assert_eq!([(); 2].map(|()| compiled(folder.path())), [1, 1]);
    // No folder can be made there, as on a full disk.
    assert_eq!([(); 2].map(|()| compiled(&file)), [1, 1]);
}

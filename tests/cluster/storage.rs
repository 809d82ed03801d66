//! Saved sharded arrays. Threads stand for the processes, since their number changes.

use std::fs;
use std::path::{Path, PathBuf};

use accfuse::ErrorKind;
use accfuse::prelude::*;
use accfuse_cluster::Cluster;
use accfuse_tests::job::on_threads;

use crate::{numbers, sharded};

fn on(processes: usize, job: impl Fn(Cluster) + Sync) {
    on_threads(processes, &Backend::interpreter, false, &job)
}

fn shard_file(folder: &Path, name: &str) -> PathBuf {
    let mut folders = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path().join(name));
    folders.find(|path| path.exists()).unwrap()
}

#[test]
fn they_open_on_any_number_of_processes() {
    let folder = tempfile::tempdir().unwrap();
    for shape in [(0, 3), (2, 0), (300_001, 3)] {
        let pairs = Vec::from_iter(numbers(shape.0 * shape.1).into_iter().map(|v| (v, v % 3 == 0)));
        on(3, |cluster| cluster.save(&sharded(&cluster, shape, &pairs), &folder).unwrap());
        for processes in [1, 2, 5] {
            on(processes, |cluster| {
                let array = cluster.open::<(u32, bool), Dim2>(&folder).unwrap();
                let (rows, own) = cluster.shard(&array).unwrap();
                assert_eq!((array.shape(), rows.clone()), (shape, cluster.even_share(shape.0)));
                assert!(own.to_vec().unwrap() == pairs[rows.start * shape.1..rows.end * shape.1]);
            });
        }
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 2, "earlier saves are removed");
    }
}

#[test]
fn version_1_opens() {
    on(2, |cluster| {
        let array = cluster
            .open::<(u16, bool), Dim2>(concat!(env!("CARGO_MANIFEST_DIR"), "/cluster/version1"))
            .unwrap();
        assert_eq!(
            (array.shape(), array.to_vec().unwrap()),
            ((3, 2), Vec::from_iter((0..6).map(|k| (1000 * k, k > 1))))
        );
    });
}

#[test]
fn a_save_that_is_cut_short_leaves_the_last_one_whole() {
    let (folder, elsewhere) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    on(3, |cluster| {
        cluster.save(&sharded(&cluster, 50, &numbers(50)), &folder).unwrap();
        // The last process cannot write, after the others have.
        let own = if cluster.process() == 2 { elsewhere.path() } else { folder.path() };
        for _ in 0..3 {
            assert_eq!(
                cluster.save(&sharded(&cluster, 9, &[7u32; 9]), own).unwrap_err().kind(),
                ErrorKind::Io
            );
        }
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 3, "only the last failure has left files");
        let sharded_ones = [1u32, 2].map(|value| sharded(&cluster, 9, &[value; 9]));
        for differing in
            [&Array::from(vec![cluster.process() as u32; 4]), &sharded_ones[cluster.process() % 2]]
        {
            assert_eq!(cluster.save(differing, &folder).unwrap_err().kind(), ErrorKind::InvalidProgram);
        }
        assert_eq!(cluster.open::<u32, Dim1>(&folder).unwrap().to_vec().unwrap(), numbers(50));
        cluster.save(&sharded(&cluster, 9, &[7u32; 9]), &folder).unwrap();
        assert_eq!(cluster.open::<u32, Dim1>(&folder).unwrap().to_vec().unwrap(), [7; 9]);
    });
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
}

#[test]
fn damage_and_other_types_are_refused_on_all() {
    let folder = tempfile::tempdir().unwrap();
    let refused = |phrase: &str| {
        on(2, |cluster| {
            let error = cluster.open::<u32, Dim1>(&folder).unwrap_err();
            assert!(error.kind() == ErrorKind::InvalidData && error.to_string().contains(phrase), "{error}");
        })
    };
    on(2, |cluster| cluster.save(&Array::from_shape_vec((1, 1), vec![1.5f32]).unwrap(), &folder).unwrap());
    refused("f32 of rank 2, but u32 of rank 1 was asked for");
    on(2, |cluster| cluster.save(&Array::from(numbers(50)), &folder).unwrap());
    let [first, second] = ["0.0", "1.0"].map(|name| shard_file(folder.path(), name));
    let mut bytes = fs::read(&second).unwrap();
    fs::write(&second, &bytes[..60]).unwrap();
    refused("cut short");
    bytes[60] ^= 1;
    fs::write(&second, &bytes).unwrap();
    refused("checksum");
    fs::copy(first, second).unwrap();
    refused("checksum");
    fs::write(folder.path().join("array.json"), r#"{"version": 2}"#).unwrap();
    refused("format version 2");
}

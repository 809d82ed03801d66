//! Clusters for tests: the processes that `mpirun` has started, or else threads that stand for them.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};

use accfuse::Backend;
use accfuse_cluster::{Cluster, Network};

use crate::setting;

/// Whether this is one of the processes of an MPI job.
pub fn is_mpi() -> bool {
    setting("ACCFUSE_TEST_MPI") == Some(1)
}

/// A new cluster of those processes. A rough one cuts arrays from the host unevenly, and messages small.
pub fn mpi_cluster(local: &Backend, is_rough: bool) -> Cluster {
    static WORLD: Mutex<Option<Shared>> = Mutex::new(None);
    let world = WORLD.lock().unwrap().get_or_insert_with(|| Shared(Arc::new(Mutex::new(world())))).clone();
    Cluster::__over(Box::new(world), local, is_rough)
}

fn world() -> Box<dyn Network> {
    #[cfg(feature = "mpi")]
    return Cluster::__world().unwrap();
    #[cfg(not(feature = "mpi"))]
    panic!("ACCFUSE_TEST_MPI needs the feature `mpi`")
}

/// A process can join MPI only once, so its tests take turns at one network.
#[derive(Clone)]
struct Shared(Arc<Mutex<Box<dyn Network>>>);

impl Network for Shared {
    fn place(&self) -> (usize, usize) {
        self.0.lock().unwrap().place()
    }

    fn all_gather(&mut self, own: &[u8], all: &mut [u8]) {
        self.0.lock().unwrap().all_gather(own, all)
    }

    fn send_and_receive(&mut self, send: Option<(usize, &[u8])>, receive: Option<(usize, &mut [u8])>) {
        self.0.lock().unwrap().send_and_receive(send, receive)
    }

    /// A test that fails does so on every process, and the later ones should still run.
    fn abort(&mut self) {}
}

/// Runs `job` as each of so many processes, on a thread of its own.
pub fn on_threads(
    processes: usize,
    local: &(dyn Fn() -> Backend + Sync),
    is_rough: bool,
    job: &(dyn Fn(Cluster) + Sync),
) {
    let mut ends =
        Vec::from_iter((0..processes).map(|place| Channels { place, to: Vec::new(), from: Vec::new() }));
    for (sender, receiver) in
        (0..processes).flat_map(|sender| (0..processes).map(move |receiver| (sender, receiver)))
    {
        let (to, from) = channel();
        ends[sender].to.push(to);
        ends[receiver].from.push(from);
    }
    std::thread::scope(|scope| {
        for end in ends {
            scope.spawn(move || job(Cluster::__over(Box::new(end), &local(), is_rough)));
        }
    });
}

/// A thread's channels to and from every other.
struct Channels {
    place: usize,
    to: Vec<Sender<Vec<u8>>>,
    from: Vec<Receiver<Vec<u8>>>,
}

impl Network for Channels {
    fn place(&self) -> (usize, usize) {
        (self.place, self.to.len())
    }

    fn all_gather(&mut self, own: &[u8], all: &mut [u8]) {
        (0..self.to.len()).for_each(|to| self.send_and_receive(Some((to, own)), None));
        for from in 0..self.from.len() {
            self.send_and_receive(None, Some((from, &mut all[from * own.len()..][..own.len()])));
        }
    }

    fn send_and_receive(&mut self, send: Option<(usize, &[u8])>, receive: Option<(usize, &mut [u8])>) {
        send.into_iter().for_each(|(to, bytes)| _ = self.to[to].send(bytes.to_vec()));
        if let Some((from, room)) = receive {
            room.copy_from_slice(&self.from[from].recv().expect("another process has failed"));
        }
    }

    /// Its channels close as it is dropped, which fails the others.
    fn abort(&mut self) {}
}

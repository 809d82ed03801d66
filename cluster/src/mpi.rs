//! The network of an MPI job.

use accfuse::{Error, ErrorKind, Result};
use mpi::Threading;
use mpi::environment::Universe;
use mpi::point_to_point::send_receive_into;
use mpi::traits::{Communicator, CommunicatorCollectives, Destination, Source};

use crate::Network;

/// The exit status of a job that a panic ends, as of a Rust program.
const PANIC_STATUS: i32 = 101;

/// Dropping it finalises MPI.
pub struct World(Universe);

impl World {
    pub fn join() -> Result<Self> {
        let refusal = |message| Err(Error::new(ErrorKind::NoDevice, message));
        match mpi::initialize_with_threading(Threading::Serialized) {
            Some((universe, level)) if level >= Threading::Serialized => Ok(Self(universe)),
            Some(_) => refusal("this MPI library cannot be used from several threads in turn"),
            None => refusal("a process can initialise MPI only once: make one `Cluster`, and clone it"),
        }
    }
}

impl Network for World {
    fn place(&self) -> (usize, usize) {
        (self.0.world().rank() as usize, self.0.world().size() as usize)
    }

    fn all_gather(&mut self, own: &[u8], all: &mut [u8]) {
        self.0.world().all_gather_into(own, all);
    }

    fn send_and_receive(&mut self, send: Option<(usize, &[u8])>, receive: Option<(usize, &mut [u8])>) {
        let world = self.0.world();
        let process = |number: usize| world.process_at_rank(number as i32);
        match (send, receive) {
            (Some((to, sent)), Some((from, room))) => {
                _ = send_receive_into(sent, &process(to), room, &process(from))
            }
            (Some((to, sent)), None) => process(to).send(sent),
            (None, Some((from, room))) => _ = process(from).receive_into(room),
            (None, None) => {}
        }
    }

    fn abort(&mut self) {
        self.0.world().abort(PANIC_STATUS)
    }
}

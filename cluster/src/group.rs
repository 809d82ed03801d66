//! How processes keep in step, and learn of each other's errors.
//!
//! All communication begins with a barrier, which is an all-gather of a small status. In it each process says
//! what it is about to do, or that it has failed or is leaving. A process that fails reports that at the
//! others' next barrier, whichever it is, so no process waits for a message that will never come.

use std::hash::Hash;
use std::sync::Arc;

use accfuse_compiler::{Error, ErrorKind, Result, fingerprint};
use accfuse_runtime::{Counter, HostPool, Runtime};
use bytemuck::{Pod, Zeroable};
use parking_lot::Mutex;

/// The most bytes that are sent at once. A chunk fits the cache of a core, and is far below MPI's limit on
/// counts.
const CHUNK_BYTES: usize = 1 << 19;
const ROUGH_CHUNK_BYTES: usize = 1000;
const NAME_BYTES: usize = 24;

/// What a cluster needs of MPI. Tests implement it over threads.
pub trait Network: Send {
    /// The number of this process, and the number of processes.
    fn place(&self) -> (usize, usize);

    /// Fills `all` with the bytes of every process, in order. Each gives the same number of bytes.
    fn all_gather(&mut self, own: &[u8], all: &mut [u8]);

    /// Sends to one process and receives from another, at once.
    fn send_and_receive(&mut self, send: Option<(usize, &[u8])>, receive: Option<(usize, &mut [u8])>);

    /// Ends the whole job.
    fn abort(&mut self);
}

/// The processes of a job, and the backend of this one.
pub struct Group {
    pub process: usize,
    pub processes: usize,
    pub local: Arc<dyn Runtime>,
    /// The least memory budget of any process.
    pub least_budget: u64,
    /// For tests: shards are uneven and chunks are small, so that small arrays take the rare paths.
    pub is_rough: bool,
    pub bytes_sent: Counter,
    link: Mutex<Link>,
}

struct Link {
    network: Box<dyn Network>,
    /// The first process that has left the job. After that, every barrier fails without communication.
    departed: Option<usize>,
    /// The number of collective calls so far. It is the same on all processes, since all end a call at the
    /// same barrier.
    calls: u64,
}

/// A call that all processes make together: a name for error messages, and a hash that they compare.
#[derive(Clone, Copy)]
pub struct Collective {
    name: &'static str,
    identity: u64,
}

impl Collective {
    /// `details` must be the same on all processes.
    pub fn new(name: &'static str, details: &impl Hash) -> Self {
        Self { name, identity: fingerprint(&(name, details)) as u64 }
    }
}

/// What each process sends at a barrier.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Status {
    /// The hash of the collective call, and of the path that this process has taken through it.
    identity: u64,
    /// The number of barriers in that call so far.
    barriers: u64,
    /// The length of its serialised error, or `LEAVING`, or 0 if all is well.
    error_len: u64,
    name: [u8; NAME_BYTES],
}

const LEAVING: u64 = u64::MAX;

/// This process's access to the network, for the length of one collective call.
pub struct Communicator<'g> {
    pub group: &'g Group,
    link: &'g mut Link,
    collective: Collective,
    barriers: u64,
    /// The number of ids that this call has handed out.
    ids: u64,
    /// Whether all processes already know of an error, so that it needs no barrier.
    has_failed: bool,
}

impl Group {
    pub fn new(network: Box<dyn Network>, local: Arc<dyn Runtime>, is_rough: bool) -> Self {
        let ((process, processes), bytes_sent) = (network.place(), Counter::default());
        let mut link = Link { network, departed: None, calls: 0 };
        let least_budget = link.all_gather(&[local.memory_budget()]).into_iter().min().unwrap_or(0);
        Self { process, processes, local, least_budget, is_rough, bytes_sent, link: Mutex::new(link) }
    }

    pub fn host(&self) -> &HostPool {
        self.local.host()
    }

    /// The most bytes that are sent at once.
    pub fn chunk_bytes(&self) -> usize {
        if self.is_rough { ROUGH_CHUNK_BYTES } else { CHUNK_BYTES }
    }

    /// Runs `work`, as every process must. If any fail, all return the error of the lowest one that did.
    pub fn collectively<T>(
        &self,
        collective: Collective,
        work: impl FnOnce(&mut Communicator) -> Result<T>,
    ) -> Result<T> {
        let link = &mut *self.link.lock();
        link.calls += 1;
        let mut comm = Communicator { group: self, link, collective, barriers: 0, ids: 0, has_failed: false };
        match work(&mut comm) {
            Ok(value) => comm.mark(u64::MAX).barrier().map(|()| value),
            Err(error) if comm.has_failed => Err(error),
            Err(error) => Err(comm.exchange_status(Some(&error)).err().unwrap_or(error)),
        }
    }
}

/// The others must not wait for a process that has left.
impl Drop for Group {
    fn drop(&mut self) {
        let Link { network, departed, .. } = self.link.get_mut();
        if std::thread::panicking() {
            network.abort();
        } else if departed.is_none() {
            let status = Status { error_len: LEAVING, ..Status::zeroed() };
            network
                .all_gather(bytemuck::bytes_of(&status), &mut vec![0; self.processes * size_of::<Status>()]);
        }
    }
}

impl Communicator<'_> {
    /// Mixes `place` into the hash of the call, so that processes which take different paths find out at the
    /// next barrier.
    pub fn mark(&mut self, place: u64) -> &mut Self {
        self.collective.identity =
            self.collective.identity.rotate_left(5).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ place;
        self
    }

    /// A new id, which is the same on all processes if they ask at the same point.
    pub fn fresh_id(&mut self) -> [u64; 2] {
        self.ids += 1;
        [self.link.calls, self.ids]
    }

    /// Waits until all processes have come this far, and fails if any has an error. So a process may return
    /// an error of its own only where the others' next communication is a barrier.
    pub fn barrier(&mut self) -> Result<()> {
        self.exchange_status(None)
    }

    /// A barrier, and then an all-gather. Each process must give the same number of values.
    pub fn all_gather<T: Pod>(&mut self, own: &[T]) -> Result<Vec<T>> {
        self.mark(own.len() as u64).barrier()?;
        Ok(self.link.all_gather(own))
    }

    /// Call it only after a barrier, with nothing between that can fail. Otherwise a peer could wait for
    /// ever.
    pub fn send_and_receive(&mut self, send: Option<(usize, &[u8])>, receive: Option<(usize, &mut [u8])>) {
        self.group.bytes_sent.add(send.map_or(0, |(_, bytes)| bytes.len() as u64));
        self.link.network.send_and_receive(send, receive);
    }

    /// Makes the error for a problem that every process has seen, and that so needs no report to the others.
    pub fn common_error(&mut self, kind: ErrorKind, message: String) -> Error {
        self.has_failed = true;
        Error::new(kind, message)
    }

    /// The barrier itself, at which this process reports its `error` if it has one.
    fn exchange_status(&mut self, error: Option<&Error>) -> Result<()> {
        let mut report =
            error.map_or(Vec::new(), |error| postcard::to_stdvec(error).expect("an error is plain data"));
        let mut name = [b' '; NAME_BYTES];
        name.iter_mut().zip(self.collective.name.bytes()).for_each(|(byte, letter)| *byte = letter);
        let own = Status {
            identity: self.collective.identity,
            barriers: self.barriers,
            error_len: report.len() as u64,
            name,
        };
        self.barriers += 1;
        let all = if self.link.departed.is_none() { self.link.all_gather(&[own]) } else { Vec::new() };
        self.link.departed = self.link.departed.or(all.iter().position(|other| other.error_len == LEAVING));
        if let Some(departed) = self.link.departed {
            let message = format!(
                "process {departed} has left the job while others were {}: all processes must do that together",
                self.collective.name
            );
            return Err(self.common_error(ErrorKind::Device, message));
        }
        if let Some(first) = all.iter().position(|other| other.error_len > 0) {
            report.resize(all[first].error_len as usize, 0);
            let reports = self.link.all_gather(&report);
            self.has_failed = true;
            return Err(
                postcard::from_bytes(&reports[first * report.len()..]).unwrap_or_else(Error::internal)
            );
        }
        let place = |status: &Status| (status.identity, status.barriers);
        let Some(other) = all.iter().position(|other| place(other) != place(&all[0])) else { return Ok(()) };
        let [first, second] =
            [0, other].map(|k| String::from_utf8_lossy(all[k].name.trim_ascii()).into_owned());
        let message = match first == second {
            true => format!(
                "processes 0 and {other} are both {first}, but with different programs, values, shapes or arrays: \
                 an array that differs among processes must go through `Cluster::join`"
            ),
            false => format!("process 0 is {first}, but process {other} is {second}: all must do the same"),
        };
        Err(self.common_error(ErrorKind::InvalidProgram, message))
    }
}

impl Link {
    fn all_gather<T: Pod>(&mut self, own: &[T]) -> Vec<T> {
        let mut all = vec![T::zeroed(); own.len() * self.network.place().1];
        self.network.all_gather(bytemuck::cast_slice(own), bytemuck::cast_slice_mut(&mut all));
        all
    }
}

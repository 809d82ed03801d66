//! How processes keep in step, and learn of each other's errors.
//!
//! All communication begins with a *meeting*: an all-gather of a few bytes in which each process says what it is
//! about to do, or that it has failed or is leaving. So a process that fails goes to the next meeting of the others,
//! whichever that is, and none waits for a message that will never come.

use std::hash::Hash;
use std::sync::Arc;

use accfuse_compiler::{Error, ErrorKind, Result, fingerprint};
use accfuse_runtime::{Counter, HostPool, Runtime};
use bytemuck::{Pod, Zeroable};
use parking_lot::Mutex;

/// The longest message. It fits the cache of a core, and is far below what MPI can count.
const PIECE_BYTES: usize = 1 << 19;
const ROUGH_PIECE_BYTES: usize = 1000;
const NAME_BYTES: usize = 24;

/// What a cluster needs of MPI. Tests have another that joins threads.
pub trait Network: Send {
    /// The number of this process, and that of all.
    fn place(&self) -> (usize, usize);

    /// Fills `all` with the equally many bytes of every process, in order.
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
    pub is_rough: bool,
    pub bytes_sent: Counter,
    link: Mutex<Link>,
}

struct Link {
    network: Box<dyn Network>,
    /// The first process that has left. There is no meeting after that.
    leaver: Option<usize>,
    /// The number of the topics so far. It is the same on all processes, since each topic ends at one meeting.
    topics: u64,
}

/// Something that all processes do together.
#[derive(Clone, Copy)]
pub struct Topic {
    name: &'static str,
    identity: u64,
}

impl Topic {
    /// `details` is what must be the same on all of them.
    pub fn new(name: &'static str, details: &impl Hash) -> Self {
        Self { name, identity: fingerprint(&(name, details)) as u64 }
    }
}

/// What a process says at a meeting.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Greeting {
    /// That of the topic, and the number of the meetings on it so far.
    identity: u64,
    meetings: u64,
    /// The length of its error, or `LEAVING`, or 0.
    trouble: u64,
    name: [u8; NAME_BYTES],
}

const LEAVING: u64 = u64::MAX;

/// The processes at work on one topic.
pub struct Meeting<'g> {
    pub group: &'g Group,
    link: &'g mut Link,
    topic: Topic,
    meetings: u64,
    names: u64,
    /// Whether all have learnt of an error.
    has_failed: bool,
}

impl Group {
    pub fn new(network: Box<dyn Network>, local: Arc<dyn Runtime>, is_rough: bool) -> Self {
        let ((process, processes), bytes_sent) = (network.place(), Counter::default());
        let mut link = Link { network, leaver: None, topics: 0 };
        let least_budget = link.all_gather(&[local.memory_budget()]).into_iter().min().unwrap_or(0);
        Self { process, processes, local, least_budget, is_rough, bytes_sent, link: Mutex::new(link) }
    }

    pub fn host(&self) -> &HostPool {
        self.local.host()
    }

    pub fn piece_bytes(&self) -> usize {
        if self.is_rough { ROUGH_PIECE_BYTES } else { PIECE_BYTES }
    }

    /// Has every process do `work`. If any fails, all get the error of the first that did.
    pub fn collectively<T>(&self, topic: Topic, work: impl FnOnce(&mut Meeting) -> Result<T>) -> Result<T> {
        let link = &mut *self.link.lock();
        link.topics += 1;
        let mut meeting = Meeting { group: self, link, topic, meetings: 0, names: 0, has_failed: false };
        match work(&mut meeting) {
            Ok(value) => meeting.step(u64::MAX).meet().map(|()| value),
            Err(error) if meeting.has_failed => Err(error),
            Err(error) => Err(meeting.greet(Some(&error)).err().unwrap_or(error)),
        }
    }
}

/// The others must not wait for a process that has left.
impl Drop for Group {
    fn drop(&mut self) {
        let Link { network, leaver, .. } = self.link.get_mut();
        if std::thread::panicking() {
            network.abort();
        } else if leaver.is_none() {
            let greeting = Greeting { trouble: LEAVING, ..Greeting::zeroed() };
            network.all_gather(
                bytemuck::bytes_of(&greeting),
                &mut vec![0; self.processes * size_of::<Greeting>()],
            );
        }
    }
}

impl Meeting<'_> {
    /// Notes where in the work this process is, so that processes which take different paths find out.
    pub fn step(&mut self, place: u64) -> &mut Self {
        self.topic.identity = self.topic.identity.rotate_left(5).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ place;
        self
    }

    /// A new name for something that all processes make at this point.
    pub fn name(&mut self) -> [u64; 2] {
        self.names += 1;
        [self.link.topics, self.names]
    }

    /// Waits until all have come this far. An error may only be returned where the others are next to meet.
    pub fn meet(&mut self) -> Result<()> {
        self.greet(None)
    }

    /// A meeting, after which each has the equally many values of every process.
    pub fn all_gather<T: Pod>(&mut self, own: &[T]) -> Result<Vec<T>> {
        self.step(own.len() as u64).meet()?;
        Ok(self.link.all_gather(own))
    }

    /// Only right after a meeting, or after other messages.
    pub fn send_and_receive(&mut self, send: Option<(usize, &[u8])>, receive: Option<(usize, &mut [u8])>) {
        self.group.bytes_sent.add(send.map_or(0, |(_, bytes)| bytes.len() as u64));
        self.link.network.send_and_receive(send, receive);
    }

    /// The error for something that all processes have seen to be wrong.
    pub fn refuse(&mut self, kind: ErrorKind, message: String) -> Error {
        self.has_failed = true;
        Error::new(kind, message)
    }

    fn greet(&mut self, error: Option<&Error>) -> Result<()> {
        let mut report =
            error.map_or(Vec::new(), |error| postcard::to_stdvec(error).expect("an error is plain data"));
        let mut name = [b' '; NAME_BYTES];
        name.iter_mut().zip(self.topic.name.bytes()).for_each(|(byte, letter)| *byte = letter);
        let own = Greeting {
            identity: self.topic.identity,
            meetings: self.meetings,
            trouble: report.len() as u64,
            name,
        };
        self.meetings += 1;
        let all = if self.link.leaver.is_none() { self.link.all_gather(&[own]) } else { Vec::new() };
        self.link.leaver = self.link.leaver.or(all.iter().position(|other| other.trouble == LEAVING));
        if let Some(leaver) = self.link.leaver {
            let message = format!(
                "process {leaver} has left the job while others were {}: all processes must do that together",
                self.topic.name
            );
            return Err(self.refuse(ErrorKind::Device, message));
        }
        if let Some(first) = all.iter().position(|other| other.trouble > 0) {
            report.resize(all[first].trouble as usize, 0);
            let reports = self.link.all_gather(&report);
            self.has_failed = true;
            return Err(
                postcard::from_bytes(&reports[first * report.len()..]).unwrap_or_else(Error::internal)
            );
        }
        let place = |greeting: &Greeting| (greeting.identity, greeting.meetings);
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
        Err(self.refuse(ErrorKind::InvalidProgram, message))
    }
}

impl Link {
    fn all_gather<T: Pod>(&mut self, own: &[T]) -> Vec<T> {
        let mut all = vec![T::zeroed(); own.len() * self.network.place().1];
        self.network.all_gather(bytemuck::cast_slice(own), bytemuck::cast_slice_mut(&mut all));
        all
    }
}

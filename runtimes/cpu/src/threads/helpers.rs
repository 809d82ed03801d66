//! The threads that help the caller run a kernel.
//!
//! Waking one takes tens of microseconds, while handing work to one that is spinning takes less than one.
//! Calls mostly come in bursts, so after a job a helper spins for a moment before it sleeps.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::time::{Duration, Instant};

use accfuse_compiler::{Error, ErrorKind, Result};
use parking_lot::Mutex;

use super::job::Job;
use crate::code::MAX_FRAME_BYTES;

/// How long a helper waits for the next job: about as long as it would take to wake it again.
const LINGER: Duration = Duration::from_micros(100);

/// A job, whatever its type.
pub trait AnyJob: Send + Sync {
    fn help(&self, worker: usize);
}

impl<E: Send, F: Fn(Range<u64>) -> Result<(), E> + Send + Sync> AnyJob for Job<E, F> {
    fn help(&self, worker: usize) {
        self.work(worker);
    }
}

pub struct Helpers {
    pool: rayon::ThreadPool,
    mailboxes: Vec<Arc<Mailbox>>,
    created: Instant,
    /// When the last job was offered, in nanoseconds since `created`.
    last_offer: AtomicU64,
}

/// Where one helper finds its next job.
#[derive(Default)]
#[repr(align(64))]
struct Mailbox {
    /// A hint for the helper to spin on. Only `inbox` decides whether there is a job.
    has_job: AtomicBool,
    inbox: Mutex<Inbox>,
}

#[derive(Default)]
struct Inbox {
    job: Option<Arc<dyn AnyJob>>,
    is_awake: bool,
}

impl Helpers {
    pub fn new(count: usize) -> Result<Self> {
        let builder =
            rayon::ThreadPoolBuilder::new().num_threads(count).thread_name(|k| format!("accfuse-{k}"));
        let pool = builder.stack_size(2 * MAX_FRAME_BYTES as usize).build().map_err(|error| {
            Error::new(ErrorKind::OutOfMemory, format!("cannot start {} threads: {error}", count + 1))
        })?;
        let mailboxes = (0..count).map(|_| Arc::default()).collect();
        Ok(Self { pool, mailboxes, created: Instant::now(), last_offer: AtomicU64::new(0) })
    }

    pub fn count(&self) -> usize {
        self.mailboxes.len()
    }

    /// Offers a job to `wanted` helpers. Those that sleep are woken only if it is long, or closely follows
    /// another.
    pub fn offer(&self, job: Arc<dyn AnyJob>, wanted: usize, now: Instant, is_long: bool) {
        let now = now.duration_since(self.created).as_nanos() as u64;
        let since_last = now.abs_diff(self.last_offer.swap(now, Ordering::Relaxed));
        let wakes = is_long || u128::from(since_last) < LINGER.as_nanos();
        for (worker, mailbox) in (1..=wanted).zip(&self.mailboxes) {
            let mut inbox = mailbox.inbox.lock();
            if inbox.is_awake || wakes {
                let was_awake =
                    std::mem::replace(&mut *inbox, Inbox { job: Some(job.clone()), is_awake: true }).is_awake;
                drop(inbox);
                mailbox.has_job.store(true, Ordering::Relaxed);
                if !was_awake {
                    let mailbox = mailbox.clone();
                    self.pool.spawn(move || mailbox.serve(worker));
                }
            }
        }
    }
}

impl Mailbox {
    fn serve(&self, worker: usize) {
        loop {
            let since = Instant::now();
            while !self.has_job.load(Ordering::Relaxed) && since.elapsed() < LINGER {
                std::hint::spin_loop();
            }
            self.has_job.store(false, Ordering::Relaxed);
            let mut inbox = self.inbox.lock();
            inbox.is_awake = inbox.job.is_some() || since.elapsed() < LINGER;
            let (job, is_awake) = (inbox.job.take(), inbox.is_awake);
            drop(inbox);
            match job {
                Some(job) => job.help(worker),
                None if is_awake => {}
                None => return,
            }
        }
    }
}

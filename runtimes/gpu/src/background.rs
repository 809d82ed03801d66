//! The thread that blocks on the device on behalf of futures, since wgpu calls back only while something
//! polls it.

use std::sync::mpsc::{Sender, channel};

use accfuse_compiler::Result;
use accfuse_runtime::Job;
use parking_lot::Mutex;

use crate::errors::failure;

/// The thread starts with the first job, and ends when this is dropped.
#[derive(Default)]
pub struct Background(Mutex<Option<Sender<Job>>>);

impl Background {
    /// Runs `job` after those before it.
    pub fn spawn(&self, job: Job) -> Result<()> {
        let mut jobs = self.0.lock();
        let sender = match &*jobs {
            Some(sender) => sender,
            None => {
                let (sender, receiver) = channel::<Job>();
                let thread = std::thread::Builder::new().name("accfuse-gpu".into());
                thread.spawn(move || receiver.into_iter().for_each(|job| job())).map_err(failure)?;
                jobs.insert(sender)
            }
        };
        sender.send(job).map_err(failure)
    }
}

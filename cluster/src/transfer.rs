//! An all-to-all exchange of bytes, a chunk at a time.
//!
//! In round `k` each process sends to the one `k` places after it, so no process is flooded. A message is a
//! list of runs, which are contiguous ranges of a buffer. A chunk that lies within one run is sent and
//! received in place. Any other is copied through a small buffer, which stays in the cache.

use std::ops::Range;

use crate::group::Communicator;

/// Ranges of the bytes of a buffer, in the order of a message.
pub type Runs<'a> = Box<dyn Iterator<Item = Range<usize>> + 'a>;

/// The message that is one range.
pub fn run(range: Range<usize>) -> (usize, Runs<'static>) {
    (range.len(), Box::new(std::iter::once(range)))
}

/// What is left of a message.
struct Cursor<'a> {
    left: usize,
    current: Range<usize>,
    later: Runs<'a>,
}

impl<'a> Cursor<'a> {
    fn new((left, later): (usize, Runs<'a>)) -> Self {
        Self { left, current: 0..0, later }
    }

    /// The next bytes of one run, at most `len` of them.
    fn take(&mut self, len: usize) -> Range<usize> {
        while self.current.is_empty() && len > 0 {
            self.current = self.later.next().expect("the runs have the length of their message");
        }
        let taken = self.current.start..self.current.end.min(self.current.start + len);
        (self.current.start, self.left) = (taken.end, self.left - taken.len());
        taken
    }

    /// Consumes a chunk of `len` bytes, whose `first` run was already taken. `copy` gets the range of each
    /// run in the buffer, and its range in the chunk.
    fn each(&mut self, first: Range<usize>, len: usize, mut copy: impl FnMut(Range<usize>, Range<usize>)) {
        let (mut run, mut done) = (first, 0);
        while done < len {
            copy(run.clone(), done..done + run.len());
            done += run.len();
            run = self.take(len - done);
        }
    }
}

/// Sends each process its message from `source`, and receives a message from each into `target`. `outgoing`
/// and `incoming` give the length and the runs of the message for a process.
pub fn transfer<'a>(
    comm: &mut Communicator,
    (source, outgoing): (&[u8], &dyn Fn(usize) -> (usize, Runs<'a>)),
    (target, incoming): (&mut [u8], &dyn Fn(usize) -> (usize, Runs<'a>)),
) {
    let (own, count, most) = (comm.group.process, comm.group.processes, comm.group.chunk_bytes());
    let (mut sent, mut received) = (Cursor::new(outgoing(own)), Cursor::new(incoming(own)));
    while sent.left > 0 {
        let from = sent.take(sent.left);
        let first = received.take(from.len());
        received.each(first, from.len(), |to, part| target[to].copy_from_slice(&source[from.clone()][part]));
    }
    let (mut packed, mut unpacked) = (Vec::new(), Vec::new());
    for round in 1..count {
        let (to, from) = ((own + round) % count, (own + count - round) % count);
        let (mut sent, mut received) = (Cursor::new(outgoing(to)), Cursor::new(incoming(from)));
        while sent.left > 0 || received.left > 0 {
            let (sent_len, received_len) = (sent.left.min(most), received.left.min(most));
            let (first_sent, first_received) = (sent.take(sent_len), received.take(received_len));
            let chunk = if first_sent.len() == sent_len {
                &source[first_sent]
            } else {
                packed.clear();
                sent.each(first_sent, sent_len, |run, _| packed.extend_from_slice(&source[run]));
                &packed
            };
            let send = (sent_len > 0).then_some((to, chunk));
            if first_received.len() == received_len {
                comm.send_and_receive(
                    send,
                    (received_len > 0).then_some((from, &mut target[first_received])),
                );
            } else {
                unpacked.resize(received_len, 0);
                comm.send_and_receive(send, Some((from, &mut unpacked)));
                received.each(first_received, received_len, |run, part| {
                    target[run].copy_from_slice(&unpacked[part])
                });
            }
        }
    }
}

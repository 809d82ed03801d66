//! The 128-bit hashes that serve as cache keys and checksums. They are wide enough never to collide by
//! accident.

use std::hash::{Hash, Hasher};

use twox_hash::XxHash3_128;

const BUFFER_BYTES: usize = 1 << 14;

/// The XXH3 of some bytes. Stored data depend on it.
pub fn checksum(bytes: &[u8]) -> u128 {
    XxHash3_128::oneshot(bytes)
}

/// A hash of a value that is the same in every process of one build.
pub fn fingerprint(value: &(impl Hash + ?Sized)) -> u128 {
    let mut hasher = Buffered { pending: Vec::new(), earlier: 0 };
    value.hash(&mut hasher);
    hasher.flush();
    hasher.earlier
}

/// `Hash` writes a few bytes at a time, and XXH3 is fast only on many.
struct Buffered {
    pending: Vec<u8>,
    earlier: u128,
}

impl Buffered {
    fn flush(&mut self) {
        self.pending.extend(self.earlier.to_le_bytes());
        self.earlier = checksum(&self.pending);
        self.pending.clear();
    }
}

impl Hasher for Buffered {
    #[inline]
    fn write(&mut self, bytes: &[u8]) {
        self.pending.extend_from_slice(bytes);
        if self.pending.len() >= BUFFER_BYTES {
            self.flush();
        }
    }

    fn finish(&self) -> u64 {
        (checksum(&self.pending) ^ self.earlier) as u64
    }
}

//! How much memory the machine lets this process have.

use std::fs::read_to_string;

use crate::cgroup;

/// The bytes that the process can have: the least of the machine's memory, the limits of its
/// control groups, and its own limits. The system promises more, and would kill it for using them.
pub fn machine_memory() -> u64 {
    Machine::detect().memory
}

/// The limits of this process. One that cannot be found out is `u64::MAX`.
#[derive(Debug, PartialEq)]
pub(crate) struct Machine {
    /// See [`machine_memory`].
    pub memory: u64,
    /// The bytes in use from which the process is killed.
    pub fatal_bytes: u64,
}

impl Machine {
    pub fn detect() -> Self {
        let mut system = sysinfo::System::new();
        system.refresh_memory();
        let machine = Self::new(
            system.total_memory(),
            system.total_swap(),
            cgroup::memory_limit(&|path| read_to_string(path).ok()),
        );
        #[cfg(target_os = "linux")]
        let caps =
            [rlimit::Resource::AS, rlimit::Resource::DATA].map(|cap| cap.get_soft().unwrap_or(u64::MAX));
        #[cfg(not(target_os = "linux"))]
        let caps = [];
        Self { memory: caps.into_iter().fold(machine.memory, u64::min), ..machine }
    }

    /// With no `/proc`, `sysinfo` reports a `ram` of 0, which is taken as unknown.
    fn new(ram: u64, swap: u64, group_limit: Option<u64>) -> Self {
        let (ram, group_limit) = (if ram == 0 { u64::MAX } else { ram }, group_limit.unwrap_or(u64::MAX));
        Self { memory: ram.min(group_limit), fatal_bytes: ram.saturating_add(swap).min(group_limit) }
    }
}

/// The bytes that this process has touched and that no file backs, or 0 where Linux does not say.
pub(crate) fn resident_bytes() -> u64 {
    let status = read_to_string("/proc/self/status").unwrap_or_default();
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("RssAnon:")?.strip_suffix("kB"));
    kibibytes.and_then(|number| number.trim().parse::<u64>().ok()).unwrap_or(0) << 10
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_limit_that_is_unknown_refuses_nothing() {
        assert_eq!(Machine::new(0, 0, None), Machine { memory: u64::MAX, fatal_bytes: u64::MAX });
        assert_eq!(Machine::new(0, 0, Some(5)), Machine { memory: 5, fatal_bytes: 5 });
        assert_eq!(Machine::new(8, 4, None), Machine { memory: 8, fatal_bytes: 12 });
        assert_eq!(Machine::new(8, 4, Some(5)), Machine { memory: 5, fatal_bytes: 5 });
    }
}

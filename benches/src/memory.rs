//! The memory of this process.

use crate::Result;

/// A size from `/proc/self/status`: `VmRSS:` is the resident set, and `VmHWM:` its peak.
pub fn resident_bytes(field: &str) -> Result<f64> {
    let status =
        std::fs::read_to_string("/proc/self/status").map_err(|_| "memory is measured on Linux only")?;
    let value =
        status.lines().find_map(|line| line.strip_prefix(field)).ok_or("no resident set is reported")?;
    Ok(value.trim_end_matches("kB").trim().parse::<f64>()? * 1024.0)
}

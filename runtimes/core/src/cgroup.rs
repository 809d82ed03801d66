//! The memory limit that Linux's control groups put on this process, as systemd, Slurm and
//! containers set it. Allocations past it succeed, and the kernel then kills the process.
//!
//! `sysinfo` reads these files too, but it finds no limit if the process's own group lacks the
//! memory controller, even where an ancestor has one.

use std::path::Path;

/// The text of a file, if it can be read.
type Read<'a> = &'a dyn Fn(&Path) -> Option<String>;

/// The least limit of this process's groups and their ancestors.
pub fn memory_limit(read: Read) -> Option<u64> {
    let (groups, mounts) = (read("/proc/self/cgroup".as_ref())?, read("/proc/self/mountinfo".as_ref())?);
    mounts.lines().filter_map(|mount| limit_under(mount, &groups, read)).min()
}

/// The same within one line of `mountinfo`, if that is a hierarchy that can limit memory.
fn limit_under(mount: &str, groups: &str, read: Read) -> Option<u64> {
    let has_memory = |controllers: &str| controllers.split(',').any(|controller| controller == "memory");
    // The line is `id parent device subtree mount-point options... - type source options`.
    let (place, file_system) = mount.split_once(" - ")?;
    let (is_v2, file) = match Vec::from_iter(file_system.split(' '))[..] {
        ["cgroup2", ..] => (true, "memory.max"),
        ["cgroup", _, options] if has_memory(options) => (false, "memory.limit_in_bytes"),
        _ => return None,
    };
    // A group is `id:controllers:path`, and that of version 2 names no controller.
    let mut own = groups.lines().filter_map(|line| line.split_once(':')?.1.split_once(':'));
    let (_, group) = own.find(|(names, _)| if is_v2 { names.is_empty() } else { has_memory(names) })?;
    let mut paths = place.split(' ').skip(3).map(unescape);
    let (subtree, mount_point) = (paths.next()?, paths.next()?);
    // A group with no limit has no such file, or has `max` in it.
    let limit = |group: &Path| read(&Path::new(&mount_point).join(group).join(file))?.trim().parse().ok();
    Path::new(group).strip_prefix(subtree).ok()?.ancestors().filter_map(limit).min()
}

/// `mountinfo` writes these characters in octal. systemd's names are full of backslashes.
fn unescape(path: &str) -> String {
    path.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n").replace("\\134", "\\")
}

#[cfg(test)]
mod tests {
    use super::*;

    const V2: &str = "35 24 0:30 / /sys/fs/cgroup rw,nosuid shared:9 - cgroup2 cgroup2 rw,nsdelegate\n";

    fn limit_with(files: &[(&str, &str)]) -> Option<u64> {
        let is_at = |name: &str, path: &Path| Path::new("/").join(name) == path;
        memory_limit(&|path| files.iter().find(|file| is_at(file.0, path)).map(|file| file.1.to_string()))
    }

    #[test]
    fn the_least_limit_of_a_group_and_its_ancestors_holds() {
        let limit = |slice, unit| {
            limit_with(&[
                ("proc/self/cgroup", "0::/jobs.slice/a.service/worker\n"),
                ("proc/self/mountinfo", &format!("24 1 8:1 / / rw - ext4 /dev/sda1 rw\n{V2}")),
                ("sys/fs/cgroup/jobs.slice/memory.max", slice),
                ("sys/fs/cgroup/jobs.slice/a.service/memory.max", unit),
                ("sys/fs/cgroup/jobs.slice/a.service/worker/cgroup.procs", "1\n"),
                ("sys/fs/cgroup/jobs.slice/b.service/memory.max", "1\n"),
            ])
        };
        assert_eq!(limit("max\n", "4096\n"), Some(4096));
        assert_eq!(limit("8192\n", "max\n"), Some(8192));
        assert_eq!(limit("8192\n", "16384\n"), Some(8192));
        assert_eq!(limit("max\n", "max\n"), None);
    }

    #[test]
    fn version_1_is_read_from_the_hierarchy_of_the_memory_controller() {
        let mounts = "31 30 0:27 / /sys/fs/cgroup/unified rw - cgroup2 cgroup2 rw\n\
            32 30 0:28 / /sys/fs/cgroup/cpu rw - cgroup cgroup rw,cpu,cpuacct\n\
            33 30 0:29 / /cgroup/memory rw shared:4 - cgroup cgroup rw,memory\n";
        let files = [
            ("proc/self/cgroup", "5:cpu,cpuacct:/other\n4:memory:/slurm/job_7/step_0\n0::/\n"),
            ("proc/self/mountinfo", mounts),
            ("cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ("cgroup/memory/other/memory.limit_in_bytes", "1\n"),
            ("cgroup/memory/slurm/job_7/memory.limit_in_bytes", "1073741824\n"),
            ("cgroup/memory/slurm/job_7/step_0/memory.limit_in_bytes", "9223372036854771712\n"),
        ];
        assert_eq!(limit_with(&files), Some(1 << 30));
    }

    #[test]
    fn a_container_sees_its_own_group_at_the_mount_point() {
        let limit = |group, mount| {
            let files = [("proc/self/cgroup", group), ("proc/self/mountinfo", mount)];
            limit_with(&[files[0], files[1], ("sys/fs/cgroup/memory.max", "4096\n")])
        };
        assert_eq!(limit("0::/\n", V2), Some(4096));
        let subtree = "35 24 0:30 /pod\\134x2d1 /sys/fs/cgroup ro - cgroup2 cgroup rw\n";
        assert_eq!(limit("0::/pod\\x2d1\n", subtree), Some(4096));
        assert_eq!(limit("0::/another\n", subtree), None);
    }

    #[test]
    fn missing_or_damaged_files_give_no_limit() {
        assert_eq!(limit_with(&[]), None);
        assert_eq!(limit_with(&[("proc/self/cgroup", "?"), ("proc/self/mountinfo", V2)]), None);
        assert_eq!(limit_with(&[("proc/self/cgroup", "0::/"), ("proc/self/mountinfo", " - cgroup2")]), None);
    }
}

//! The limits that a child process puts on itself before it parses anything.

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// Call it before any thread starts. Past the memory limit the process aborts, and past the CPU
/// limit it gets `SIGXCPU`. Where the kernel has Landlock, it can no longer open a file, use TCP or
/// signal another process; the pipes that it holds still work.
pub fn confine(max_memory_bytes: u64, max_cpu_seconds: u64) {
    // Unlike a limit on address space, this does not count the program's code or memory that the
    // allocator has only reserved.
    lower(Resource::Data, max_memory_bytes, max_memory_bytes);
    lower(Resource::Cpu, max_cpu_seconds, max_cpu_seconds.saturating_add(1));
    lower(Resource::Core, 0, 0);
    // On a kernel without Landlock, only the limits above apply.
    #[cfg(target_os = "linux")]
    let _ = deny_everything();
}

/// Keeps a limit that is lower already.
fn lower(resource: Resource, current: u64, maximum: u64) {
    let was = getrlimit(resource);
    let least = |was: Option<u64>, new: u64| Some(was.map_or(new, |was| was.min(new)));
    let limit =
        Rlimit { current: least(was.current, current), maximum: least(was.maximum, maximum) };
    // macOS refuses some memory limits.
    let _ = setrlimit(resource, limit);
}

#[cfg(target_os = "linux")]
fn deny_everything() -> Result<landlock::RestrictionStatus, landlock::RulesetError> {
    use landlock::{ABI, Access, AccessFs, AccessNet, Ruleset, RulesetAttr, Scope};

    Ruleset::default()
        .handle_access(AccessFs::from_all(ABI::V6))?
        .handle_access(AccessNet::from_all(ABI::V6))?
        .scope(Scope::from_all(ABI::V6))?
        .create()?
        .restrict_self()
}

//! Confinement by Landlock, which needs no program and no namespace. It can only allow a path
//! together with everything under it, so it protects nothing inside the workspace.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access as _, AccessFs, AccessNet, LandlockStatus, NetPort, Ruleset, RulesetAttr,
    RulesetCreatedAttr, Scope, path_beneath_rules,
};
use rustix::thread::{CapabilitySet, CapabilitySets, set_capabilities};
use seccompiler::SeccompCmpArgLen::Dword;
use seccompiler::SeccompCmpOp::{Eq, Gt, MaskedEq, Ne};
use seccompiler::{BpfProgram, SeccompAction, SeccompCondition, SeccompFilter, SeccompRule};

use crate::launch::{Failure, Restriction};
use crate::layout::{Access, Layout};

const NEWEST: ABI = ABI::V9;
/// From this version on, Landlock itself keeps a process from other programs' sockets.
const GUARDS_SOCKETS: u8 = 9;
/// Not `/dev/pts`, which has the user's terminals.
const DEVICES: [&str; 6] =
    ["/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom", "/dev/tty"];
const SHARED_MEMORY: &str = "/dev/shm";
/// x32 system calls have their own numbers, but seccomp reports their architecture as x86-64.
const X32: i64 = 0x4000_0000;

/// The kernel's version of Landlock.
pub(crate) fn probe() -> Result<u8, String> {
    let trial = || Ruleset::default().handle_access(AccessFs::Execute)?.create()?.restrict_self();
    match std::thread::spawn(trial).join().map(|tried| tried.map(|status| status.landlock)) {
        Ok(Ok(LandlockStatus::Available { effective_abi: ABI::V1, .. })) => {
            Err("before Linux 5.19 it forbids moving files between folders".to_owned())
        }
        Ok(Ok(LandlockStatus::Available { effective_abi, .. })) => Ok(effective_abi as u8),
        _ => Err("this kernel does not offer it".to_owned()),
    }
}

/// Returns a function that confines the calling thread, and everything that thread starts. With
/// `is_offline` they also lose what sandboxes share: the network, and shared memory.
pub(crate) fn restriction(
    layout: &Layout,
    root: &Path,
    version: u8,
    closed_port: Option<u16>,
    is_offline: bool,
) -> Restriction {
    let closed_port = closed_port.filter(|_| !is_offline);
    let mut readable = vec!["/proc".into()];
    let mut writable = Vec::from(DEVICES.map(PathBuf::from));
    let mut listable = Vec::new();
    writable.push(root.to_owned());
    writable.extend((!is_offline).then(|| SHARED_MEMORY.into()));
    for (path, access) in layout.paths.iter().filter(|(path, _)| !path.starts_with(root)) {
        match access {
            Access::Hidden => {}
            Access::Read => open(layout, root, path, &mut readable, &mut listable),
            Access::Write => open(layout, root, path, &mut writable, &mut listable),
        }
    }
    Box::new(move || {
        let mut ruleset = Ruleset::default()
            .handle_access(AccessFs::from_all(NEWEST))?
            .scope(Scope::from_all(NEWEST))?;
        if closed_port.is_some() {
            ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
        }
        // Landlock cannot deny one port, so allow all the others.
        let others = closed_port
            .into_iter()
            .flat_map(|closed| (0..=u16::MAX).filter(move |port| *port != closed));
        ruleset
            .create()?
            .add_rules(path_beneath_rules(listable, AccessFs::ReadDir))?
            .add_rules(path_beneath_rules(readable, AccessFs::from_read(NEWEST)))?
            .add_rules(path_beneath_rules(writable, AccessFs::from_all(NEWEST)))?
            .add_rules(others.map(|port| {
                Ok::<_, landlock::RulesetError>(NetPort::new(port, AccessNet::ConnectTcp))
            }))?
            .restrict_self()?;
        let none = CapabilitySet::empty();
        set_capabilities(
            None,
            CapabilitySets { effective: none, permitted: none, inheritable: none },
        )?;
        Ok(seccompiler::apply_filter(&filter(version, is_offline)?)?)
    })
}

/// Allows `path`. A folder that contains something hidden is allowed entry by entry, and can be
/// listed. That is not done in the workspace, where it would forbid new files.
fn open(
    layout: &Layout,
    root: &Path,
    path: &Path,
    opened: &mut Vec<PathBuf>,
    listable: &mut Vec<PathBuf>,
) {
    let under = layout.paths.range(path.to_owned()..).take_while(|(it, _)| it.starts_with(path));

    let mut hidden =
        under.filter(|(it, access)| **access == Access::Hidden && !it.starts_with(root));
    if !hidden.any(|(it, _)| it.exists()) {
        return opened.push(path.to_owned());
    }
    listable.push(path.to_owned());
    for entry in fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path()) {
        if !entry.is_symlink() && !layout.paths.contains_key(&entry) {
            open(layout, root, &entry, opened, listable);
        }
    }
}

/// A seccomp filter against ways around Landlock: socket types that it does not check, io_uring,
/// whose calls bypass this filter, and the kernel's keyring.
fn filter(version: u8, is_offline: bool) -> Result<BpfProgram, Failure> {
    let when =
        |argument, test, value: i32| SeccompCondition::new(argument, Dword, test, value as u64);
    let mut families = vec![libc::AF_NETLINK, libc::AF_UNIX];
    if !is_offline {
        families.extend([libc::AF_INET, libc::AF_INET6]);
    }
    let mut sockets = vec![
        SeccompRule::new(
            families.into_iter().map(|known| when(0, Ne, known)).collect::<Result<_, _>>()?,
        )?,
        // Such as Multipath TCP.
        SeccompRule::new(vec![when(2, Gt, libc::IPPROTO_RAW)?])?,
    ];
    if version < GUARDS_SOCKETS {
        sockets.push(SeccompRule::new(vec![when(0, Eq, libc::AF_UNIX)?])?);
    }
    let fast_open = |argument| {
        let flag = libc::MSG_FASTOPEN;
        Ok::<_, Failure>(vec![SeccompRule::new(vec![when(
            argument,
            MaskedEq(flag as u64),
            flag,
        )?])?])
    };
    let mut refused = BTreeMap::from([
        (libc::SYS_socket, sockets),
        (libc::SYS_sendto, fast_open(3)?),
        (libc::SYS_sendmsg, fast_open(2)?),
        (libc::SYS_sendmmsg, fast_open(3)?),
        (libc::SYS_io_uring_setup, Vec::new()),
        (libc::SYS_keyctl, Vec::new()),
    ]);
    refused.extend(refused.clone().into_keys().map(|call| (call | X32, Vec::new())));
    let denied = SeccompAction::Errno(libc::EACCES as u32);
    let machine = std::env::consts::ARCH.try_into()?;
    Ok(SeccompFilter::new(refused, SeccompAction::Allow, denied, machine)?.try_into()?)
}

//! Linux: Landlock for files, seccomp for sockets, and no capabilities.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};
use std::process::{Child, Command};
use std::{fs, io};

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, NetPort, Ruleset, RulesetAttr,
    RulesetCreatedAttr, Scope, path_beneath_rules,
};
use rustix::process::{self, Pid};
use rustix::thread::{CapabilitySet, CapabilitySets};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter, SeccompRule,
};

use super::Cell;
use super::warden::Grant;

/// The newest that was tried. An older kernel enforces the part that it knows.
const LANDLOCK: ABI = ABI::V6;
const READABLE: [&str; 6] =
    ["/proc", "/sys/devices/system/cpu", "/sys/fs/cgroup", "/dev/random", "/dev/urandom", "/etc/resolv.conf"];
const WRITABLE: [&str; 3] = ["/dev/null", "/dev/zero", "/dev/full"];

/// Before its third version, Landlock lets any file be truncated.
pub fn is_available() -> bool {
    let ruleset =
        Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(AccessFs::from_all(ABI::V3));
    ruleset.and_then(Ruleset::create).is_ok()
}

pub fn adopt_orphans() {
    _ = process::set_child_subreaper(Some(process::getpid()));
}

/// The restrictions hold for one thread and for what it starts, so the warden's other threads stay free.
pub fn spawn(
    shell: &str,
    prepare: impl Fn(&mut Command) -> io::Result<()>,
    cell: &Cell,
    grants: &[Grant],
) -> anyhow::Result<Child> {
    let mut command = Command::new(shell);
    prepare(&mut command)?;
    let confined = move || {
        if is_available() {
            restrict_files(cell, grants)?;
            let none = CapabilitySet::empty();
            rustix::thread::set_capabilities(
                None,
                CapabilitySets { effective: none, permitted: none, inheritable: none },
            )?;
            seccompiler::apply_filter(&filter(cell.network)?)?;
        }
        Ok(command.spawn()?)
    };
    std::thread::scope(|scope| scope.spawn(confined).join())
        .unwrap_or_else(|_| Err(anyhow::anyhow!("its thread broke down")))
}

/// Landlock can only allow. So where something inside `path` is left out, everything beside the way to it is allowed.
fn carve(path: &Path, holes: &[PathBuf], whole: &mut Vec<PathBuf>, above: &mut Vec<PathBuf>) {
    if holes.iter().any(|hole| path.starts_with(hole)) {
    } else if holes.iter().any(|hole| hole.starts_with(path)) {
        above.push(path.into());
        // A rule on a link would be a rule on its target.
        let entries = fs::read_dir(path)
            .into_iter()
            .flatten()
            .flatten()
            .filter(|entry| entry.file_type().is_ok_and(|kind| !kind.is_symlink()));
        entries.for_each(|entry| carve(&entry.path(), holes, whole, above));
    } else {
        whole.push(path.into());
    }
}

fn restrict_files(cell: &Cell, grants: &[Grant]) -> anyhow::Result<()> {
    let (read, all) = (AccessFs::from_read(LANDLOCK), AccessFs::from_all(LANDLOCK));
    let mut ruleset = Ruleset::default().handle_access(all)?.scope(Scope::from_all(LANDLOCK))?;
    if cell.network {
        ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
    }
    let mut rules = ruleset
        .create()?
        .add_rules(path_beneath_rules(READABLE, read))?
        .add_rules(path_beneath_rules(WRITABLE, all))?;
    for (path, writable, holes) in grants {
        let (mut whole, mut above) = Default::default();
        carve(path, holes, &mut whole, &mut above);
        let access = if *writable { all & !(AccessFs::MakeChar | AccessFs::MakeBlock) } else { read };
        // Listing a folder cannot be allowed without listing all below it, so that is only for the owner's own grants.
        above.retain(|_| cell.writable.contains(path) || cell.readable.contains(path));
        rules = rules
            .add_rules(path_beneath_rules(whole, access))?
            .add_rules(path_beneath_rules(above, BitFlags::from(AccessFs::ReadDir)))?;
    }
    for port in (1..=u16::MAX).filter(|port| cell.network && !cell.closed_ports.contains(port)) {
        rules = rules.add_rule(NetPort::new(port, AccessNet::ConnectTcp))?;
    }
    rules.restrict_self()?;
    Ok(())
}

/// No socket to a local service such as Docker or the desktop, and none to the network unless that is granted.
fn filter(network: bool) -> anyhow::Result<BpfProgram> {
    let is =
        |arg, op, value: i32| SeccompCondition::new(arg, SeccompCmpArgLen::Dword, op, value.cast_unsigned().into());
    let mut denied = BTreeMap::<i64, Vec<SeccompRule>>::new();
    let other_families =
        [libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK].map(|family| is(0, SeccompCmpOp::Ne, family));
    // Landlock's ports hold for plain TCP alone.
    let other_streams = vec![
        is(1, SeccompCmpOp::MaskedEq(0xf), libc::SOCK_STREAM)?,
        is(2, SeccompCmpOp::Ne, 0)?,
        is(2, SeccompCmpOp::Ne, libc::IPPROTO_TCP)?,
    ];
    let sctp = vec![is(2, SeccompCmpOp::Eq, libc::IPPROTO_SCTP)?];
    let sockets = [other_families.into_iter().collect::<Result<_, _>>()?, other_streams, sctp];
    let sockets = sockets.into_iter().filter(|_| network).map(SeccompRule::new);
    denied.insert(libc::SYS_socket, sockets.collect::<Result<_, _>>()?);
    // TCP Fast Open connects by sending, which Landlock sees only from Linux 7.2.
    let fast_open = SeccompCmpOp::MaskedEq(libc::MSG_FASTOPEN.cast_unsigned().into());
    for (call, flags) in [(libc::SYS_sendto, 3), (libc::SYS_sendmsg, 2), (libc::SYS_sendmmsg, 3)] {
        denied.insert(call, vec![SeccompRule::new(vec![is(flags, fast_open.clone(), libc::MSG_FASTOPEN)?])?]);
    }
    // A datagram pair could be pointed at any other socket.
    let datagram = [libc::SOCK_DGRAM, libc::SOCK_RAW]
        .map(|kind| SeccompRule::new(vec![is(1, SeccompCmpOp::MaskedEq(0xf), kind)?]));
    denied.insert(libc::SYS_socketpair, datagram.into_iter().collect::<Result<_, _>>()?);
    // Landlock scopes signals only from its sixth version on.
    let spared = [-1, process::getpid().as_raw_pid(), process::getppid().map_or(1, Pid::as_raw_pid)];
    for call in [libc::SYS_kill, libc::SYS_tgkill, libc::SYS_tkill, libc::SYS_rt_sigqueueinfo, libc::SYS_pidfd_open] {
        let rules = spared.map(|pid| SeccompRule::new(vec![is(0, SeccompCmpOp::Eq, pid)?]));
        denied.insert(call, rules.into_iter().collect::<Result<_, _>>()?);
    }
    denied.insert(libc::SYS_prlimit64, vec![SeccompRule::new(vec![is(0, SeccompCmpOp::Ne, 0)?])?]);
    for call in [
        libc::SYS_io_uring_setup,
        libc::SYS_bpf,
        libc::SYS_keyctl,
        libc::SYS_add_key,
        libc::SYS_request_key,
        libc::SYS_setns,
        libc::SYS_unshare,
    ] {
        denied.insert(call, Vec::new());
    }
    if cfg!(target_arch = "x86_64") {
        const X32: i64 = 0x4000_0000;
        // Some calls, `sendmsg` among them, have a number of their own there.
        let calls: Vec<_> = denied.keys().copied().chain(512..=547).collect();
        denied.extend(calls.into_iter().map(|call| (call | X32, Vec::new())));
    }
    let refusal = SeccompAction::Errno(libc::EPERM.cast_unsigned());
    Ok(SeccompFilter::new(denied, SeccompAction::Allow, refusal, std::env::consts::ARCH.try_into()?)?.try_into()?)
}

/// Every live process below the warden, with its resident bytes.
pub fn tree(_shell: Pid) -> Vec<(Pid, u64)> {
    let mut children = HashMap::<i32, Vec<(i32, u64, bool)>>::new();
    for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
        let read = || {
            let pid = entry.file_name().to_str()?.parse().ok()?;
            let stat = String::from_utf8_lossy(&fs::read(entry.path().join("stat")).ok()?).into_owned();
            let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
            let pages: u64 = fields.get(21)?.parse().ok()?;
            Some((
                fields[1].parse().ok()?,
                (pid, pages * rustix::param::page_size() as u64, fields[0] == "Z" && fields[17] == "1"),
            ))
        };
        read().into_iter().for_each(|(parent, child)| children.entry(parent).or_default().push(child));
    }
    let (mut tree, mut parents) = (Vec::new(), vec![process::getpid().as_raw_pid()]);
    while let Some(parent) = parents.pop() {
        for (pid, bytes, dead) in children.remove(&parent).unwrap_or_default() {
            parents.push(pid);
            tree.extend(Pid::from_raw(pid).filter(|_| !dead).map(|pid| (pid, bytes)));
        }
    }
    tree
}

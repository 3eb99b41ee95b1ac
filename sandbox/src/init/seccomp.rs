//! The system calls that confined processes may not make. Each fails with an errno and kills nobody,
//! so that a program which probes for a feature can fall back.

use std::collections::BTreeMap;

use libc::c_int;
use seccompiler::SeccompCmpOp::{self, Eq, Le, MaskedEq, Ne};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCondition, SeccompFilter, SeccompRule,
    sock_filter,
};

use crate::Error;
use crate::Layer::Seccomp;
use crate::error::Step;

/// Calls by number, each with the arguments for which it is denied. No rule means always.
type Denials = BTreeMap<i64, Vec<SeccompRule>>;

/// Newer than the `libc` crate's tables, and the same on every architecture.
const SYS_OPEN_TREE_ATTR: i64 = 467;

const ALWAYS_DENIED: &[&[i64]] = &[
    // A nested namespace could shed the read-only mounts.
    &[libc::SYS_setns, libc::SYS_chroot, libc::SYS_pivot_root, libc::SYS_open_by_handle_at],
    &[libc::SYS_mount, libc::SYS_umount2, libc::SYS_move_mount, libc::SYS_mount_setattr],
    &[
        libc::SYS_open_tree,
        SYS_OPEN_TREE_ATTR,
        libc::SYS_fsopen,
        libc::SYS_fsconfig,
        libc::SYS_fsmount,
        libc::SYS_fspick,
    ],
    // Other processes' memory and descriptors.
    &[libc::SYS_process_vm_readv, libc::SYS_process_vm_writev],
    &[libc::SYS_process_madvise, libc::SYS_pidfd_getfd],
    // Large parts of the kernel that builds do not need. io_uring would also get round this filter.
    &[libc::SYS_bpf, libc::SYS_perf_event_open, libc::SYS_userfaultfd, libc::SYS_fanotify_init],
    &[libc::SYS_io_uring_setup, libc::SYS_io_uring_enter, libc::SYS_io_uring_register],
    // Keyrings belong to no namespace.
    &[libc::SYS_keyctl, libc::SYS_add_key, libc::SYS_request_key],
    // The machine itself.
    &[libc::SYS_init_module, libc::SYS_finit_module, libc::SYS_delete_module, libc::SYS_kexec_load],
    &[
        libc::SYS_reboot,
        libc::SYS_swapon,
        libc::SYS_swapoff,
        libc::SYS_acct,
        libc::SYS_syslog,
        libc::SYS_quotactl,
    ],
];

const NAMESPACES: [c_int; 7] = [
    libc::CLONE_NEWUSER,
    libc::CLONE_NEWNS,
    libc::CLONE_NEWPID,
    libc::CLONE_NEWNET,
    libc::CLONE_NEWIPC,
    libc::CLONE_NEWUTS,
    libc::CLONE_NEWCGROUP,
];

/// Init's threads are ids 1 to this.
const LAST_OF_INIT: c_int = 3;

const SOCKET_FAMILIES: [c_int; 4] = [libc::AF_UNIX, libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK];
/// For listing interfaces and sockets.
const NETLINK_PROTOCOLS: [c_int; 2] = [libc::NETLINK_ROUTE, libc::NETLINK_SOCK_DIAG];

pub(super) fn apply() -> Result<(), Error> {
    let forbidden = denials().and_then(|denials| compile(denials, libc::EPERM));
    // `clone3` keeps its flags in memory, where a filter cannot look. Only ENOSYS makes glibc use `clone`.
    let absent = compile([(libc::SYS_clone3, Vec::new())].into(), libc::ENOSYS);
    for filter in [forbidden, absent] {
        let filter = filter.step(Seccomp, "compile a seccomp filter")?;
        seccompiler::apply_filter(&filter).step(Seccomp, "apply a seccomp filter")?;
    }
    Ok(())
}

/// Denies `ptrace` altogether, to the calling thread and all that it starts.
pub(super) fn deny_tracing() -> Result<(), Error> {
    let filter = compile([(libc::SYS_ptrace, Vec::new())].into(), libc::EPERM)
        .step(Seccomp, "compile a seccomp filter")?;
    seccompiler::apply_filter(&filter).step(Seccomp, "apply a seccomp filter")
}

fn denials() -> Result<Denials, BackendError> {
    let has_flag = |flag: &c_int| rule([(0, MaskedEq(*flag as u64), *flag)]);
    let clone: Vec<_> = NAMESPACES.iter().map(has_flag).collect::<Result<_, _>>()?;
    let unshare = [clone.clone(), vec![has_flag(&libc::CLONE_NEWTIME)?]].concat();
    let sockets = vec![
        rule(SOCKET_FAMILIES.map(|family| (0, Ne, family)))?,
        rule(NETLINK_PROTOCOLS.map(|protocol| (2, Ne, protocol)).into_iter().chain([(
            0,
            Eq,
            libc::AF_NETLINK,
        )]))?,
    ];
    let typing = vec![rule([(1, Eq, libc::TIOCSTI as c_int)])?, rule([(1, Eq, libc::TIOCLINUX as c_int)])?];
    // Init has the same user id, which would let it be signalled and its limits lowered.
    let aimed_at_init: Vec<_> =
        (1..=LAST_OF_INIT).map(|thread| rule([(0, Eq, thread)])).collect::<Result<_, _>>()?;
    // Debuggers and sanitizers trace their own children. Landlock keeps them to their domain.
    let tracing_init = vec![rule([(0, Ne, libc::PTRACE_TRACEME as c_int), (1, Le, LAST_OF_INIT)])?];

    let mut denials: Denials = ALWAYS_DENIED.concat().into_iter().map(|call| (call, Vec::new())).collect();
    denials.extend([
        (libc::SYS_clone, clone),
        (libc::SYS_unshare, unshare),
        (libc::SYS_socket, sockets.clone()),
        (libc::SYS_socketpair, sockets),
        (libc::SYS_ioctl, typing),
        (libc::SYS_ptrace, tracing_init),
    ]);
    let by_pid = [
        libc::SYS_kill,
        libc::SYS_tkill,
        libc::SYS_tgkill,
        libc::SYS_rt_sigqueueinfo,
        libc::SYS_rt_tgsigqueueinfo,
        libc::SYS_prlimit64,
    ];
    denials.extend(by_pid.map(|call| (call, aimed_at_init.clone())));
    Ok(denials)
}

/// Holds when all its conditions do. Only the low 32 bits of an argument count, as in the kernel.
fn rule(
    conditions: impl IntoIterator<Item = (u8, SeccompCmpOp, c_int)>,
) -> Result<SeccompRule, BackendError> {
    let condition =
        |(index, op, value)| SeccompCondition::new(index, SeccompCmpArgLen::Dword, op, value as u64);
    SeccompRule::new(conditions.into_iter().map(condition).collect::<Result<_, _>>()?)
}

fn compile(denials: Denials, errno: c_int) -> Result<BpfProgram, BackendError> {
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter =
        SeccompFilter::new(denials, SeccompAction::Allow, SeccompAction::Errno(errno as u32), architecture)?;
    let mut program = BpfProgram::try_from(filter)?;

    // A call by a foreign ABI has other numbers, so none may pass. seccompiler kills the caller for
    // another architecture's, and does not see x32's, which differ by one bit of the number.
    const X32_BIT: u32 = 0x4000_0000;
    let instruction = |code: u32, k, jf| sock_filter { code: code as u16, jt: 0, jf, k };
    let no_such_call = instruction(libc::BPF_RET, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0);
    let kill = instruction(libc::BPF_RET, libc::SECCOMP_RET_KILL_PROCESS, 0);
    program.iter_mut().filter(|step| **step == kill).for_each(|step| *step = no_such_call.clone());
    let load_number = instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0);
    let skip_unless_x32 = instruction(libc::BPF_JMP | libc::BPF_JGE, X32_BIT, 1);
    Ok([vec![load_number, skip_unless_x32, no_such_call], program].concat())
}

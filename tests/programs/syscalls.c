/* Makes each guarded call with harmless arguments, and prints its name and what came of it. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/netlink.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define TRY(name, ...) printf("%s %s\n", name, syscall(__VA_ARGS__, 0L, 0L, 0L, 0L, 0L) < 0 ? strerrorname_np(errno) : "ok")

int main(void) {
    TRY("unshare", SYS_unshare, CLONE_NEWUSER | 1L);
    TRY("clone", SYS_clone, CLONE_NEWUSER | CLONE_FS);
    TRY("clone3", SYS_clone3, 0L);
    TRY("setns", SYS_setns, -1L);
    TRY("mount", SYS_mount, 0L);
    TRY("ptrace", SYS_ptrace, 2L);
    TRY("process_vm_readv", SYS_process_vm_readv, 0L);
    TRY("pidfd_getfd", SYS_pidfd_getfd, -1L);
    TRY("bpf", SYS_bpf, -1L);
    TRY("io_uring", SYS_io_uring_enter, -1L);
    TRY("keyctl", SYS_keyctl, -1L);
    TRY("perf", SYS_perf_event_open, 0L);
    TRY("userfaultfd", SYS_userfaultfd, -1L);
    TRY("module", SYS_finit_module, -1L);
    TRY("tiocsti", SYS_ioctl, -1L, TIOCSTI | 1L << 32);
    TRY("vsock", SYS_socket, AF_VSOCK, -1L);
    TRY("packet", SYS_socket, AF_PACKET, -1L);
    TRY("audit", SYS_socket, AF_NETLINK, -1L, NETLINK_AUDIT);
    TRY("unix", SYS_socket, AF_UNIX, SOCK_STREAM);
    TRY("route", SYS_socket, AF_NETLINK, SOCK_RAW, NETLINK_ROUTE);
    TRY("memfd", SYS_memfd_create, "m");
    TRY("x32", 0x40000000 | SYS_getpid, 0L);
    return 0;
}

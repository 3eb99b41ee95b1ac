/* Runs a program to which the kernel seems to have Landlock ABI number ABI.
 * A program asks only for what that ABI has, and the kernel then enforces it as an older kernel would. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <stddef.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { ASK_FOR_VERSION = 1 };

static void answer_for_the_kernel(int questions) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (;;) {
        struct seccomp_notif question = {0};
        if (ioctl(questions, SECCOMP_IOCTL_NOTIF_RECV, &question) == 0) {
            struct seccomp_notif_resp answer = {.id = question.id, .val = ABI};
            ioctl(questions, SECCOMP_IOCTL_NOTIF_SEND, &answer);
        } else if (errno != EINTR && errno != ENOENT) {
            _exit(1);
        }
    }
}

int main(int count, char **arguments) {
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_landlock_create_ruleset, 0, 3),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, args[2])),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, ASK_FOR_VERSION, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_USER_NOTIF),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof steps / sizeof *steps, steps};
    if (count < 2 || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
        return 127;
    int questions = syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, &filter);
    pid_t child = questions < 0 ? -1 : fork();
    if (child == 0)
        answer_for_the_kernel(questions);
    if (child > 0)
        execv(arguments[1], arguments + 1);
    return 127;
}

// The kernel's names for what older headers lack. Landlock's are in confine/landlock.hpp.
#pragma once

#include <fcntl.h>
#include <linux/ioctl.h>
#include <linux/seccomp.h>
#include <sys/socket.h>

#ifndef SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV
#define SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV (1UL << 5U)
#endif
#ifndef SECCOMP_IOCTL_NOTIF_SET_FLAGS
#define SECCOMP_IOCTL_NOTIF_SET_FLAGS SECCOMP_IOW(4, __u64)
#endif
#ifndef SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP
#define SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP (1UL << 0U)
#endif
#ifndef PIDFD_THREAD
#define PIDFD_THREAD O_EXCL
#endif
#ifndef PIDFD_SIGNAL_PROCESS_GROUP
#define PIDFD_SIGNAL_PROCESS_GROUP (1UL << 2U)
#endif
#ifndef F_SETDELEG
#define F_SETDELEG 1040
#endif
#ifndef SOL_TLS
#define SOL_TLS 282
#endif

// These are private to the kernel, or were until lately.
#define IOPRIO_WHO_PROCESS 1
#define SCM_MAX_FD 253
// It restarts the call or gives EINTR, as the handler asked, but only on the way to a signal.
#define ERESTARTSYS 512
// The same, but it always restarts the call.
#define ERESTARTNOINTR 513

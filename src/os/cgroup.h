/* What a container may use. */
#ifndef TSLT_OS_CGROUP_H
#define TSLT_OS_CGROUP_H

#include <stdint.h>

/* UINT64_MAX stands for no limit. */
typedef struct tslt_cgroup_limits {
    uint64_t cpus; /* the quota, rounded up */
    uint64_t memory;
} tslt_cgroup_limits;

/* The least limits of this process's control groups and those above them, in version 1 or 2. */
tslt_cgroup_limits tslt_cgroup_read(void);

#endif

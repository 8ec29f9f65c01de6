#include "os/cgroup.h"

#include "os/os.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define ROOT "/sys/fs/cgroup"

/* The text is empty if the file cannot be read. */
static char *read_text(const char *folder, const char *name, char *text, size_t capacity) {
    char path[TSLT_OS_PATH_SIZE + 32];
    snprintf(path, sizeof path, "%s/%s", folder, name);
    int fd;
    size_t size = 0;
    if (tslt_os_open(path, TSLT_OS_READ_AT_ONCE, &fd) == 0)
        tslt_os_read(fd, text, capacity - 1, TSLT_NO_POSITION, &size);
    tslt_os_close(fd);
    text[size] = '\0';
    return text;
}

/* Reads up to two numbers. "max", -1 and a missing file all give 0. */
static uint64_t read_number(const char *folder, const char *name, uint64_t *second) {
    char text[64], *end;
    long long first = strtoll(read_text(folder, name, text, sizeof text), &end, 10);
    if (second)
        *second = strtoull(end, NULL, 10);
    return first > 0 ? (uint64_t)first : 0;
}

static void lower(uint64_t *limit, uint64_t value) {
    if (value && value < *limit)
        *limit = value;
}

static void lower_cpus(tslt_cgroup_limits *limits, uint64_t quota, uint64_t period) {
    if (quota && period)
        lower(&limits->cpus, (quota - 1) / period + 1);
}

static void read_version_2(const char *folder, tslt_cgroup_limits *limits) {
    uint64_t period, quota = read_number(folder, "cpu.max", &period);
    lower_cpus(limits, quota, period);
    lower(&limits->memory, read_number(folder, "memory.max", NULL));
}

static void read_version_1_cpu(const char *folder, tslt_cgroup_limits *limits) {
    uint64_t quota = read_number(folder, "cpu.cfs_quota_us", NULL);
    lower_cpus(limits, quota, quota ? read_number(folder, "cpu.cfs_period_us", NULL) : 0);
}

static void read_version_1_memory(const char *folder, tslt_cgroup_limits *limits) {
    lower(&limits->memory, read_number(folder, "memory.limit_in_bytes", NULL));
}

/* A container often sees its own group as the root, so that only the last step finds files. */
static void read_upward(const char *root, const char *group,
                        void (*read_folder)(const char *, tslt_cgroup_limits *),
                        tslt_cgroup_limits *limits) {
    char folder[TSLT_OS_PATH_SIZE];
    snprintf(folder, sizeof folder, "%s%s", root, strcmp(group, "/") == 0 ? "" : group);
    for (char *slash = folder; slash;) {
        read_folder(folder, limits);
        slash = strrchr(folder + strlen(root), '/');
        if (slash)
            *slash = '\0';
    }
}

static bool lists(const char *controllers, const char *wanted) {
    for (size_t size; *controllers; controllers += size + (controllers[size] == ',')) {
        size = strcspn(controllers, ",");
        if (size == strlen(wanted) && strncmp(controllers, wanted, size) == 0)
            return true;
    }
    return false;
}

tslt_cgroup_limits tslt_cgroup_read(void) {
    tslt_cgroup_limits limits = {.cpus = UINT64_MAX, .memory = UINT64_MAX};
    char text[TSLT_OS_PATH_SIZE], *rest;
    read_text("/proc/self", "cgroup", text, sizeof text);
    /* Each line is "number:controllers:group". Version 2 names no controllers. */
    for (char *line = strtok_r(text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest)) {
        char *controllers = strchr(line, ':');
        char *group = controllers ? strchr(++controllers, ':') : NULL;
        if (!group)
            continue;
        *group++ = '\0';
        if (!*controllers)
            read_upward(ROOT, group, read_version_2, &limits);
        if (lists(controllers, "cpu"))
            read_upward(ROOT "/cpu", group, read_version_1_cpu, &limits);
        if (lists(controllers, "memory"))
            read_upward(ROOT "/memory", group, read_version_1_memory, &limits);
    }
    return limits;
}

#include "runtime/threads/cores.h"

#include "base/arithmetic.h"
#include "base/text.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>

// A file that cannot be read sets no limit, so it counts as empty.
static const char *contents(const char *folder, const char *name) {
    Text text = {0};
    FILE *file = fopen(string_format("%s/%s", folder, name), "re");
    if (!file)
        return "";
    char bytes[4096];
    for (size_t count; (count = fread(bytes, 1, sizeof bytes, file));)
        text_add_bytes(&text, bytes, count);
    fclose(file);
    return text_string(&text);
}

static Strings split(const char *text, char separator) {
    Strings pieces = {0};
    for (const char *end; *text; text = *end ? end + 1 : end) {
        end = strchrnul(text, separator);
        PUSH(pieces, string_copy(text, (size_t)(end - text)));
    }
    return pieces;
}

static bool lists_cpu(const char *controllers) {
    return strstr(string_format(",%s,", controllers), ",cpu,");
}

// The table of mounts spells a space as \040.
static const char *unescaped(const char *path) {
    Text text = {0};
    while (*path) {
        bool is_escape = *path == '\\' && strspn(path + 1, "01234567") >= 3;
        char byte = is_escape ? (char)strtol(string_copy(path + 1, 3), NULL, 8) : *path;
        text_add_bytes(&text, &byte, 1);
        path += is_escape ? 4 : 1;
    }
    return text_string(&text);
}

// A part of a core is left unused: a thread that is throttled holds up all the others.
static int quota_of(const char *folder, bool is_unified) {
    const char *text = is_unified ? contents(folder, "cpu.max")
                                  : string_format("%s %s", contents(folder, "cpu.cfs_quota_us"),
                                                  contents(folder, "cpu.cfs_period_us"));
    char *rest;
    long long quota = strtoll(text, &rest, 10), period = strtoll(rest, NULL, 10);
    if (quota <= 0 || period <= 0 || quota / period > INT_MAX)
        return INT_MAX;
    return quota < period ? 1 : (int)(quota / period);
}

// Each line is "number:controllers:path". The unified hierarchy lists no controllers.
static const char *group_path(Strings groups, bool is_unified) {
    EACH(i, groups) {
        Strings fields = split(groups.items[i], ':');
        if (fields.count >= 3 && (is_unified ? !*fields.items[1] : lists_cpu(fields.items[1])))
            return groups.items[i] + strlen(fields.items[0]) + strlen(fields.items[1]) + 2;
    }
    return NULL;
}

// A mount is "id parent device root folder options... - type source options". In a container its
// root is often the group itself.
static int quota_of_mount(const char *mount, Strings groups) {
    const char *dash = strstr(mount, " - cgroup");
    if (!dash)
        return INT_MAX;
    Strings head = split(mount, ' '), tail = split(dash + strlen(" - "), ' ');
    if (head.count < 5 || tail.count < 3)
        return INT_MAX;
    bool is_unified = string_equal(tail.items[0], "cgroup2");
    const char *path = group_path(groups, is_unified);
    if (!path || !(is_unified || lists_cpu(tail.items[2])))
        return INT_MAX;
    const char *folder = unescaped(head.items[4]);
    const char *below = string_after(path, unescaped(head.items[3]));
    int cores = quota_of(folder, is_unified);
    Strings names = split(below ? below : "", '/');
    EACH(i, names) {
        folder = string_format("%s/%s", folder, names.items[i]);
        cores = (int)smaller(cores, quota_of(folder, is_unified));
    }
    return cores;
}

int control_group_cores(const char *process) {
    Strings groups = split(contents(process, "cgroup"), '\n');
    Strings mounts = split(contents(process, "mountinfo"), '\n');
    int cores = INT_MAX;
    EACH(i, mounts)
        cores = (int)smaller(cores, quota_of_mount(mounts.items[i], groups));
    return cores;
}

int usable_cores(void) {
    Affinity affinity;
    if (sched_getaffinity(0, sizeof affinity, affinity.sets) != 0)
        return 1;
    return (int)smaller(CPU_COUNT_S(sizeof affinity, affinity.sets),
                        control_group_cores("/proc/self"));
}

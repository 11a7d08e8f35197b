// The limits of affinity and of control groups, the latter on files that the tests write.
#include "runtime/files/file.h"
#include "runtime/threads/cores.h"
#include "tests/support/testing.h"

#include <ftw.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

// In `text`, @ stands for the folder.
static void put(const char *folder, const char *name, const char *text) {
    char *path = (char *)string_format("%s/%s", folder, name);
    for (const char *slash = path + strlen(folder); (slash = strchr(slash + 1, '/'));)
        mkdir(string_copy(path, (size_t)(slash - path)), 0700);
    Text filled = {0};
    for (; *text; text++)
        text_add(&filled, *text == '@' ? folder : string_copy(text, 1));
    file_write(path, text_string(&filled), filled.length);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
    (void)status, (void)kind, (void)walk;
    return remove(path);
}

// `files` has names and contents by turns.
static int cores_with(const char *const *files) {
    char folder[] = "/tmp/baton-test-XXXXXX";
    assert_non_null(mkdtemp(folder));
    for (; *files; files += 2)
        put(folder, files[0], files[1]);
    int cores = control_group_cores(folder);
    assert_int_equal(nftw(folder, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    return cores;
}

#define CORES_WITH(...) cores_with((const char *[]){__VA_ARGS__, NULL})

static int unified(const char *outer, const char *inner) {
    const char *mounts = "22 1 8:1 / / rw - ext4 /dev/sda1 rw\n"
                         "30 22 0:26 / @/all\\040groups rw shared:4 - cgroup2 cgroup2 rw\n";
    return CORES_WITH("cgroup", "0::/outer/in:ner\n", "mountinfo", mounts,
                      "all groups/outer/cpu.max", outer, "all groups/outer/in:ner/cpu.max", inner,
                      "all groups/other/cpu.max", "100000 100000\n");
}

static void the_tightest_ancestor_counts(void) {
    assert_int_equal(unified("max 100000\n", "max 100000\n"), INT_MAX);
    assert_int_equal(unified("max 100000\n", "400000 100000\n"), 4);
    assert_int_equal(unified("150000 50000\n", "400000 100000\n"), 3);
}

static void a_part_of_a_core_is_rounded_down_but_not_to_none(void) {
    assert_int_equal(unified("", "250000 100000\n"), 2);
    assert_int_equal(unified("", "10000 100000\n"), 1);
}

static int first_version(const char *root, const char *quota) {
    return CORES_WITH("cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/box\n0::/\n", "mountinfo",
                      string_format("38 36 0:34 / @/set rw - cgroup cgroup rw,cpuset\n"
                                    "37 36 0:33 %s @/cpu rw - cgroup cgroup rw,cpu,cpuacct\n",
                                    root),
                      "set/cpu.cfs_quota_us", "1\n", "set/cpu.cfs_period_us", "1\n",
                      "cpu/cpu.cfs_quota_us", "600000\n", "cpu/cpu.cfs_period_us", "100000\n",
                      "cpu/box/cpu.cfs_quota_us", quota, "cpu/box/cpu.cfs_period_us", "100000\n");
}

static void the_first_version_is_read(void) {
    assert_int_equal(first_version("/", "200000\n"), 2);
    assert_int_equal(first_version("/", "-1\n"), 6);
}

static void a_container_mounts_its_own_group(void) {
    assert_int_equal(first_version("/box", "200000\n"), 6);
}

static void what_cannot_be_read_sets_no_limit(void) {
    assert_int_equal(CORES_WITH("other", ""), INT_MAX);
    assert_int_equal(CORES_WITH("cgroup", "0:\n::\n", "mountinfo", " - cgroup2\n1 - cgroup a b\n"),
                     INT_MAX);
    assert_int_equal(unified("100000 0\n", "many\n"), INT_MAX);
    assert_int_equal(unified("100000\n", "99999999999999999999 1\n"), INT_MAX);
}

static void affinity_counts(void) {
    Affinity before, one = {0};
    assert_int_equal(sched_getaffinity(0, sizeof before, before.sets), 0);
    assert_in_range(usable_cores(), 1, CPU_COUNT_S(sizeof before, before.sets));
    CPU_SET_S(sched_getcpu(), sizeof one, one.sets);
    assert_int_equal(sched_setaffinity(0, sizeof one, one.sets), 0);
    assert_int_equal(usable_cores(), 1);
    assert_int_equal(sched_setaffinity(0, sizeof before, before.sets), 0);
}

RUN_TESTS(TEST(the_tightest_ancestor_counts),
          TEST(a_part_of_a_core_is_rounded_down_but_not_to_none), TEST(the_first_version_is_read),
          TEST(a_container_mounts_its_own_group), TEST(what_cannot_be_read_sets_no_limit),
          TEST(affinity_counts))

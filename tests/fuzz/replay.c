// Tries each input that once was a finding, from tests/fuzz/found/TARGET-NAME, without libFuzzer.
#include "runtime/files/file.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/testing.h"

#include <glob.h>

typedef struct Replay {
    const FuzzTarget *target;
    const char *folder;
    Errors findings;
} Replay;

static void replay_file(File file, void *context) {
    Replay *replay = context;
    size_t size;
    const char *bytes = file_read(file.path, &size);
    const Error *finding = fuzz_attempt(replay->target, replay->folder, bytes, size);
    if (finding)
        PUSH(replay->findings, error_new(NOWHERE, "%s: %s", file.path, finding->message));
}

static void no_finding_has_come_back(void) {
    glob_t found;
    assert_int_equal(glob("tests/fuzz/found/*", 0, NULL, &found), 0);
    Replay replay = {.folder = fuzz_make_folder()};
    size_t replayed = 0;
    for (size_t i = 0; i < found.gl_pathc; i++)
        for (size_t k = 0; k < fuzz_target_count(); k++) {
            replay.target = fuzz_target_at(k);
            if (!strstr(found.gl_pathv[i], string_format("/found/%s-", replay.target->name)))
                continue;
            file_read_with(found.gl_pathv[i], replay_file, &replay);
            replayed++;
        }
    fuzz_leave_folder(replay.folder);
    assert_int_equal(replayed, found.gl_pathc);
    globfree(&found);
    if (replay.findings.count)
        raise_error(replay.findings.items[0]);
}

static void break_an_invariant(void *context) {
    (void)context;
    UNREACHABLE();
}

static void allocate_too_much(void *context) {
    (void)context;
    allocate_data((size_t)1 << 30);
}

static void refuse(void *context) { fail(NOWHERE, "%s", (const char *)context); }

static void attempt_faulty(Input input) {
    if (*input.bytes == 'i')
        run_briefly(break_an_invariant, NULL);
    is_accepted(*input.bytes == 'm' ? allocate_too_much : refuse, "it is damaged");
}

static void findings_are_told_from_refusals(void) {
    const FuzzTarget faulty = {"faulty", 1 << 20, attempt_faulty, NULL};
    assert_non_null(fuzz_attempt(&faulty, "", "i", 1));
    assert_non_null(fuzz_attempt(&faulty, "", "m", 1));
    assert_null(fuzz_attempt(&faulty, "", "r", 1));
}

RUN_TESTS(TEST(no_finding_has_come_back), TEST(findings_are_told_from_refusals))

// The background compiler among a host's threads, forks and exits.
#include "tests/host/host.h"

#include <pthread.h>
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

// It has a loop and several groups, and gives 64 * n. Each call makes it hot.
static const char PROGRAM[] =
    "def @main(%n: int32) {\n"
    "  let %x = zeros(shape=[64], dtype=\"float32\") * cast(%n, dtype=\"float32\");\n"
    "  let %y = @for(0, %n, %x, fn (%i, %y) { floor(%y + 1.5f) });\n"
    "  let %grid = sort(expand_dims(%y, axis=1) * ones(shape=[64, 64], dtype=\"float32\"));\n"
    "  sum(max(cumsum(nn.relu(-%grid), axis=1) + %grid, axis=1))\n"
    "}";

static bool answers_rightly(const baton_model *model, int32_t n) {
    baton_value *argument = integer(&n), *result = call_main(model, &argument, 1, NULL);
    bool is_right = result && *(float *)baton_value_tensor(result)->data == (float)(64 * n);
    baton_value_free(argument), baton_value_free(result);
    return is_right;
}

enum { HOT = 50000 };

// Once the JIT has settled.
static bool is_compiled(const baton_model *model) {
    baton_value *argument = integer(&(int32_t){HOT});
    char *table =
        baton_profile(baton_find(model, "main", NULL), &argument, 1, NULL, BATON_TABLE, NULL);
    bool has_loop = table && strstr(table, "whole loop");
    baton_free(table), baton_value_free(argument);
    return has_loop;
}

// `body` ends the child.
static void expect_of_child(void (*body)(int number), int number) {
    fflush(NULL);
    pid_t child = fork();
    if (!child)
        body(number);
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
}

static void exit_after(int milliseconds) {
    bool is_right = answers_rightly(load_text(PROGRAM, NULL), HOT);
    usleep(1000 * (unsigned)milliseconds);
    exit(!is_right);
}

// It comes first, so that each child has yet to load LLVM.
TEST(a_process_may_exit_at_any_moment) {
    for (int milliseconds = 0; milliseconds < 120; milliseconds += 1 + milliseconds / 3)
        expect_of_child(exit_after, milliseconds);
}

#ifndef BATON_USE_MALLOC // the sanitizers need more address space than that
static void run_with_little_room(int megabytes) {
    baton_model *model = load_text(PROGRAM, OPTIONS("threads=1"));
    char line[128];
    FILE *file = fopen("/proc/self/statm", "r");
    if (!file || !fgets(line, sizeof line, file))
        _exit(1);
    rlim_t bytes = (rlim_t)(strtol(line, NULL, 10) * sysconf(_SC_PAGESIZE) + (megabytes << 20));
    setrlimit(RLIMIT_AS, &(struct rlimit){bytes, bytes});
    bool has_compiled = is_compiled(model);
    _exit(!answers_rightly(model, HOT) || (megabytes < 500 && has_compiled));
}

TEST(a_lack_of_memory_costs_only_speed) {
    for (int megabytes = 40; megabytes < 1300; megabytes += megabytes / 2)
        expect_of_child(run_with_little_room, megabytes);
}
#endif

static void *call_often(void *model) {
    for (int call = 0; call < 60; call++)
        if (!answers_rightly(model, HOT / 10 + call))
            return NULL;
    return model;
}

TEST(threads_switch_over_while_they_call) {
    baton_model *model = load_text(PROGRAM, NULL);
    pthread_t threads[3];
    for (int i = 0; i < 3; i++)
        assert_int_equal(pthread_create(&threads[i], NULL, call_often, model), 0);
    assert_true(is_compiled(model));
    for (int i = 0; i < 3; i++) {
        void *outcome = NULL;
        pthread_join(threads[i], &outcome);
        assert_ptr_equal(outcome, model);
    }
    baton_model_free(model);
}

TEST(a_model_may_be_freed_while_it_is_compiled) {
    for (int round = 0; round < 12; round++) {
        baton_model *model = load_text(PROGRAM, NULL);
        assert_true(answers_rightly(model, HOT));
        usleep(2000 * (unsigned)round);
        baton_model_free(model);
    }
}

static baton_model *inherited;

static void finish_compiling(int number) {
    (void)number;
    _exit(!is_compiled(inherited) || !answers_rightly(inherited, HOT));
}

TEST(a_forked_child_goes_on_compiling) {
    for (int round = 0; round < 3; round++) {
        inherited = load_text(PROGRAM, NULL);
        assert_true(answers_rightly(inherited, HOT / 2));
        expect_of_child(finish_compiling, 0);
        assert_true(is_compiled(inherited));
        baton_model_free(inherited);
    }
}

// An argument chooses tests by a pattern of their names.
int main(int count, char **words) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_process_may_exit_at_any_moment),
#ifndef BATON_USE_MALLOC
        cmocka_unit_test(a_lack_of_memory_costs_only_speed),
#endif
        cmocka_unit_test(threads_switch_over_while_they_call),
        cmocka_unit_test(a_model_may_be_freed_while_it_is_compiled),
        cmocka_unit_test(a_forked_child_goes_on_compiling),
    };
    if (count > 1)
        cmocka_set_test_filter(words[1]);
    return cmocka_run_group_tests_name(__FILE__, tests, NULL, NULL);
}

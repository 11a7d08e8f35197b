// The library among a host's threads, signals and forks, and its memory over many uses.
#include "tests/host/host.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

// It has a native loop, kernels, lists and garbage. For n below 8 it gives 64 * n * (n + 1) / 2.
static const char PROGRAM[] =
    "def @rows(%n: int32, %row: Tensor[(64), float32]) -> List[Tensor[(64), float32]] {\n"
    "  if (%n == 0) { Nil } else { Cons(%row, @rows(%n - 1, %row + 1f)) }\n"
    "}\n"
    "def @main(%n: int32) {\n"
    "  let %xs = @stack(@rows(%n, ones(shape=[64], dtype=\"float32\")));\n"
    "  @scan(fn (%sum, %x) { (%sum + sum(%x), %sum) }, 0f, %xs).0\n"
    "}";

static bool answers_rightly(const baton_model *model, int32_t iteration) {
    int32_t n = iteration % 8;
    baton_value *argument = integer(&n), *result = call_main(model, &argument, 1, NULL);
    bool is_right =
        result && *(float *)baton_value_tensor(result)->data == (float)(32 * n * (n + 1));
    baton_value_free(argument), baton_value_free(result);
    return is_right;
}

// The sanitizers' build frees nothing, so it makes fewer calls and has no flat memory to show.
#ifdef BATON_USE_MALLOC
enum { SHARE = 20, GROWTH_BYTES = 1 << 30 };
#else
enum { SHARE = 1, GROWTH_BYTES = 12 << 20 };
#endif

static long resident_bytes(void) {
    char line[128];
    FILE *file = fopen("/proc/self/statm", "r");
    assert_non_null(fgets(line, sizeof line, file));
    fclose(file);
    return strtol(strchr(line, ' '), NULL, 10) * sysconf(_SC_PAGESIZE);
}

enum { THREADS = 8, CALLS_PER_THREAD = 250 };

static void *call_often(void *model) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    for (int iteration = 0; iteration < CALLS_PER_THREAD; iteration++)
        if (!answers_rightly(model, iteration))
            return NULL;
    return model;
}

// Each thread that ends is replaced at once.
static void run_threads(baton_model *model, int calls) {
    pthread_t threads[THREADS];
    int count = calls / CALLS_PER_THREAD;
    for (int i = 0; i < count + THREADS; i++) {
        void *outcome = model;
        if (i >= THREADS)
            pthread_join(threads[i % THREADS], &outcome);
        assert_ptr_equal(outcome, model);
        if (i < count)
            assert_int_equal(pthread_create(&threads[i % THREADS], NULL, call_often, model), 0);
    }
}

TEST(threads_come_and_go_in_flat_memory) {
    baton_model *model = load_text(PROGRAM, OPTIONS("jit=always"));
    run_threads(model, 40000 / SHARE);
    long before = resident_bytes();
    run_threads(model, 100000 / SHARE);
    assert_true(resident_bytes() - before < GROWTH_BYTES);
    baton_model_free(model);
}

static void load_often(int count) {
    for (int i = 0; i < count; i++) {
        baton_model *model =
            load_text("def @main(%n: int32) { cast(32 * %n * (%n + 1), dtype=\"float32\") }", NULL);
        assert_true(answers_rightly(model, i));
        baton_model_free(model);
    }
}

TEST(loads_and_frees_leave_nothing) {
    load_often(500 / SHARE);
    long before = resident_bytes();
    load_often(10000 / SHARE / SHARE);
    assert_true(resident_bytes() - before < GROWTH_BYTES);
}

static int count_mappings(void) {
    FILE *file = fopen("/proc/self/maps", "r");
    int count = 0;
    for (char line[512]; fgets(line, sizeof line, file);)
        count += strstr(line, " r-xp 00000000 00:00 0") != NULL;
    fclose(file);
    return count;
}

TEST(machine_code_goes_with_its_model) {
    int before = count_mappings();
    baton_model *model = load_text(PROGRAM, OPTIONS("jit=always"));
    assert_true(answers_rightly(model, 5));
    assert_true(count_mappings() > before);
    baton_model_free(model);
    assert_int_equal(count_mappings(), before);
}

TEST(no_signal_is_taken) {
    baton_model *model = load_text(PROGRAM, NULL);
    for (int i = 0; i < 2; i++) {
        struct sigaction action;
        sigaction(i ? SIGPWR : SIGXCPU, NULL, &action);
        assert_true(action.sa_handler == SIG_DFL);
    }
    baton_model_free(model);
}

typedef struct Crowd {
    baton_model *model;
    atomic_bool is_over;
} Crowd;

static void *keep_busy(void *context) {
    Crowd *crowd = context;
    for (int iteration = 0; !crowd->is_over; iteration++)
        if (!answers_rightly(crowd->model, iteration))
            return NULL;
    return crowd;
}

TEST(a_child_of_a_busy_process_can_call) {
#ifdef BATON_USE_MALLOC
    skip(); // ASan's allocator may be locked in the child
#endif
    Crowd crowd = {load_text(PROGRAM, OPTIONS("jit=always")), false};
    pthread_t threads[2];
    for (int i = 0; i < 2; i++)
        pthread_create(&threads[i], NULL, keep_busy, &crowd);
    for (int round = 0; round < 10; round++) {
        pid_t child = fork();
        for (int iteration = 0; !child && iteration < 5000; iteration++)
            if (!answers_rightly(crowd.model, iteration))
                _exit(1);
        if (!child)
            _exit(0);
        int status;
        waitpid(child, &status, 0);
        assert_int_equal(status, 0);
    }
    crowd.is_over = true;
    for (int i = 0; i < 2; i++) {
        void *outcome;
        pthread_join(threads[i], &outcome);
        assert_ptr_equal(outcome, &crowd);
    }
    baton_model_free(crowd.model);
}

typedef struct Spinner {
    baton_model *model;
    baton_control *control;
} Spinner;

static void *spin(void *context) {
    const Spinner *spinner = context;
    baton_value *one = integer(&(int32_t){1});
    baton_value *result =
        baton_call(baton_find(spinner->model, "main", NULL), &one, 1, spinner->control, NULL);
    baton_value_free(one);
    return result;
}

TEST(an_endless_loop_holds_up_no_collection) {
    for (int native = 0; native < 2; native++) {
        Spinner spinner = {
            load_text(
                "def @main(%n: int32) -> int32 { if (%n == 0) { 0 } else { @main(%n * %n) } }",
                OPTIONS(native ? "jit=always" : "jit=never")),
            baton_control_new(0, 0, NULL)};
        pthread_t thread;
        pthread_create(&thread, NULL, spin, &spinner);
        baton_model *model = load_text(PROGRAM, NULL);
        run_threads(model, 40000 / SHARE);
        baton_cancel(spinner.control);
        void *result;
        pthread_join(thread, &result);
        assert_null(result);
        baton_control_free(spinner.control);
        baton_model_free(spinner.model), baton_model_free(model);
    }
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(no_signal_is_taken),
        cmocka_unit_test(machine_code_goes_with_its_model),
        cmocka_unit_test(threads_come_and_go_in_flat_memory),
        cmocka_unit_test(loads_and_frees_leave_nothing),
        cmocka_unit_test(a_child_of_a_busy_process_can_call),
        cmocka_unit_test(an_endless_loop_holds_up_no_collection),
    };
    return cmocka_run_group_tests_name(__FILE__, tests, NULL, NULL);
}

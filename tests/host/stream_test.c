// Streams.
#include "tests/host/host.h"

#include <pthread.h>

#ifndef BATON_USE_MALLOC
// Every allocation of the process passes through these.
static _Thread_local int allocations;

void *__libc_malloc(size_t bytes);               // NOLINT(bugprone-reserved-identifier)
void *__libc_calloc(size_t count, size_t bytes); // NOLINT(bugprone-reserved-identifier)

#pragma GCC visibility push(default)
void *malloc(size_t size) { return allocations++, __libc_malloc(size); }
void *calloc(size_t nmemb, size_t size) { return allocations++, __libc_calloc(nmemb, size); }
#pragma GCC visibility pop
#else
static const int allocations = 0;
#endif

// The two states change places, and one is passed on as it came.
static const char SWAP[] =
    "def @main(%a: Tensor[(2), float32], %x: Tensor[(2), float32], %b: Tensor[(2), float32],\n"
    "          %divisor: int32) {\n"
    "  (%b, %a + %x, 6 / %divisor)\n"
    "}";

static baton_stream *swap_stream(const baton_feed *feeds, size_t count, baton_error **error) {
    baton_model *model = load_text(SWAP, NULL);
    baton_value *arguments[] = {floats((float[]){1, 2}, 2), floats((float[]){0, 0}, 2),
                                floats((float[]){10, 20}, 2), integer(&(int32_t){2})};
    baton_stream *stream =
        baton_stream_new(baton_find(model, "main", NULL), arguments, 4, feeds, count, 0, error);
    for (int i = 0; i < 4; i++)
        baton_value_free(arguments[i]);
    baton_model_free(model);
    return stream;
}

static const baton_feed SWAP_FEEDS[] = {{0, "a"}, {1, "b"}};

static void expect_push(baton_stream *stream, float a, float b) {
    const DLTensor *outputs =
        baton_stream_push(stream, (const void *[]){(float[]){100, 100}, NULL}, NULL);
    assert_true(outputs[0].ndim == 1 && outputs[0].shape[0] == 2 && outputs[2].ndim == 0);
    assert_true(((float *)outputs[0].data)[0] == a && ((float *)outputs[1].data)[0] == b);
    assert_int_equal(*(int32_t *)outputs[2].data, 3);
}

TEST(state_is_kept_reset_and_cloned) {
    baton_stream *stream = swap_stream(SWAP_FEEDS, 2, NULL);
    expect_push(stream, 10, 101);
    expect_push(stream, 101, 110);
    baton_stream *clone = baton_stream_clone(stream, NULL);
    expect_push(stream, 110, 201);
    baton_stream_reset(stream);
    expect_push(stream, 10, 101);
    baton_stream_free(stream);
    expect_push(clone, 110, 201);
    baton_stream_reset(clone);
    expect_push(clone, 10, 101);
    baton_stream_free(clone);
}

TEST(a_result_made_from_an_output_outlasts_later_pushes) {
    baton_stream *stream = swap_stream(SWAP_FEEDS, 2, NULL);
    expect_push(stream, 10, 101);
    baton_model *identity = load_text("def @main(%x: Tensor[(2), float32]) { %x }", NULL);
    baton_value *output = baton_tensor(baton_stream_push(stream, NULL, NULL), NULL);
    baton_value *result = call_main(identity, &output, 1, NULL);
    expect_push(stream, 10, 201);
    expect_push(stream, 201, 110);
    baton_stream_free(stream);
    expect_text(result, "[101., 102.]");
    baton_value_free(output);
    baton_model_free(identity);
}

TEST(a_fault_leaves_the_state) {
    baton_stream *stream = swap_stream(SWAP_FEEDS, 2, NULL);
    expect_push(stream, 10, 101);
    baton_error *error = NULL;
    assert_null(baton_stream_push(stream, (const void *[]){NULL, &(int32_t){0}}, &error));
    expect_push(stream, 101, 110);
    assert_int_equal(error->line, 3);
    expect_error(&error, BATON_FAULT, "by zero");
    baton_stream_free(stream);
}

TEST(feeds_are_checked) {
    const struct {
        baton_feed feeds[2];
        const char *words;
    } cases[] = {{{{0, "a"}, {3, "b"}}, "3 outputs, so none at index 3"},
                 {{{0, "a"}, {1, "a"}}, "%a is fed twice"},
                 {{{0, "a"}, {1, "state"}}, "no parameter %state"},
                 {{{0, "a"}, {2, "b"}}, "output 2 is int32 of shape (), so it cannot feed %b"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        baton_error *error = NULL;
        assert_null(swap_stream(cases[i].feeds, 2, &error));
        expect_error(&error, BATON_FAULT, cases[i].words);
    }
}

static baton_stream *counting_stream(const baton_model *model) {
    baton_value *arguments[] = {integer(&(int32_t){1}), floats((float[]){0}, 1)};
    baton_error *error = NULL;
    baton_stream *stream = baton_stream_new(baton_find(model, "main", NULL), arguments, 2,
                                            &(baton_feed){0, "sum"}, 1, 0, &error);
    if (!stream)
        fail_msg("%s", error->report);
    baton_value_free(arguments[0]), baton_value_free(arguments[1]);
    return stream;
}

#define COUNTING(term)                                                                             \
    "def @count(%n: int32) -> List[int32] { if (%n == 0) { Nil } else { Cons(%n, @count(%n - 1)) " \
    "} }"                                                                                          \
    "def @main(%n: int32, %sum: Tensor[(1), float32]) {"                                           \
    "  let %steps = cast(arange(0, %n, 1, dtype=\"int32\"), dtype=\"float32\");"                   \
    "  %sum + cast(" term ", dtype=\"float32\") }"

// Each takes paths, or meets shapes, that the first frame did not.
static const char *const WANDERERS[] = {
    COUNTING("sum(%steps * %steps + 1f)"),
    COUNTING("@nth(@count(%n * 9), %n * 8)"),
    COUNTING("@scan(fn (%s, %x) { (%s + %x, %s) }, 0f, %steps).0"),
    COUNTING("if (mod(%n, 3) == 0) { sum(nn.dense(full(%sum[0] * 0f + 1f, shape=[1, 64], "
             "dtype=\"float32\"),"
             " ones(shape=[64, 64], dtype=\"float32\"))) } else { 1f }"),
    COUNTING("take(argsort(tile(%steps, reps=[9]), is_ascend=False), %n)"),
};

typedef struct Pusher {
    baton_stream *stream;
    const float *wanted;
    int allocations, wrong;
} Pusher;

enum { FRAMES = 200 };

static void *push_frames(void *context) {
    Pusher *pusher = context;
    for (int32_t n = 1; n <= FRAMES; n++) {
        const DLTensor *sum = baton_stream_push(pusher->stream, (const void *[]){&n}, NULL);
        pusher->wrong += !sum || *(float *)sum->data != pusher->wanted[n];
    }
    pusher->allocations = allocations;
    return NULL;
}

static void call_frames(const baton_model *model, float *sums) {
    for (int32_t n = 1; n <= FRAMES; n++) {
        baton_value *arguments[] = {integer(&n), floats(&sums[n - 1], 1)};
        baton_value *sum = call_main(model, arguments, 2, NULL);
        sums[n] = *(float *)baton_value_tensor(sum)->data;
        baton_value_free(arguments[0]), baton_value_free(arguments[1]), baton_value_free(sum);
    }
}

TEST(pushes_on_a_new_thread_equal_calls_and_never_allocate) {
    for (size_t i = 0; i < sizeof WANDERERS / sizeof *WANDERERS; i++) {
        baton_model *model = load_text(WANDERERS[i], NULL);
        float wanted[FRAMES + 1] = {0}, again[FRAMES + 1] = {0};
        call_frames(model, wanted);
        Pusher pusher = {counting_stream(model), wanted, -1, 0};
        pthread_t thread;
        pthread_create(&thread, NULL, push_frames, &pusher);
        call_frames(model, again);
        pthread_join(thread, NULL);
        assert_int_equal(pusher.wrong, 0);
        assert_int_equal(pusher.allocations, 0);
        baton_stream_free(pusher.stream);
        call_frames(model, again);
        assert_memory_equal(again, wanted, sizeof wanted);
        baton_model_free(model);
    }
}

TEST(a_frame_past_the_arena_is_an_error) {
    baton_model *model = load_text(WANDERERS[0], NULL);
    baton_stream *stream = counting_stream(model);
    baton_error *error = NULL;
    assert_null(baton_stream_push(stream, (const void *[]){&(int32_t){10000000}}, &error));
    expect_error(&error, BATON_OUT_OF_MEMORY, "needs a larger arena");
    assert_true(*(float *)baton_stream_push(stream, NULL, NULL)->data == 1);
    baton_stream_free(stream);
    baton_model_free(model);
}

TEST(the_example_need_not_suit_later_states) {
    baton_model *model =
        load_text("def @main(%x: int32, %last: int32) { (%x, 6 / %last) }", OPTIONS("jit=never"));
    baton_value *arguments[] = {integer(&(int32_t){0}), integer(&(int32_t){1})};
    baton_stream *stream = baton_stream_new(baton_find(model, "main", NULL), arguments, 2,
                                            &(baton_feed){0, "last"}, 1, 0, NULL);
    assert_non_null(stream);
    for (int32_t x = 2; x < 5; x++)
        assert_int_equal(*(int32_t *)baton_stream_push(stream, (const void *[]){&x}, NULL)[1].data,
                         6 / (x - 1));
    baton_stream_free(stream);
    baton_value_free(arguments[0]), baton_value_free(arguments[1]);
    baton_model_free(model);
}

TEST(a_state_grows_to_its_capacity_without_allocating) {
    baton_model *model =
        load_text("def @main(%x: Tensor[(?), float32], %all: Tensor[(?), float32]) {"
                  "  let %more = concatenate((%all, %x)); (sum(%more), %more) }",
                  NULL);
    float block[] = {1, 2, 4};
    baton_value *arguments[] = {floats(block, 3), floats(block, 0)};
    baton_stream *stream = baton_stream_new_growing(baton_find(model, "main", NULL), arguments, 2,
                                                    &(baton_feed){1, "all"}, 1, 302, 0, NULL);
    assert_true(!baton_stream_grows(stream, 0) && baton_stream_grows(stream, 1));
    int before = allocations;
    for (int i = 1; i <= 100; i++)
        assert_true(*(float *)baton_stream_push(stream, NULL, NULL)->data == 7.0f * (float)i);
    assert_int_equal(allocations, before);

    baton_error *error = NULL;
    assert_null(baton_stream_push(stream, NULL, &error));
    expect_error(&error, BATON_FAULT, "past the capacity of 302");
    const DLTensor *outputs = baton_stream_push_shorter(stream, (const void *[]){block},
                                                        (const int64_t *[]){(int64_t[]){2}}, NULL);
    assert_true(*(float *)outputs[0].data == 703 && outputs[1].shape[0] == 302);
    baton_stream_free(stream);
    baton_value_free(arguments[0]), baton_value_free(arguments[1]);
    baton_model_free(model);
}

TEST(members_of_a_group_come_and_go_without_allocating) {
    baton_model *model = load_text(SWAP, NULL);
    baton_value *arguments[] = {floats((float[]){1, 2}, 2), floats((float[]){0, 0}, 2),
                                floats((float[]){10, 20}, 2), integer(&(int32_t){2})};
    baton_group *group =
        baton_group_new(baton_find(model, "main", NULL), arguments, 4, SWAP_FEEDS, 2, 2, 0, NULL);
    baton_model_free(model);
    int before = allocations;
    size_t first = 0, second = 0, third = 0;
    assert_true(baton_group_join(group, &first) && baton_group_join(group, &second));
    assert_false(baton_group_join(group, &third));
    const void *frames[] = {(float[]){100, 100, 200, 200}, NULL};
    baton_group_push(group, &second, 1, frames, NULL);
    const DLTensor *outputs = baton_group_push(group, (size_t[]){second, first}, 2, frames, NULL);
    assert_memory_equal(outputs[1].data, ((float[]){110, 120, 201, 202}), 4 * sizeof(float));
    assert_true(baton_group_leave(group, second) && baton_group_join(group, &third));
    outputs = baton_group_push(group, &third, 1, NULL, NULL);
    assert_true(outputs[0].shape[0] == 1 && *(float *)outputs[0].data == 10);
    assert_int_equal(allocations, before);

    baton_error *error = NULL;
    assert_null(baton_group_push(group, (size_t[]){2}, 1, frames, &error));
    expect_error(&error, BATON_FAULT, "no member 2");
    baton_group_free(group);
    for (int i = 0; i < 4; i++)
        baton_value_free(arguments[i]);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(state_is_kept_reset_and_cloned),
        cmocka_unit_test(a_result_made_from_an_output_outlasts_later_pushes),
        cmocka_unit_test(a_fault_leaves_the_state),
        cmocka_unit_test(feeds_are_checked),
        cmocka_unit_test(pushes_on_a_new_thread_equal_calls_and_never_allocate),
        cmocka_unit_test(a_frame_past_the_arena_is_an_error),
        cmocka_unit_test(the_example_need_not_suit_later_states),
        cmocka_unit_test(members_of_a_group_come_and_go_without_allocating),
        cmocka_unit_test(a_state_grows_to_its_capacity_without_allocating),
    };
    return cmocka_run_group_tests_name(__FILE__, tests, NULL, NULL);
}

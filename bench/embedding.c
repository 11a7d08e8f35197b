// What a host pays: for a call beside ONNX Runtime's, and for a stream's push at its worst.
// bench/embedding.py builds and runs it.
#include "api/baton.h"

#include <dlfcn.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static baton_error *error;

static void *require(const void *result) {
    if (result)
        return (void *)result;
    fputs(error ? error->report : "a step failed\n", stderr);
    exit(1);
}

static double nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e9 + (double)now.tv_nsec;
}

static baton_value *tensor(float *data, int rank, int64_t *shape) {
    return require(baton_tensor(
        &(DLTensor){data, {kDLCPU, 0}, rank, {kDLFloat, 32, 1}, shape, NULL, 0}, &error));
}

// ---- A trivial call: x + x on four floats. Each side gets a new result, reads it and frees it.

static float input[] = {1, 2, 3, 4};
static int64_t input_shape[] = {4};

// Places in ONNX Runtime's table of functions, which its interface keeps for good.
enum {
    CREATE_ENV = 3,
    CREATE_SESSION = 7,
    RUN = 9,
    CREATE_SESSION_OPTIONS = 10,
    SET_INTRA_OP_NUM_THREADS = 24,
    CREATE_TENSOR_WITH_DATA = 49,
    GET_TENSOR_MUTABLE_DATA = 51,
    CREATE_CPU_MEMORY_INFO = 69,
    RELEASE_VALUE = 96,
};

typedef struct Contestants {
    const baton_function *function;
    baton_value *argument;
    void *const *table;
    void *session, *peer_argument;
} Contestants;

// Calls the function at that place, whose parameters have the types in brackets.
#define PEER(both, place, types, ...) (((void *(*)types)(both)->table[place])(__VA_ARGS__))

static void start_peer(Contestants *both, const char *library, const char *model) {
    void *const *(*get_base)(void) =
        require(dlsym(require(dlopen(library, RTLD_NOW)), "OrtGetApiBase"));
    both->table = ((void *const *(*)(uint32_t))get_base()[0])(1);
    void *environment, *options, *memory;
    enum { ERRORS_ONLY = 3, FLOAT = 1 };
    bool has_failed =
        PEER(both, CREATE_ENV, (int, const char *, void **), ERRORS_ONLY, "", &environment) ||
        PEER(both, CREATE_SESSION_OPTIONS, (void **), &options) ||
        PEER(both, SET_INTRA_OP_NUM_THREADS, (void *, int), options, 1) ||
        PEER(both, CREATE_SESSION, (void *, const char *, void *, void **), environment, model,
             options, &both->session) ||
        PEER(both, CREATE_CPU_MEMORY_INFO, (int, int, void **), 0, 0, &memory) ||
        PEER(both, CREATE_TENSOR_WITH_DATA,
             (void *, void *, size_t, int64_t *, size_t, int, void **), memory, input, sizeof input,
             input_shape, 1, FLOAT, &both->peer_argument);
    require(has_failed ? NULL : both);
}

static float call_peer(const Contestants *both) {
    static const char *const x = "x", *const y = "y";
    void *result = NULL;
    float *data;
    PEER(both, RUN,
         (void *, void *, const char *const *, void *const *, size_t, const char *const *, size_t,
          void **),
         both->session, NULL, &x, &both->peer_argument, 1, &y, 1, &result);
    PEER(both, GET_TENSOR_MUTABLE_DATA, (void *, float **), require(result), &data);
    float last = data[3];
    ((void (*)(void *))both->table[RELEASE_VALUE])(result);
    return last;
}

static float call_baton(const Contestants *both) {
    baton_value *result = require(baton_call(both->function, &both->argument, 1, NULL, &error));
    float last = ((const float *)baton_value_tensor(result)->data)[3];
    baton_value_free(result);
    return last;
}

static void time_calls(const char *library, const char *path) {
    enum { ROUNDS = 5, CALLS = 200000 }; // a round of Baton's includes collections
    baton_model *model = require(baton_load(path, (const char *[]){"threads=1", NULL}, &error));
    Contestants both = {require(baton_find(model, "main", &error)),
                        .argument = tensor(input, 1, input_shape)};
    start_peer(&both, library, path);
    double best[2] = {1e9, 1e9};
    for (int round = 0; round < 2 * ROUNDS; round++) {
        double start = nanoseconds();
        for (int call = 0; call < CALLS; call++)
            require((round % 2 ? call_peer : call_baton)(&both) == 8 ? model : NULL);
        double each = (nanoseconds() - start) / CALLS;
        best[round % 2] = each < best[round % 2] ? each : best[round % 2];
    }
    printf("a trivial call: Baton %.0f ns, ONNX Runtime %.0f ns, ratio %.2f\n", best[0], best[1],
           best[0] / best[1]);
}

// ---- Frames of a recurrent cell, beside a thread that keeps the collector busy

static const char CELL[] = "def @main(%x: Tensor[(1, 128), float32], %h: Tensor[(1, 128), float32],"
                           "          %w: Tensor[(128, 256), float32]) {"
                           "  tanh(nn.dense(concatenate((%x, %h), axis=1), %w))"
                           "}";

// A million cells stay alive, so each collection takes milliseconds.
static const char HOARDER[] = "def @fill(%n: int32, %all: List[(int32, int32)]) {"
                              "  if (%n == 0) { %all } else { @fill(%n - 1, Cons((%n, %n), %all)) }"
                              "}"
                              "def @main() { @length(@fill(1000000, Nil)) }";

static const baton_function *main_of(const char *text, const char *option, baton_value *w) {
    const char *options[] = {"threads=1", option, NULL};
    const baton_model *model =
        require(baton_load_memory("bench.relay", text, strlen(text), options, &error));
    model = require(baton_bind(model, (const char *[]){"w"}, &w, w != NULL, &error));
    return require(baton_find(model, "main", &error));
}

static atomic_bool is_over;

static void *hoard(void *function) {
    while (!is_over)
        baton_value_free(require(baton_call(function, NULL, 0, NULL, NULL)));
    return NULL;
}

static int compare_times(const void *left, const void *right) {
    double a = *(const double *)left, b = *(const double *)right;
    return (a > b) - (a < b);
}

enum { FRAMES = 200000 };

// Through the stream, or without one by plain calls.
static void time_frames(const char *title, const baton_function *cell, baton_value **arguments,
                        baton_stream *stream) {
    static double times[FRAMES];
    const void *frame = baton_value_tensor(arguments[0])->data;
    for (int i = 0; i < FRAMES; i++) {
        double start = nanoseconds();
        if (stream)
            require(baton_stream_push(stream, &frame, &error));
        else
            baton_value_free(require(baton_call(cell, arguments, 2, NULL, &error)));
        times[i] = (nanoseconds() - start) / 1e3;
    }
    qsort(times, FRAMES, sizeof *times, compare_times);
    printf("%s: median %.1f us, 99.99%% %.1f us, worst %.1f us\n", title, times[FRAMES / 2],
           times[FRAMES - FRAMES / 10000], times[FRAMES - 1]);
}

static void time_streams(void) {
    static float zeros[128 * 256];
    const baton_function *cell =
        main_of(CELL, "jit=always", tensor(zeros, 2, (int64_t[]){128, 256}));
    baton_value *state = tensor(zeros, 2, (int64_t[]){1, 128}), *arguments[] = {state, state};
    baton_stream *stream =
        require(baton_stream_new(cell, arguments, 2, &(baton_feed){0, "h"}, 1, 0, &error));
    baton_value_free(require(baton_call(cell, arguments, 2, NULL, &error)));
    time_frames("a push, alone", cell, arguments, stream);
    pthread_t thread;
    pthread_create(&thread, NULL, hoard, (void *)main_of(HOARDER, "jit=never", NULL));
    time_frames("a push, beside the allocating thread", cell, arguments, stream);
    time_frames("a call, beside the allocating thread", cell, arguments, NULL);
    is_over = true;
    pthread_join(thread, NULL);
}

int main(int count, char **words) {
    if (count != 3) {
        fputs("usage: embedding LIBONNXRUNTIME MODEL.onnx\n", stderr);
        return 2;
    }
    time_calls(words[1], words[2]);
    time_streams();
    return 0;
}

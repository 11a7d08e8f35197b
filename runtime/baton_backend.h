/* What an outside backend gives to Baton, so that Baton hands it parts of a program.
 * docs/internals/backends.md has the JSON and a tutorial.
 *
 * A plug-in is a shared library that defines `baton_plugin`. It links nothing of Baton's. A backend
 * that lives in the host program goes to `baton_offload` instead.
 *
 * Tensors are in CPU memory, dense, row-major and never empty. `data` points at the first element,
 * `byte_offset` is 0, `strides` is NULL, and `shape` has the real sizes.
 *
 * Threads. Each thread that runs a model sets up states of its own, and a state is used by one
 * thread at a time. Everything else, such as `context`, may be used by several at once.
 */
#ifndef BATON_BACKEND_H
#define BATON_BACKEND_H

#include <dlpack/dlpack.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Of these structs and of the JSON. Baton serves this version and every older one. */
#define BATON_BACKEND_VERSION 1

/* The bytes of room for the message of a failure, with its final zero. */
#define BATON_MESSAGE_SIZE 512

typedef enum baton_status {
    BATON_DONE,
    BATON_REFUSED, /* Baton does the work itself */
    BATON_FAILED   /* the run ends with an error that has the backend's name and `message` */
} baton_status;

/* Operators that the backend wants as one node, such as "nn.relu(add(nn.dense(_, const), _))". */
typedef struct baton_composite {
    const char *name;
    const char *pattern;
} baton_composite;

typedef struct baton_subgraph {
    const char *json; /* lasts until `set_up` returns */
    /* In the order of the JSON's "constants". They last through every `run`, but not `release`. */
    const DLTensor *constants;
    size_t constant_count;
    int threads; /* the most that a call should use */
} baton_subgraph;

/* All of it lasts until `run` returns. Only the outputs' elements are to be written. */
typedef struct baton_operands {
    /* In the order of the JSON's "inputs" and "outputs". An output overlaps no other tensor. */
    const DLTensor *inputs, *outputs;
    size_t input_count, output_count;
    /* The real sizes of each of the JSON's "tensors", so also of those between two nodes. */
    const int64_t *const *shapes;
} baton_operands;

typedef struct baton_backend {
    uint32_t version; /* BATON_BACKEND_VERSION */
    const char *name; /* letters, digits, `_`, `-` and `.` */

    /* What it takes. Each list may be NULL, and ends with a NULL name. Composites are tried first,
     * in their order. */
    const char *const *operators;
    const baton_composite *composites;

    void *context;

    /* Optional: whether it takes the one node of this subgraph, given its types and attributes. The
     * answer must depend on nothing else. */
    bool (*accepts)(void *context, const char *json);

    /* Comes before a subgraph's first call. After a refusal it is not called for that state again.
     */
    baton_status (*set_up)(void *context, const baton_subgraph *subgraph, void **state,
                           char *message);

    /* Sets every element of the outputs. A refusal holds for this call alone. */
    baton_status (*run)(void *state, const baton_operands *operands, char *message);

    /* Optional: frees the state of a `set_up` that was done. */
    void (*release)(void *state);
} baton_backend;

extern __attribute__((visibility("default"))) const baton_backend baton_plugin;

#ifdef __cplusplus
}
#endif
#endif

/* Baton's C interface. docs/embedding.md shows it in use.
 *
 * Errors. A function whose last parameter is `error` returns NULL or false when it fails, and then
 * stores an error there for the caller to free. `error` may be NULL.
 *
 * Ownership. A pointer that is not const is the caller's to free; freeing NULL does nothing. A
 * const one lives as long as what it came from. Things may be freed in any order.
 *
 * Threads. Models, functions, types and values never change, so any threads may use them at once.
 * A stream or a group serves one thread at a time.
 */
#ifndef BATON_H
#define BATON_H

#include <dlpack/dlpack.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define BATON_VERSION "0.2.0"

typedef struct baton_error baton_error;
typedef struct baton_model baton_model;
typedef struct baton_function baton_function;
typedef struct baton_type baton_type;
typedef struct baton_value baton_value;
typedef struct baton_control baton_control;
typedef struct baton_stream baton_stream;
typedef struct baton_group baton_group;

/* Of the library that is loaded. */
const char *baton_version(void);

/* Frees a text, bytes or an array that the library has returned. */
void baton_free(void *memory);

/* ---- Errors */

typedef enum baton_cause {
    BATON_FAULT, /* the program, a file, an option or an argument is at fault */
    BATON_CANCELLED,
    BATON_TIMED_OUT,
    BATON_OUT_OF_MEMORY
} baton_cause;

struct baton_error {
    baton_cause cause;
    const char *message; /* one line */
    const char *file;    /* NULL if it has no place */
    size_t line, column; /* from 1 */
    const char *report;  /* as `baton` prints it: source lines, notes, calls and further errors */
};

void baton_error_free(baton_error *error);

/* ---- Models */

/* Loads Relay text, or a file whose name ends in .onnx, .bvm or .so.
 *
 * `options` is NULL, or a list that ends with NULL. Each is NAME=VALUE, and means what that flag of
 * `baton run` does: params=FILE, threads=N, target=TARGET, jit=MODE, executor=NAME, backend=FILE,
 * seed=N, weights=CODES, keep=NAME.
 */
baton_model *baton_load(const char *path, const char *const *options, baton_error **error);

/* The same from memory, which is copied. `name` stands for the path. A .so must be a file. */
baton_model *baton_load_memory(const char *name, const void *bytes, size_t size,
                               const char *const *options, baton_error **error);

/* A model whose functions have constants in place of their parameters of these names. */
baton_model *baton_bind(const baton_model *model, const char *const *names,
                        baton_value *const *values, size_t count, baton_error **error);

/* The way back, for training: a model in which that function takes its weights as parameters. Those
 * of an ONNX file are its constant tensors of floats. `*weights` becomes a tuple with a field for
 * each parameter: a copy of its weight, or else (). */
baton_model *baton_unbind(const baton_function *function, baton_value **weights,
                          baton_error **error);

/* A model that also hands work to a backend of the host's own; baton_backend.h has the struct. That
 * is copied, and its `context` must outlive the model and all that is made from it. */
struct baton_backend;
baton_model *baton_offload(const baton_model *model, const struct baton_backend *backend,
                           baton_error **error);

void baton_model_free(baton_model *model);

/* What `baton check` would warn of, and then a line on any arrays of `params` that bind nothing.
 * Empty if there is neither. */
const char *baton_warnings(const baton_model *model);

/* As Relay text. Bound weights stay parameters. A stripped file of release 0.1.0 gives a listing,
 * which does not read back. */
char *baton_text(const baton_model *model, baton_error **error);

typedef struct baton_operator {
    const char *name;
    size_t uses;
} baton_operator;

/* Those that the model uses, commonest first, or all if it is NULL. The last has no name. */
baton_operator *baton_operators(const baton_model *model, baton_error **error);

/* A function to save. A .so gets kernels for the shapes of `arguments`, which may be NULL. */
typedef struct baton_entry {
    const baton_function *function;
    baton_value *const *arguments;
} baton_entry;

/* A flag: the .bvm or .so leaves out the definitions and weights that its entries do not need. */
enum { BATON_STRIP = 1 };

/* Writes a .relay, .bvm or .so file that holds the bound weights too. Without entries, it takes
 * @main and the functions that no other calls. `target` is NULL for the model's own. */
bool baton_save(const baton_model *model, const char *path, const baton_entry *entries,
                size_t count, const char *target, unsigned flags, baton_error **error);

/* The bytes of a .bvm file, for `baton_load_memory`. */
void *baton_serialise(const baton_model *model, const baton_entry *entries, size_t count,
                      unsigned flags, size_t *size, baton_error **error);

/* ---- Functions and types. Names have no `@` or `%`. An index past the end gives NULL. */

const baton_function *baton_find(const baton_model *model, const char *name, baton_error **error);
const baton_function *baton_function_at(const baton_model *model, size_t index);
const char *baton_function_name(const baton_function *function);
size_t baton_parameter_count(const baton_function *function);
const char *baton_parameter_name(const baton_function *function, size_t index);
const baton_type *baton_parameter_type(const baton_function *function, size_t index);
const baton_type *baton_result_type(const baton_function *function);

typedef enum baton_kind {
    BATON_TENSOR, /* a scalar is a tensor of rank 0 */
    BATON_TUPLE,
    BATON_LIST,
    BATON_DATA,  /* made by a constructor, such as Some or None */
    BATON_ANY,   /* only of a type: a type parameter */
    BATON_OPAQUE /* a function or a reference, which cannot cross into or out of a model */
} baton_kind;

/* DLPack's code for bool, which its older headers lack. */
#define BATON_DL_BOOL 6

typedef struct baton_constructor {
    const char *name;
    size_t count;
    const baton_type *const *fields;
} baton_constructor;

struct baton_type {
    baton_kind kind;
    const char *text; /* "Tensor[(?, 4), float32]" */
    /* Of a tensor. An unknown rank or size is -1. */
    DLDataType dtype;
    int rank;
    const int64_t *shape;
    /* A tuple's fields, a list's one type of items, or a data type's arguments. */
    size_t count;
    const baton_type *const *parts;
};

/* Of a data type. The last has no name. */
const baton_constructor *baton_constructors(const baton_type *type, baton_error **error);

/* ---- Values */

/* Borrows the elements, which must not change during a call, or at all once they are bound. They
 * are copied only if they are not dense, row-major and aligned. No result refers to them. */
baton_value *baton_tensor(const DLTensor *tensor, baton_error **error);

/* The same, and takes over the tensor, even on failure: its deleter runs once nothing needs it. */
baton_value *baton_from_dlpack(DLManagedTensor *tensor, baton_error **error);

/* These share their parts, which stay the caller's to free. A constructor is found by its name, in
 * the type of the parameter that the value is passed for. */
baton_value *baton_tuple(baton_value *const *fields, size_t count, baton_error **error);
baton_value *baton_list(baton_value *const *items, size_t count, baton_error **error);
baton_value *baton_data(const char *constructor, baton_value *const *fields, size_t count,
                        baton_error **error);

void baton_value_free(baton_value *value);

baton_kind baton_value_kind(const baton_value *value);

/* NULL unless it is a tensor. The elements are dense and row-major, and are only to be read. */
const DLTensor *baton_value_tensor(const baton_value *value);

/* Nonzero for a tensor that a call computed, and that no model holds. You may then write to it.
 * That also changes the values that show the same elements: a result may hold one tensor twice, or
 * a part of an argument that was itself a result. */
int baton_value_is_writable(const baton_value *value);

/* The same elements, alive until the deleter is called. */
DLManagedTensor *baton_to_dlpack(const baton_value *value, baton_error **error);

/* NULL unless a constructor made it. */
const char *baton_value_constructor(const baton_value *value);

/* The fields of a tuple or a constructor, or the items of a list. */
size_t baton_value_count(const baton_value *value);
baton_value *baton_value_part(const baton_value *value, size_t index, baton_error **error);

/* As `baton run` prints it. */
char *baton_value_text(const baton_value *value, baton_error **error);

/* ---- Calls */

/* Takes one argument for each parameter. `control` may be NULL. A function is optimised at its
 * first call, and its kernels are compiled as they get hot. */
baton_value *baton_call(const baton_function *function, baton_value *const *arguments, size_t count,
                        baton_control *control, baton_error **error);

typedef enum baton_format { BATON_TABLE, BATON_JSON, BATON_TRACE } baton_format;

/* Calls it until it is warm, and describes one call as `baton profile` does. */
char *baton_profile(const baton_function *function, baton_value *const *arguments, size_t count,
                    baton_control *control, baton_format format, baton_error **error);

/* Limits the time and the memory of each call that it is passed to; 0 is no limit. It serves one
 * call at a time. */
baton_control *baton_control_new(double seconds, size_t bytes, baton_error **error);
void baton_control_free(baton_control *control);

/* Stops the control's call, or else its next one. Any thread or signal handler may do this. */
void baton_cancel(baton_control *control);

/* Hands each line of a program's `print` to `handler`, which may be NULL, as it is at first. It
 * serves the whole process, so set it while no call runs. The handler runs on the calling thread,
 * also inside a stream's push, and cannot call Baton. `line` ends with a line break. */
void baton_on_print(void (*handler)(void *context, const char *line), void *context);

/* ---- Streams: a function that is called once per frame, and keeps its state in between */

/* Parameter `input` takes field `output` of the last result. A result that is no tuple is field 0.
 */
typedef struct baton_feed {
    size_t output;
    const char *input;
} baton_feed;

/* `arguments` are tensors, or where they are fed also tuples and lists of them. They give all the
 * shapes, the first state, and a frame to warm up on. A push may use `reserve` bytes; 0 is several
 * times what that frame needs. */
baton_stream *baton_stream_new(const baton_function *function, baton_value *const *arguments,
                               size_t count, const baton_feed *feeds, size_t feed_count,
                               size_t reserve, baton_error **error);

/* The same for a state that grows, such as a decoder's cache. The axes that the example frame
 * changes, and those that start empty, may have any size up to `capacity`; a push that would pass
 * it fails. A `concatenate` onto the first axis that is longer than 1 copies nothing. */
baton_stream *baton_stream_new_growing(const baton_function *function,
                                       baton_value *const *arguments, size_t count,
                                       const baton_feed *feeds, size_t feed_count, int64_t capacity,
                                       size_t reserve, baton_error **error);

/* Whether that field of the result feeds a state that grows. */
int baton_stream_grows(const baton_stream *stream, size_t output);

/* `inputs` has the elements of each parameter that is not fed, in their order; NULL keeps what the
 * stream was made with. Returns the fields of the result, which last until the next push; one that
 * is no tensor is all zeros. A push that fails leaves the state as it was. One that succeeds takes
 * no lock, makes no system call, allocates and compiles nothing, and waits for no other thread. */
const DLTensor *baton_stream_push(baton_stream *stream, const void *const *inputs,
                                  baton_error **error);

/* The same for a shorter frame, such as the last block of a sound. `shapes` has the sizes of each
 * input, or NULL for those that the stream was made with. None may be larger than those. */
const DLTensor *baton_stream_push_shorter(baton_stream *stream, const void *const *inputs,
                                          const int64_t *const *shapes, baton_error **error);

/* Goes back to the first state, as promptly as a push. */
void baton_stream_reset(baton_stream *stream);

/* A stream that goes on by itself from the same state. */
baton_stream *baton_stream_clone(const baton_stream *stream, baton_error **error);
void baton_stream_free(baton_stream *stream);

/* ---- Groups: up to `size` streams of one function, whose pushes share each read of the weights */

/* The other arguments are those of one stream. Its state keeps its shapes. A parameter that is the
 * same for all, such as a sample rate, is best bound with `baton_bind`. */
baton_group *baton_group_new(const baton_function *function, baton_value *const *arguments,
                             size_t count, const baton_feed *feeds, size_t feed_count, size_t size,
                             size_t reserve, baton_error **error);

/* A member is a number below `size`, and starts at the first state. These three are as prompt as a
 * push, and give false if the group is full, or has no such member. */
bool baton_group_join(baton_group *group, size_t *member);
bool baton_group_leave(baton_group *group, size_t member);
bool baton_group_reset(baton_group *group, size_t member);

/* `baton_stream_push` for those members, which promises the same. Each input and each result has a
 * new first axis, with a row for each of them. If it fails, no member's state has changed. */
const DLTensor *baton_group_push(baton_group *group, const size_t *members, size_t count,
                                 const void *const *inputs, baton_error **error);
void baton_group_free(baton_group *group);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
#endif

// What a stream keeps between pushes: its state, and room for a frame. Only `state_new` and
// `state_reserve` use the heap; the others allocate no more than headers, so a push may call them.
#pragma once

#include "base/resources.h"
#include "lang/ir.h"

enum { NOT_FED = -1 };

typedef struct State State;

// `first` has the arguments that the stream is made with, which are copied. `feeds` has for each
// parameter the field of the result that it takes next, or NOT_FED. No axis grows past `capacity`,
// and with 0 none grows.
State *state_new(Variables parameters, const Value *first, const int64_t *feeds, int64_t capacity);

// The same again, without memory.
State *state_like(const State *state);

// Learns which axes grow, from the fields of a result for the first arguments.
void state_find_growth(State *state, const Value *fields);

// Whether a field of the result feeds a tensor that grows.
bool state_grows_by(const State *state, size_t field);

// Sets the memory aside, which `resources` then own.
void state_reserve(State *state, Resources *resources);

// Memory that is in place already, so that no push has to fault a page in.
char *allocate_off_heap(Resources *resources, size_t bytes);

// The arguments of the next call. `inputs` and `shapes` are as `baton_stream_push_shorter` has
// them.
void state_arguments(State *state, const void *const *inputs, const int64_t *const *shapes,
                     Value *arguments);

// Takes the next state from the fields of that call's result. If it fails, nothing has changed.
void state_advance(State *state, const Value *fields);

void state_reset(State *state);
void state_copy(State *state, const State *original);

// For warming up: the shapes of a frame whose `?` sizes are at most `most`, and a state of zeros
// that one more frame brings to the capacity.
const int64_t *const *state_shorter_frame(const State *state, int64_t most);
void state_fill(State *state);

// For the tensors that grow by being copied, what they take at the capacity. It also makes their
// second buffers ready, which loses the state.
size_t state_prepare_copies(State *state);

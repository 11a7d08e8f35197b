// Values to and from named arrays, by the path scheme of docs/data.md.
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "lang/ir.h"
#include "runtime/files/array_file.h"

// One array per tensor of `value`, under paths that start with `root`.
NamedArrays value_to_arrays(Value value, const char *root);

// The arrays of one or more files, and which of them have been used.
typedef struct ArrayPool ArrayPool;

ArrayPool *array_pool_new(void);
void array_pool_add(ArrayPool *pool, NamedArrays arrays, const char *file);

typedef Strings Paths;

// A pool of these files' arrays. Weights are marked as constants, so all who take one share it.
ArrayPool *array_pool_read(Paths files, bool are_weights);

// Puts other tensors in place of those that the map has.
void array_pool_replace(ArrayPool *pool, const Map *replacements);

// Says which names are parameters, so that `%a` does not take the arrays of `%a/b` for strays of
// its own. Call it after the last `array_pool_add`.
void array_pool_reserve(ArrayPool *pool, Variables parameters);

// Builds the argument of a checked parameter from the arrays under its name, checking element types
// and shapes. Returns false if there are none.
bool array_pool_take(ArrayPool *pool, const Variable *parameter, Value *value);

// For a message, some names of the arrays that nothing has taken. NULL if there are none.
const char *array_pool_unused(const ArrayPool *pool);

// For a pool of weights: fails if one of its files has no array for any parameter of `users`, whom
// messages call `owner`. Returns a warning that names the arrays that are left over, or NULL.
Error *array_pool_check_use(const ArrayPool *pool, Definitions users, const char *owner);

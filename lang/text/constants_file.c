#include "lang/text/constants_file.h"

#include "base/error.h"
#include "base/map.h"
#include "runtime/files/array_file.h"
#include "runtime/files/file.h"

typedef struct Reading {
    const char *path;
    NamedArrays arrays;
} Reading;

static void read_arrays(void *context) {
    Reading *reading = context;
    reading->arrays = array_file_read(reading->path);
}

void constants_file_read(const char *name, Location mention, ConstantUses uses) {
    if (strchr(name, '/'))
        fail(mention, "the file of constants lies beside the program, so its name has no '/'");
    Reading reading = {.path = path_beside(mention.source->name, name)};
    Error *error = speculate(read_arrays, &reading);
    if (error)
        fail(mention, "%s", error->message);
    Map tensors = {0};
    EACH(i, reading.arrays)
        map_set(&tensors, reading.arrays.items[i].name,
                tensor_as_constant(reading.arrays.items[i].tensor));
    EACH(i, uses) {
        ConstantUse use = uses.items[i];
        const Tensor *tensor = map_get(&tensors, string_format("%zu", use.index));
        if (!tensor)
            fail(use.expr->location, "%s has no array named %zu", reading.path, use.index);
        *use.expr = *expr_constant(value_tensor(tensor), use.expr->location);
    }
}

void constants_file_write(const char *path, Values constants) {
    NamedArrays arrays = {0};
    EACH(i, constants)
        PUSH(arrays, (NamedArray){string_format("%zu", i), value_to_tensor(constants.items[i])});
    array_file_write(path, arrays);
}

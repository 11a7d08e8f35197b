// Array files. The content decides the reader, so the target `npy` covers .npz too.
#include "runtime/files/array_file.h"
#include "runtime/show/show.h"
#include "tests/fuzz/fuzz.h"

typedef struct Reading {
    const char *path;
    NamedArrays arrays;
} Reading;

static void read_arrays(void *context) {
    Reading *reading = context;
    reading->arrays = array_file_read(reading->path);
}

static void show_arrays(void *context) {
    const Reading *reading = context;
    EACH(i, reading->arrays) {
        const Tensor *tensor = reading->arrays.items[i].tensor;
        duplicate(tensor->data, tensor_bytes(tensor)); // for the sanitizer to see all of it
        show_value(&(Text){0}, value_tensor(tensor));
    }
}

void attempt_arrays(Input input) {
    Reading reading = {.path = scratch_file(input, "arrays", input.bytes, input.size)};
    if (is_accepted(read_arrays, &reading))
        run_briefly(show_arrays, &reading);
}

// A length of 0 stands for that of the text before the first zero byte, which is left out. So
// mutations can change the header's length.
void attempt_safetensors(Input input) {
    uint64_t length = 1;
    if (input.size >= sizeof length)
        memcpy(&length, input.bytes, sizeof length);
    char *header = length ? NULL : input.bytes + sizeof length;
    char *end = header ? memchr(header, 0, input.size - sizeof length) : NULL;
    if (end) {
        length = (uint64_t)(end - header);
        memcpy(input.bytes, &length, sizeof length);
        memmove(end, end + 1, --input.size - sizeof length - length);
    }
    attempt_arrays(input);
}

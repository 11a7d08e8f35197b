// usage: stockgen TRIPLE CPU NAME
//
// Compiles the stock kernels of one level of CPU. It writes their code to NAME.code.o, and to
// NAME.c the StockKernels `stock_VECTOR_BYTES` that lists them.
#include "base/error.h"
#include "kernel/backend.h"
#include "stockgen/stockgen.h"

#include <stdio.h>

extern const Backend BACKEND;

void add_kernel(Level *level, Kernel kernel, const char *member) {
    PUSH(level->names,
         string_format("stock_%d_%zu", level->target.vector_bytes, level->kernels.count));
    PUSH(level->kernels, kernel);
    text_format(&level->members, "    %s = %s,\n", member, LAST(level->names));
}

static void write_file(const char *path, const char *bytes, size_t size) {
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(bytes, 1, size, file) != size || fclose(file))
        fail(NOWHERE, "cannot write %s", path);
}

static void write_table(const Level *level, const char *path) {
    Text text = {0};
    text_add(&text, "#include \"stock/kernels.h\"\n");
    EACH(i, level->names)
        text_format(&text,
                    "__attribute__((visibility(\"hidden\"))) __typeof__(*(KernelEntry)0) %s;\n",
                    level->names.items[i]);
    int bytes = level->target.vector_bytes;
    text_format(&text, "const StockKernels stock_%d = {%d, %d,\n%s};\n", bytes, bytes,
                level->target.vector_registers, text_string(&level->members));
    write_file(path, text_string(&text), text.length);
}

static void make_level(void *context) {
    char **words = context, *error = NULL;
    Level level = {.target = target_parse_portable(
                       string_format("llvm -mtriple=%s -mcpu=%s", words[1], words[2]))};
    add_block_kernels(&level);
    add_tile_kernels(&level);
    add_softmax_kernels(&level);
    Session *session = BACKEND.open_portable(&level.target, &error);
    Object object = session ? BACKEND.compile(session, level.kernels.items, level.names.items,
                                              level.kernels.count, &error)
                            : (Object){0};
    if (!object.bytes)
        fail(NOWHERE, "the code generator failed: %s", error ? error : OUT_OF_MEMORY);
    write_file(string_format("%s.code.o", words[3]), object.bytes, object.size);
    write_table(&level, string_format("%s.c", words[3]));
}

int main(int count, char **words) {
    const char *obstacle = count == 4 ? memory_start() : "usage: stockgen TRIPLE CPU NAME";
    const Error *error = obstacle ? NULL : protect(make_level, words);
    if (obstacle || error)
        fprintf(stderr, "error: %s\n", error ? error->message : obstacle);
    return obstacle || error;
}

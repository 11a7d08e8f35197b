#include "tests/support/random_program.h"

#include "driver/callable.h"
#include "lang/print/constant.h"
#include "passes/weights/encode.h"
#include "tests/support/mock_backend.h"
#include "tests/support/programs.h"
#include "tests/support/random_writer.h"

// Of this many seeds in a row, the first few are graphs, the next few recurrences, and the last
// few write to tables.
enum { ROUND = 12, GRAPHS = 5, RECURRENCES = 3, TABLES = 2 };

// Whatever its place in a round, one seed in this many has weights of few bits.
enum { SEEDS_PER_LAYERS = 11 };

static Writer writer_new(uint64_t seed) {
    static const int VAGUENESS[] = {0, 0, 3, 10}, RISKS[] = {0, 0, 1, 1, 3};
    Writer writer = {.state = seed};
    writer.has_edges = random_one_in(&writer.state, 5);
    writer.is_large = seed % ROUND < GRAPHS + RECURRENCES && random_one_in(&writer.state, 25);
    writer.vagueness = RANDOM_ITEM(&writer.state, VAGUENESS);
    writer.risks = RANDOM_ITEM(&writer.state, RISKS);
    PUSH(writer.parameters,
         (Parameter){"%n", "int32", .header = {.dtype = DTYPE_INT32, .count = 1}});
    return writer;
}

RandomProgram random_program(uint64_t seed) {
    Writer writer = writer_new(seed);
    uint64_t place = seed % ROUND;
    bool has_layers = seed % SEEDS_PER_LAYERS == SEEDS_PER_LAYERS - 1;
    const char *declarations = has_layers ? write_layers(&writer)
                               : place < GRAPHS
                                   ? write_graph(&writer, seed / ROUND * GRAPHS + place)
                               : place < GRAPHS + RECURRENCES ? write_recurrence(&writer)
                               : place < ROUND - TABLES       ? write_control(&writer)
                                                              : write_tables(&writer);
    Text text = {0};
    text_format(&text, "%sdef @main(", declarations);
    EACH(i, writer.parameters)
        text_format(&text, "%s%s: %s", i ? ", " : "", writer.parameters.items[i].name,
                    writer.parameters.items[i].type);
    text_format(&text, ") {\n%s\n}\n", text_string(&writer.out));
    // A site's fourth kernel is the one that takes all its sizes at run time.
    bool is_elastic =
        !has_layers && place < GRAPHS && writer.vagueness == 10 && random_one_in(&writer.state, 2);
    int call_count = is_elastic && random_one_in(&writer.state, 3) ? 5 : 2;
    return (RandomProgram){seed, text_string(&text), writer.parameters, call_count, is_elastic};
}

// Equal sizes stay equal, so many programs still run; the others fault on their shapes.
static int64_t stretched(const RandomProgram *program, int call, int64_t size) {
    uint64_t state = (program->seed * 8 + call) * 1000 + size;
    return size < 2 || random_one_in(&state, 3) ? size : size + random_between(&state, -1, 4);
}

static Value random_bytes(uint64_t *state, const Tensor *like, int magnitude) {
    int least = like->dtype == DTYPE_INT8 ? -(magnitude + 1) / 2 : 0;
    Value value = random_integers(state, like, least, least + magnitude);
    for (int64_t i = 0; i < value.tensor->count; i++)
        if (random_one_in(state, 2))
            ((uint8_t *)value.tensor->data)[i] =
                (uint8_t)(least + random_one_in(state, 2) * magnitude);
    return value;
}

// Zero points that differ, as those of imported weights do.
static Value encoded_at_random(uint64_t *state, const Parameter *parameter, const Tensor *weight) {
    int axis = parameter->depth_axis;
    Lines lines = axis < 0 ? lines_from(weight, 1) : lines_along(weight, axis);
    weight = tensor_encode(weight, parameter->encoding, lines, &(float){0});
    Encoded *encoded = (Encoded *)tensor_encoded(weight);
    if (encoded->zeros && random_one_in(state, 2)) {
        int middle = (int)*(const float *)encoded->zeros->data;
        encoded->zeros = tensor_as_constant(
            random_integers(state, encoded->scales, middle - 3, middle + 3).tensor);
    }
    return value_tensor(weight);
}

static Value random_argument(const RandomProgram *program, int call, size_t index) {
    const Parameter *parameter = &program->parameters.items[index];
    const Tensor *header = &parameter->header;
    uint64_t state = ~((program->seed * 8 + (parameter->is_weight ? 0 : call)) * 1000 + index);
    if (index == 0)
        return random_integers(&state, header, 0, 5);
    int64_t shape[RANK_LIMIT] = {0};
    bool is_elastic = program->is_elastic && call && !parameter->is_weight;
    for (int axis = 0; axis < header->rank; axis++)
        shape[axis] =
            is_elastic ? stretched(program, call, header->shape[axis]) : header->shape[axis];
    if (parameter->is_sequence && call)
        shape[0] = random_between(&state, parameter->least_rows, 2 * shape[0]);
    if (parameter->magnitude)
        return random_bytes(&state, &(Tensor){header->dtype, header->rank, .shape = shape},
                            parameter->magnitude);
    Value value = (parameter->has_edges ? random_edgy_tensor : random_tensor)(&state, header->dtype,
                                                                              header->rank, shape);
    return parameter->encoding.codes ? encoded_at_random(&state, parameter, value.tensor) : value;
}

const Value **random_weights(const RandomProgram *program) {
    const Value **weights = NEW_ARRAY(const Value *, program->parameters.count);
    EACH(i, program->parameters) {
        if (program->parameters.items[i].is_weight) {
            Value weight = random_argument(program, 0, i);
            weights[i] = duplicate(&weight, sizeof weight);
        }
    }
    return weights;
}

const Definition *random_entry(const RandomProgram *program) {
    return bind_parameters(checked_main(program->text), random_weights(program));
}

const Definition *random_plain_entry(const RandomProgram *program) {
    const Value **weights = random_weights(program);
    EACH(i, program->parameters)
        if (weights[i])
            *(Value *)weights[i] = value_decoded(*weights[i]);
    return bind_parameters(checked_main(program->text), weights);
}

bool rounds_its_data(const RandomProgram *program) {
    return LAST(program->parameters).encoding.levels;
}

Accelerators random_backends(const RandomProgram *program) {
    uint64_t state = ~program->seed;
    if (!random_one_in(&state, 8))
        return (Accelerators){0};
    Mock *mock = mock_new("mock", NULL, NULL);
    mock->whim = state;
    return accelerators_with((Accelerators){0}, &mock->backend);
}

const Value *random_arguments(const RandomProgram *program, int call) {
    Values arguments = {0};
    EACH(i, program->parameters)
        if (!program->parameters.items[i].is_weight)
            PUSH(arguments, random_argument(program, call, i));
    return arguments.items;
}

const char *program_listing(const RandomProgram *program) {
    Text text = {0};
    text_add(&text, program->text);
    for (int call = 0; call < program->call_count; call++) {
        text_format(&text, "// call %d:", call);
        EACH(i, program->parameters) {
            const Parameter *parameter = &program->parameters.items[i];
            text_format(&text, " %s%s=", parameter->is_weight ? "weight " : "", parameter->name);
            print_constant(&text, &(ConstantTable){.shows_type = true},
                           random_argument(program, call, i));
        }
        text_add(&text, "\n");
    }
    return text_string(&text);
}

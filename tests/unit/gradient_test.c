// Gradients against finite differences: of every operator, and of random programs.
#include "lang/print/constant.h"
#include "tests/support/derivatives.h"
#include "tests/support/optimised.h"
#include "tests/support/random.h"
#include "tests/support/random_call.h"
#include "tests/support/testing.h"

#include <stdio.h>

static const char *type_text(const Tensor *header, bool hides_sizes) {
    int64_t shape[RANK_LIMIT];
    for (int axis = 0; axis < header->rank; axis++)
        shape[axis] = hides_sizes ? SIZE_UNKNOWN : header->shape[axis];
    return string_format("Tensor[%s, %s]", shape_string(header->rank, shape),
                         dtype_name(header->dtype));
}

// Positive in some calls, above 1 in others, and with a heavy diagonal in the rest, so that every
// operator meets its domain.
static Value random_floats(uint64_t *state, const Tensor *header, uint64_t kind) {
    Tensor *floats = tensor_new(DTYPE_FLOAT64, header->rank, header->shape);
    int64_t width = header->rank > 1 ? header->shape[header->rank - 1] : 0;
    for (int64_t i = 0; i < floats->count; i++) {
        double real = (double)random_between(state, -999999, 999999) / 1e6;
        bool is_diagonal = width && i % width == i / width % width;
        ((double *)floats->data)[i] = real + (kind == 1                  ? 2.1
                                              : kind == 2 && is_diagonal ? 2.0 * (double)width
                                                                         : 0);
    }
    return value_tensor(floats);
}

static bool has_other_floats(const Tensor *header) {
    return dtype_is_float(header->dtype) && header->dtype != DTYPE_FLOAT64;
}

// False unless the call takes and gives float64, and no other floats.
static bool describe_call(uint64_t *state, RandomCall call, uint64_t seed,
                          Differentiable *function) {
    Text parameters = {0}, names = {0}, operands = {0};
    bool takes = false, gives = false;
    for (size_t i = 0; i < call.inference.result_count; i++) {
        gives |= call.inference.results[i].dtype == DTYPE_FLOAT64;
        if (has_other_floats(&call.inference.results[i]))
            return false;
    }
    EACH(i, call.operands) {
        Operand operand = call.operands.items[i];
        const Tensor *header = &operand.header;
        if (has_other_floats(header) || (header->data && !header->count))
            return false;
        text_add(&operands, i ? ", " : "");
        if (header->data) {
            print_constant(&operands, &(ConstantTable){0}, value_tensor(header));
            continue;
        }
        if (operand.repeats_first) {
            text_add(&operands, "%x0");
            continue;
        }
        takes |= header->dtype == DTYPE_FLOAT64;
        // A convolution's weight needs a shape.
        bool hides = seed % 2 && !(i && strstr(call.row->name, "conv"));
        text_format(&parameters, "%s%%x%zu: %s", names.length ? ", " : "", i,
                    type_text(header, hides));
        text_format(&names, "%s%%x%zu", names.length ? ", " : "", i);
        text_format(&operands, "%%x%zu", i);
        PUSH(function->arguments,
             header->dtype == DTYPE_FLOAT64 ? random_floats(state, header, seed / 2 % 3)
             : operand.bound                ? random_integers(state, header, 0, operand.bound - 1)
                             : random_tensor(state, header->dtype, header->rank, header->shape));
    }
    function->declarations = "";
    function->parameters = text_string(&parameters);
    function->names = text_string(&names);
    function->body = string_format(
        call.row->style == OPERANDS_TUPLE ? "%s((%s,)%s%s)" : "%s(%s%s%s)", call.row->name,
        text_string(&operands), *call.attributes ? ", " : "", call.attributes);
    return takes && gives;
}

typedef struct Trial {
    const Operator *row;
    uint64_t seed;
    bool is_differentiable, is_checked;
} Trial;

static void check_call(void *context) {
    Trial *trial = context;
    uint64_t state = trial->seed * 1000 + (uint64_t)strlen(trial->row->help);
    Tensor wanted = random_header(&state, false);
    wanted.dtype = DTYPE_FLOAT64;
    Differentiable function = {0};
    trial->is_differentiable = describe_call(
        &state, random_call(&state, trial->row, &wanted, false), trial->seed, &function);
    trial->is_checked = trial->is_differentiable && check_gradient(&state, function, false);
    if (trial->is_checked && trial->seed % 4 < 2)
        check_gradient(&state, gradient_of(&state, function), false);
}

static void every_operator_has_its_derivative(void) {
    size_t operators = 0, failures = 0;
    for (size_t i = 0; i < operator_count(); i++) {
        const Operator *row = operator_at(i);
        if (row->style != OPERANDS_TENSORS && row->style != OPERANDS_TUPLE)
            continue;
        size_t met = 0, checked = 0, wanted = seed_count(row->attribute_count ? 12 : 6);
        for (uint64_t seed = 0; seed < 10 * wanted && checked < wanted; seed++) {
            Trial trial = {row, .seed = seed};
            const Error *error = protect(check_call, &trial);
            if (error) {
                fprintf(stderr, "seed %d:%s\n", (int)seed, error->message);
                failures++;
                break;
            }
            met += trial.is_differentiable;
            checked += trial.is_checked;
        }
        if (met && !checked) {
            fprintf(stderr, "%s was never smooth\n", row->name);
            failures++;
        }
        operators += checked > 0;
    }
    assert_int_equal(failures, 0);
    assert_true(operators > 130);
}

static void random_programs_have_their_gradients(void) {
    size_t checked = 0, count = 16 * seed_count(TRANSFORM_SEEDS / 16);
    for (uint64_t seed = 0; seed < count; seed++) {
        uint64_t state = seed;
        checked += check_gradient(&state, random_differentiable(&state), seed % 8 == 0);
    }
    assert_true(checked > count * 3 / 4);
}

static Expr *gradient_of_a_cell(const char *cell) {
    return main_body(module_after(
        "unmark",
        string_format("def @main(%%w: Tensor[(32, 32), float32], %%xs: Tensor[(?, 32), float32]) {"
                      " grad(fn (%%w, %%xs) { sum(@scan(fn (%%h, %%x) { (%s, ()) }, "
                      "zeros(shape=[32]), %%xs).0) })(%%w, %%xs) }",
                      cell)));
}

static void a_tape_holds_only_what_is_costly(void) {
    Expr *forward =
        first_of(gradient_of_a_cell("sin(exp(%h * %x) * %h + cos(%h) * %x)"), EXPR_LOOP, NULL);
    const Type *record = LAST(forward->loop.variables)->type->parts.items[0];
    assert_int_equal(record->parts.count, 1); // the state, from which all else follows
}

static void products_that_only_add_up_leave_the_backward_loop(void) {
    Exprs loops =
        find_all(gradient_of_a_cell("tanh(nn.dense(%h, %w) + nn.dense(%x, %w))"), EXPR_LOOP, NULL);
    assert_int_equal(loops.count, 2);
    assert_int_equal(count_operator(LAST(loops), "nn.matmul"), 1); // of four: that for the state
}

RUN_TESTS(TEST(a_tape_holds_only_what_is_costly),
          TEST(products_that_only_add_up_leave_the_backward_loop),
          TEST(every_operator_has_its_derivative), TEST(random_programs_have_their_gradients))

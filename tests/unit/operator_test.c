// The table of operators, the decoding of attributes, and which results share memory.
#include "lang/parse/parser.h"
#include "tests/support/operators.h"
#include "tests/support/testing.h"
#include "tests/support/values.h"

static void every_row_is_complete(void) {
    for (size_t i = 0; i < operator_count(); i++) {
        const Operator *row = operator_at(i);
        assert_ptr_equal(operator_find(row->name), row);
        assert_non_null(string_after(row->help, string_format("%s(", row->name)));
        assert_true(row->least_arguments <= row->most_arguments);
        if (row->style != OPERANDS_VALUES) {
            assert_true(row->rule && (row->compute || row->compute_all));
            continue;
        }
        if (row->definition)
            continue;
        const Type *type = parse_type(source_new("row", row->signature, strlen(row->signature)));
        assert_int_equal(function_type_arity(type), row->most_arguments);
        assert_true(row->evaluate != NULL);
    }
    assert_null(operator_find("nn.sigmod"));
}

static void a_description_lists_the_defaults(void) {
    Text text = {0};
    operator_describe(&text, operator_find("take"));
    assert_true(string_ends_with(text_string(&text),
                                 "\n    batch_dims=0, axis=None, mode=\"clip\"|\"wrap\"|\"fast\""));
    operator_describe(&text, operator_find("expand_dims"));
    assert_true(string_ends_with(text_string(&text), "axis=<an integer>, num_newaxis=1"));
}

typedef struct BadAttributes {
    const char *name, *attributes, *words;
    const char *blamed; // what the place of the message starts with
} BadAttributes;

static void bind(void *context) {
    const BadAttributes *bad = context;
    operator_call(bad->name, "", bad->attributes);
}

static void bad_attributes_are_blamed(void) {
    static const BadAttributes cases[] = {
        {"sum", "axsi=[0]", "sum: there is no attribute axsi; did you mean axis?", "axsi"},
        {"tanh", "axis=0", "there is no attribute axis", "axis"},
        {"sum", "axis=[0], keepdims=2", "keepdims must be True or False", "keepdims"},
        {"sum", "axis=[0.5f]", "axis must be a list of integers", "axis"},
        {"cast", "", "it needs the attribute dtype", "cast"},
        {"cast", "dtype=\"float8\"", "must be an element type, not \"float8\"", "dtype"},
        {"take", "mode=\"slow\"", "\"clip\" or \"wrap\" or \"fast\", not \"slow\"", "mode"},
        {"nn.pad", "pad_width=[[1, 2, 3]]", "a list of pairs", "pad_width"},
        {"split", "indices_or_sections=0", "0 sections", "split"},
        {"split", "indices_or_sections=1000000000", "limit", "split"},
        {"split", "indices_or_sections=[3, 1]", "must rise", "split"},
        {"index", "subscripts=\"_,\"", "is not a list of subscripts", "index"},
        {"index", "subscripts=\"_:_:_:_\"", "is not a list of subscripts", "index"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        Location place = expect_failure(bind, (void *)&cases[i], cases[i].words)->location;
        assert_non_null(string_after(place.source->text + place.offset, cases[i].blamed));
    }
}

// Where the result's data starts in the first operand's, or -1 if it lies elsewhere.
static int64_t shared_offset(const char *name, const char *operands, const char *attributes) {
    OperatorCall call = operator_call(name, operands, attributes);
    call_fill(&call);
    Value result = call_apply(&call);
    if (result.kind == VALUE_TUPLE)
        result = result.tuple->fields[result.tuple->count - 1];
    const Tensor *data = call.operands.items[0];
    uintptr_t offset = (uintptr_t)result.tensor->data - (uintptr_t)data->data;
    return offset < tensor_bytes(data) ? (int64_t)(offset / sizeof(float)) : -1;
}

static void a_piece_in_one_run_is_a_view(void) {
    assert_int_equal(shared_offset("reshape", "(2,3)", "newshape=[-1]"), 0);
    assert_int_equal(shared_offset("transpose", "(1,3)", ""), 0);
    assert_int_equal(shared_offset("take", "(4,3) =2", "axis=0"), 6);
    assert_int_equal(shared_offset("take", "(4,3) =2", "axis=1"), -1);
    assert_int_equal(shared_offset("index", "(4,3) =-1 =1", "subscripts=\"_,_:\""), 10);
    assert_int_equal(shared_offset("index", "(4,3) =2", "subscripts=\"::_\""), -1);
    assert_int_equal(shared_offset("split", "(1,8)", "indices_or_sections=4, axis=1"), 6);
    assert_int_equal(shared_offset("split", "(2,8)", "indices_or_sections=4, axis=1"), -1);
    assert_int_equal(shared_offset("strided_slice", "(4,3)", "begin=[1], end=[3]"), 3);
}

static void appending_rarely_moves_and_keeps_old_versions(void) {
    OperatorCall call = operator_call("concatenate", "(1,2) (1,2)", "");
    call_fill(&call);
    const Tensor **grown = &call.operands.items[0], *older = NULL;
    int moves = 0;
    for (int step = 0; step < 1000; step++) {
        older = *grown;
        *grown = call_apply(&call).tensor;
        moves += (*grown)->data != older->data;
    }
    assert_in_range(moves, 1, 12);
    const Tensor *latest = *grown;
    *grown = older;
    call.operands.items[1] = tensor_zeros(DTYPE_FLOAT32, 2, (int64_t[]){1, 2});
    assert_true(tensor_element(call_apply(&call).tensor, 2001).float32 == 0);
    assert_true(tensor_element(latest, 2001).float32 == 1);
}

static void long_float32_sums_are_accurate(void) {
    enum { COUNT = 1000000 };
    OperatorCall call = operator_call("sum", "(1000000)", "");
    call_fill(&call);
    assert_true(call_apply(&call).scalar.float32 == (float)(COUNT * (COUNT - 1.0) / 2));
}

RUN_TESTS(TEST(every_row_is_complete), TEST(a_description_lists_the_defaults),
          TEST(bad_attributes_are_blamed), TEST(a_piece_in_one_run_is_a_view),
          TEST(appending_rarely_moves_and_keeps_old_versions), TEST(long_float32_sums_are_accurate))

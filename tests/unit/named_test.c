// Values to and from named arrays.
#include "driver/named_arrays.h"
#include "tests/support/testing.h"
#include "tests/support/values.h"

#define TYPES(...) types_of(ITEMS(const Type *, __VA_ARGS__))
#define KEYS(...) arrays_at(ITEMS(const char *, __VA_ARGS__))

static Types types_of(size_t count, const Type *const *items) {
    return (Types){duplicate(items, count * sizeof *items), count, count};
}

static const Type *integer(void) { return type_tensor(DTYPE_INT32, 0, NULL); }
static const Type *pair(void) { return type_tuple(TYPES(integer(), integer())); }

static const Type *instance(const DataType *declaration, const Type *argument) {
    return NEW_WITH(Type, .kind = TYPE_DATA, .parts = TYPES(argument),
                    .data = {declaration->name, declaration});
}

static const Type *list_of(const Type *item) {
    return instance(NEW_WITH(DataType, .name = "List", .is_list = true), item);
}

static const Type *any_type(void) {
    return NEW_WITH(Type, .kind = TYPE_PARAMETER,
                    .parameter = NEW_WITH(TypeParameter, .name = "A"));
}

// type Chain[A] { End, Link(A, Chain[A]) }
static const Type *chain_of(const Type *item) {
    DataType *chain = NEW_WITH(DataType, .name = "Chain");
    const Type *parameter = any_type();
    PUSH(chain->parameters, (TypeParameter *)parameter->parameter);
    PUSH(chain->constructors, NEW_WITH(Constructor, .tag = {"End", 0, 0}, .owner = chain));
    PUSH(chain->constructors, NEW_WITH(Constructor, .tag = {"Link", 1, 2}, .owner = chain,
                                       .fields = TYPES(parameter, instance(chain, parameter))));
    return instance(chain, item);
}

static Value chain_value(const Type *type, Value item, int links) {
    Constructor **constructors = type->data.declaration->constructors.items;
    Value value = value_data(data_new(&constructors[0]->tag, NULL));
    while (links--)
        value = value_data(data_new(&constructors[1]->tag, (Value[]){item, value}));
    return value;
}

// An int32 under each key, counting from 0.
static NamedArrays arrays_at(size_t count, const char *const *keys) {
    NamedArrays arrays = {0};
    for (size_t i = 0; i < count; i++)
        PUSH(arrays, (NamedArray){keys[i], value_to_tensor(value_int32((int32_t)i))});
    return arrays;
}

static const char *keys_of(NamedArrays arrays) {
    Text keys = {0};
    EACH(i, arrays)
        text_format(&keys, "%s%s", i ? " " : "", arrays.items[i].name);
    return text_string(&keys);
}

static ArrayPool *pool_of(NamedArrays arrays) {
    ArrayPool *pool = array_pool_new();
    array_pool_add(pool, arrays, "in.npz");
    return pool;
}

typedef struct Request {
    ArrayPool *pool;
    const Variable *parameter;
    Value value;
} Request;

static void take(void *context) {
    Request *request = context;
    assert_true(array_pool_take(request->pool, request->parameter, &request->value));
}

static Value taken(ArrayPool *pool, const char *name, const Type *type) {
    Request request = {.pool = pool, .parameter = variable_new(name, NOWHERE, type)};
    take(&request);
    return request.value;
}

static void assert_refused(const Type *type, NamedArrays arrays, const char *words) {
    Location place = {source_new("a.relay", "%x", 2), 0, 2, NULL};
    Request request = {.pool = pool_of(arrays), .parameter = variable_new("x", place, type)};
    assert_ptr_equal(expect_failure(take, &request, words)->location.source, place.source);
}

static void assert_round_trip(const Type *type, Value value, const char *keys) {
    NamedArrays arrays = value_to_arrays(value, "x");
    assert_string_equal(keys_of(arrays), keys);
    ArrayPool *pool = pool_of(arrays);
    assert_string_equal(value_text(taken(pool, "x", type)), value_text(value));
    assert_null(array_pool_unused(pool));
}

static void every_form_has_its_keys(void) {
    Value one = value_int32(1), two = TUPLE_OF(one, value_int32(2));
    assert_round_trip(integer(), one, "x");
    assert_round_trip(type_tensor(DTYPE_INT8, SHAPE(-1, 3)),
                      counting_value(DTYPE_INT8, SHAPE(2, 3)), "x");
    assert_round_trip(type_tuple((Types){0}), value_unit(), "x/()");
    assert_round_trip(list_of(list_of(pair())), LIST_OF(value_list(NULL), LIST_OF(two)),
                      "x/0/Nil x/1/0/0 x/1/0/1");
    const Type *chain = chain_of(pair());
    assert_round_trip(chain, chain_value(chain, two, 1), "x/Link/0/0 x/Link/0/1 x/Link/1/End");
    assert_round_trip(any_type(), TUPLE_OF(two, value_unit()), "x/0/0 x/0/1 x/1/()");
}

static void names_may_hold_slashes(void) {
    ArrayPool *pool = pool_of(KEYS("a/1", "a/b/c", "a/0", "other", "d/e"));
    Variables parameters = {0};
    PUSH(parameters, variable_new("a/b/c", NOWHERE, integer()));
    PUSH(parameters, variable_new("d/e", NOWHERE, integer()));
    array_pool_reserve(pool, parameters);
    assert_string_equal(value_text(taken(pool, "a", pair())), "(2, 0)");
    assert_string_equal(value_text(taken(pool, "a/b/c", integer())), "1");
    assert_false(array_pool_take(pool, variable_new("d", NOWHERE, integer()), &(Value){0}));
    assert_false(array_pool_take(pool, variable_new("oth", NOWHERE, integer()), &(Value){0}));
    assert_string_equal(array_pool_unused(pool), "other, d/e");
}

static void tensors_must_fit_their_type(void) {
    assert_refused(type_tensor(DTYPE_FLOAT32, 0, NULL), KEYS("x"), ".astype(\"float32\")");
    NamedArrays arrays = value_to_arrays(TUPLE_OF(counting_value(DTYPE_INT32, SHAPE(2, 3))), "x");
    assert_refused(type_tuple(TYPES(type_tensor(DTYPE_INT32, SHAPE(-1, 4)))), arrays,
                   "`x/0` in in.npz is int32 of shape (2, 3), but %x expects "
                   "Tensor[(?, 4), int32] at `x/0`");
    assert_refused(type_tuple(TYPES(integer())), arrays, "expects int32");
}

static void keys_must_fit_the_structure(void) {
    assert_refused(integer(), KEYS("x/0"), "in.npz has `x/0`, but %x expects int32");
    assert_refused(pair(), KEYS("x"), "keys such as `x/0`");
    assert_refused(pair(), KEYS("x/0"), "no `x/1`");
    assert_refused(pair(), KEYS("x/0", "x/1", "x/2"), "has `x/2`");
    assert_refused(pair(), KEYS("x/0", "x/01"), "has `x/01` and no `x/1`");
    assert_refused(list_of(integer()), KEYS("x/0", "x/4000000000"), "no `x/1`");
    assert_refused(list_of(integer()), KEYS("x/0", "x/Nil"), "only one of those layouts");
    assert_refused(list_of(integer()), KEYS("x/Nil"), "is an empty array");
    assert_refused(chain_of(integer()), KEYS("x/End", "x/Link/0"), "only one of those layouts");
    assert_refused(chain_of(integer()), KEYS("x/Lnk/0"), "constructors are End, Link");
    assert_refused(chain_of(integer()), KEYS("x/Link/0"), "no `x/Link/1`");
    assert_refused(type_function((Types){0}, integer()), KEYS("x"), "no file can hold");
}

static void add_again(void *pool) { array_pool_add(pool, KEYS("x"), "more.npz"); }

static void a_key_may_be_given_once(void) {
    expect_failure(add_again, pool_of(KEYS("x")), "twice, in in.npz and in more.npz");
}

static void long_lists_take_linear_time(void) {
    NamedArrays arrays = value_to_arrays(value_list(list_repeat(value_int32(1), 200000)), "x");
    assert_int_equal(list_length(taken(pool_of(arrays), "x", list_of(integer())).list), 200000);
}

static void write_out(void *value) { value_to_arrays(*(Value *)value, "out"); }

static void depth_and_functions_are_refused(void) {
    Text key = {0};
    text_add(&key, "x");
    for (int i = 0; i < 20000; i++)
        text_add(&key, "/0");
    assert_refused(any_type(), KEYS(text_string(&key)), "the limit of");

    static const DataTag wordy = {"AConstructorWithAVeryLongNameIndeed", 0, 1};
    Value value = value_int32(1);
    for (int i = 0; i < 2000; i++)
        value = value_data(data_new(&wordy, &value));
    expect_failure(write_out, &value, "past the limit of 65531");
    value = TUPLE_OF(value_closure(closure_new(NULL, 0, NULL)));
    expect_failure(write_out, &value, "holds a function");
}

RUN_TESTS(TEST(every_form_has_its_keys), TEST(names_may_hold_slashes),
          TEST(tensors_must_fit_their_type), TEST(keys_must_fit_the_structure),
          TEST(a_key_may_be_given_once), TEST(long_lists_take_linear_time),
          TEST(depth_and_functions_are_refused))

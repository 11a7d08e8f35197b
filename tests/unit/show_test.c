// The printed, JSON and CSV forms of values.
#include "runtime/show/extent.h"
#include "runtime/show/show.h"
#include "tests/support/testing.h"
#include "tests/support/values.h"

#include <math.h>

#define assert_shows(value, text) assert_string_equal(value_text(value), text)
#define assert_json(value, text) assert_string_equal(exported(show_json, value), text)
#define assert_csv(value, text) assert_string_equal(exported(show_csv, value), text)

static const DataTag SOME = {"Some", 0, 1}, NONE = {"None", 1, 0};

static Value some(Value value) { return value_data(data_new(&SOME, &value)); }
static Value none(void) { return value_data(data_new(&NONE, NULL)); }
static Value one(void) { return value_int32(1); }
static Value matrix(void) { return counting_value(DTYPE_INT32, SHAPE(2, 2)); }
static Value function(void) { return value_closure(closure_new(NULL, 0, NULL)); }

static Value nested(int depth) {
    Value value = one();
    while (depth--)
        value = some(value);
    return value;
}

static Value doubled(int times) {
    Value value = one();
    while (times--)
        value = TUPLE_OF(value, value);
    return value;
}

static const char *exported(void (*show)(Text *, Value), Value value) {
    Text text = {0};
    show(&text, value);
    return text_string(&text);
}

static void to_json(void *value) { exported(show_json, *(Value *)value); }
static void to_csv(void *value) { exported(show_csv, *(Value *)value); }

static void assert_refused(void (*export)(void *), Value value, const char *words) {
    expect_failure(export, &value, words);
}

static void scalars_show_whether_they_are_floats(void) {
    assert_shows(value_int32(-3), "-3");
    assert_shows(value_bool(true), "True");
    assert_shows(scalar_value(DTYPE_FLOAT32, 2), "2.0");
    assert_shows(scalar_value(DTYPE_FLOAT32, 0.1), "0.1");
    assert_shows(scalar_value(DTYPE_FLOAT32, -0.0), "-0.0");
    assert_shows(scalar_value(DTYPE_FLOAT64, 1e20), "1e+20");
    assert_shows(scalar_value(DTYPE_FLOAT16, -INFINITY), "-inf");
}

static void elements_share_a_format(void) {
    assert_shows(VECTOR_OF(DTYPE_INT8, 1, -20, 3), "[  1, -20,   3]");
    assert_shows(VECTOR_OF(DTYPE_BOOL, 1, 0), "[ True, False]");
    assert_shows(VECTOR_OF(DTYPE_FLOAT32, 1, -2.25, 0.1), "[ 1.  , -2.25,  0.1 ]");
    assert_shows(VECTOR_OF(DTYPE_FLOAT64, 1.0 / 3, 2), "[0.33333333, 2.        ]");
    assert_shows(VECTOR_OF(DTYPE_FLOAT64, 1.5e-7, 1e100), "[1.5e-007, 1.0e+100]");
    assert_shows(VECTOR_OF(DTYPE_FLOAT32, 1, NAN, -INFINITY), "[  1.,  nan, -inf]");
}

static void tensors_wrap_and_abridge(void) {
    assert_shows(counting_value(DTYPE_INT32, SHAPE(2, 1, 2)), "[[[0, 1]],\n\n [[2, 3]]]");
    assert_shows(counting_value(DTYPE_INT32, SHAPE(20)),
                 "[ 0,  1,  2,  3,  4,  5,  6,  7,  8,  9, 10, 11, 12, 13, 14, 15, 16, 17,\n"
                 " 18, 19]");
    assert_shows(counting_value(DTYPE_INT32, SHAPE(1001)),
                 "[   0,    1,    2, ...,  998,  999, 1000]");
    assert_shows(counting_value(DTYPE_INT32, SHAPE(1001, 1)),
                 "[[   0],\n [   1],\n [   2],\n ...,\n [ 998],\n [ 999],\n [1000]]");
    assert_shows(counting_value(DTYPE_FLOAT32, SHAPE(0, 3)), "[] of shape (0, 3)");
}

static void containers_show_their_parts(void) {
    assert_shows(TUPLE_OF(value_unit(), TUPLE_OF(one()), some(none())), "((), (1,), Some(None))");
    assert_shows(LIST_OF(value_list(NULL), LIST_OF(one(), one())), "[[], [1, 1]]");
    assert_shows(TUPLE_OF(function(), value_new_ref(one())), "(<fn>, ref(1))");
    assert_shows(value_list(list_repeat(one(), LIST_LENGTH_LIMIT)), "[1, 1, 1, ..., 1, 1, 1]");
    assert_shows(TUPLE_OF(one(), some(matrix())), "(1,\n"
                                                  " Some([[0, 1],\n"
                                                  "       [2, 3]]))");
}

static void cycles_depth_and_sharing_are_elided(void) {
    Value cycle = value_new_ref(none());
    *cycle.ref = some(cycle);
    assert_shows(cycle, "ref(Some(ref(...)))");
    assert_non_null(strstr(value_text(nested(1000000)), "Some(...)"));
    const char *shared = value_text(doubled(90));
    assert_in_range(strlen(shared), 1000, 100000);
    assert_true(string_ends_with(shared, ", ...)"));
}

static void json_holds_every_element(void) {
    assert_json(TUPLE_OF(value_bool(false), matrix(), value_list(NULL)),
                "[false, [[0, 1], [2, 3]], []]");
    assert_json(VECTOR_OF(DTYPE_FLOAT32, 0.1, 2, 1e-7, NAN, -INFINITY),
                "[0.1, 2.0, 1e-07, \"NaN\", \"-Infinity\"]");
    assert_json(value_scalar(DTYPE_UINT64, (Element){.integer = -1}), "18446744073709551615");
    assert_json(LIST_OF(some(one()), none()), "[{\"Some\": [1]}, {\"None\": []}]");
    assert_json(counting_value(DTYPE_INT32, SHAPE(2, 0, 5)), "[[], []]");
}

static void json_refuses_what_it_cannot_hold(void) {
    assert_refused(to_json, function(), "it is a function");
    assert_refused(to_json, some(value_new_ref(one())), "it holds a reference");
    assert_refused(to_json, nested(VALUE_DEPTH_LIMIT + 1), "deeper than the limit of 10000");
    assert_refused(to_json, doubled(90), "more parts than the limit");
    assert_refused(to_json, counting_value(DTYPE_INT8, SHAPE(1 << 30, 0)), "past the limit");
}

static void csv_has_a_row_for_each_item_or_first_index(void) {
    assert_csv(scalar_value(DTYPE_FLOAT32, 2), "2.0\n");
    assert_csv(VECTOR_OF(DTYPE_FLOAT32, 0.5, NAN), "0.5\nnan\n");
    assert_csv(matrix(), "0,1\n2,3\n");
    assert_csv(counting_value(DTYPE_INT32, SHAPE(2, 2, 2)), "0,1,2,3\n4,5,6,7\n");
    assert_csv(LIST_OF(TUPLE_OF(one(), matrix()), TUPLE_OF(one(), matrix())),
               "1,0,1,2,3\n1,0,1,2,3\n");
    assert_csv(value_list(NULL), "");
    assert_csv(counting_value(DTYPE_INT32, SHAPE(3, 0)), "");
}

static void csv_puts_the_fields_of_a_tuple_side_by_side(void) {
    assert_csv(TUPLE_OF(one(), value_bool(true)), "1,True\n");
    assert_csv(
        TUPLE_OF(counting_value(DTYPE_INT32, SHAPE(2, 0)), VECTOR_OF(DTYPE_INT32, 8, 9), matrix()),
        "8,0,1\n9,2,3\n");
}

static void csv_refuses_what_is_no_table(void) {
    assert_refused(to_csv, TUPLE_OF(one(), matrix()), "field 1 of a tuple has 2 rows but field 0");
    assert_refused(to_csv, LIST_OF(VECTOR_OF(DTYPE_INT32, 1, 2), VECTOR_OF(DTYPE_INT32, 1)),
                   "row 2 has 1 column but row 1 has 2");
    assert_refused(to_csv, some(one()), "the constructor Some");
}

RUN_TESTS(TEST(scalars_show_whether_they_are_floats), TEST(elements_share_a_format),
          TEST(tensors_wrap_and_abridge), TEST(containers_show_their_parts),
          TEST(cycles_depth_and_sharing_are_elided), TEST(json_holds_every_element),
          TEST(json_refuses_what_it_cannot_hold), TEST(csv_has_a_row_for_each_item_or_first_index),
          TEST(csv_puts_the_fields_of_a_tuple_side_by_side), TEST(csv_refuses_what_is_no_table))

// Loading, inspecting, binding and calling.
#include "tests/host/host.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

static const char SCALE[] = "def @scale(%x: Tensor[(?), float32], %w: Tensor[(2), float32]) {\n"
                            "  %x * %w + %w * 0f\n"
                            "}\n"
                            "def @main(%x: Tensor[(?), float32], %w: Tensor[(2), float32]) {\n"
                            "  @scale(%x, %w)\n"
                            "}\n";

static const char SPIN[] = "def @main(%n: int32) -> int32 {\n"
                           "  if (%n == 0) { 7 } else { @main(%n * 1) }\n"
                           "}\n";

TEST(a_mistake_has_its_place) {
    const char text[] = "def @main() {\n  1 + 2f\n}";
    baton_error *error = NULL;
    assert_null(baton_load_memory("bad.relay", text, sizeof text - 1, NULL, &error));
    assert_string_equal(error->file, "bad.relay");
    assert_int_equal(error->line, 2);
    assert_non_null(strstr(error->report, "  1 + 2f\n"));
    expect_error(&error, BATON_FAULT, "float32");
    assert_null(baton_load("/no/such.relay", NULL, &error));
    assert_null(error->file);
    expect_error(&error, BATON_FAULT, "cannot read /no/such.relay");
    assert_null(baton_load("/no/such.relay", NULL, NULL));
}

TEST(options_are_checked) {
    static const char *const cases[][2] = {{"thread=2", "did you mean threads"},
                                           {"threads=0", "whole number"},
                                           {"jit=sometimes", "auto|always|never"},
                                           {"jit", "needs a value"},
                                           {"params=/no/such.npz", "cannot read"}};
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        baton_error *error = NULL;
        assert_null(baton_load_memory("a.relay", "1", 1, OPTIONS(cases[i][0]), &error));
        expect_error(&error, BATON_FAULT, cases[i][1]);
    }
}

TEST(functions_and_types_are_described) {
    baton_model *model = load_text(
        "def @first[A](%a: A) { %a }\n"
        "def @main(%xs: List[Tensor[(?, 3), int64]], %t: Tree[bool]) { (1f, fn () { %t }) }",
        NULL);
    assert_string_equal(baton_function_name(baton_function_at(model, 0)), "first");
    assert_int_equal(baton_result_type(baton_function_at(model, 0))->kind, BATON_ANY);
    assert_null(baton_function_at(model, 2));
    const baton_function *function = baton_find(model, "main", NULL);
    assert_ptr_equal(function, baton_function_at(model, 1));
    assert_int_equal(baton_parameter_count(function), 2);
    assert_string_equal(baton_parameter_name(function, 1), "t");
    assert_null(baton_parameter_name(function, 2));
    assert_null(baton_parameter_type(function, 2));

    const baton_type *list = baton_parameter_type(function, 0), *item = list->parts[0];
    assert_int_equal(list->kind, BATON_LIST);
    assert_string_equal(item->text, "Tensor[(?, 3), int64]");
    assert_true(item->rank == 2 && item->shape[0] == -1 && item->shape[1] == 3);
    assert_true(item->dtype.code == kDLInt && item->dtype.bits == 64);
    const baton_constructor *rose = baton_constructors(baton_parameter_type(function, 1), NULL);
    assert_string_equal(rose->name, "Rose");
    assert_int_equal(rose->fields[0]->dtype.code, BATON_DL_BOOL);
    assert_string_equal(rose->fields[1]->text, "List[Tree[bool]]");
    assert_null(rose[1].name);
    assert_int_equal(baton_result_type(function)->parts[1]->kind, BATON_OPAQUE);

    baton_error *error = NULL;
    assert_null(baton_find(model, "mian", &error));
    expect_error(&error, BATON_FAULT, "did you mean @main");
    baton_model_free(model);
}

TEST(operators_are_counted) {
    baton_model *model = load_text(SCALE, NULL);
    baton_operator *used = baton_operators(model, NULL);
    assert_string_equal(used[0].name, "multiply");
    assert_int_equal(used[0].uses, 2);
    assert_string_equal(used[1].name, "add");
    assert_null(used[2].name);
    baton_free(used);
    baton_model_free(model);
}

TEST(arguments_are_checked) {
    baton_model *model = load_text(SCALE, NULL);
    float data[] = {1, 2, 3};
    baton_value *two = floats(data, 2), *three = floats(data, 3), *one = integer(&(int32_t){1});
    baton_error *error = NULL;
    assert_null(call_main(model, VALUES(two, NULL), 2, &error));
    expect_error(&error, BATON_FAULT, "no value is given for %w");
    assert_null(call_main(model, VALUES(two, two, two), 3, &error));
    expect_error(&error, BATON_FAULT, "takes 2 arguments, but is given 3");
    assert_null(call_main(model, VALUES(two, three), 2, &error));
    assert_int_equal(error->line, 4);
    expect_error(&error, BATON_FAULT, "%w expects Tensor[(2), float32], but is given float32 of");
    assert_null(call_main(model, VALUES(one, two), 2, &error));
    expect_error(&error, BATON_FAULT, "convert it to float32");
    assert_null(call_main(model, VALUES(three, two), 2, &error));
    assert_int_equal(error->line, 2);
    expect_error(&error, BATON_FAULT, "multiply");
    expect_text(call_main(model, VALUES(two, two), 2, NULL), "[1., 4.]");
    baton_value_free(one), baton_value_free(two), baton_value_free(three);
    baton_model_free(model);
}

TEST(named_dimensions_agree) {
    baton_model *model = load_text(
        "def @main[n](%a: Tensor[(n), float32], %b: Tensor[(n), float32]) { %a + %b }", NULL);
    float data[] = {1, 2};
    baton_value *one = floats(data, 1), *two = floats(data, 2);
    baton_error *error = NULL;
    assert_null(call_main(model, VALUES(two, one), 2, &error));
    expect_error(&error, BATON_FAULT, "and n is 2");
    baton_value_free(one), baton_value_free(two);
    baton_model_free(model);
}

TEST(binding_gives_another_model) {
    baton_model *open = load_text(SCALE, NULL);
    float weights[] = {10, 100, 5};
    baton_value *w = floats(weights, 2), *long_one = floats(weights, 3);
    baton_error *error = NULL;
    assert_null(baton_bind(open, OPTIONS("weight"), &w, 1, &error));
    expect_error(&error, BATON_FAULT, "has the parameter %weight");
    assert_null(baton_bind(open, OPTIONS("w"), &long_one, 1, &error));
    expect_error(&error, BATON_FAULT, "%w expects");
    baton_model *bound = baton_bind(open, OPTIONS("w"), &w, 1, NULL);
    assert_int_equal(baton_parameter_count(baton_find(open, "main", NULL)), 2);
    baton_value_free(w), baton_value_free(long_one);
    baton_model_free(open);

    baton_value *x = floats((float[]){1, 2}, 2);
    expect_text(call_main(bound, &x, 1, NULL), "[ 10., 200.]");
    expect_text(baton_call(baton_find(bound, "scale", NULL), &x, 1, NULL, NULL), "[ 10., 200.]");
    baton_value_free(x);
    baton_model_free(bound);
}

TEST(a_saved_model_holds_its_weights) {
    baton_model *open = load_text(SCALE, NULL);
    baton_value *w = floats((float[]){10, 100}, 2), *x = floats((float[]){1, 2}, 2);
    baton_model *model = baton_bind(open, OPTIONS("w"), &w, 1, NULL);
    baton_entry entry = {baton_find(model, "main", NULL), &x};
    char folder[] = "/tmp/baton-XXXXXX", path[64];
    assert_non_null(mkdtemp(folder));
    for (const char *const *ending = OPTIONS("relay", "bvm", "so"); *ending; ending++) {
        snprintf(path, sizeof path, "%s/model.%s", folder, *ending);
        assert_true(baton_save(model, path, &entry, 1, NULL, 0, NULL));
        baton_model *saved = baton_load(path, NULL, NULL);
        baton_value *result = call_main(saved, &x, 1, NULL);
        baton_model_free(saved);
        expect_text(result, "[ 10., 200.]");
        assert_int_equal(unlink(path), 0);
    }
    assert_int_equal(rmdir(folder), 0);
    baton_error *error = NULL;
    assert_false(baton_save(model, "model.txt", NULL, 0, NULL, 0, &error));
    expect_error(&error, BATON_FAULT, "must end in");

    size_t size;
    assert_null(baton_serialise(model, NULL, 0, 2 * BATON_STRIP, &size, &error));
    expect_error(&error, BATON_FAULT, "flag");
    void *bytes = baton_serialise(model, NULL, 0, 0, &size, NULL);
    baton_model *copy = baton_load_memory("copy.bvm", bytes, size, NULL, NULL);
    baton_free(bytes);
    expect_text(call_main(copy, &x, 1, NULL), "[ 10., 200.]");
    baton_value_free(w), baton_value_free(x);
    baton_model_free(open), baton_model_free(model), baton_model_free(copy);
}

static void *cancel_soon(void *control) {
    usleep(20000);
    baton_cancel(control);
    return NULL;
}

TEST(a_control_stops_one_call) {
    for (int native = 0; native < 2; native++) {
        baton_model *model = load_text(SPIN, OPTIONS(native ? "jit=always" : "jit=never"));
        const baton_function *spin = baton_find(model, "main", NULL);
        baton_value *endless = integer(&(int32_t){1}), *zero = integer(&(int32_t){0});
        baton_control *timed = baton_control_new(0.02, 0, NULL);
        baton_control *plain = baton_control_new(0, 0, NULL);
        baton_error *error = NULL;
        for (int round = 0; round < 2; round++) {
            assert_null(baton_call(spin, &endless, 1, timed, &error));
            expect_error(&error, BATON_TIMED_OUT, "limit of time");
        }
        pthread_t thread;
        pthread_create(&thread, NULL, cancel_soon, plain);
        assert_null(baton_call(spin, &endless, 1, plain, &error));
        pthread_join(thread, NULL);
        expect_error(&error, BATON_CANCELLED, "cancelled");
        baton_cancel(plain);
        assert_null(baton_call(spin, &zero, 1, plain, &error));
        expect_error(&error, BATON_CANCELLED, "cancelled");
        expect_text(baton_call(spin, &zero, 1, plain, NULL), "7");
        baton_control_free(timed), baton_control_free(plain);
        baton_value_free(endless), baton_value_free(zero);
        baton_model_free(model);
    }
}

// Each would take most of a minute or more, and then give a result.
TEST(a_control_stops_one_long_operator) {
    static const char *const texts[] = {
        "def @main(%n: int32) {"
        "  let %x = arange(0, %n, 1); sum(sin(expand_dims(%x, axis=1) * %x), axis=[1]) }",
        "type Pair[A] { Leaf(A), Both(Pair[A], Pair[A]) }"
        "def @first[n](%x: Tensor[(n), int32], %tree: Pair[Tensor[(n), int32]]) { %x }"
        "def @main(%n: int32) { let %x = arange(0, %n, 1, dtype=int32);"
        "  @first(%x, @iterate(fn (%tree) { Both(%tree, %tree) }, 32)(Leaf(%x))) }"};
    for (size_t i = 0; i < sizeof texts / sizeof *texts; i++) {
        baton_model *model = load_text(texts[i], OPTIONS("jit=always"));
        baton_value *size = integer(&(int32_t){60000});
        baton_control *timed = baton_control_new(0.5, 0, NULL);
        baton_error *error = NULL;
        assert_null(baton_call(baton_find(model, "main", NULL), &size, 1, timed, &error));
        expect_error(&error, BATON_TIMED_OUT, "limit of time");
        baton_control_free(timed), baton_value_free(size), baton_model_free(model);
    }
}

#ifndef BATON_USE_MALLOC
TEST(a_memory_limit_counts_what_is_alive) {
    baton_model *model = load_text(
        "def @grow(%n: int32, %keeps: bool, %all: List[Tensor[(?), float32]]) -> int32 {\n"
        "  let %next = Cons(dyn.zeros(reshape(mod(%n, 2) + 10000, newshape=[1]), "
        "dtype=\"float32\"), "
        "%all);\n"
        "  if (%n == 0) { @length(%all) }\n"
        "  else { @grow(%n - 1, %keeps, if (%keeps) { %next } else { Cons(@hd(%next), Nil) }) }\n"
        "}\n"
        "def @main(%keeps: int32) { @grow(5000, %keeps > 0, Nil) }",
        OPTIONS("jit=never"));
    baton_control *control = baton_control_new(0, 8 << 20, NULL);
    int32_t keeps = 1;
    baton_value *argument = integer(&keeps);
    const baton_function *function = baton_find(model, "main", NULL);
    baton_error *error = NULL;
    assert_null(baton_call(function, &argument, 1, control, &error));
    assert_int_equal(error->line, 2);
    expect_error(&error, BATON_OUT_OF_MEMORY, "out of memory");
    keeps = 0;
    expect_text(baton_call(function, &argument, 1, control, NULL), "1");
    baton_value_free(argument);
    baton_control_free(control);
    baton_model_free(model);
}
#endif

TEST(a_profile_names_the_line) {
    baton_model *model = load_text(SCALE, OPTIONS("jit=always"));
    baton_value *x = floats((float[]){1, 2}, 2);
    char *table =
        baton_profile(baton_find(model, "main", NULL), VALUES(x, x), 2, NULL, BATON_TABLE, NULL);
    assert_non_null(strstr(table, "test.relay:2"));
    assert_non_null(strstr(table, "LLVM"));
    baton_free(table);
    baton_value_free(x);
    baton_model_free(model);
}

enum { LOG_BYTES = 100 };

static void add_to_log(void *log, const char *line) {
    strncat(log, line, LOG_BYTES - 1 - strlen(log));
}

TEST(prints_go_to_the_handler) {
    baton_model *model = load_text("def @main(%x: Tensor[(2), float32]) {"
                                   "  @for(0, 2, 0, fn (%i, %n) { print((%i, %x[%i])); %n + 1 }) }",
                                   OPTIONS("jit=always"));
    baton_value *x = floats((float[]){1, 2}, 2);
    char log[LOG_BYTES] = "";
    baton_on_print(add_to_log, log);
    expect_text(call_main(model, &x, 1, NULL), "2");
    assert_string_equal(log, "(0, 1.0)\n(1, 2.0)\n");

    baton_on_print(NULL, NULL);
    baton_stream *stream =
        baton_stream_new(baton_find(model, "main", NULL), &x, 1, NULL, 0, 0, NULL);
    assert_non_null(stream);
    baton_on_print(add_to_log, log);
    assert_non_null(baton_stream_push(stream, (const void *[]){(float[]){3, 4}}, NULL));
    baton_on_print(NULL, NULL);
    assert_string_equal(log, "(0, 1.0)\n(1, 2.0)\n(0, 3.0)\n(1, 4.0)\n");
    baton_stream_free(stream);
    baton_value_free(x);
    baton_model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_mistake_has_its_place),
        cmocka_unit_test(options_are_checked),
        cmocka_unit_test(functions_and_types_are_described),
        cmocka_unit_test(operators_are_counted),
        cmocka_unit_test(arguments_are_checked),
        cmocka_unit_test(named_dimensions_agree),
        cmocka_unit_test(binding_gives_another_model),
        cmocka_unit_test(a_saved_model_holds_its_weights),
        cmocka_unit_test(a_control_stops_one_call),
        cmocka_unit_test(a_control_stops_one_long_operator),
#ifndef BATON_USE_MALLOC
        cmocka_unit_test(a_memory_limit_counts_what_is_alive),
#endif
        cmocka_unit_test(a_profile_names_the_line),
        cmocka_unit_test(prints_go_to_the_handler),
    };
    return cmocka_run_group_tests_name(__FILE__, tests, NULL, NULL);
}

// Values on their way in and out.
#include "tests/host/host.h"

static const char IDENTITY[] = "def @main[A](%a: A) { %a }";

TEST(dense_elements_are_borrowed) {
    float data[] = {0, 1, 2, 3};
    int64_t shape[] = {1, 3}, strides[] = {99, 1};
    DLTensor tensor = {data, {kDLCPU, 0}, 2, FLOAT32, shape, strides, sizeof(float)};
    baton_value *value = baton_tensor(&tensor, NULL);
    assert_ptr_equal(baton_value_tensor(value)->data, data + 1);
    expect_text(value, "[[1., 2., 3.]]");
}

TEST(other_layouts_are_copied) {
    int32_t data[] = {0, 1, 2, 3, 4, 5};
    int64_t shape[] = {2, 2};
    DLTensor tensor = {data, {kDLCPU, 0}, 2, INT32, shape, (int64_t[]){1, 3}, 0};
    expect_text(baton_tensor(&tensor, NULL), "[[0, 3],\n [1, 4]]");
    tensor = (DLTensor){data + 4, {kDLCPU, 0}, 2, INT32, shape, (int64_t[]){-3, 1}, 0};
    expect_text(baton_tensor(&tensor, NULL), "[[4, 5],\n [1, 2]]");
    _Alignas(4) char bytes[] = {9, 7, 0, 0, 0};
    tensor = describe(bytes + 1, INT32, 0, NULL);
    expect_text(baton_tensor(&tensor, NULL), "7");
    tensor = describe(NULL, INT32, 1, (int64_t[]){0});
    expect_text(baton_tensor(&tensor, NULL), "[] of shape (0)");
}

TEST(bad_descriptions_are_refused) {
    float data = 0;
    const struct {
        DLTensor tensor;
        const char *words;
    } cases[] = {
        {{&data, {kDLCUDA, 0}, 0, FLOAT32, NULL, NULL, 0}, "CPU's memory"},
        {describe(&data, (DLDataType){kDLBfloat, 16, 1}, 0, NULL), "bfloat16"},
        {describe(&data, (DLDataType){kDLFloat, 32, 4}, 0, NULL), "4 lanes"},
        {describe(&data, FLOAT32, 1, NULL), "no shape"},
        {describe(&data, FLOAT32, 1, (int64_t[]){-1}), "negative"},
        {describe(&data, FLOAT32, 1, (int64_t[]){INT64_MAX}), "limit"},
        {describe(NULL, FLOAT32, 0, NULL), "no data"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        baton_error *error = NULL;
        assert_null(baton_tensor(&cases[i].tensor, &error));
        expect_error(&error, BATON_FAULT, cases[i].words);
    }
}

TEST(a_result_does_not_refer_to_the_hosts_memory) {
    baton_model *model = load_text(IDENTITY, NULL);
    float data[] = {1, 2};
    int32_t number = 3;
    baton_value *parts[] = {floats(data, 2), integer(&number)};
    baton_value *list = baton_list(parts, 1, NULL);
    baton_value *tuple = baton_tuple(VALUES(list, parts[1]), 2, NULL);
    baton_value *first = call_main(model, &tuple, 1, NULL);
    data[0] = 5, number = 6;
    expect_text(call_main(model, &tuple, 1, NULL), "([[5., 2.]], 6)");
    baton_value_free(parts[0]), baton_value_free(parts[1]);
    baton_value_free(list), baton_value_free(tuple);
    baton_model_free(model);
    expect_text(first, "([[1., 2.]], 3)");
}

static void count_deletion(DLManagedTensor *tensor) { ++*(int *)tensor->manager_ctx; }

TEST(a_deleter_runs_once_after_the_last_use) {
    int deletions = 0;
    DLManagedTensor managed = {describe((float[]){2, 3}, FLOAT32, 1, (int64_t[]){2}), &deletions,
                               count_deletion};
    baton_value *tensor = baton_from_dlpack(&managed, NULL), *tuple = baton_tuple(&tensor, 1, NULL);
    baton_value_free(tensor);
    baton_model *open = load_text("def @main(%w: (Tensor[(2), float32],)) { %w.0 }", NULL);
    baton_model *bound = baton_bind(open, OPTIONS("w"), &tuple, 1, NULL);
    baton_value_free(tuple);
    baton_model_free(open);
    baton_value *result = call_main(bound, NULL, 0, NULL);
    assert_int_equal(deletions, 0);
    baton_model_free(bound);
    assert_int_equal(deletions, 1);

    DLManagedTensor *exported = baton_to_dlpack(result, NULL);
    baton_value_free(result);
    assert_ptr_not_equal(exported->dl_tensor.data, managed.dl_tensor.data);
    expect_text(baton_from_dlpack(exported, NULL), "[2., 3.]");

    managed.dl_tensor.device.device_type = kDLCUDA;
    assert_null(baton_from_dlpack(&managed, NULL));
    assert_int_equal(deletions, 2);
}

static const char TREES[] = "type T { Leaf(int32), Node(T, T) }\n"
                            "def @sum(%t: T) -> int32 {\n"
                            "  match (%t) { Leaf(%n) => %n, Node(%a, %b) => @sum(%a) + @sum(%b) }\n"
                            "}\n"
                            "def @main(%t: T) { Some(%t) }";

// Frees the fields.
static baton_value *node(baton_value *left, baton_value *right) {
    baton_value *made = baton_data("Node", VALUES(left, right), 2, NULL);
    baton_value_free(left);
    if (right != left)
        baton_value_free(right);
    return made;
}

static baton_value *leaf(const char *constructor) {
    static int32_t one = 1;
    baton_value *field = integer(&one), *made = baton_data(constructor, &field, 1, NULL);
    baton_value_free(field);
    return made;
}

TEST(data_is_built_by_name_and_taken_apart) {
    baton_model *model = load_text(TREES, NULL), *other = load_text(TREES, NULL);
    baton_value *tree = node(leaf("Leaf"), leaf("Leaf"));
    baton_value *some = call_main(model, &tree, 1, NULL), *same = baton_value_part(some, 0, NULL);
    assert_int_equal(baton_value_kind(some), BATON_DATA);
    assert_string_equal(baton_value_constructor(same), "Node");
    assert_int_equal(baton_value_count(same), 2);
    assert_null(baton_value_tensor(same));
    baton_model_free(model);
    expect_text(baton_call(baton_find(other, "sum", NULL), &same, 1, NULL, NULL), "2");

    baton_error *error = NULL;
    assert_null(baton_value_part(same, 2, &error));
    expect_error(&error, BATON_FAULT, "none at index 2");
    tree = node(tree, leaf("Leef"));
    assert_null(call_main(other, &tree, 1, &error));
    expect_error(&error, BATON_FAULT,
                 "at /Node/1, but is given Leef with 1 field; did you mean Leaf");
    baton_value_free(tree), baton_value_free(some), baton_value_free(same);
    baton_model_free(other);
}

TEST(deep_and_shared_data_crosses) {
    baton_model *model = load_text(TREES, NULL);
    baton_value *deep = leaf("Leaf"), *shared = leaf("Leaf");
    for (int i = 0; i < 100000; i++)
        deep = node(deep, leaf("Leaf"));
    expect_text(baton_call(baton_find(model, "sum", NULL), &deep, 1, NULL, NULL), "100001");
    for (int i = 0; i < 200; i++)
        shared = node(shared, shared);
    baton_value *result = call_main(model, &shared, 1, NULL);
    assert_string_equal(baton_value_constructor(result), "Some");
    baton_value_free(deep), baton_value_free(shared), baton_value_free(result);
    baton_model_free(model);
}

TEST(a_deep_weight_is_saved_whole) {
    baton_model *open = load_text(TREES, NULL);
    baton_value *deep = leaf("Leaf");
    for (int i = 0; i < 100000; i++)
        deep = node(deep, leaf("Leaf"));
    const char *name = baton_parameter_name(baton_find(open, "sum", NULL), 0);
    baton_model *bound = baton_bind(open, &name, &deep, 1, NULL);
    baton_entry entry = {baton_find(bound, "sum", NULL), NULL};
    size_t size;
    void *bytes = baton_serialise(bound, &entry, 1, 0, &size, NULL);
    assert_non_null(bytes);
    baton_model *loaded = baton_load_memory("deep.bvm", bytes, size, NULL, NULL);
    assert_non_null(loaded);
    expect_text(baton_call(baton_find(loaded, "sum", NULL), NULL, 0, NULL, NULL), "100001");
    baton_model_free(loaded);
    baton_free(bytes), baton_value_free(deep);
    baton_model_free(open), baton_model_free(bound);
}

TEST(a_function_cannot_come_back_in) {
    baton_model *maker = load_text("def @main() { fn (%x: int32) { %x } }", NULL);
    baton_model *taker = load_text(IDENTITY, NULL);
    baton_value *closure = call_main(maker, NULL, 0, NULL);
    assert_int_equal(baton_value_kind(closure), BATON_OPAQUE);
    baton_error *error = NULL;
    assert_null(call_main(taker, &closure, 1, &error));
    expect_error(&error, BATON_FAULT, "cannot be passed from outside");
    baton_value_free(closure);
    baton_model_free(maker), baton_model_free(taker);
}

TEST(a_reference_does_not_refer_to_the_hosts_memory) {
    baton_model *model = load_text("type Ring { End, Link(Tensor[(2), float32], ref(Ring)) }\n"
                                   "def @main(%x: Tensor[(2), float32]) {\n"
                                   "  let %ring = ref(End);\n"
                                   "  ref_write(%ring, Link(%x, %ring));\n"
                                   "  (ref(ref(%x)), %ring)\n"
                                   "}",
                                   NULL);
    float data[] = {1, 2};
    baton_value *x = floats(data, 2), *result = call_main(model, &x, 1, NULL);
    data[0] = 9;
    expect_text(result, "(ref(ref([1., 2.])), ref(Link([1., 2.], ref(...))))");
    baton_value_free(x);
    baton_model_free(model);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(dense_elements_are_borrowed),
        cmocka_unit_test(other_layouts_are_copied),
        cmocka_unit_test(bad_descriptions_are_refused),
        cmocka_unit_test(a_result_does_not_refer_to_the_hosts_memory),
        cmocka_unit_test(a_deleter_runs_once_after_the_last_use),
        cmocka_unit_test(data_is_built_by_name_and_taken_apart),
        cmocka_unit_test(deep_and_shared_data_crosses),
        cmocka_unit_test(a_deep_weight_is_saved_whole),
        cmocka_unit_test(a_function_cannot_come_back_in),
        cmocka_unit_test(a_reference_does_not_refer_to_the_hosts_memory),
    };
    return cmocka_run_group_tests_name(__FILE__, tests, NULL, NULL);
}

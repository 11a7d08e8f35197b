// Models as shared objects.
#include "tests/host/host.h"

#include <stdio.h>
#include <unistd.h>

static char folder[] = "/tmp/baton-XXXXXX", path[64], other_path[64];

// The sine makes the kernel call the C library.
static void save_scaling(const char *where, int factor) {
    char text[128];
    snprintf(text, sizeof text,
             "def @main(%%x: Tensor[(?), float32]) { %%x * %df + sin(%%x - %%x) }", factor);
    baton_model *model = load_text(text, NULL);
    assert_true(baton_save(model, where, NULL, 0, NULL, 0, NULL));
    baton_model_free(model);
}

static baton_model *load_saved(void) {
    baton_error *error = NULL;
    baton_model *model = baton_load(path, NULL, &error);
    if (!model)
        fail_msg("%s", error->report);
    return model;
}

static void expect_scaling(const baton_model *model, float factor) {
    baton_value *x = floats((float[]){1, 2}, 2), *result = call_main(model, &x, 1, NULL);
    assert_non_null(result);
    assert_true(((float *)baton_value_tensor(result)->data)[1] == 2 * factor);
    baton_value_free(result);
    baton_value_free(x);
}

// As `cp` does it: the file keeps its inode.
static void overwrite(const char *to, const char *from) {
    FILE *source = fopen(from, "rb"), *target = fopen(to, "wb");
    assert_true(source && target);
    for (int byte; (byte = getc(source)) != EOF;)
        putc(byte, target);
    assert_true(fclose(source) == 0 && fclose(target) == 0);
}

TEST(a_path_that_is_written_again_gives_the_new_model) {
    save_scaling(path, 2);
    baton_model *first = load_saved();
    save_scaling(path, 3);
    baton_model *second = load_saved();
    expect_scaling(first, 2);
    expect_scaling(second, 3);
    save_scaling(other_path, 4);
    overwrite(path, other_path);
    baton_model *third = load_saved();
    baton_value *x = floats((float[]){1, 2}, 2);
    char *profile = baton_profile(baton_find(third, "main", NULL), &x, 1, NULL, BATON_JSON, NULL);
    assert_true(strstr(profile, "LLVM") && !strstr(profile, "reference"));
    expect_scaling(third, 4);
    baton_free(profile);
    baton_value_free(x);
    baton_model_free(first);
    baton_model_free(second);
    baton_model_free(third);
}

static int mappings_of_kernels(void) {
    FILE *maps = fopen("/proc/self/maps", "r");
    assert_non_null(maps);
    int count = 0;
    for (char line[512]; fgets(line, sizeof line, maps);)
        count += strstr(line, "baton-kernels") || strstr(line, folder);
    fclose(maps);
    return count;
}

TEST(freeing_unloads_it) {
    save_scaling(path, 5);
    int descriptor = dup(0);
    close(descriptor);
    for (int i = 0; i < 100; i++) {
        baton_model *model = load_saved();
        expect_scaling(model, 5);
        assert_true(i || mappings_of_kernels() > 0);
        baton_model_free(model);
    }
    assert_int_equal(mappings_of_kernels(), 0);
    assert_int_equal(dup(0), descriptor);
    close(descriptor);
}

TEST(a_stream_outlives_its_model) {
    save_scaling(path, 6);
    baton_model *model = load_saved();
    baton_value *x = floats((float[]){1, 2}, 2);
    baton_stream *stream =
        baton_stream_new(baton_find(model, "main", NULL), &x, 1, &(baton_feed){0, "x"}, 1, 0, NULL);
    baton_model_free(model);
    baton_value_free(x);
    assert_non_null(baton_stream_push(stream, NULL, NULL));
    assert_true(((float *)baton_stream_push(stream, NULL, NULL)->data)[1] == 72);
    baton_stream_free(stream);
}

TEST(it_must_be_a_file) {
    baton_error *error = NULL;
    assert_null(baton_load_memory("model.so", "\177ELF", 4, NULL, &error));
    expect_error(&error, BATON_FAULT, "must be a file");
}

TEST(an_example_may_be_deep) {
    baton_model *model = load_text("type Chain { End, Link(Chain) }\n"
                                   "def @main(%c: Chain) { match (%c) { End => 0, _ => 1 } }",
                                   NULL);
    baton_value *chain = baton_data("End", NULL, 0, NULL);
    for (int i = 0; i < 200000; i++) {
        baton_value *longer = baton_data("Link", &chain, 1, NULL);
        baton_value_free(chain);
        chain = longer;
    }
    baton_entry entry = {baton_find(model, "main", NULL), &chain};
    assert_true(baton_save(model, path, &entry, 1, NULL, 0, NULL));
    baton_model *saved = load_saved();
    expect_text(call_main(saved, &chain, 1, NULL), "1");
    baton_value_free(chain);
    baton_model_free(model), baton_model_free(saved);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_path_that_is_written_again_gives_the_new_model),
        cmocka_unit_test(freeing_unloads_it),
        cmocka_unit_test(a_stream_outlives_its_model),
        cmocka_unit_test(it_must_be_a_file),
        cmocka_unit_test(an_example_may_be_deep),
    };
    if (!mkdtemp(folder))
        return 1;
    snprintf(path, sizeof path, "%s/model.so", folder);
    snprintf(other_path, sizeof other_path, "%s/other.so", folder);
    int failures = cmocka_run_group_tests_name(__FILE__, tests, NULL, NULL);
    unlink(path);
    unlink(other_path);
    rmdir(folder);
    return failures;
}

// Files and array files. tests/cli/test_files.py compares the formats with numpy itself.
#include "runtime/files/array_file.h"
#include "runtime/files/file.h"
#include "tests/support/testing.h"
#include "tests/support/values.h"

#include <dirent.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

static const char *const NAMES[] = {"a.npz", "a.safetensors", "a.npy"};

// A path in a new, empty folder.
static char *scratch(const char *name) {
    char folder[] = "/tmp/baton-test-XXXXXX";
    assert_non_null(mkdtemp(folder));
    return (char *)string_format("%s/%s", folder, name);
}

// Fails if anything else is left in the folder.
static void remove_scratch(const char *path) {
    unlink(path);
    assert_int_equal(rmdir(string_copy(path, strrchr(path, '/') - path)), 0);
}

static int open_file_count(void) {
    DIR *folder = opendir("/dev/fd");
    int count = 0;
    while (folder && readdir(folder))
        count++;
    if (folder)
        closedir(folder);
    return count;
}

static NamedArrays one_array(int64_t count) {
    NamedArrays arrays = {0};
    PUSH(arrays, (NamedArray){"x", counting_value(DTYPE_INT16, SHAPE(count, 2)).tensor});
    return arrays;
}

static void read_arrays(void *path) { array_file_read(path); }
static void read_source(void *path) { source_read(path); }
static void write_arrays(void *path) { array_file_write(path, one_array(20000)); }

static void assert_comes_back(NamedArray array, NamedArrays read) {
    size_t i = 0;
    while (i < read.count && !string_equal(read.items[i].name, array.name))
        i++;
    assert_true(i < read.count);
    const Tensor *got = read.items[i].tensor, *wanted = array.tensor;
    assert_int_equal(got->dtype, wanted->dtype);
    assert_string_equal(shape_string(got->rank, got->shape),
                        shape_string(wanted->rank, wanted->shape));
    assert_memory_equal(got->data, wanted->data, tensor_bytes(wanted));
}

static void every_element_type_and_shape_comes_back(void) {
    NamedArrays arrays = {0};
    for (DType dtype = 0; dtype <= DTYPE_FLOAT64; dtype++)
        PUSH(arrays, (NamedArray){dtype_name(dtype), counting_value(dtype, SHAPE(3, 1, 5)).tensor});
    PUSH(arrays, (NamedArray){"größe/0", value_to_tensor(value_int32(7))});
    PUSH(arrays, (NamedArray){"out/()", tensor_new(DTYPE_FLOAT32, SHAPE(0))});
    for (int format = 0; format < 2; format++) {
        const char *path = scratch(NAMES[format]);
        array_file_write(path, arrays);
        NamedArrays read = array_file_read(path);
        assert_int_equal(read.count, arrays.count);
        EACH(i, arrays)
            assert_comes_back(arrays.items[i], read);
        array_file_write(path, (NamedArrays){0});
        assert_int_equal(array_file_read(path).count, 0);
        remove_scratch(path);
    }
}

static void write_npy(const char *path, const char *header, const char *data, size_t length) {
    Text file = {0};
    text_add_bytes(&file, "\x93NUMPY\1\0", 8);
    text_add_bytes(&file, &(uint16_t){strlen(header)}, 2);
    text_add(&file, header);
    text_add_bytes(&file, data, length);
    file_write(path, file.bytes, file.length);
}

static void write_safetensors(const char *path, const char *header, const char *data,
                              size_t length) {
    Text file = {0};
    text_add_bytes(&file, &(uint64_t){strlen(header)}, 8);
    text_add(&file, header);
    text_add_bytes(&file, data, length);
    file_write(path, file.bytes, file.length);
}

static const char *first_array(const char *path) {
    return value_text(value_tensor(array_file_read(path).items[0].tensor));
}

static void npy_headers_may_be_spelt_in_any_way(void) {
    const char *path = scratch("a.npy");
    write_npy(path, "{\"shape\":(2L,2L),\"fortran_order\":True,\"descr\":\">i2\"}",
              "\0\1\0\2\0\3\0\4", 8);
    assert_string_equal(first_array(path), "[[1, 3],\n [2, 4]]");
    write_npy(path, "{'descr': '|b1', 'fortran_order': False, 'shape': (2,), }\n", "\0\7", 2);
    assert_memory_equal(array_file_read(path).items[0].tensor->data, "\0\1", 2);
    remove_scratch(path);
}

static void faulty_npy_headers_are_refused(void) {
    static const char *const cases[][2] = {
        {"'descr': '<c8'", "complex numbers"},
        {"'descr': '|O'", "pickled Python objects"},
        {"'descr': [('a', '<f4')]", "structured array"},
        {"'descr': '<f4'", "lacks the key 'shape'"},
        {"'descr': '<f4', 'descr': '<i4'", "unexpected key 'descr'"},
        {"'descr': '<f4', 'shape': (-1,)", "expected a size"},
        {"'descr': '<f4', 'shape': (99999999999999999999,)", "fits 64 bits"},
        {"'descr': '<f4', 'shape': (4294967296, 4294967296)", "a.npy: a tensor of shape"},
        {"'descr': '<f4', 'shape': (1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1,1)", "limit of 16"},
        {"'descr': '<f4', 'shape': (1000000000,)", "takes 4000000000 bytes, but 4 follow"},
        {"'descr': '<f2', 'shape': ()", "takes 2 bytes, but 4 follow"},
    };
    char *path = scratch("a.npy");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        write_npy(path, string_format("{'fortran_order': False, %s}", cases[i][0]), "1234", 4);
        expect_failure(read_arrays, path, cases[i][1]);
    }
    remove_scratch(path);
}

static void bfloat16_widens_to_float32(void) {
    const char *path = scratch("a.safetensors");
    write_safetensors(path,
                      "{\"__metadata__\":{\"format\":\"pt\"},"
                      "\"w\":{\"dtype\":\"BF16\",\"shape\":[3],\"data_offsets\":[0,6]}}",
                      "\x80\x3f\x20\xc0\x00\x3f", 6);
    assert_string_equal(first_array(path), "[ 1. , -2.5,  0.5]");
    assert_int_equal(array_file_read(path).items[0].tensor->dtype, DTYPE_FLOAT32);
    remove_scratch(path);
}

static void faulty_safetensors_headers_are_refused(void) {
    static const char *const cases[][4] = {
        {"F8_E4M3", "[4]", "[0,4]", "the dtype F8_E4M3"},
        {"F32", "[2]", "[0,4]", "takes 8 bytes"},
        {"F32", "[2]", "[0,8]", "cut short"},
        {"F16", "[1]", "[0,2]", "take 2 bytes, but 4 follow"},
        {"F16", "[1]", "[2,4]", "starts at byte 2"},
        {"F32", "[-1]", "[0,4]", "negative size"},
        {"F32", "[1.5]", "[0,4]", "not an integer"},
        {"F32", "1", "[0,4]", "not a list"},
        {"F32", "[1]", "[0]", "is damaged"},
        {"F32", "[1", "[0,4]", "header is damaged"},
    };
    char *path = scratch("a.safetensors");
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        const char *header =
            string_format("{\"w\":{\"dtype\":\"%s\",\"shape\":%s,\"data_offsets\":%s}}",
                          cases[i][0], cases[i][1], cases[i][2]);
        write_safetensors(path, header, "1234", 4);
        expect_failure(read_arrays, path, cases[i][3]);
    }
    remove_scratch(path);
}

static void damage_is_an_error_that_names_the_file_and_leaks_no_handle(void) {
    int handles = open_file_count();
    for (size_t format = 0; format < COUNT_OF(NAMES); format++) {
        char *path = scratch(NAMES[format]);
        array_file_write(path, one_array(2));
        const Source *whole = source_read(path);
        for (size_t at = 0; at < whole->length; at++) {
            file_write(path, whole->text, at);
            expect_failure(read_arrays, path, path);
            char *changed = duplicate(whole->text, whole->length);
            changed[at] ^= (char)(1 << at % 8);
            file_write(path, changed, whole->length);
            const Error *error = protect(read_arrays, path);
            assert_true(!error || strstr(error->message, path));
        }
        remove_scratch(path);
    }
    assert_int_equal(open_file_count(), handles);
}

static void a_failed_write_leaves_the_old_file_and_nothing_else(void) {
    struct rlimit limit;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
    signal(SIGXFSZ, SIG_IGN);
    int handles = open_file_count();
    for (size_t format = 0; format < COUNT_OF(NAMES); format++) {
        char *path = scratch(NAMES[format]);
        file_write(path, "old", 3);
        // The second limit is met only when the last buffer is flushed.
        for (rlim_t bytes = 10; bytes < 100000; bytes += 80000) {
            setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, limit.rlim_max});
            const Error *error = protect(write_arrays, path);
            setrlimit(RLIMIT_FSIZE, &limit);
            assert_string_equal(error ? error->message : "",
                                string_format("cannot write %s: file too large", path));
            assert_string_equal(source_read(path)->text, "old");
        }
        remove_scratch(path);
    }
    assert_int_equal(open_file_count(), handles);
}

static void a_write_follows_links_and_keeps_permissions(void) {
    const char *target = scratch("target"), *link = scratch("link");
    file_write(target, "old", 3);
    assert_int_equal(chmod(target, 0600) | symlink(target, link), 0);
    file_write(link, "new", 3);
    assert_string_equal(source_read(target)->text, "new");
    struct stat status;
    assert_int_equal(stat(target, &status), 0);
    assert_int_equal(status.st_mode & 0777, 0600);
    remove_scratch(target);
    remove_scratch(link);
}

static void unusable_paths_give_the_reason(void) {
    char *path = scratch("a.npz");
    expect_failure(read_source, path, "a.npz: no such file or directory");
    expect_failure(write_arrays, (char *)string_format("%s/b.npz", path), "no such file");
    expect_failure(write_arrays, (char *)string_format("%s.txt", path), "must end in .npz");
    assert_int_equal(mkdir(path, 0700), 0);
    expect_failure(read_source, path, "is a directory");
    expect_failure(read_arrays, path, "is a directory");
    expect_failure(write_arrays, path, "is a directory");
    rmdir(path);
    remove_scratch(path);
}

RUN_TESTS(TEST(every_element_type_and_shape_comes_back), TEST(npy_headers_may_be_spelt_in_any_way),
          TEST(faulty_npy_headers_are_refused), TEST(bfloat16_widens_to_float32),
          TEST(faulty_safetensors_headers_are_refused),
          TEST(damage_is_an_error_that_names_the_file_and_leaks_no_handle),
          TEST(a_failed_write_leaves_the_old_file_and_nothing_else),
          TEST(a_write_follows_links_and_keeps_permissions), TEST(unusable_paths_give_the_reason))

// Who owns a tensor's data, and what a thread that allocates from an arena may leave behind.
#include "driver/marshal.h"
#include "tests/support/testing.h"
#include "tests/support/values.h"

static void *detached_data(const Tensor *tensor) {
    return value_detach(value_tensor(tensor)).tensor->data;
}

static void only_borrowed_data_is_copied_out(void) {
    float *elements = tensor_zeros(DTYPE_FLOAT32, SHAPE(4))->data;
    for (Owner owner = OWNER_HOST; owner <= OWNER_FILE; owner++) {
        const Tensor *whole = tensor_over(owner, elements, DTYPE_FLOAT32, SHAPE(4));
        const Tensor *part = tensor_view(tensor_as_constant(whole), 1, SHAPE(2));
        assert_int_equal(detached_data(part) == elements + 1,
                         owner != OWNER_HOST && owner != OWNER_STREAM);
        const Tensor *longer = tensor_append(part, SHAPE(3));
        assert_ptr_equal(detached_data(longer), longer->data);
    }
}

static void nothing_that_lasts_points_into_an_arena(void) {
    enum { BYTES = 4096 };
    char *start = allocate_aligned(BYTES);
    Arena arena = {start, start, start + BYTES};
    _Atomic(const void *) *lasting = NEW(_Atomic(const void *));

    memory_use_arena(&arena);
    _Atomic(const void *) *inner = NEW(_Atomic(const void *));
    const Tensor *tensor = tensor_new(DTYPE_FLOAT32, SHAPE(4));
    const void *used = memo_fill(lasting, tensor);
    memo_store(lasting, tensor);
    memo_fill(inner, tensor);
    memory_use_arena(NULL);

    assert_int_equal(tensor->buffer->owner, OWNER_STREAM);
    assert_ptr_equal(used, tensor);
    assert_null(*lasting);
    assert_ptr_equal(*inner, tensor);
    assert_ptr_equal(memo_fill(lasting, start), start);
    assert_ptr_equal(memo_fill(lasting, tensor), start);
}

RUN_TESTS(TEST(only_borrowed_data_is_copied_out), TEST(nothing_that_lasts_points_into_an_arena))

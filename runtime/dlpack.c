#include "runtime/dlpack.h"

#include "base/error.h"
#include "runtime/bools.h"

// DLPack 0.8 named it.
enum { DLPACK_BOOL = 6 };

DLDataType dlpack_dtype(DType dtype) {
    static const uint8_t codes[] = {[CLASS_BOOL] = DLPACK_BOOL,
                                    [CLASS_SIGNED] = kDLInt,
                                    [CLASS_UNSIGNED] = kDLUInt,
                                    [CLASS_FLOAT] = kDLFloat};
    return (DLDataType){codes[dtype_class(dtype)], (uint8_t)(8 * dtype_size(dtype)), 1};
}

DLTensor dlpack_describe(const Tensor *tensor) {
    return (DLTensor){.data = tensor->data,
                      .device = {kDLCPU, 0},
                      .ndim = tensor->rank,
                      .dtype = dlpack_dtype(tensor->dtype),
                      .shape = (int64_t *)tensor->shape};
}

static DType dtype_of(DLDataType described) {
    for (DType dtype = 0; (int)dtype < DTYPE_COUNT; dtype++) {
        DLDataType known = dlpack_dtype(dtype);
        if (known.code == described.code && known.bits == described.bits && described.lanes == 1)
            return dtype;
    }
    if (described.code == kDLBfloat)
        fail(NOWHERE, "Baton has no bfloat16; convert the tensor to float32");
    fail(NOWHERE, "Baton has no element type with DLPack's code %d, %d bits and %d lane%s",
         described.code, described.bits, described.lanes, plural(described.lanes));
}

static bool is_dense(const DLTensor *description) {
    int64_t stride = 1;
    for (int axis = description->ndim; description->strides && axis-- > 0;) {
        if (description->shape[axis] != 1 && description->strides[axis] != stride)
            return false;
        stride *= description->shape[axis];
    }
    return true;
}

// Returns the end of the copy.
static char *gather(char *to, const char *from, const DLTensor *description, int axis) {
    int64_t size = description->dtype.bits / 8, count = description->shape[axis];
    int64_t step = description->strides[axis] * size;
    bool is_last = axis + 1 == description->ndim;
    if (is_last && step == size)
        return mempcpy(to, from, (size_t)(count * size));
    for (int64_t i = 0; i < count; i++, from += step)
        to = is_last ? mempcpy(to, from, (size_t)size) : gather(to, from, description, axis + 1);
    return to;
}

// A host's true may be any byte but 0, as in a picture's mask.
static bool has_odd_truths(DType dtype, const char *data, int64_t count) {
    uint8_t bits = 0;
    for (int64_t i = 0; dtype_class(dtype) == CLASS_BOOL && i < count; i++)
        bits |= (uint8_t)data[i];
    return bits > 1;
}

const Tensor *dlpack_read(const DLTensor *description) {
    DLDeviceType device = description->device.device_type;
    if (device != kDLCPU && device != kDLCUDAHost && device != kDLROCMHost)
        fail(NOWHERE, "a tensor is on DLPack's device type %d, and not in the CPU's memory",
             device);
    if (description->ndim < 0 || (description->ndim && !description->shape))
        fail(NOWHERE, "a tensor of rank %d has no shape", description->ndim);
    DType dtype = dtype_of(description->dtype);
    int64_t count = shape_count(dtype, description->ndim, description->shape);
    if (count && !description->data)
        fail(NOWHERE, "a tensor of shape %s has no data",
             shape_string(description->ndim, description->shape));
    char *data = count ? (char *)description->data + description->byte_offset : NULL;
    if (count && is_dense(description) && (uintptr_t)data % dtype_size(dtype) == 0 &&
        !has_odd_truths(dtype, data, count))
        return tensor_over(OWNER_HOST, data, dtype, description->ndim, description->shape);
    Tensor *copy = tensor_new(dtype, description->ndim, description->shape);
    if (count && is_dense(description))
        memcpy(copy->data, data, tensor_bytes(copy));
    else if (count)
        gather(copy->data, data, description, 0);
    normalise_bools(copy);
    return copy;
}

// Element types, and single elements of them.
#pragma once

#include "base/text.h"

_Static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "an Element is read through a pointer");

typedef enum DTypeClass { CLASS_BOOL, CLASS_SIGNED, CLASS_UNSIGNED, CLASS_FLOAT } DTypeClass;

// X(constant, name, C type in memory, class). A bool is a byte that holds 0 or 1.
#define DTYPES(X)                                                                                  \
    X(DTYPE_BOOL, bool, uint8_t, CLASS_BOOL)                                                       \
    X(DTYPE_INT8, int8, int8_t, CLASS_SIGNED)                                                      \
    X(DTYPE_INT16, int16, int16_t, CLASS_SIGNED)                                                   \
    X(DTYPE_INT32, int32, int32_t, CLASS_SIGNED)                                                   \
    X(DTYPE_INT64, int64, int64_t, CLASS_SIGNED)                                                   \
    X(DTYPE_UINT8, uint8, uint8_t, CLASS_UNSIGNED)                                                 \
    X(DTYPE_UINT16, uint16, uint16_t, CLASS_UNSIGNED)                                              \
    X(DTYPE_UINT32, uint32, uint32_t, CLASS_UNSIGNED)                                              \
    X(DTYPE_UINT64, uint64, uint64_t, CLASS_UNSIGNED)                                              \
    X(DTYPE_FLOAT16, float16, uint16_t, CLASS_FLOAT)                                               \
    X(DTYPE_FLOAT32, float32, float, CLASS_FLOAT)                                                  \
    X(DTYPE_FLOAT64, float64, double, CLASS_FLOAT)

#define DTYPE_CONSTANT(constant, name, type, class) constant,
typedef enum DType { DTYPES(DTYPE_CONSTANT) } DType;
#undef DTYPE_CONSTANT
enum { DTYPE_COUNT = DTYPE_FLOAT64 + 1 };

typedef struct DTypeTraits {
    const char *name;
    size_t size;
    DTypeClass class;
} DTypeTraits;

// Inline, so that the code generator, which links none of the library, can use it.
static inline const DTypeTraits *dtype_traits(DType dtype) {
#define DTYPE_ROW(constant, name, type, class) {#name, sizeof(type), class},
    static const DTypeTraits traits[] = {DTYPES(DTYPE_ROW)};
#undef DTYPE_ROW
    return &traits[dtype];
}

static inline const char *dtype_name(DType dtype) { return dtype_traits(dtype)->name; }
static inline size_t dtype_size(DType dtype) { return dtype_traits(dtype)->size; }
static inline DTypeClass dtype_class(DType dtype) { return dtype_traits(dtype)->class; }
static inline bool dtype_is_float(DType dtype) { return dtype_class(dtype) == CLASS_FLOAT; }
static inline bool dtype_is_integer(DType dtype) {
    return dtype_class(dtype) == CLASS_SIGNED || dtype_class(dtype) == CLASS_UNSIGNED;
}

bool dtype_find(const char *name, DType *dtype);

// One element. An integer or bool fills all of `integer`, extended by its own sign; a float lies in
// its own member above zero bytes. So its address is also that of an array of one element.
typedef union Element {
    int64_t integer;
    uint16_t float16;
    float float32;
    double float64;
} Element;

Element element_load(DType dtype, const void *data, int64_t index);
void element_store(DType dtype, void *data, int64_t index, Element element);

// What `cast` does. Integers wrap; a float becomes an integer by truncation, saturating at the
// type's ends, with NaN as 0; whatever is not zero is True; floats round to the nearest.
Element element_convert(Element element, DType from, DType to);
Element element_from_integer(DType dtype, int64_t integer);
Element element_from_double(DType dtype, double real);
int64_t element_to_integer(DType dtype, Element element);
double element_to_double(DType dtype, Element element);

float float16_to_float(uint16_t bits);
uint16_t float16_from_double(double real);

// The shortest text that reads back to the same element, without a suffix: True, -3, 0.1, 1e-05,
// 2 (a float), inf, nan.
void element_print(Text *out, DType dtype, Element element);

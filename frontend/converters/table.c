// The list of the families of converters.
#include "frontend/converter.h"

// clang-format off
#define CONVERTER_FAMILIES(X) \
    X(container) \
    X(control) \
    X(recurrent) \
    X(elementwise) \
    X(shape) \
    X(slice) \
    X(index) \
    X(reduce) \
    X(product) \
    X(attention) \
    X(window) \
    X(norm) \
    X(resize) \
    X(loss) \
    X(quantise) \
    X(quantised) \
    X(integer) \
    X(encoded) \
    X(fused) \
    X(fused_attention) \
    X(signal) \
    X(state_space) \
    X(vision) \
    X(random) \
    X(constant)
// clang-format on

#define DECLARE(name) extern const ConverterFamily name##_converters;
CONVERTER_FAMILIES(DECLARE)
#define ADDRESS(name) &name##_converters,
const ConverterFamily *const converter_families[] = {CONVERTER_FAMILIES(ADDRESS) NULL};

const Converter *converter_find(const char *name) {
    for (const ConverterFamily *const *family = converter_families; *family; family++)
        for (size_t i = 0; i < (*family)->count; i++)
            if (string_equal((*family)->rows[i].name, name))
                return &(*family)->rows[i];
    return NULL;
}

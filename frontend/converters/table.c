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
    X(signal) \
    X(constant)
// clang-format on

#define DECLARE(name) extern const ConverterFamily name##_converters;
CONVERTER_FAMILIES(DECLARE)
#define ADDRESS(name) &name##_converters,
static const ConverterFamily *const families[] = {CONVERTER_FAMILIES(ADDRESS)};

size_t converter_count(void) {
    size_t count = 0;
    for (size_t i = 0; i < COUNT_OF(families); i++)
        count += families[i]->count;
    return count;
}

const Converter *converter_at(size_t index) {
    for (size_t i = 0; i < COUNT_OF(families); index -= families[i++]->count)
        if (index < families[i]->count)
            return &families[i]->rows[index];
    UNREACHABLE();
}

const Converter *converter_find(const char *name) {
    for (size_t i = 0; i < COUNT_OF(families); i++)
        for (size_t j = 0; j < families[i]->count; j++)
            if (string_equal(families[i]->rows[j].name, name))
                return &families[i]->rows[j];
    return NULL;
}

// The ONNX converters of all families, as one list.
#pragma once

#include "frontend/converter.h"

static inline size_t converter_count(void) {
    size_t count = 0;
    for (const ConverterFamily *const *family = converter_families; *family; family++)
        count += (*family)->count;
    return count;
}

static inline const Converter *converter_at(size_t index) {
    const ConverterFamily *const *family = converter_families;
    while (index >= (*family)->count)
        index -= (*family++)->count;
    return &(*family)->rows[index];
}

// Operators that compute nothing.
#include "frontend/converter.h"

static const char *floats_hole(Conversion *node, Reals values) {
    Tensor *vector = tensor_new(DTYPE_FLOAT32, 1, &(int64_t){(int64_t)values.count});
    EACH(i, values)
        ((float *)vector->data)[i] = (float)values.items[i];
    return constant_wire(node, vector)->hole;
}

static void convert_constant(Conversion *node) {
    const Tensor *tensor = tensor_attribute(node, "value");
    if (tensor)
        give_wire(node, constant_wire(node, tensor));
    else if (has_attribute(node, "value_float"))
        give(node, "%s", real_hole(node, DTYPE_FLOAT32, real_attribute(node, "value_float", 0)));
    else if (has_attribute(node, "value_floats"))
        give(node, "%s", floats_hole(node, reals_attribute(node, "value_floats")));
    else if (has_attribute(node, "value_int"))
        give(node, "%s", int_hole(node, DTYPE_INT64, int_attribute(node, "value_int", 0)));
    else if (has_attribute(node, "value_ints"))
        give(node, "%s", ints_hole(node, ints_attribute(node, "value_ints")));
    else
        refuse(node, "it has no value of numbers; sparse_value and strings are not supported");
}

static const Converter rows[] = {
    {"Constant", 0, .convert = convert_constant},
    {"Identity", 1, .template = "$0", .takes_any = true},
};

CONVERTER_FAMILY(constant, rows);

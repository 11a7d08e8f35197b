// Short ways to write values in tests.
#pragma once

#include "runtime/list.h"

#define ITEMS(Type, ...) sizeof((Type[]){__VA_ARGS__}) / sizeof(Type), ((Type[]){__VA_ARGS__})

// SHAPE(2, 3) is the two arguments `rank, shape`.
#define SHAPE(...) ITEMS(int64_t, __VA_ARGS__)
#define TUPLE_OF(...) value_tuple(tuple_new(ITEMS(Value, __VA_ARGS__)))
#define LIST_OF(...) list_value(ITEMS(Value, __VA_ARGS__))
#define VECTOR_OF(dtype, ...) vector_value(dtype, ITEMS(double, __VA_ARGS__))

Value list_value(size_t count, const Value *items);
Value vector_value(DType dtype, size_t count, const double *elements);
Value scalar_value(DType dtype, double real);

// A tensor of 0, 1, 2, ...
Value counting_value(DType dtype, int rank, const int64_t *shape);

// What `show_value` prints.
const char *value_text(Value value);

Tensor *tensor_zeros(DType dtype, int rank, const int64_t *shape);

// The values that programs compute with. Both executors use them, so results cross freely.
//
// A tensor of rank 0 is always a VALUE_SCALAR and never a VALUE_TENSOR. A value of the prelude's
// List type is always a VALUE_LIST and never a VALUE_DATA. Only a reference's cell ever changes.
#pragma once

#include "runtime/tensor.h"

typedef enum ValueKind {
    VALUE_SCALAR,
    VALUE_TENSOR,
    VALUE_TUPLE,
    VALUE_DATA,
    VALUE_LIST,
    VALUE_CLOSURE,
    VALUE_REF,
} ValueKind;

typedef struct Value {
    ValueKind kind;
    DType dtype; // of a scalar
    union {
        Element scalar;
        const Tensor *tensor;
        const struct Tuple *tuple;
        const struct Data *data;
        const struct List *list; // NULL is the empty list; runtime/list.h
        const struct Closure *closure;
        struct Value *ref;
    };
} Value;

typedef VECTOR(Value) Values;

typedef struct Tuple {
    size_t count;
    Value fields[];
} Tuple;

// What a value knows of the constructor that made it.
typedef struct DataTag {
    const char *name;
    size_t index; // among its type's constructors
    size_t field_count;
} DataTag;

typedef struct Data {
    const DataTag *tag;
    _Atomic(const void *) passed; // the last shape check that all of it passed, or NULL
    Value fields[];
} Data;

// Only the executor that made a closure can call it.
typedef struct Closure {
    const void *code;
    const struct GuardSet *guards; // shape checks on each call, or NULL; typecheck/guard.h
    size_t count;
    Value captured[];
} Closure;

static inline Value value_scalar(DType dtype, Element element) {
    return (Value){.kind = VALUE_SCALAR, .dtype = dtype, .scalar = element};
}
static inline Value value_int32(int32_t integer) {
    return value_scalar(DTYPE_INT32, (Element){.integer = integer});
}
static inline Value value_bool(bool truth) {
    return value_scalar(DTYPE_BOOL, (Element){.integer = truth});
}

// Unboxes a tensor of rank 0.
static inline Value value_tensor(const Tensor *tensor) {
    if (tensor->rank == 0)
        return value_scalar(tensor->dtype, tensor_element(tensor, 0));
    return (Value){.kind = VALUE_TENSOR, .tensor = tensor};
}

static inline Value value_tuple(const Tuple *tuple) {
    return (Value){.kind = VALUE_TUPLE, .tuple = tuple};
}
static inline Value value_data(const Data *data) {
    return (Value){.kind = VALUE_DATA, .data = data};
}
static inline Value value_list(const struct List *list) {
    return (Value){.kind = VALUE_LIST, .list = list};
}
static inline Value value_closure(const Closure *closure) {
    return (Value){.kind = VALUE_CLOSURE, .closure = closure};
}
Value value_unit(void);
Value value_new_ref(Value content);

static inline bool value_is_tensor(Value value) {
    return value.kind == VALUE_SCALAR || value.kind == VALUE_TENSOR;
}

// Of a tuple or a data value.
static inline const Value *value_fields(Value value) {
    return value.kind == VALUE_DATA ? value.data->fields : value.tuple->fields;
}

// 0 for any other kind of value.
static inline size_t value_field_count(Value value) {
    if (value.kind == VALUE_DATA)
        return value.data->tag->field_count;
    return value.kind == VALUE_TUPLE ? value.tuple->count : 0;
}

// A scalar or tensor as a tensor. A scalar's header is put in `storage` and points into `*value`.
static inline const Tensor *value_peek_tensor(const Value *value, Tensor *storage) {
    if (value->kind == VALUE_TENSOR)
        return value->tensor;
    *storage = (Tensor){.dtype = value->dtype,
                        .count = 1,
                        .shape = &storage->count,
                        .data = (void *)&value->scalar};
    return storage;
}

// The same, boxing a scalar on the heap.
const Tensor *value_to_tensor(Value value);

// These copy `fields`, or leave them for the caller to set if it is NULL.
Tuple *tuple_new(size_t count, const Value *fields);
Data *data_new(const DataTag *tag, const Value *fields);
Closure *closure_new(const void *code, size_t count, const Value *captured);

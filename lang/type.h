// Types, as written and as inferred. They are immutable and freely shared.
#pragma once

#include "base/source.h"
#include "lang/size.h"
#include "runtime/value.h"

typedef struct Multiple {
    int64_t factor;
    const struct TypeParameter *name;
} Multiple;

// A constant plus multiples of different named dimensions: lang/dimension.h.
typedef struct SizeSum {
    VECTOR(Multiple) terms;
    int64_t constant;
    bool is_unknown;
} SizeSum;

enum { SUM_TERM_LIMIT = 16 };

// A name in the brackets of `def @f[A, n]`, `fn [A]` or `type T[A]`. Its address is its identity.
typedef struct TypeParameter {
    const char *name;
    Location location;
    bool is_dimension; // it is used as a size, as `n` in Tensor[(n, 4), float32]
    SizeSum sum;       // if it has terms, this is no declared name, but stands for that sum
} TypeParameter;

typedef VECTOR(TypeParameter *) TypeParameters;

enum { RANK_UNKNOWN = -1 };

typedef struct Dim {
    Size size; // negative for `?` and for a named dimension; only passes make it symbolic
    const TypeParameter *name; // of a named dimension
    Location origin;           // where this size or `?` was written or first computed
} Dim;

typedef struct Type Type;
typedef VECTOR(const Type *) Types;

typedef enum TypeKind {
    TYPE_TENSOR,
    TYPE_TUPLE,
    TYPE_FUNCTION,
    TYPE_DATA,
    TYPE_REF,
    TYPE_PARAMETER,
    TYPE_HOLE, // `_` or meta[IncompleteType][0]: to be inferred
} TypeKind;

struct Type {
    TypeKind kind;
    Location location; // of a checked tensor of unknown rank, where that `?` came from
    // A tuple's fields, a function's parameters and then its result, a data type's arguments, or a
    // reference's content.
    Types parts;
    union {
        struct {
            DType dtype;
            int rank; // or RANK_UNKNOWN
            const Dim *dims;
        } tensor;
        TypeParameters generics; // of a function
        struct {
            const char *name;
            const struct DataType *declaration; // NULL until checked
        } data;
        const TypeParameter *parameter;
    };
};

typedef struct Constructor {
    DataTag tag; // first, so that a value's tag leads back here
    Location location;
    Types fields;
    const struct DataType *owner;
} Constructor;

// How a type uses one of its parts: it gives such values out, takes them in, or both.
enum { VARIANCE_OUT = 1, VARIANCE_IN = 2, VARIANCE_BOTH = 3 };

typedef struct DataType {
    const char *name;
    Location location;
    TypeParameters parameters;
    VECTOR(Constructor *) constructors; // none for `extern type`
    const Type *alias; // of `type Name = ...`, which a checked type never mentions; else NULL
    bool is_extern;
    bool is_list; // the prelude's List, whose values are VALUE_LIST: Cons(head, tail), then Nil
    // Once checked:
    unsigned *variances; // one for each parameter
    bool holds_functions;
} DataType;

static inline const Type *function_type_result(const Type *function) {
    return LAST(function->parts);
}
static inline size_t function_type_arity(const Type *function) { return function->parts.count - 1; }
static inline bool type_is_scalar(const Type *type) {
    return type->kind == TYPE_TENSOR && type->tensor.rank == 0;
}
static inline bool type_is_list(const Type *checked) {
    return checked->kind == TYPE_DATA && checked->data.declaration->is_list;
}

// Whether it is a tensor type whose sizes are all known.
bool type_is_static(const Type *type);

// Whether the tensor has the rank and the sizes that a tensor type knows.
bool type_admits_shape(const Type *type, const Tensor *tensor);

// A tensor type's sizes, in a new array of RANK_LIMIT. Those that are `?` are negative.
int64_t *type_shape(const Type *type);

// The product of a tensor type's known sizes, which stops growing far beyond any real tensor's.
int64_t type_known_count(const Type *type);

// A negative size is `?`, and keeps its symbol; `shape` is not read when the rank is 0 or unknown.
const Type *type_tensor(DType dtype, int rank, const int64_t *shape);
const Type *type_tuple(Types fields);
const Type *type_function(Types parameters, const Type *result);

// The type of a scalar, a tensor, or tuples of those; NULL for any other value.
const Type *type_of_value(Value value);

// Whether the two are spelt alike, up to the names of a function's own type parameters.
bool type_equal(const Type *a, const Type *b);

// Replaces each of `parameters` by the type at the same place in `arguments`.
const Type *type_substitute(const Type *type, TypeParameters parameters, Types arguments);

// The type of a constructor's field in the checked data type `instance`.
const Type *type_of_field(const Type *instance, const Constructor *constructor, size_t field);

// The variance of a checked type's part.
unsigned type_part_variance(const Type *type, size_t part);

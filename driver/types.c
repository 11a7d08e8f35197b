#include "driver/types.h"

#include "base/error.h"
#include "base/map.h"

static bool holds(const Type *type, bool (*is_wanted)(const Type *part), Map *seen) {
    guard_stack(type->location);
    if (is_wanted(type))
        return true;
    EACH(i, type->parts)
        if (holds(type->parts.items[i], is_wanted, seen))
            return true;
    const DataType *declaration = type->kind == TYPE_DATA ? type->data.declaration : NULL;
    if (!declaration || !map_add_address(seen, declaration))
        return false;
    EACH(i, declaration->constructors) {
        Types fields = declaration->constructors.items[i]->fields;
        EACH(j, fields)
            if (holds(fields.items[j], is_wanted, seen))
                return true;
    }
    return false;
}

bool type_holds(const Type *type, bool (*is_wanted)(const Type *part)) {
    return holds(type, is_wanted, &(Map){0});
}

static bool is_function(const Type *type) { return type->kind == TYPE_FUNCTION; }
static bool is_reference(const Type *type) { return type->kind == TYPE_REF; }

bool type_holds_functions(const Type *type) { return type_holds(type, is_function); }
bool type_holds_references(const Type *type) { return type_holds(type, is_reference); }

const Type *without_parameters(const Type *type) {
    guard_stack(type->location);
    Type *copy = duplicate(type, sizeof *type);
    if (type->kind == TYPE_PARAMETER)
        copy->kind = TYPE_HOLE;
    if (type->kind == TYPE_TENSOR && type->tensor.rank > 0) {
        Dim *dims = duplicate(type->tensor.dims, type->tensor.rank * sizeof(Dim));
        for (int axis = 0; axis < type->tensor.rank; axis++)
            dims[axis].name = NULL;
        copy->tensor.dims = dims;
    }
    copy->parts = (Types){0};
    EACH(i, type->parts)
        PUSH(copy->parts, without_parameters(type->parts.items[i]));
    return copy;
}

// Types and names as text, for programs and for messages.
#include "lang/print/printer.h"
#include "lang/text/literal.h"

// An inferred type shares its parts, so spelt out it can be exponentially long.
enum { TYPE_STRING_LIMIT = 1 << 16 };

const char *name_string(char sigil, const char *name) {
    Text text = {0};
    text_add_bytes(&text, &sigil, 1);
    if (*name && !name[plain_name_length(name)])
        text_add(&text, name);
    else
        print_quoted(&text, name);
    return text_string(&text);
}

void print_type_parameters(Text *out, TypeParameters parameters) {
    EACH(i, parameters)
        text_format(out, "%s%s", i ? ", " : "[", parameters.items[i]->name);
    text_add(out, parameters.count ? "]" : "");
}

static void print_tensor_type(Text *out, const Type *type) {
    const char *dtype = dtype_name(type->tensor.dtype);
    if (type->tensor.rank == 0) {
        text_add(out, dtype);
        return;
    }
    if (type->tensor.rank == RANK_UNKNOWN) {
        text_format(out, "Tensor[?, %s]", dtype);
        return;
    }
    for (int axis = 0; axis < type->tensor.rank; axis++) {
        const Dim *dim = &type->tensor.dims[axis];
        text_add(out, axis ? ", " : "Tensor[(");
        if (dim->name)
            text_add(out, dim->name->name);
        else if (dim->size < 0)
            text_add(out, "?");
        else
            text_format(out, "%lld", (long long)dim->size);
    }
    text_format(out, "), %s]", dtype);
}

static void print_abridged(Text *out, const Type *type, size_t limit);

static void print_parts(Text *out, const char *opener, const Type *type, size_t count,
                        const char *closer, size_t limit) {
    text_add(out, opener);
    for (size_t i = 0; i < count; i++) {
        text_add(out, i ? ", " : "");
        if (out->length > limit) {
            text_add(out, "...");
            break;
        }
        print_abridged(out, type->parts.items[i], limit);
    }
    text_add(out, closer);
}

// Leaves out what would start after `out` has reached `limit` bytes.
static void print_abridged(Text *out, const Type *type, size_t limit) {
    guard_stack(type->location);
    size_t count = type->parts.count;
    switch (type->kind) {
    case TYPE_TENSOR: print_tensor_type(out, type); break;
    case TYPE_TUPLE: print_parts(out, "(", type, count, count == 1 ? ",)" : ")", limit); break;
    case TYPE_FUNCTION:
        text_add(out, "fn ");
        print_type_parameters(out, type->generics);
        print_parts(out, "(", type, function_type_arity(type), ") -> ", limit);
        print_abridged(out, function_type_result(type), limit);
        break;
    case TYPE_DATA:
        text_add(out, type->data.declaration ? type->data.declaration->name : type->data.name);
        if (count)
            print_parts(out, "[", type, count, "]", limit);
        break;
    case TYPE_REF: print_parts(out, "Ref[", type, count, "]", limit); break;
    case TYPE_PARAMETER: text_add(out, type->parameter->name); break;
    case TYPE_HOLE: text_add(out, "_"); break;
    }
}

void print_type(Text *out, const Type *type) { print_abridged(out, type, SIZE_MAX); }

const char *type_string(const Type *type) {
    Text text = {0};
    print_abridged(&text, type, TYPE_STRING_LIMIT);
    return text_string(&text);
}

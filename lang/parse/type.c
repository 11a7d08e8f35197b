// Types, and the type parameters that they may name.
#include "lang/dimension.h"
#include "lang/parse/hints.h"
#include "lang/parse/parsing.h"

static Type *type_new(TypeKind kind) { return NEW_WITH(Type, .kind = kind); }

// type parameters = ["[" NAME,* "]"]
TypeParameters parse_type_parameters(Parser *parser) {
    TypeNames *names = &parser->type_names;
    TypeParameters parameters = {0};
    if (!parser_accept(parser, "["))
        return parameters;
    Map seen = {0};
    while (parser_next_item(parser, parameters.count, "]")) {
        Token name = parser_expect_kind(parser, TOKEN_NAME, "a type parameter such as A");
        if (is_built_in_type(name.text))
            fail(name.location, "%s is a built-in type, so it cannot name a parameter", name.text);
        require_unique(&seen, "type parameter ", name.text, name.location);
        TypeParameter *parameter =
            NEW_WITH(TypeParameter, .name = name.text, .location = name.location);
        map_set_address(&names->hidden, parameter, map_get(&names->visible, name.text));
        map_set(&names->visible, name.text, parameter);
        PUSH(parameters, parameter);
    }
    return parameters;
}

void forget_type_parameters(Parser *parser, TypeParameters parameters) {
    TypeNames *names = &parser->type_names;
    EACH(i, parameters)
        map_set(&names->visible, parameters.items[i]->name,
                map_get_address(&names->hidden, parameters.items[i]));
}

static void use_parameter(Parser *parser, TypeParameter *parameter, bool as_size, Location use) {
    Map *used_as_types = &parser->type_names.used_as_types;
    if (as_size)
        parameter->is_dimension = true;
    else
        map_set_address(used_as_types, parameter, parameter);
    if (parameter->is_dimension && map_get_address(used_as_types, parameter))
        fail(use, "%s is used both as a type and as a size", parameter->name);
}

static SizeSum parse_sum(Parser *parser);

// factor = NUMBER | NAME | "(" sum ")"
static SizeSum parse_factor(Parser *parser) {
    if (parser_accept(parser, "(")) {
        parser_enter(parser);
        SizeSum sum = parse_sum(parser);
        parser_leave(parser);
        parser_expect(parser, ")");
        return sum;
    }
    if (parser->token.kind != TOKEN_NAME)
        return (SizeSum){.constant = parse_natural(parser, "a size such as 3 or ?")};
    Token name = parser_take(parser);
    TypeParameter *parameter = map_get(&parser->type_names.visible, name.text);
    if (!parameter && string_equal(name.text, "None"))
        fail(name.location, "unknown dimension None; a size that is not known is spelt ?");
    if (!parameter)
        fail(name.location, "unknown dimension %s; write ?, or declare it as in def @f[%s](...)",
             name.text, name.text);
    use_parameter(parser, parameter, true, name.location);
    return sum_of_name(parameter);
}

// product = factor {"*" factor}
static SizeSum parse_product(Parser *parser) {
    Location start = parser->token.location;
    SizeSum product = parse_factor(parser);
    while (parser_accept(parser, "*")) {
        SizeSum factor = parse_factor(parser);
        if (product.terms.count && factor.terms.count)
            fail(parser_span(parser, start),
                 "a size can be a multiple of a name, but no product of two; write ? there");
        SizeSum zero = {.is_unknown = product.is_unknown || factor.is_unknown};
        product = product.terms.count ? sum_add(zero, factor.constant, product)
                                      : sum_add(zero, product.constant, factor);
    }
    return product;
}

// sum = product {("+" | "-") product}
static SizeSum parse_sum(Parser *parser) {
    SizeSum sum = parse_product(parser);
    while (parser_at(parser, "+") || parser_at(parser, "-")) {
        int sign = *parser_take(parser).text == '+' ? 1 : -1;
        sum = sum_add(sum, sign, parse_product(parser));
    }
    return sum;
}

Dim parse_size(Parser *parser) {
    Location start = parser->token.location;
    SizeSum sum = parse_sum(parser);
    Dim dim = sum_as_dim(sum, parser_span(parser, start));
    if (sum.is_unknown)
        fail(dim.origin, "this size is past the limit of a 64-bit integer, or of %d names",
             SUM_TERM_LIMIT);
    if (dim.size < 0 && !dim.name)
        fail(dim.origin, "this size is negative");
    return dim;
}

// dimension = sum | "?" | meta reference
static Dim parse_dimension(Parser *parser) {
    Dim unknown = {.size = SIZE_UNKNOWN, .origin = parser->token.location};
    if (parser_at(parser, "meta")) // TVM prints a symbolic size so
        parse_meta_reference(parser);
    else if (!parser_accept(parser, "?"))
        return parse_size(parser);
    return unknown;
}

// shape = "?" | "(" dimension,* ")"
static void parse_shape(Parser *parser, Type *type) {
    if (parser_accept(parser, "?")) {
        type->tensor.rank = RANK_UNKNOWN;
        return;
    }
    if (!parser_accept(parser, "("))
        parser_fail_expected(parser, "a shape such as (2, 3)");
    VECTOR(Dim) dims = {0};
    while (parser_next_item(parser, dims.count, ")")) {
        if (dims.count == RANK_LIMIT)
            fail(parser->token.location, "this tensor's rank is past the limit of %d", RANK_LIMIT);
        PUSH(dims, parse_dimension(parser));
    }
    type->tensor.rank = (int)dims.count;
    type->tensor.dims = dims.items;
}

static DType parse_dtype(Parser *parser) {
    Token name = parser_expect_kind(parser, TOKEN_NAME, "an element type such as float32");
    DType dtype;
    if (dtype_find(name.text, &dtype))
        return dtype;
    Suggestion suggestion = {.written = name.text};
    for (int i = 0; i < DTYPE_COUNT; i++)
        suggestion_offer(&suggestion, dtype_name((DType)i));
    suggest_sized_type(&suggestion);
    fail(name.location, "unknown element type %s%s", name.text, suggestion_text(&suggestion, ""));
}

// tensor type = "Tensor" "[" shape "," NAME "]"
static Type *parse_tensor_type(Parser *parser) {
    Type *type = type_new(TYPE_TENSOR);
    parser_expect(parser, "[");
    parse_shape(parser, type);
    parser_expect(parser, ",");
    type->tensor.dtype = parse_dtype(parser);
    parser_expect(parser, "]");
    return type;
}

// reference type = "Ref" "[" type "]" | "ref" "(" type ")"
static Type *parse_reference_type(Parser *parser, const char *opener, const char *closer) {
    Type *type = type_new(TYPE_REF);
    parser_expect(parser, opener);
    PUSH(type->parts, parse_annotation(parser));
    parser_expect(parser, closer);
    return type;
}

Types parse_types_until(Parser *parser, const char *closer) {
    Types types = {0};
    while (parser_next_item(parser, types.count, closer))
        PUSH(types, parse_annotation(parser));
    return types;
}

bool is_built_in_type(const char *name) {
    DType dtype;
    return dtype_find(name, &dtype) || string_equal(name, "Tensor") || string_equal(name, "Ref");
}

// named type = tensor type | reference type | NAME ["[" type,* "]"]
static Type *parse_named_type(Parser *parser) {
    Token name = parser_expect_kind(parser, TOKEN_NAME, "a type");
    if (string_equal(name.text, "Tensor"))
        return parse_tensor_type(parser);
    if (string_equal(name.text, "Ref"))
        return parse_reference_type(parser, "[", "]");
    DType dtype;
    if (dtype_find(name.text, &dtype))
        return NEW_WITH(Type, .kind = TYPE_TENSOR, .tensor.dtype = dtype);
    TypeParameter *parameter = map_get(&parser->type_names.visible, name.text);
    if (parameter) {
        if (parser_at(parser, "["))
            fail(name.location, "%s is a type parameter, so it takes no arguments", name.text);
        use_parameter(parser, parameter, false, name.location);
        return NEW_WITH(Type, .kind = TYPE_PARAMETER, .parameter = parameter);
    }
    Type *type = NEW_WITH(Type, .kind = TYPE_DATA, .data.name = name.text);
    if (parser_accept(parser, "["))
        type->parts = parse_types_until(parser, "]");
    return type;
}

// function type = "fn" type parameters "(" type,* ")" "->" type
static Type *parse_function_type(Parser *parser) {
    Type *type = type_new(TYPE_FUNCTION);
    type->generics = parse_type_parameters(parser);
    parser_expect(parser, "(");
    type->parts = parse_types_until(parser, ")");
    parser_expect(parser, "->");
    PUSH(type->parts, parse_annotation(parser));
    forget_type_parameters(parser, type->generics);
    return type;
}

// tuple type = "(" type,* ")", where one type without a comma is just that type
static Type *parse_tuple_type(Parser *parser) {
    Type *type = type_new(TYPE_TUPLE);
    while (parser_next_item(parser, type->parts.count, ")")) {
        const Type *field = parse_annotation(parser);
        if (!type->parts.count && parser_accept(parser, ")"))
            return duplicate(field, sizeof *field);
        PUSH(type->parts, field);
    }
    return type;
}

// hole = "_" | "meta" "[" "IncompleteType" "]" "[" NUMBER "]"
static Type *parse_hole(Parser *parser) {
    if (!parser_accept(parser, "_")) {
        MetaReference reference = parse_meta_reference(parser);
        if (!string_equal(reference.table, "IncompleteType"))
            fail(reference.location, "meta[%s] is not a type", reference.table);
    }
    return type_new(TYPE_HOLE);
}

// type = named type | function type | tuple type | reference type | hole
const Type *parse_annotation(Parser *parser) {
    parser_enter(parser);
    Location start = parser->token.location;
    Type *type;
    if (parser_accept(parser, "fn"))
        type = parse_function_type(parser);
    else if (parser_accept(parser, "("))
        type = parse_tuple_type(parser);
    else if (parser_accept(parser, "ref"))
        type = parse_reference_type(parser, "(", ")");
    else if (parser_at(parser, "_") || parser_at(parser, "meta"))
        type = parse_hole(parser);
    else
        type = parse_named_type(parser);
    type->location = parser_span(parser, start);
    parser_leave(parser);
    return type;
}

// Constants: scalar literals, tensor literals, and those that the metadata section holds.
#include "lang/parse/parsing.h"
#include "lang/text/literal.h"

bool parser_at_literal(const Parser *parser) {
    if (parser_at(parser, "-"))
        return token_after(parser->token).kind == TOKEN_NUMBER;
    return parser->token.kind == TOKEN_NUMBER || parser_at(parser, "True") ||
           parser_at(parser, "False");
}

// literal = "True" | "False" | ["-"] NUMBER
Expr *parse_literal(Parser *parser) {
    Location start = parser->token.location;
    bool is_negative = parser_accept(parser, "-");
    Token token = parser_take(parser);
    Value value = token.kind == TOKEN_NUMBER ? literal_scalar(token, is_negative)
                                             : value_bool(token_is(&token, "True"));
    return expr_constant(value, parser_span(parser, start));
}

// The expression has neither value nor type until the end of the file is read.
Expr *parse_meta_constant(Parser *parser) {
    MetaReference reference = parse_meta_reference(parser);
    if (!string_equal(reference.table, "relay.Constant"))
        fail(reference.location, "only meta[relay.Constant] can be an expression, not meta[%s]",
             reference.table);
    Expr *expr = expr_new(EXPR_CONSTANT, reference.location, NULL);
    PUSH(parser->constant_uses, (ConstantUse){expr, reference.index});
    return expr;
}

static void require_alike(const Tensor *first, const Tensor *row, Location location) {
    if (row->dtype != first->dtype)
        fail(location, "a tensor literal has one element type, but this is %s and the first is %s",
             dtype_name(row->dtype), dtype_name(first->dtype));
    if (!tensor_alike(row, first))
        fail(location, "this tensor literal is ragged: this item has shape %s but the first has %s",
             shape_string(row->rank, row->shape), shape_string(first->rank, first->shape));
}

Expr *tensor_literal(Exprs items, Location location) {
    if (!items.count)
        fail(location, "an empty tensor literal has no element type; write "
                       "zeros(shape=[0], dtype=\"float32\"), or Nil for an empty list");
    EACH(i, items)
        if (items.items[i]->kind != EXPR_CONSTANT || !items.items[i]->type)
            return NULL;
    Tensor first_storage, storage;
    const Tensor *first = value_peek_tensor(&items.items[0]->constant, &first_storage);
    if (first->rank == RANK_LIMIT)
        fail(location, "this tensor's rank is past the limit of %d", RANK_LIMIT);
    EACH(i, items)
        require_alike(first, value_peek_tensor(&items.items[i]->constant, &storage),
                      items.items[i]->location);

    Tensor *tensor = tensor_for_rows(first, (int64_t)items.count);
    EACH(i, items)
        tensor_set_row(tensor, (int64_t)i, value_peek_tensor(&items.items[i]->constant, &storage));
    return expr_constant(value_tensor(tensor_as_constant(tensor)), location);
}

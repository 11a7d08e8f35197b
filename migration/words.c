#include "migration/reader.h"

#define VOCABULARY(name, subject, ...)                                                             \
    static const char *const name##_LIST[] = {__VA_ARGS__};                                        \
    const Vocabulary name = {subject, name##_LIST, COUNT_OF(name##_LIST)}

// clang-format off
VOCABULARY(TYPE_WORDS, "type",
    [TYPE_TENSOR] = "tensor", [TYPE_TUPLE] = "tuple", [TYPE_FUNCTION] = "function",
    [TYPE_DATA] = "data", [TYPE_REF] = "ref", [TYPE_PARAMETER] = "parameter");

VOCABULARY(VALUE_WORDS, "value",
    [VALUE_SCALAR] = "scalar", [VALUE_TENSOR] = "tensor", [VALUE_TUPLE] = "tuple",
    [VALUE_DATA] = "data", [VALUE_LIST] = "list");

VOCABULARY(ATTRIBUTE_WORDS, "attribute",
    [ATTRIBUTE_NONE] = "none", [ATTRIBUTE_BOOL] = "bool", [ATTRIBUTE_INTEGER] = "integer",
    [ATTRIBUTE_REAL] = "real", [ATTRIBUTE_STRING] = "string", [ATTRIBUTE_LIST] = "list");

VOCABULARY(PATTERN_WORDS, "pattern",
    [PATTERN_WILDCARD] = "wildcard", [PATTERN_VARIABLE] = "variable",
    [PATTERN_CONSTRUCTOR] = "constructor", [PATTERN_TUPLE] = "tuple");

VOCABULARY(EXPR_WORDS, "expression",
    [EXPR_CONSTANT] = "constant", [EXPR_VARIABLE] = "variable", [EXPR_GLOBAL] = "global",
    [EXPR_CALL] = "call", [EXPR_OPERATOR] = "operator", [EXPR_CONSTRUCT] = "construct",
    [EXPR_TUPLE] = "tuple", [EXPR_FIELD] = "field", [EXPR_FUNCTION] = "function",
    [EXPR_BLOCK] = "block", [EXPR_IF] = "if", [EXPR_MATCH] = "match", [EXPR_REF_NEW] = "ref_new",
    [EXPR_REF_READ] = "ref_read", [EXPR_REF_WRITE] = "ref_write", [EXPR_CHECK] = "check",
    [EXPR_LOOP] = "loop", [EXPR_CONTINUE] = "continue");
// clang-format on

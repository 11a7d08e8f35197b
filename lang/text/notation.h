// The operators that are written as symbols. Parser and printer share this one table.
#pragma once

#include "base/memory.h"

typedef enum Precedence {
    PRECEDENCE_LOWEST,
    PRECEDENCE_OR,
    PRECEDENCE_AND,
    PRECEDENCE_EQUALITY,
    PRECEDENCE_ORDER,
    PRECEDENCE_SUM,
    PRECEDENCE_PRODUCT,
    PRECEDENCE_PREFIX, // the one level of unary operators; the others join from the left
    PRECEDENCE_POSTFIX,
} Precedence;

typedef struct Notation {
    const char *symbol, *name;
    Precedence precedence;
} Notation;

static const Notation NOTATIONS[] = {
    {"||", "logical_or", PRECEDENCE_OR},   {"&&", "logical_and", PRECEDENCE_AND},
    {"==", "equal", PRECEDENCE_EQUALITY},  {"!=", "not_equal", PRECEDENCE_EQUALITY},
    {"<", "less", PRECEDENCE_ORDER},       {"<=", "less_equal", PRECEDENCE_ORDER},
    {">", "greater", PRECEDENCE_ORDER},    {">=", "greater_equal", PRECEDENCE_ORDER},
    {"+", "add", PRECEDENCE_SUM},          {"-", "subtract", PRECEDENCE_SUM},
    {"*", "multiply", PRECEDENCE_PRODUCT}, {"/", "divide", PRECEDENCE_PRODUCT},
    {"-", "negative", PRECEDENCE_PREFIX},  {"!", "logical_not", PRECEDENCE_PREFIX},
};

// %x[%a:%b, 0] is index(%x, %a, %b, 0, subscripts="_:_,_").
#define INDEX_OPERATOR "index"
// %x with [%i] += %v is with(%x, %i, %v, subscripts="_", mode="add").
#define WITH_OPERATOR "with"
#define INDEX_ATTRIBUTE "subscripts"

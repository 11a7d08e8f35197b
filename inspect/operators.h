// Which operators a program uses.
#pragma once

#include "driver/program.h"

typedef struct OperatorUse {
    const char *name;
    size_t count;
} OperatorUse;

typedef VECTOR(OperatorUse) OperatorUses;

// Commonest first, and then by name. If `program` is NULL it lists every operator, with no uses.
OperatorUses operator_uses(const Program *program);

// Rebuilds a value part by part, however deep it is. What does not change is shared, and a part
// that occurs many times is visited once.
#pragma once

#include "lang/type.h"

typedef struct Rewriter Rewriter;

struct Rewriter {
    // Sees each part before its own parts, with its type if that is known, and may replace it. It
    // must leave a part that has a type with that type's structure.
    Value (*visit)(Rewriter *rewriter, Value part, const Type *type);
    void *context;
    struct Trail *trail; // the way to the part at hand
};

// `type` may be NULL.
Value value_rewrite(Rewriter *self, Value value, const Type *type);

// Inside `visit`: "/0/Some/0", or empty for the whole value. A long path loses its start.
const char *rewriter_path(const Rewriter *rewriter);

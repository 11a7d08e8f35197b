#include "lang/rewrite.h"

#include "base/map.h"
#include "runtime/list.h"

// A tuple, data value or list whose parts are being visited.
typedef struct Trail {
    struct Trail *outer;
    const void *original;
    Value value;
    const Type *type;
    const Value *parts;
    Value *changed; // NULL until a part changes
    size_t count, next;
} Trail;

typedef struct Rewritten {
    const Type *type;
    Value value;
} Rewritten;

static void open_parts(Rewriter *self, const void *original, Value value, const Type *type) {
    self->trail = NEW_WITH(Trail, self->trail, original, value, type, value_parts(value),
                           .count = value_part_count(value));
}

static const Type *next_type(const Trail *trail) {
    const Type *type = trail->type;
    if (!type)
        return NULL;
    type = trail->value.kind == VALUE_DATA
               ? type_of_field(type, (const Constructor *)trail->value.data->tag, trail->next)
               : type->parts.items[trail->value.kind == VALUE_LIST ? 0 : trail->next];
    return type->kind == TYPE_PARAMETER ? NULL : type;
}

static void accept_part(Trail *trail, Value part) {
    const Value *old = &trail->parts[trail->next];
    if (!trail->changed && (old->kind != part.kind || old->ref != part.ref))
        trail->changed = duplicate(trail->parts, trail->count * sizeof(Value));
    if (trail->changed)
        trail->changed[trail->next] = part;
    trail->next++;
}

static Value rebuilt(const Trail *trail) {
    if (!trail->changed)
        return trail->value;
    if (trail->value.kind == VALUE_LIST)
        return value_list(list_from_array(trail->changed, (int64_t)trail->count));
    return trail->value.kind == VALUE_DATA
               ? value_data(data_new(trail->value.data->tag, trail->changed))
               : value_tuple(tuple_new(trail->count, trail->changed));
}

static const Rewritten *recall(const Map *done, Value value, const Type *type) {
    const Rewritten *known = value_part_count(value) ? map_get_address(done, value.ref) : NULL;
    return known && (known->type == type || (type && known->type && type_equal(known->type, type)))
               ? known
               : NULL;
}

// Small values are quicker to visit again than to remember.
enum { UNREMEMBERED = 64 };

Value value_rewrite(Rewriter *self, Value value, const Type *type) {
    Map done = {0};
    size_t closed = 0;
    if (type && type->kind == TYPE_PARAMETER)
        type = NULL;
    for (;;) {
        const Rewritten *known = recall(&done, value, type);
        const void *original = value.ref;
        value = known ? known->value : self->visit(self, value, type);
        if (!known && value_part_count(value))
            open_parts(self, original, value, type);
        else if (self->trail)
            accept_part(self->trail, value);
        while (self->trail && self->trail->next == self->trail->count) {
            Trail *trail = self->trail;
            value = rebuilt(trail);
            if (++closed > UNREMEMBERED)
                map_set_address(&done, trail->original, NEW_WITH(Rewritten, trail->type, value));
            self->trail = trail->outer;
            if (self->trail)
                accept_part(self->trail, value);
        }
        if (!self->trail)
            return value;
        value = self->trail->parts[self->trail->next];
        type = next_type(self->trail);
    }
}

const char *rewriter_path(const Rewriter *rewriter) {
    enum { MOST_STEPS = 16 };
    const char *path = "";
    const Trail *trail = rewriter->trail;
    for (int steps = 0; trail && steps < MOST_STEPS; trail = trail->outer, steps++)
        path = trail->value.kind == VALUE_DATA
                   ? string_format("/%s/%zu%s", trail->value.data->tag->name, trail->next, path)
                   : string_format("/%zu%s", trail->next, path);
    return trail ? string_format("/...%s", path) : path;
}

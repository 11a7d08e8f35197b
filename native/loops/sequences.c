// A loop's lists and growing tensors, as rows of tables (see Role in native/loops/blueprint.h).
//
// An edit writes its row at once, behind those that its operand has used. So two edits of the same
// value on one path would write the same row, and only the latest edition may be edited.
#include "native/loops/staged.h"

#include "ops/traits.h"
#include "runtime/list.h"

// Larger items cost more to copy into a table than the VM takes to hand them over.
enum { WALKED_ITEM_BYTE_LIMIT = 16 << 10 };

const Staged *new_sequence(Translator *self, size_t variable) {
    self->blueprint->carried.items[variable].cursor_buffer = new_buffer(self);
    return NEW_WITH(Staged, .kind = STAGED_SEQUENCE, .wire = build_index(self->builder, 0),
                    .variable = variable);
}

static Carried *carried_of(Translator *self, const Staged *sequence) {
    return &self->blueprint->carried.items[sequence->variable];
}

// Pauses unless the table has another row, and gives the sequence that has used it.
static Staged *advance(Translator *self, const Staged *sequence, Role role, ValueLayout *item) {
    Carried *carried = carried_of(self, sequence);
    if (self->nesting)
        give_up(self, "an inner loop works on a list of the outer one");
    if (carried->role != ROLE_KEPT && carried->role != role)
        give_up(self, "it changes one list in two different ways");
    if (carried->role == ROLE_KEPT)
        carried->table = new_table(self, item);
    carried->role = role;
    carried->uses++;
    Wire has_row = build_primitive(self->builder, SCALAR_LESS, sequence->wire,
                                   rows_of_buffer(self, carried->cursor_buffer));
    build_jump_unless(self->builder, has_row, self->pause);
    return NEW_WITH(Staged, .kind = STAGED_SEQUENCE,
                    .wire = build_offset(self->builder, sequence->wire, 1),
                    .variable = sequence->variable);
}

static const Staged *edit(Translator *self, const Staged *sequence, Role role, const Staged *item) {
    if (sequence->edition != self->editions[sequence->variable])
        give_up(self, "it changes an older version of a list");
    Staged *edited = advance(self, sequence, role, layout_of_staged(self, item));
    write_row(self, &carried_of(self, sequence)->table, sequence->wire, item);
    edited->edition = self->editions[sequence->variable] = ++self->edition_count;
    return edited;
}

const Staged *translate_cons(Translator *self, const Staged *item, const Staged *list) {
    if (list->kind == STAGED_SEQUENCE)
        return edit(self, list, ROLE_PREPENDED, item);
    if (list->kind != STAGED_ITEMS)
        give_up(self, "it adds to a list that is not one of the loop's variables");
    Staged *longer = NEW_WITH(Staged, .kind = STAGED_ITEMS);
    PUSH(longer->fields, item);
    EACH(i, list->fields)
        PUSH(longer->fields, list->fields.items[i]);
    return longer;
}

Stageds take_item(Translator *self, const Staged *list) {
    if (list->kind != STAGED_SEQUENCE)
        give_up(self, "it walks a list that is not one of the loop's variables");
    const List *sample = self->values[list->variable].list;
    if (!sample) {
        self->needs_other_values = true;
        give_up(self, "the list is empty");
    }
    ValueLayout *layout = layout_of_value(list_head(sample), false);
    if (!layout_is_plain(layout))
        give_up(self, "the items of this list hold more than tensors");
    const Staged *rest = advance(self, list, ROLE_WALKED, layout);
    const Table *table = &carried_of(self, list)->table;
    if (table_row_bytes(table) > WALKED_ITEM_BYTE_LIMIT)
        give_up(self, "the items of this list are too large to be worth copying");
    Stageds parts = {0};
    PUSH(parts, read_row(self, table, list->wire));
    PUSH(parts, rest);
    return parts;
}

static const Staged *translate_update(Translator *self, const Staged *list, const Staged *index,
                                      const Staged *item) {
    Builder *builder = self->builder;
    Wire length =
        load_integer(self, carried_of(self, list)->cursor_buffer, offsetof(Cursor, list_length));
    build_require(builder,
                  build_primitive(builder, SCALAR_LESS,
                                  build_cast(builder, scalar_wire(self, index), DTYPE_UINT64),
                                  build_cast(builder, length, DTYPE_UINT64)));
    Staged *pair = NEW_WITH(Staged, .kind = STAGED_COMPOUND);
    PUSH(pair->fields, index);
    PUSH(pair->fields, item);
    return edit(self, list, ROLE_UPDATED, pair);
}

static const Staged *translate_growth(Translator *self, const Staged *tensor, const Staged *rows) {
    const Tensor *old = self->values[tensor->variable].tensor;
    bool fits = rows->kind == STAGED_TENSOR && rows->tensor.rank == old->rank;
    for (int axis = 1; fits && axis < old->rank; axis++)
        fits = rows->tensor.shape[axis] == old->shape[axis];
    if (!fits)
        give_up(self, "these rows do not fit the tensor that grows");
    return edit(self, tensor, ROLE_GROWN, rows);
}

// A variable whose first size is `?` and that rows are put behind is taken to grow. It has been
// translated as state so far, so the translation starts over.
static void notice_growth(Translator *self, const Staged *first) {
    EACH(i, self->homes) {
        const Type *type = self->region->expr->loop.variables.items[i]->type;
        bool is_open =
            type->kind == TYPE_TENSOR && (type->tensor.rank <= 0 || type->tensor.dims[0].size < 0);
        if (first != self->homes.items[i] || !is_open || self->is_growing[i])
            continue;
        self->is_growing[i] = self->needs_restart = true;
        give_up(self, "a tensor grows");
    }
}

const Staged *translate_sequence_operator(Translator *self, const Expr *step, Stageds operands) {
    if (has_trait(step, TRAIT_CONCATENATION) && operator_axis(step).value == 0 &&
        operands.items[0]->fields.count > 1) {
        const Staged *const *parts = operands.items[0]->fields.items, *grown = parts[0];
        if (grown->kind == STAGED_TENSOR && !self->region->self)
            notice_growth(self, grown);
        if (grown->kind != STAGED_SEQUENCE)
            return NULL;
        for (size_t i = 1; i < operands.items[0]->fields.count; i++)
            grown = translate_growth(self, grown, parts[i]);
        return grown;
    }
    if (!operands.count || operands.items[0]->kind != STAGED_SEQUENCE)
        return NULL;
    const Staged *list = operands.items[0];
    if (is_operator(step, "list.update"))
        return translate_update(self, list, operands.items[1], operands.items[2]);
    if (!is_operator(step, "list.concat") || operands.items[1]->kind != STAGED_ITEMS)
        return NULL;
    EACH(i, operands.items[1]->fields)
        list = edit(self, list, ROLE_APPENDED, operands.items[1]->fields.items[i]);
    return list;
}

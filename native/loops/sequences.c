// A loop's lists and growing tensors, as rows of tables (see Role in native/loops/blueprint.h).
//
// An edit writes its row at once, behind those that its operand has used. So two edits of the same
// value on one path would write the same row, and only the latest edition may be edited.
//
// A stack also reuses the rows that it has popped. Each version of it therefore keeps track of the
// lowest row that has been written since it was made, and may be used as long as that is not one of
// its own.
#include "native/loops/staged.h"

#include "ops/traits.h"
#include "runtime/list.h"

// Larger items cost more to copy into a table than the VM takes to hand them over.
enum { WALKED_ITEM_BYTE_LIMIT = 16 << 10 };

const Staged *new_sequence(Translator *self, size_t variable) {
    int cursor = self->blueprint->carried.items[variable].cursor_buffer = new_buffer(self);
    return NEW_WITH(Staged, .kind = STAGED_SEQUENCE,
                    .wire = load_integer(self, cursor, offsetof(Cursor, rows_used)),
                    .variable = variable);
}

static Carried *carried_of(Translator *self, const Staged *sequence) {
    return &self->blueprint->carried.items[sequence->variable];
}

static bool is_stack(const Translator *self, const Staged *list) {
    return self->decisions->is_stack[list->variable];
}

static const Type *item_type(const Translator *self, const Staged *list) {
    const Type *type = self->region->expr->loop.variables.items[list->variable]->type;
    return type_is_list(type) ? type->parts.items[0] : NULL;
}

// The first use of a sequence decides its role, and the layout of its table.
static void take_role(Translator *self, const Staged *sequence, Role role, ValueLayout *item) {
    Carried *carried = carried_of(self, sequence);
    bool is_at_front = role == ROLE_WALKED || role == ROLE_PREPENDED;
    role = is_at_front && is_stack(self, sequence) ? ROLE_STACK : role;
    if (carried->role == ROLE_KEPT && (is_at_front || !is_stack(self, sequence))) {
        carried->table = new_table(self, item);
    } else if (carried->role != role) {
        if (is_at_front && (carried->role == ROLE_WALKED || carried->role == ROLE_PREPENDED))
            self->decisions->is_stack[sequence->variable] = self->needs_restart = true;
        give_up(self, "it changes one list in two different ways");
    }
    carried->role = role;
    carried->uses++;
}

static Staged *moved_by(Translator *self, const Staged *sequence, int rows) {
    Staged *moved = duplicate(sequence, sizeof *sequence);
    moved->wire = build_offset(self->builder, sequence->wire, rows);
    return moved;
}

static Wire has_row(Translator *self, const Staged *sequence) {
    return build_primitive(self->builder, SCALAR_LESS, sequence->wire,
                           rows_of_buffer(self, carried_of(self, sequence)->cursor_buffer));
}

static Wire list_length_wire(Translator *self, const Staged *list) {
    return load_integer(self, carried_of(self, list)->cursor_buffer, offsetof(Cursor, list_length));
}

const Staged *new_version(Translator *self, Staged *list) {
    if (list->kind == STAGED_SEQUENCE && is_stack(self, list)) {
        list->lowest_write =
            build_accumulator(self->builder, build_index(self->builder, INT64_MAX), 1);
        PUSH(self->stack_versions, list);
    }
    list->edition = self->editions.items[list->variable] = ++self->edition_count;
    return list;
}

static void note_write(Translator *self, const Staged *stack) {
    EACH(i, self->stack_versions) {
        Wire lowest = self->stack_versions.items[i]->lowest_write;
        if (self->stack_versions.items[i]->variable == stack->variable)
            build_write(
                self->builder, lowest,
                build_lesser(self->builder, build_read(self->builder, lowest), stack->wire));
    }
}

void require_intact(Translator *self, const Staged *list) {
    if (list->lowest_write)
        build_require(self->builder,
                      build_primitive(self->builder, SCALAR_LESS_EQUAL, list->wire,
                                      build_read(self->builder, list->lowest_write)));
    else if (list->edition != self->editions.items[list->variable])
        give_up(self, "it uses an older version of a list that it has changed");
}

static const Staged *edit(Translator *self, const Staged *sequence, Role role, const Staged *item) {
    require_intact(self, sequence);
    take_role(self, sequence, role,
              layout_widened(layout_of_staged(self, item),
                             role == ROLE_UPDATED ? NULL : item_type(self, sequence)));
    bool *is_edited_within = &self->decisions->is_edited_within[sequence->variable];
    if (self->loop_depth && !*is_edited_within) {
        *is_edited_within = self->needs_restart = true;
        give_up(self, "an inner loop adds to a list");
    }
    if (*is_edited_within)
        build_jump_unless(self->builder, has_row(self, sequence), self->pause);
    assign_home(self, row_home(self, &carried_of(self, sequence)->table, sequence->wire), item);
    note_write(self, sequence);
    return new_version(self, moved_by(self, sequence, 1));
}

Wire reserve_rows(Translator *self) {
    Builder *builder = self->builder;
    Wire most = NULL;
    EACH(i, self->homes) {
        const Carried *carried = &self->blueprint->carried.items[i];
        if (!carried->cursor_buffer || !carried->uses || carried->role == ROLE_WALKED ||
            carried->role == ROLE_GROWN || self->decisions->is_edited_within[i])
            continue;
        Wire used = build_read(builder, self->homes.items[i]->wire);
        Wire room = build_subtract(builder, rows_of_buffer(self, carried->cursor_buffer), used);
        Wire uses = build_index(builder, carried->uses);
        build_jump_unless(builder, build_primitive(builder, SCALAR_GREATER_EQUAL, room, uses),
                          self->pause);
        room = build_divide(builder, room, uses);
        most = most ? build_lesser(builder, most, room) : room;
    }
    return most;
}

// A stack can be emptied once all of it is in the table.
const Staged *adapted_to(Translator *self, const Staged *home, const Staged *value) {
    if (home->kind == STAGED_COMPOUND && value->kind == STAGED_COMPOUND &&
        home->fields.count == value->fields.count) {
        Staged *compound = NEW_WITH(Staged, .kind = STAGED_COMPOUND, .tag = value->tag);
        EACH(i, value->fields)
            PUSH(compound->fields, adapted_to(self, home->fields.items[i], value->fields.items[i]));
        return compound;
    }
    if (value->lowest_write)
        require_intact(self, value);
    if (home->kind != STAGED_SEQUENCE || value->kind != STAGED_ITEMS)
        return value;
    if (!is_stack(self, home)) {
        self->decisions->is_stack[home->variable] = self->needs_restart = true;
        give_up(self, "a list starts afresh");
    }
    Wire zero = build_index(self->builder, 0);
    build_require(self->builder,
                  build_primitive(self->builder, SCALAR_EQUAL, list_length_wire(self, home), zero));
    const Staged *stack = new_version(
        self, NEW_WITH(Staged, .kind = STAGED_SEQUENCE, .wire = zero, .variable = home->variable));
    for (size_t i = value->fields.count; i-- > 0;)
        stack = edit(self, stack, ROLE_PREPENDED, value->fields.items[i]);
    return stack;
}

const Staged *translate_cons(Translator *self, const Staged *item, const Staged *list) {
    if (list->kind == STAGED_SEQUENCE)
        return edit(self, list, ROLE_PREPENDED, item);
    if (list->kind == STAGED_COLLECTED)
        return collect_item(self, item, list);
    if (list->kind != STAGED_ITEMS)
        give_up(self, "it adds to a list that is not one of the loop's variables");
    Staged *longer = NEW_WITH(Staged, .kind = STAGED_ITEMS);
    PUSH(longer->fields, item);
    PUSH_ALL(longer->fields, list->fields);
    return longer;
}

// The table has the layout of the list's first item, or else that which its type gives.
static void begin_reading(Translator *self, const Staged *list) {
    self->culprit = origin_of(self, list);
    if (list->kind != STAGED_SEQUENCE)
        give_up(self, "it walks a list that is not one of the loop's variables");
    const List *sample = self->values[list->variable].list;
    const Type *type = item_type(self, list);
    ValueLayout *layout =
        sample ? layout_widened(layout_of_value(list_head(sample), DETAIL_SHAPES), type)
               : layout_of_items(type);
    if (!layout && carried_of(self, list)->role == ROLE_KEPT) {
        self->needs_other_values = true;
        give_up(self, "the list is empty");
    }
    if (layout && !layout_is_plain(layout))
        give_up(self, "the items of this list hold more than tensors");
    take_role(self, list, ROLE_WALKED, layout);
    if (table_row_bytes(&carried_of(self, list)->table) > WALKED_ITEM_BYTE_LIMIT)
        give_up(self, "the items of this list are too large to be worth copying");
}

static Wire length_of(Translator *self, const Staged *list) {
    return (is_stack(self, list) ? build_add : build_subtract)(
        self->builder, list_length_wire(self, list), list->wire);
}

// It pauses if the item is there, but not in the table.
void test_for_item(Translator *self, const Staged *list, Wire if_empty) {
    Builder *builder = self->builder;
    begin_reading(self, list);
    if (is_stack(self, list))
        require_intact(self, list);
    Wire zero = build_index(builder, 0), if_not_here = build_label(builder),
         if_here = build_label(builder);
    build_jump_unless(builder,
                      is_stack(self, list)
                          ? build_primitive(builder, SCALAR_GREATER, list->wire, zero)
                          : has_row(self, list),
                      if_not_here);
    build_jump(builder, if_here);
    build_place(builder, if_not_here);
    build_jump_unless(builder, build_primitive(builder, SCALAR_EQUAL, length_of(self, list), zero),
                      self->pause);
    build_jump(builder, if_empty);
    build_place(builder, if_here);
}

Stageds take_item(Translator *self, const Staged *list) {
    Stageds parts = {0};
    if (list->kind == STAGED_ITEMS) {
        PUSH(parts, list->fields.items[0]);
        PUSH(parts, NEW_WITH(Staged, STAGED_ITEMS,
                             .fields = {list->fields.items + 1, list->fields.count - 1, 0}));
        return parts;
    }
    const Staged *rest = moved_by(self, list, is_stack(self, list) ? -1 : 1);
    const Staged *item =
        read_row(self, &carried_of(self, list)->table, (is_stack(self, list) ? rest : list)->wire);
    PUSH(parts, is_stack(self, list) ? snapshot(self, item) : item); // a push overwrites its row
    PUSH(parts, rest);
    return parts;
}

static const Staged *translate_update(Translator *self, const Staged *list, const Staged *index,
                                      const Staged *item) {
    Builder *builder = self->builder;
    Wire length = list_length_wire(self, list);
    build_require(builder, is_below(builder, scalar_wire(self, index), length));
    Staged *pair = NEW_WITH(Staged, .kind = STAGED_COMPOUND);
    PUSH(pair->fields, index);
    PUSH(pair->fields, item);
    return edit(self, list, ROLE_UPDATED, pair);
}

// The table of a tensor that grows has a row for each of the tensor's.
static const Table *grown_table(Translator *self, const Staged *tensor) {
    const Tensor *old = &carried_of(self, tensor)->layout->tensor;
    if (carried_of(self, tensor)->role == ROLE_KEPT) {
        Tensor row = {old->dtype, old->rank - 1,
                      shape_count(old->dtype, old->rank - 1, old->shape + 1),
                      .shape = old->shape + 1};
        take_role(self, tensor, ROLE_GROWN, NEW_WITH(ValueLayout, LAYOUT_TENSOR, .tensor = row));
        carried_of(self, tensor)->uses = 0;
    }
    return &carried_of(self, tensor)->table;
}

const Staged *readable(Translator *self, const Staged *value) {
    if (value->kind == STAGED_COMPOUND && !value->tag) {
        Staged *tuple = NEW_WITH(Staged, .kind = STAGED_COMPOUND);
        EACH(i, value->fields)
            PUSH(tuple->fields, readable(self, value->fields.items[i]));
        return tuple;
    }
    if (value->kind != STAGED_SEQUENCE || !self->decisions->is_growing[value->variable])
        return value;
    const Tensor *old = &carried_of(self, value)->layout->tensor;
    int64_t bounds[RANK_LIMIT];
    memcpy(bounds, old->shape, old->rank * sizeof *bounds);
    bounds[0] = bound_of_rows(INT64_MAX, old->rank, bounds);
    return with_lengths(tensor_at(grown_table(self, value)->first_buffer,
                                  build_index(self->builder, 0), old->dtype, old->rank, bounds),
                        (Wire[RANK_LIMIT]){value->wire});
}

static const Staged *translate_growth(Translator *self, const Staged *tensor, const Staged *rows) {
    Builder *builder = self->builder;
    const Table *table = grown_table(self, tensor);
    const Tensor *row = &table->layout->tensor;
    bool fits =
        (rows->kind == STAGED_TENSOR || rows->lengths) && rows->tensor.rank == row->rank + 1;
    for (int axis = 0; fits && axis < row->rank; axis++)
        fits = rows->tensor.shape[1 + axis] == row->shape[axis] && !varying_size(rows, 1 + axis);
    if (!fits)
        give_up(self, "these rows do not fit the tensor that grows");
    require_intact(self, tensor);
    fix_sizes(rows, 0);
    Carried *carried = carried_of(self, tensor);
    carried->uses += rows->lengths ? 1 : rows->tensor.shape[0];
    Wire length = size_wire(self, rows, 0), width = build_index(builder, row->count);
    Staged *longer = duplicate(tensor, sizeof *tensor);
    longer->wire = build_add(builder, tensor->wire, length);
    build_jump_unless(builder,
                      build_primitive(builder, SCALAR_LESS_EQUAL, longer->wire,
                                      rows_of_buffer(self, carried->cursor_buffer)),
                      self->pause);
    Run end = {row->dtype, table->first_buffer, build_multiply(builder, tensor->wire, width), 1};
    Count count = {rows->tensor.count,
                   rows->lengths ? build_multiply(builder, length, width) : NULL};
    move_run(self, end, run_of(rows), count, SCALAR_NONE);
    return new_version(self, longer);
}

// A variable whose first size is `?` and that rows are put behind is taken to grow. It has been
// translated as state so far, so the translation starts over.
static void notice_growth(Translator *self, const Staged *first) {
    EACH(i, self->homes) {
        const Type *type = self->region->expr->loop.variables.items[i]->type;
        bool is_open =
            type->kind == TYPE_TENSOR && (type->tensor.rank <= 0 || type->tensor.dims[0].size < 0);
        if (first != self->homes.items[i] || !is_open || self->decisions->is_growing[i])
            continue;
        self->decisions->is_growing[i] = self->needs_restart = true;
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
            grown = translate_growth(self, grown, readable(self, parts[i]));
        return grown;
    }
    if (!operands.count || operands.items[0]->kind != STAGED_SEQUENCE)
        return NULL;
    const Staged *list = operands.items[0];
    if (is_operator(step, "list.length")) {
        begin_reading(self, list);
        return staged_scalar(build_cast(self->builder, length_of(self, list), DTYPE_INT32));
    }
    if (is_operator(step, "list.update"))
        return translate_update(self, list, operands.items[1], operands.items[2]);
    if (!is_operator(step, "list.concat") || operands.items[1]->kind != STAGED_ITEMS)
        return NULL;
    EACH(i, operands.items[1]->fields)
        list = edit(self, list, ROLE_APPENDED, operands.items[1]->fields.items[i]);
    return list;
}

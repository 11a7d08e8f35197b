// Lists that begin and end within one iteration, as that of an inner `@scan` does. An unrolled loop
// leaves a list whose items are all known. Any other collects them as the rows of temporaries.
#include "native/loops/staged.h"

#include "ops/traits.h"

const Staged *new_collection(Translator *self, Wire trips) {
    PUSH(self->editions, 0);
    return NEW_WITH(Staged, .kind = STAGED_COLLECTED, .wire = build_index(self->builder, 0),
                    .variable = self->editions.count - 1,
                    .collection = NEW_WITH(Collection, .trips = trips));
}

// Temporaries with a row for each item like this one.
static const Staged *new_columns(Translator *self, const Staged *item, int64_t rows) {
    if (is_leaf(item)) {
        int64_t shape[RANK_LIMIT + 1] = {rows};
        for (int axis = 0; axis < item->tensor.rank; axis++)
            shape[1 + axis] = item->tensor.shape[axis];
        return new_temporary(self, item->tensor.dtype, 1 + item->tensor.rank, shape);
    }
    if (item->kind != STAGED_COMPOUND)
        give_up(self, "this item holds more than tensors");
    Staged *columns = NEW_WITH(Staged, .kind = STAGED_COMPOUND, .tag = item->tag);
    EACH(i, item->fields)
        PUSH(columns->fields, new_columns(self, item->fields.items[i], rows));
    return columns;
}

static const Staged *row_of(Translator *self, const Staged *columns, Wire row) {
    Staged *item = duplicate(columns, sizeof *columns);
    item->fields = (__typeof__(item->fields)){0};
    EACH(i, columns->fields)
        PUSH(item->fields, row_of(self, columns->fields.items[i], row));
    if (columns->kind == STAGED_TENSOR) {
        const Tensor *all = &columns->tensor;
        item->tensor = (Tensor){all->dtype, all->rank - 1, all->count / all->shape[0],
                                .shape = all->shape + 1};
        item->wire = build_multiply_add(
            self->builder, row, build_index(self->builder, item->tensor.count), columns->wire);
    }
    return item;
}

// The loop is expected to add one item on each iteration. If it adds more or fewer, the kernel
// leaves that to the VM.
const Staged *collect_item(Translator *self, const Staged *item, const Staged *list) {
    Builder *builder = self->builder;
    Collection *collection = list->collection;
    require_intact(self, list);
    if (!collection->columns && collection->trips)
        collection->capacity = known_integer(self, collection->trips, "the length of this list");
    if (collection->capacity <= 0 || list->is_reversed)
        give_up(self, "the length of this list is not known before the iteration");
    if (!collection->columns)
        collection->columns = new_columns(self, item, collection->capacity);
    build_require(builder, build_primitive(builder, SCALAR_LESS, list->wire,
                                           build_index(builder, collection->capacity)));
    assign_home(self, row_of(self, collection->columns, list->wire), item);
    Staged *longer = duplicate(list, sizeof *list);
    longer->wire = build_offset(builder, list->wire, 1);
    return new_version(self, longer);
}

static const Staged *reversed(const Staged *list) {
    Staged *result = duplicate(list, sizeof *list);
    result->is_reversed = list->kind == STAGED_COLLECTED && !list->is_reversed;
    result->fields = (__typeof__(result->fields)){0};
    for (size_t i = list->fields.count; i-- > 0;)
        PUSH(result->fields, list->fields.items[i]);
    return result;
}

// The first item of a collected list is its last row, so the rows are in order once it is reversed.
static const Staged *stacked(Translator *self, const Staged *list) {
    Builder *builder = self->builder;
    const Collection *collection = list->collection;
    bool is_known = list->kind == STAGED_ITEMS;
    if (is_known ? !list->fields.count : !collection->columns)
        give_up(self, "the list is empty");
    if (!is_known)
        build_require(builder, build_primitive(builder, SCALAR_EQUAL, list->wire,
                                               build_index(builder, collection->capacity)));
    if (list->is_reversed)
        return collection->columns;
    int64_t rows = is_known ? (int64_t)list->fields.count : collection->capacity;
    Wire zero = build_index(builder, 0), last = build_index(builder, rows - 1);
    const Staged *stack = new_columns(
        self, is_known ? list->fields.items[0] : row_of(self, collection->columns, zero), rows);
    EACH(i, list->fields)
        assign_home(self, row_of(self, stack, build_index(builder, (int64_t)i)),
                    list->fields.items[i]);
    BUILD_LOOP(builder, i, zero, build_index(builder, is_known ? 0 : rows), 1)
        copy_tensor(self, row_of(self, stack, i),
                    row_of(self, collection->columns, build_subtract(builder, last, i)));
    return stack;
}

const Staged *translate_local_list(Translator *self, const Expr *step, Stageds operands) {
    const Staged *list = operands.count ? operands.items[0] : NULL;
    if (!list || (list->kind != STAGED_ITEMS && list->kind != STAGED_COLLECTED))
        return NULL;
    if (list->kind == STAGED_COLLECTED)
        require_intact(self, list);
    if (is_operator(step, "list.rev"))
        return reversed(list);
    if (is_operator(step, "list.stack"))
        return stacked(self, list);
    if (is_operator(step, "list.length"))
        return staged_scalar(build_cast(
            self->builder,
            list->wire ? list->wire : build_index(self->builder, (int64_t)list->fields.count),
            DTYPE_INT32));
    int64_t index;
    if (is_operator(step, "list.nth") &&
        wire_is_known(scalar_wire(self, operands.items[1]), &index) &&
        (uint64_t)index < list->fields.count)
        return list->fields.items[index];
    return NULL;
}

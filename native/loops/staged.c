// Making staged values, and moving them between registers, temporaries and tables.
#include "native/loops/staged.h"

#include "base/format.h"
#include "lang/print/printer.h"

#define WORK_BYTE_LIMIT ((int64_t)256 << 20)

void give_up(const Translator *self, const char *format, ...) {
    Text message = {0};
    FORMAT_REST(message, format);
    fail(self->location, "%s", text_string(&message));
}

int new_buffer(Translator *self) { return self->blueprint->buffer_count++; }

Table new_table(Translator *self, ValueLayout *layout) {
    Table table = {.layout = layout, .first_buffer = self->blueprint->buffer_count};
    layout_leaves(layout, &table.leaves);
    self->blueprint->buffer_count += (int)table.leaves.count;
    return table;
}

Wire load_integer(Translator *self, int buffer, size_t offset) {
    Wire index = build_index(self->builder, (int64_t)(offset / sizeof(int64_t)));
    return build_load(self->builder, DTYPE_INT64, 1, buffer, index, build_index(self->builder, 1));
}

void store_integer(Translator *self, int buffer, size_t offset, Wire integer) {
    Wire index = build_index(self->builder, (int64_t)(offset / sizeof(int64_t)));
    build_store(self->builder, integer, 1, buffer, index, build_index(self->builder, 1));
}

Wire rows_of_buffer(Translator *self, int buffer) {
    return build(self->builder, (Instruction){CODE_NUMBER, DTYPE_INT64, 1, .immediate = buffer});
}

const Staged *staged_scalar(Wire wire) {
    return NEW_WITH(Staged, .kind = STAGED_SCALAR, .tensor = {.dtype = wire->dtype, .count = 1},
                    .wire = wire);
}

static Staged *staged_tensor(Tensor header, int buffer, Wire offset) {
    return NEW_WITH(Staged, .kind = STAGED_TENSOR, .tensor = header, .wire = offset,
                    .buffer = buffer);
}

Wire scalar_wire(Translator *self, const Staged *value) {
    if (value->kind != STAGED_SCALAR)
        give_up(self, "this operand has no lowering");
    return value->wire;
}

const Staged *staged_constant(Translator *self, Value value) {
    ValueLayout *layout = layout_of_value(value, true);
    if (layout->kind == LAYOUT_TENSOR && value.kind == VALUE_SCALAR)
        return staged_scalar(build_constant(self->builder, value.dtype, value.scalar));
    if (layout->kind == LAYOUT_TENSOR) {
        const int *known = map_get_address(&self->constant_buffers, value.tensor);
        int buffer = known ? *known : new_buffer(self);
        if (!known)
            PUSH(self->blueprint->constants, (ConstantBuffer){buffer, value.tensor});
        map_set_address(&self->constant_buffers, value.tensor, duplicate(&buffer, sizeof buffer));
        return staged_tensor(layout->tensor, buffer, build_index(self->builder, 0));
    }
    if (layout->kind == LAYOUT_EMPTY_LIST)
        return NEW_WITH(Staged, .kind = STAGED_ITEMS);
    if (!layout_is_plain(layout))
        return NEW_WITH(Staged, .kind = STAGED_OPAQUE);
    Staged *compound = NEW_WITH(Staged, .kind = STAGED_COMPOUND, .tag = layout->tag);
    EACH(i, layout->fields)
        PUSH(compound->fields, staged_constant(self, value_fields(value)[i]));
    return compound;
}

Staged *new_temporary(Translator *self, DType dtype, int rank, const int64_t *shape) {
    Tensor header = {dtype, rank, shape_count(dtype, rank, shape),
                     .shape = duplicate(shape, rank * sizeof(int64_t))};
    int64_t start = self->blueprint->work_bytes;
    self->blueprint->work_bytes +=
        ((int64_t)tensor_bytes(&header) + TENSOR_ALIGNMENT - 1) & -TENSOR_ALIGNMENT;
    if (self->blueprint->work_bytes > WORK_BYTE_LIMIT)
        give_up(self, "the tensors of one iteration are too large to keep all at once");
    return staged_tensor(header, BUFFER_WORK,
                         build_index(self->builder, start / (int64_t)dtype_size(dtype)));
}

const Staged *read_tensor(Translator *self, const Staged *tensor) {
    if (tensor->tensor.rank)
        return tensor;
    return staged_scalar(build_load(self->builder, tensor->tensor.dtype, 1, tensor->buffer,
                                    tensor->wire, build_index(self->builder, 1)));
}

// Once a tensor is used whole, the kernel depends on how many rows it has.
static void fix_rows(const Staged *tensor) {
    if (tensor->outer)
        tensor->outer->has_any_rows = false;
}

// A small tensor is copied row by row, as it was stored: a load that spans two stores stalls.
static void copy_tensor(Translator *self, const Staged *to, const Staged *from) {
    enum { MOST_ROWS_APART = 8 };
    Builder *builder = self->builder;
    const Tensor *tensor = &from->tensor;
    Wire one = build_index(builder, 1);
    if (from->kind == STAGED_SCALAR) {
        build_store(builder, from->wire, 1, to->buffer, to->wire, one);
        return;
    }
    fix_rows(from);
    int64_t width = tensor->rank ? tensor->shape[tensor->rank - 1] : 1;
    if (!width || tensor->count > MOST_ROWS_APART * width || tensor_bytes(tensor) > 256)
        width = tensor->count;
    int lanes = self->jit->graph.target.vector_bytes / (int)dtype_size(tensor->dtype);
    while (lanes > 1 && lanes / 2 >= width)
        lanes /= 2;
    int64_t whole = width - width % lanes;
    for (int64_t start = 0; start < tensor->count; start += width) {
        for (int is_rest = 0; is_rest < 2; is_rest++) {
            builder->active = is_rest ? build_index(builder, width - whole) : NULL;
            BUILD_LOOP(builder, i, build_index(builder, start + (is_rest ? whole : 0)),
                       build_index(builder, start + (is_rest ? width : whole)), lanes) {
                Wire elements = build_load(builder, tensor->dtype, lanes, from->buffer,
                                           build_add(builder, from->wire, i), one);
                build_store(builder, elements, lanes, to->buffer, build_add(builder, to->wire, i),
                            one);
            }
        }
    }
    builder->active = NULL;
}

static const Staged *copied(Translator *self, const Staged *value) {
    const Staged *copy =
        new_temporary(self, value->tensor.dtype, value->tensor.rank, value->tensor.shape);
    copy_tensor(self, copy, value);
    return copy;
}

static bool is_leaf(const Staged *value) {
    return value->kind == STAGED_SCALAR || value->kind == STAGED_TENSOR;
}

static const char *variable_name(const Variable *variable) {
    return variable && variable->name ? name_string('%', variable->name) : "a value";
}

const Staged *in_memory(Translator *self, const Staged *value) {
    if (value->kind == STAGED_SEQUENCE)
        give_up(self, "it reads %s, whose shape changes between iterations",
                variable_name(self->region->expr->loop.variables.items[value->variable]));
    if (!is_leaf(value))
        give_up(self, "this operand has no lowering");
    fix_rows(value);
    return value->kind == STAGED_SCALAR ? copied(self, value) : value;
}

ValueLayout *layout_of_staged(Translator *self, const Staged *value) {
    if (is_leaf(value)) {
        ValueLayout *leaf = NEW_WITH(ValueLayout, .kind = LAYOUT_TENSOR, .tensor = value->tensor);
        leaf->tensor.derived = NULL;
        return leaf;
    }
    if (value->kind != STAGED_COMPOUND)
        give_up(self, "this item holds more than tensors");
    ValueLayout *layout = NEW_WITH(ValueLayout, .kind = LAYOUT_COMPOUND, .tag = value->tag);
    ValueLayouts leaves = {0};
    EACH(i, value->fields)
        PUSH(layout->fields, layout_of_staged(self, value->fields.items[i]));
    layout_leaves(layout, &leaves);
    if (leaves.count > LAYOUT_PART_LIMIT)
        give_up(self, "this item has too many parts");
    return layout;
}

// `row` is NULL for a value from outside. Scalars stay in memory unless `reads_scalars`.
static const Staged *stage_layout(Translator *self, ValueLayout *layout, int *buffer, Wire row,
                                  bool reads_scalars) {
    if (layout->kind == LAYOUT_TENSOR) {
        Wire offset = row ? build_multiply(self->builder, row,
                                           build_index(self->builder, layout->tensor.count))
                          : build_index(self->builder, 0);
        Staged *leaf = staged_tensor(layout->tensor, (*buffer)++, offset);
        if (!row && layout->tensor.rank) {
            layout->has_any_rows = true;
            leaf->outer = layout;
        }
        return reads_scalars ? read_tensor(self, leaf) : leaf;
    }
    StagedKind kind = layout->kind == LAYOUT_COMPOUND     ? STAGED_COMPOUND
                      : layout->kind == LAYOUT_EMPTY_LIST ? STAGED_ITEMS
                                                          : STAGED_OPAQUE;
    Staged *value = NEW_WITH(Staged, .kind = kind, .tag = layout->tag);
    EACH(i, layout->fields)
        PUSH(value->fields,
             stage_layout(self, layout->fields.items[i], buffer, row, reads_scalars));
    return value;
}

const Staged *read_row(Translator *self, const Table *table, Wire row) {
    return stage_layout(self, table->layout, &(int){table->first_buffer}, row, true);
}

const Staged *read_outer(Translator *self, const Table *table) {
    return read_row(self, table, NULL);
}

const Staged *new_home(Translator *self, const Staged *value, bool shares_memory) {
    if (value->kind == STAGED_OPAQUE || (value->kind == STAGED_TENSOR && shares_memory))
        return value;
    if (value->kind == STAGED_TENSOR)
        return new_temporary(self, value->tensor.dtype, value->tensor.rank, value->tensor.shape);
    Staged *home = NEW_WITH(Staged, .kind = value->kind, .tensor = value->tensor, .tag = value->tag,
                            .variable = value->variable);
    if (value->wire)
        home->wire = build_accumulator(self->builder, value->wire, 1);
    EACH(i, value->fields)
        PUSH(home->fields, new_home(self, value->fields.items[i], shares_memory));
    return home;
}

const Staged *read_home(Translator *self, const Staged *home) {
    if (home->kind == STAGED_OPAQUE || home->kind == STAGED_TENSOR)
        return home;
    Staged *value =
        NEW_WITH(Staged, home->kind, home->tensor, .tag = home->tag, .variable = home->variable);
    if (home->wire)
        value->wire = build_read(self->builder, home->wire);
    if (home->kind == STAGED_SEQUENCE)
        value->edition = self->editions[home->variable] = ++self->edition_count;
    EACH(i, home->fields)
        PUSH(value->fields, read_home(self, home->fields.items[i]));
    return value;
}

typedef struct Move {
    const Staged *to, *from;
} Move;

typedef VECTOR(Move) Moves;

static void plan_moves(Translator *self, const Staged *to, const Staged *from, const Variable *name,
                       Moves *moves) {
    if (to == from)
        return;
    if (is_leaf(to) && is_leaf(from) && !tensor_alike(&to->tensor, &from->tensor))
        give_up(self, "%s has shape %s at one time and %s at another", variable_name(name),
                shape_string(to->tensor.rank, to->tensor.shape),
                shape_string(from->tensor.rank, from->tensor.shape));
    if ((to->kind != from->kind && !(is_leaf(to) && is_leaf(from))) || to->kind == STAGED_OPAQUE ||
        to->tag != from->tag || to->fields.count != from->fields.count ||
        to->variable != from->variable)
        give_up(self, "%s is not built the same way every time", variable_name(name));
    if (to->wire)
        PUSH(*moves, (Move){to, from});
    EACH(i, to->fields)
        plan_moves(self, to->fields.items[i], from->fields.items[i], name, moves);
}

// Temporaries lie apart, and a row of a tensor starts at a place that only the run knows.
static bool may_overlap(const Staged *home, const Staged *value) {
    int64_t start, offset, size = (int64_t)dtype_size(home->tensor.dtype);
    if (home->kind != STAGED_TENSOR || value->kind != STAGED_TENSOR ||
        home->buffer != value->buffer)
        return false;
    if (!wire_is_known(home->wire, &start) || !wire_is_known(value->wire, &offset))
        return true;
    offset *= (int64_t)dtype_size(value->tensor.dtype);
    return offset >= start * size && offset < (start + home->tensor.count) * size;
}

static void make_moves(Translator *self, Moves moves) {
    EACH(i, moves)
        for (size_t earlier = 0; earlier < i; earlier++)
            if (may_overlap(moves.items[earlier].to, moves.items[i].from)) {
                moves.items[i].from = copied(self, moves.items[i].from);
                break;
            }
    EACH(i, moves) {
        Move move = moves.items[i];
        if (move.to->kind == STAGED_TENSOR)
            copy_tensor(self, move.to, move.from);
        else
            build_write(self->builder, move.to->wire, move.from->wire);
    }
}

void assign_homes(Translator *self, Stageds homes, Stageds values, const Variable *const *names) {
    Moves moves = {0};
    EACH(i, homes)
        plan_moves(self, homes.items[i], values.items[i], names ? names[i] : NULL, &moves);
    make_moves(self, moves);
}

void write_row(Translator *self, const Table *table, Wire row, const Staged *value) {
    Moves moves = {0};
    plan_moves(self, stage_layout(self, table->layout, &(int){table->first_buffer}, row, false),
               value, NULL, &moves);
    make_moves(self, moves);
}

void save_scalars(Translator *self, const Table *table, const Staged *value) {
    Moves moves = {0};
    plan_moves(self,
               stage_layout(self, table->layout, &(int){table->first_buffer},
                            build_index(self->builder, 0), false),
               value, NULL, &moves);
    EACH(i, moves)
        if (moves.items[i].from->kind == STAGED_SCALAR)
            copy_tensor(self, moves.items[i].to, moves.items[i].from);
}

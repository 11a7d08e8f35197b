// Making staged values, and moving them between registers, temporaries and tables.
#include "native/loops/staged.h"

#include "base/arithmetic.h"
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
    Table table = {.layout = layout,
                   .first_buffer = self->blueprint->buffer_count,
                   .first_box = self->blueprint->box_count};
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

static Tensor new_header(DType dtype, int rank, const int64_t *shape) {
    return (Tensor){dtype, rank, shape_count(dtype, rank, shape),
                    .shape = duplicate(shape, rank * sizeof(int64_t))};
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
    ValueLayout *layout = layout_of_value(value, DETAIL_CONSTANTS);
    if (layout->kind == LAYOUT_TENSOR && value.kind == VALUE_SCALAR)
        return staged_scalar(build_constant(self->builder, value.dtype, value.scalar));
    if (layout->kind == LAYOUT_TENSOR) {
        const int *known = map_get_address(&self->constant_buffers, value.tensor);
        int buffer = known ? *known : new_buffer(self);
        if (!known)
            PUSH(self->blueprint->constants, (ConstantBuffer){buffer, value.tensor});
        map_set_address(&self->constant_buffers, value.tensor, duplicate(&buffer, sizeof buffer));
        Staged *constant = staged_tensor(layout->tensor, buffer, build_index(self->builder, 0));
        constant->constant = value.tensor;
        return constant;
    }
    if (layout->kind == LAYOUT_LIST)
        return NEW_WITH(Staged, .kind = STAGED_ITEMS);
    if (!layout_is_plain(layout)) {
        PUSH(self->blueprint->constant_boxes, (ConstantBox){self->blueprint->box_count, value});
        return new_box(self);
    }
    Staged *compound = NEW_WITH(Staged, .kind = STAGED_COMPOUND, .tag = layout->tag);
    EACH(i, layout->fields)
        PUSH(compound->fields, staged_constant(self, value_fields(value)[i]));
    return compound;
}

Staged *new_local(Translator *self, Tensor header) {
    enum { STACK_BYTES = 16 << 10 };
    Builder *builder = self->builder;
    int64_t bytes = (int64_t)tensor_bytes(&header);
    if (!bytes || self->blueprint->local_bytes + bytes > STACK_BYTES)
        return NULL;
    self->blueprint->local_bytes += (bytes + TENSOR_ALIGNMENT / 2 - 1) & -(TENSOR_ALIGNMENT / 2);
    int buffer = -++self->local_count;
    build(builder, (Instruction){CODE_LOCAL, DTYPE_INT64, 1, .a = build_index(builder, bytes),
                                 .immediate = buffer});
    return staged_tensor(header, buffer, build_index(builder, 0));
}

Staged *new_temporary(Translator *self, DType dtype, int rank, const int64_t *shape) {
    Tensor header = new_header(dtype, rank, shape);
    Staged *local = tensor_bytes(&header) <= LOCAL_TENSOR_BYTES ? new_local(self, header) : NULL;
    return local ? local : new_work_tensor(self, dtype, rank, shape);
}

Staged *new_work_tensor(Translator *self, DType dtype, int rank, const int64_t *shape) {
    Tensor header = new_header(dtype, rank, shape);
    int64_t start = self->blueprint->work_bytes;
    self->blueprint->work_bytes += aligned_bytes(&header);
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

// A part of a constant is a constant, whose products can then be packed.
Staged *part_at(Translator *self, const Staged *whole, Wire offset, int rank,
                const int64_t *shape) {
    DType dtype = whole->tensor.dtype;
    Tensor header = new_header(dtype, rank, shape);
    int64_t first;
    if (whole->constant && wire_is_known(offset, &first) && first >= 0 &&
        first + header.count <= whole->constant->count) {
        const Tensor *part = tensor_view(whole->constant, first, rank, shape);
        return (Staged *)staged_constant(
            self, value_tensor(whole->constant->derived ? tensor_as_constant(part) : part));
    }
    Staged *part = staged_tensor(header, whole->buffer, offset);
    part->is_view = true;
    return (Staged *)read_tensor(self, part);
}

Staged *tensor_at(int buffer, Wire offset, DType dtype, int rank, const int64_t *shape) {
    return staged_tensor(new_header(dtype, rank, shape), buffer, offset);
}

const Staged *with_lengths(Staged *tensor, const Wire *lengths) {
    for (int axis = 0; axis < tensor->tensor.rank && !tensor->lengths; axis++) {
        if (lengths[axis]) {
            tensor->kind = STAGED_BOUNDED;
            tensor->lengths = duplicate(lengths, tensor->tensor.rank * sizeof *lengths);
        }
    }
    return tensor;
}

int64_t bound_of_rows(int64_t rows, int rank, const int64_t *shape) {
    int64_t row = larger(1, shape_count(DTYPE_BOOL, rank - 1, shape + 1));
    return larger(2, smaller(rows, BOUNDED_ELEMENTS / row));
}

void require_within_bounds(Translator *self, const Staged *tensor) {
    if (varying_size(tensor, 0))
        build_require(self->builder,
                      build_primitive(self->builder, SCALAR_LESS_EQUAL, tensor->lengths[0],
                                      build_index(self->builder, tensor->tensor.shape[0])));
}

void fix_sizes(const Staged *tensor, int axis) {
    if (tensor->outer)
        tensor->outer->free_axes &= (1U << (tensor->first_axis + axis)) - 1;
}

Wire size_wire(Translator *self, const Staged *tensor, int axis) {
    if (varying_size(tensor, axis))
        return tensor->lengths[axis];
    if (!tensor->outer || !(tensor->outer->free_axes >> (tensor->first_axis + axis) & 1))
        return build_index(self->builder, tensor->tensor.shape[axis]);
    OuterSize size = {0, tensor->buffer, tensor->first_axis + axis};
    EACH(i, self->blueprint->sizes) {
        OuterSize known = self->blueprint->sizes.items[i];
        if (known.buffer == size.buffer && known.axis == size.axis)
            return rows_of_buffer(self, known.number);
    }
    size.number = new_buffer(self);
    PUSH(self->blueprint->sizes, size);
    return rows_of_buffer(self, size.number);
}

const char *variable_name(const Variable *variable) {
    return variable && variable->name ? name_string('%', variable->name) : "a value";
}

void require_leaf(Translator *self, const Staged *value) {
    if (value->lengths)
        give_up(self, "this has no lowering for a size that changes between iterations");
    if (!is_leaf(value))
        give_up(self, "this operand has no lowering");
}

const Staged *in_memory(Translator *self, const Staged *value) {
    require_leaf(self, value);
    fix_sizes(value, 0);
    return value->kind == STAGED_SCALAR ? copied(self, value) : value;
}

ValueLayout *layout_of_staged(Translator *self, const Staged *value) {
    if (is_leaf(value)) {
        ValueLayout *leaf = NEW_WITH(ValueLayout, .kind = LAYOUT_TENSOR, .tensor = value->tensor);
        leaf->tensor.derived = NULL;
        return leaf;
    }
    if (value->kind != STAGED_COMPOUND && value->kind != STAGED_VARIANT)
        give_up(self, "this item holds more than tensors");
    ValueLayout *layout = NEW_WITH(
        ValueLayout, .kind = value->kind == STAGED_VARIANT ? LAYOUT_VARIANT : LAYOUT_COMPOUND,
        .tag = value->tag);
    ValueLayouts leaves = {0};
    EACH(i, value->fields)
        PUSH(layout->fields, layout_of_staged(self, value->fields.items[i]));
    layout_leaves(layout, &leaves);
    if (leaves.count > LAYOUT_PART_LIMIT)
        give_up(self, "this item has too many parts");
    return layout;
}

typedef struct Reading {
    int buffer;
    Wire row;           // NULL for a value from outside
    bool reads_scalars; // else they stay in memory
} Reading;

// The axes whose sizes the type does not give. Without a type, that is the first.
static unsigned unknown_axes(const Type *type, int rank) {
    if (!type || type->kind != TYPE_TENSOR)
        return rank > 0;
    unsigned axes = 0;
    for (int axis = 0; axis < rank; axis++)
        axes |= (unsigned)(type->tensor.rank != rank || type->tensor.dims[axis].size < 0) << axis;
    return axes;
}

static const StagedKind KINDS[] = {[LAYOUT_TENSOR] = STAGED_TENSOR,
                                   [LAYOUT_COMPOUND] = STAGED_COMPOUND,
                                   [LAYOUT_VARIANT] = STAGED_VARIANT,
                                   [LAYOUT_LIST] = STAGED_ITEMS,
                                   [LAYOUT_ANY] = STAGED_BOXED};

const Staged *staged_model(Translator *self, ValueLayout *layout) {
    if (layout->kind == LAYOUT_TENSOR && !layout->tensor.rank)
        return staged_scalar(build_constant(self->builder, layout->tensor.dtype, (Element){0}));
    Staged *model =
        NEW_WITH(Staged, .kind = KINDS[layout->kind], .tensor = layout->tensor, .tag = layout->tag);
    EACH(i, layout->fields)
        PUSH(model->fields, staged_model(self, layout->fields.items[i]));
    return model;
}

const Staged *alternative_of(const Staged *variant, const DataTag *tag) {
    for (size_t i = 1; i < variant->fields.count; i++)
        if (variant->fields.items[i]->tag == tag)
            return variant->fields.items[i];
    return NULL;
}

static const Staged *stage_layout(Translator *self, ValueLayout *layout, const Type *type,
                                  Reading *reading) {
    Builder *builder = self->builder;
    if (layout->kind == LAYOUT_TENSOR) {
        Wire row = reading->row ? reading->row : build_index(builder, 0);
        Staged *leaf =
            staged_tensor(layout->tensor, reading->buffer++,
                          build_multiply(builder, row, build_index(builder, layout->tensor.count)));
        if (!reading->row) {
            layout->free_axes = unknown_axes(type, layout->tensor.rank);
            leaf->outer = layout;
        }
        return layout->has_value
                   ? staged_scalar(build_constant(builder, layout->tensor.dtype, layout->value))
               : reading->reads_scalars ? read_tensor(self, leaf)
                                        : leaf;
    }
    if (layout->kind == LAYOUT_ANY)
        return new_box(self);
    Staged *value = NEW_WITH(Staged, .kind = KINDS[layout->kind], .tag = layout->tag);
    EACH(i, layout->fields)
        PUSH(value->fields,
             stage_layout(self, layout->fields.items[i],
                          type && type->kind == TYPE_TUPLE ? type->parts.items[i] : NULL, reading));
    return value;
}

const Staged *read_row(Translator *self, const Table *table, Wire row) {
    return stage_layout(self, table->layout, NULL, &(Reading){table->first_buffer, row, true});
}

const Staged *row_home(Translator *self, const Table *table, Wire row) {
    return stage_layout(self, table->layout, NULL, &(Reading){table->first_buffer, row, false});
}

const Staged *read_outer(Translator *self, const Table *table, const Type *type) {
    return stage_layout(self, table->layout, type, &(Reading){table->first_buffer, NULL, true});
}

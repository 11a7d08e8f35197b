// Writes what the entries of a .bvm file share: names, places, types and constants, each once.
#include "migration/writer.h"
#include "runtime/list.h"
#include "typecheck/guard.h"

bool index_of(const Map *indices, const void *thing, size_t *index) {
    const size_t *known = map_get_address(indices, thing);
    *index = known ? *known : 0;
    return known;
}

size_t set_index(Map *indices, const void *thing, size_t index) {
    map_set_address(indices, thing, duplicate(&index, sizeof index));
    return index;
}

size_t add_record(Records *table, const void *thing, Text record) {
    text_add_bytes(&table->bytes, text_string(&record), record.length);
    if (thing)
        set_index(&table->by_address, thing, table->count);
    return table->count++;
}

typedef struct Content {
    Piece piece;
    size_t number;
    const struct Content *next; // with the same checksum
} Content;

// The number of the first piece that had these bytes, which is `number` if that is this one.
static size_t number_content(Map *known, Piece piece, size_t number) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    const void *key = (void *)((uintptr_t)checksum_add(0, piece.bytes, piece.size) << 4 | 1);
    const Content *first = map_get_address(known, key);
    for (const Content *other = first; other; other = other->next)
        if (other->piece.size == piece.size && !memcmp(other->piece.bytes, piece.bytes, piece.size))
            return other->number;
    map_set_address(known, key, NEW_WITH(Content, piece, number, first));
    return number;
}

// For a thing that has no identity, so that an equal record serves.
static size_t share_record(Records *table, const void *thing, Text record) {
    size_t index =
        number_content(&table->by_content, (Piece){record.bytes, record.length}, table->count);
    if (index == table->count)
        return add_record(table, thing, record);
    return thing ? set_index(&table->by_address, thing, index) : index;
}

// ---- Numbers and names

void put_number(Text *out, uint64_t number) {
    for (; number >= 0x80; number >>= 7)
        text_repeat(out, (char)(number | 0x80), 1);
    text_repeat(out, (char)number, 1);
}

void put_signed(Text *out, int64_t number) {
    put_number(out, number < 0 ? ~((uint64_t)number << 1) : (uint64_t)number << 1);
}

void put_bytes(Text *out, const void *bytes, size_t size) {
    put_number(out, size);
    text_add_bytes(out, bytes, size);
}

static size_t string_index(Writer *self, const char *string) {
    Records *table = &self->tables[TABLE_STRINGS];
    size_t index;
    if (index_of(&table->by_address, string, &index))
        return index;
    Text record = {0};
    put_bytes(&record, string, strlen(string));
    return share_record(table, string, record);
}

void put_string(Writer *self, Text *out, const char *string) {
    put_number(out, string_index(self, string));
}

void put_optional_string(Writer *self, Text *out, const char *string) {
    put_number(out, string ? 1 + string_index(self, string) : 0);
}

void put_word(Writer *self, Text *out, const Vocabulary *vocabulary, size_t member) {
    if (member >= vocabulary->count || !vocabulary->words[member])
        fail(NOWHERE, "a compiled file cannot hold this kind of %s", vocabulary->subject);
    put_string(self, out, vocabulary->words[member]);
}

// ---- Places

// Two functions may be called alike, and call traces tell them apart by their names' addresses.
void put_function_name(Writer *self, Text *out, const char *name) {
    Records *table = &self->tables[TABLE_FUNCTION_NAMES];
    size_t index = 0;
    if (name && !index_of(&table->by_address, name, &index)) {
        Text record = {0};
        put_string(self, &record, name);
        index = add_record(table, name, record);
    }
    put_number(out, name ? 1 + index : 0);
}

static size_t source_index(Writer *self, Location location) {
    Map *indices = &self->tables[TABLE_SOURCES].by_address;
    size_t index, end = (size_t)location.offset + location.length;
    if (!index_of(indices, location.source, &index)) {
        index = set_index(indices, location.source, self->sources.count);
        PUSH(self->sources, (UsedSource){location.source, 0});
    }
    if (self->sources.items[index].extent < end)
        self->sources.items[index].extent = end;
    return index;
}

// A chain of inlined calls may be long, so it is written from its far end.
static size_t context_index(Writer *self, const Context *context) {
    Records *table = &self->tables[TABLE_CONTEXTS];
    VECTOR(const Context *) chain = {0};
    size_t index = 0;
    for (; context && !index_of(&table->by_address, context, &index);
         context = context->inlined_at.context)
        PUSH(chain, context);
    while (chain.count) {
        context = POP(chain);
        Text record = {0};
        put_function_name(self, &record, context->function);
        put_location(self, &record, context->inlined_at);
        index = add_record(table, context, record);
    }
    return index;
}

void put_location(Writer *self, Text *out, Location location) {
    put_number(out, location.source ? 1 + source_index(self, location) : 0);
    if (!location.source)
        return;
    put_number(out, location.offset);
    put_number(out, location.length);
    put_number(out, location.context ? 1 + context_index(self, location.context) : 0);
}

// No message shows what follows the last line with a place, such as a section of weights.
static void add_source(Writer *self, UsedSource used) {
    const Source *source = used.source;
    size_t length = used.extent < source->length ? used.extent : source->length;
    length += strcspn(source->text + length, "\r\n");
    Text record = {0};
    put_string(self, &record, source->name);
    put_number(&record, source->is_prelude);
    put_number(&record, source->lines_before);
    put_bytes(&record, source->text, length + (length < source->length));
    add_record(&self->tables[TABLE_SOURCES], NULL, record);
}

// ---- Types

static size_t parameter_index(Writer *self, const TypeParameter *parameter) {
    Records *table = &self->tables[TABLE_TYPE_PARAMETERS];
    size_t index;
    if (index_of(&table->by_address, parameter, &index))
        return index;
    Text record = {0};
    put_string(self, &record, parameter->name);
    put_location(self, &record, parameter->location);
    put_number(&record, parameter->is_dimension);
    return add_record(table, parameter, record);
}

void put_type_parameters(Writer *self, Text *out, TypeParameters parameters) {
    put_number(out, parameters.count);
    EACH(i, parameters)
        put_number(out, parameter_index(self, parameters.items[i]));
}

static size_t data_type_index(Writer *self, const DataType *type) {
    Records *table = &self->tables[TABLE_DATA_TYPES];
    size_t index;
    if (index_of(&table->by_address, type, &index))
        return index;
    PUSH(self->data_types, type);
    Text record = {0};
    put_string(self, &record, type->name);
    put_location(self, &record, type->location);
    put_number(&record, type->is_extern);
    put_type_parameters(self, &record, type->parameters);
    return add_record(table, type, record);
}

static void put_types(Writer *self, Text *out, Types types) {
    put_number(out, types.count);
    EACH(i, types)
        put_type(self, out, types.items[i]);
}

static void put_tensor_type(Writer *self, Text *out, const Type *type) {
    put_string(self, out, dtype_name(type->tensor.dtype));
    put_signed(out, type->tensor.rank);
    for (int axis = 0; axis < type->tensor.rank; axis++) {
        Dim dim = type->tensor.dims[axis];
        put_signed(out, dim.size < 0 ? SIZE_UNKNOWN : dim.size);
        put_number(out, dim.name ? 1 + parameter_index(self, dim.name) : 0);
        put_location(self, out, dim.origin);
    }
}

// Its parts have their records.
static TypeSize size_of_type(const Writer *self, const Type *type) {
    TypeSize size = {0};
    size_t index;
    EACH(i, type->parts)
        if (index_of(&self->tables[TABLE_TYPES].by_address, type->parts.items[i], &index))
            type_size_add(&size, self->type_sizes.items[index], self->place);
    return size;
}

static size_t add_type(Writer *self, const Type *type) {
    guard_stack(type->location);
    Text record = {0};
    put_word(self, &record, &TYPE_WORDS, type->kind);
    put_location(self, &record, type->location);
    put_types(self, &record, type->parts);
    switch (type->kind) {
    case TYPE_TENSOR: put_tensor_type(self, &record, type); break;
    case TYPE_FUNCTION: put_type_parameters(self, &record, type->generics); break;
    case TYPE_DATA: put_number(&record, data_type_index(self, type->data.declaration)); break;
    case TYPE_PARAMETER: put_number(&record, parameter_index(self, type->parameter)); break;
    case TYPE_TUPLE:
    case TYPE_REF:
    case TYPE_HOLE: break;
    }
    size_t index = share_record(&self->tables[TABLE_TYPES], type, record);
    if (index == self->type_sizes.count)
        PUSH(self->type_sizes, size_of_type(self, type));
    return index;
}

void put_type(Writer *self, Text *out, const Type *type) {
    size_t index;
    bool is_known = index_of(&self->tables[TABLE_TYPES].by_address, type, &index);
    put_number(out, is_known ? index : add_type(self, type));
}

void put_constructor(Writer *self, Text *out, const Constructor *constructor) {
    put_number(out, data_type_index(self, constructor->owner));
    put_number(out, constructor->tag.index);
}

static void add_constructors(Writer *self, const DataType *type) {
    EACH(i, type->constructors) {
        const Constructor *constructor = type->constructors.items[i];
        Text record = {0};
        put_number(&record, data_type_index(self, type));
        put_string(self, &record, constructor->tag.name);
        put_location(self, &record, constructor->location);
        put_types(self, &record, constructor->fields);
        add_record(&self->tables[TABLE_CONSTRUCTORS], NULL, record);
    }
}

void put_guard(Writer *self, Text *out, const Guard *guard) {
    Records *table = &self->tables[TABLE_GUARDS];
    size_t index;
    if (!index_of(&table->by_address, guard, &index)) {
        GuardTerms terms = guard_terms(guard);
        Text record = {0};
        put_type(self, &record, terms.from);
        put_type(self, &record, terms.to);
        put_location(self, &record, terms.blame);
        put_string(self, &record, terms.subject);
        index = add_record(table, guard, record);
    }
    put_number(out, index);
}

// ---- Constants

Piece padding_after(size_t size) {
    static const char zeros[TENSOR_ALIGNMENT];
    return (Piece){zeros, -size % TENSOR_ALIGNMENT};
}

static size_t data_offset(Writer *self, const Tensor *tensor) {
    Piece elements = {tensor->data, tensor_bytes(tensor)};
    if (!elements.size)
        return 0;
    size_t offset = number_content(&self->data_by_content, elements, self->data_size);
    if (offset == self->data_size) {
        PUSH(self->data, elements);
        PUSH(self->data, padding_after(elements.size));
        self->data_size += elements.size + LAST(self->data).size;
    }
    return offset;
}

// A value whose record waits for those of its parts.
typedef struct OpenValue {
    Value value;
    Text record;
    const Value *parts;
    size_t parts_left;
} OpenValue;

// NULL, which no map holds, for a scalar and for the empty list.
static const void *address_of(Value value) {
    return value.kind == VALUE_SCALAR ? NULL : value.tuple;
}

static OpenValue open_value(Writer *self, Value value) {
    OpenValue open = {.value = value};
    Text *out = &open.record;
    put_word(self, out, &VALUE_WORDS, value.kind);
    if (value.kind == VALUE_SCALAR) {
        put_string(self, out, dtype_name(value.dtype));
        put_bytes(out, &value.scalar, dtype_size(value.dtype));
    } else if (value.kind == VALUE_TENSOR) {
        put_string(self, out, dtype_name(value.tensor->dtype));
        put_number(out, value.tensor->rank);
        for (int axis = 0; axis < value.tensor->rank; axis++)
            put_number(out, value.tensor->shape[axis]);
        put_number(out, data_offset(self, value.tensor));
    } else {
        open.parts = value_parts(value);
        open.parts_left = value_part_count(value);
        if (value.kind == VALUE_DATA)
            put_constructor(self, out, (const Constructor *)value.data->tag);
        put_number(out, open.parts_left);
    }
    return open;
}

// Data may be a million deep, so this keeps a stack of its own. Its bottom stands for `out`.
void put_value(Writer *self, Text *out, Value value) {
    Records *table = &self->tables[TABLE_VALUES];
    VECTOR(OpenValue) stack = {0};
    PUSH(stack, (OpenValue){.record = *out, .parts = &value, .parts_left = 1});
    while (stack.count > 1 || LAST(stack).parts_left) {
        size_t index;
        if (LAST(stack).parts_left) {
            LAST(stack).parts_left--;
            Value part = *LAST(stack).parts++;
            if (!index_of(&table->by_address, address_of(part), &index)) {
                PUSH(stack, open_value(self, part));
                continue;
            }
        } else {
            OpenValue done = POP(stack);
            index = share_record(table, address_of(done.value), done.record);
        }
        put_number(&LAST(stack).record, index);
    }
    *out = LAST(stack).record;
}

void finish_tables(Writer *self) {
    EACH(i, self->data_types)
        add_constructors(self, self->data_types.items[i]);
    EACH(i, self->sources)
        add_source(self, self->sources.items[i]);
}

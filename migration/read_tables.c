// Reads what the entries of a .bvm file share: names, places, types and constants.
#include "base/format.h"
#include "migration/reader.h"
#include "migration/verify.h"
#include "runtime/list.h"
#include "typecheck/guard.h"

void fail_damaged(const Reader *self, const char *format, ...) {
    Text message = {0};
    FORMAT_REST(message, format);
    fail(NOWHERE, "it is damaged before byte %td: %s", self->next - self->start,
         text_string(&message));
}

// ---- Numbers and names

uint64_t take_number(Reader *self) {
    uint64_t number = 0;
    for (int shift = 0; self->next < self->end; shift += 7) {
        uint8_t byte = *self->next++;
        if (shift == 63 && byte > 1)
            fail_damaged(self, "a number has more than 64 bits");
        number |= (uint64_t)(byte & 0x7f) << shift;
        if (byte < 0x80)
            return number;
    }
    fail_damaged(self, "a record is cut off");
}

uint64_t take_below(Reader *self, uint64_t limit) {
    uint64_t number = take_number(self);
    if (number >= limit)
        fail_damaged(self, "%llu stands where a number below %llu must", (unsigned long long)number,
                     (unsigned long long)limit);
    return number;
}

int64_t take_signed(Reader *self) {
    uint64_t number = take_number(self);
    return (int64_t)(number & 1 ? ~(number >> 1) : number >> 1);
}

bool take_flag(Reader *self) { return take_below(self, 2); }

size_t take_count(Reader *self) {
    uint64_t count = take_number(self);
    if (count > (size_t)(self->end - self->next))
        fail_damaged(self, "there is no room for %llu items", (unsigned long long)count);
    return count;
}

Piece take_bytes(Reader *self) {
    size_t size = take_count(self);
    self->next += size;
    return (Piece){self->next - size, size};
}

void take_exactly(Reader *self, void *to, size_t size) {
    Piece bytes = take_bytes(self);
    if (bytes.size != size)
        fail_damaged(self, "a number has %zu bytes in place of %zu", bytes.size, size);
    memcpy(to, bytes.bytes, size);
}

void *take_record(Reader *self, TableName table) {
    return self->tables[table].items[take_below(self, self->tables[table].count)];
}

void *take_optional_record(Reader *self, TableName table) {
    size_t number = take_below(self, self->tables[table].count + 1);
    return number ? self->tables[table].items[number - 1] : NULL;
}

const char *take_string(Reader *self) { return take_record(self, TABLE_STRINGS); }

size_t take_word(Reader *self, const Vocabulary *vocabulary) {
    const char *word = take_string(self);
    for (size_t member = 0; member < vocabulary->count; member++)
        if (vocabulary->words[member] && string_equal(vocabulary->words[member], word))
            return member;
    fail_damaged(self, "'%.40s' is no kind of %s", word, vocabulary->subject);
}

static DType take_dtype(Reader *self) {
    const char *name = take_string(self);
    DType dtype;
    if (!dtype_find(name, &dtype))
        fail(NOWHERE, "it uses the element type %.40s, which this release does not have", name);
    return dtype;
}

static const void *read_string(Reader *self) {
    Piece text = take_bytes(self);
    if (memchr(text.bytes, 0, text.size))
        fail_damaged(self, "a text holds a zero byte");
    return string_copy(text.bytes, text.size);
}

// ---- Places

static const void *read_source(Reader *self) {
    Source *source = NEW_WITH(Source, .name = take_string(self));
    source->is_prelude = take_flag(self);
    source->lines_before = take_below(self, SOURCE_BYTE_LIMIT);
    source->text = read_string(self);
    source->length = strlen(source->text);
    if (source->length > SOURCE_BYTE_LIMIT)
        fail_damaged(self, "a source is too long");
    return source;
}

static const void *read_function_name(Reader *self) {
    const char *name = take_string(self);
    return string_copy(name, strlen(name));
}

Location take_location(Reader *self) {
    Location location = {.source = take_optional_record(self, TABLE_SOURCES)};
    if (!location.source)
        return location;
    location.offset = take_below(self, location.source->length + 1);
    location.length = take_below(self, location.source->length + 1 - location.offset);
    location.context = take_optional_record(self, TABLE_CONTEXTS);
    return location;
}

static const void *read_context(Reader *self) {
    const char *function = take_optional_record(self, TABLE_FUNCTION_NAMES);
    if (!function)
        fail_damaged(self, "a place lies in a function without a name");
    return NEW_WITH(Context, function, take_location(self));
}

// ---- Types

static const void *read_type_parameter(Reader *self) {
    TypeParameter *parameter = NEW_WITH(TypeParameter, .name = take_string(self));
    parameter->location = take_location(self);
    parameter->is_dimension = take_flag(self);
    return parameter;
}

TypeParameters take_type_parameters(Reader *self) {
    TypeParameters parameters = {0};
    for (size_t left = take_count(self); left; left--)
        PUSH(parameters, take_record(self, TABLE_TYPE_PARAMETERS));
    return parameters;
}

static const void *read_data_type(Reader *self) {
    DataType *type = NEW_WITH(DataType, .name = take_string(self));
    type->location = take_location(self);
    type->is_extern = take_flag(self);
    type->parameters = take_type_parameters(self);
    PUSH(self->data_types, type);
    return type;
}

static Types take_types(Reader *self) {
    Types types = {0};
    for (size_t left = take_count(self); left; left--)
        PUSH(types, take_record(self, TABLE_TYPES));
    return types;
}

static void take_tensor_type(Reader *self, Type *type) {
    type->tensor.dtype = take_dtype(self);
    int64_t rank = take_signed(self);
    if (rank < RANK_UNKNOWN || rank > RANK_LIMIT)
        fail_damaged(self, "a type has the rank %lld", (long long)rank);
    Dim *dims = rank > 0 ? NEW_ARRAY(Dim, rank) : NULL;
    for (int axis = 0; axis < rank; axis++) {
        dims[axis].size = take_signed(self);
        dims[axis].name = take_optional_record(self, TABLE_TYPE_PARAMETERS);
        dims[axis].origin = take_location(self);
        if (dims[axis].size < SIZE_UNKNOWN)
            fail_damaged(self, "a type has the size %lld", (long long)dims[axis].size);
    }
    type->tensor.rank = (int)rank;
    type->tensor.dims = dims;
}

// Returns whether the type has as many parts as its kind needs.
static bool take_type_details(Reader *self, Type *type) {
    switch (type->kind) {
    case TYPE_TENSOR: take_tensor_type(self, type); break;
    case TYPE_PARAMETER: type->parameter = take_record(self, TABLE_TYPE_PARAMETERS); break;
    case TYPE_FUNCTION: type->generics = take_type_parameters(self); return type->parts.count;
    case TYPE_DATA:
        type->data.declaration = take_record(self, TABLE_DATA_TYPES);
        type->data.name = type->data.declaration->name;
        return type->parts.count == type->data.declaration->parameters.count;
    case TYPE_REF: return type->parts.count == 1;
    case TYPE_TUPLE: return true;
    case TYPE_HOLE: break;
    }
    return !type->parts.count;
}

// With its size when it is spelt out. Records share their parts, so a few bytes could describe a
// type that no walk ever gets through.
typedef struct MeasuredType {
    Type type;
    size_t parts, levels;
} MeasuredType;

static void count_part(MeasuredType *whole, const MeasuredType *part) {
    enum { PART_LIMIT = 1 << 20, LEVEL_LIMIT = 4000 };
    whole->parts += 1 + part->parts;
    if (whole->levels <= part->levels)
        whole->levels = 1 + part->levels;
    if (whole->parts >= PART_LIMIT || whole->levels > LEVEL_LIMIT)
        fail(NOWHERE, "a type is past the limit of %d parts or %d levels", PART_LIMIT, LEVEL_LIMIT);
}

static const void *read_type(Reader *self) {
    MeasuredType *measured = NEW(MeasuredType);
    Type *type = &measured->type;
    type->kind = take_word(self, &TYPE_WORDS);
    type->location = take_location(self);
    type->parts = take_types(self);
    if (!take_type_details(self, type))
        fail_damaged(self, "a type has the wrong number of parts");
    EACH(i, type->parts)
        count_part(measured, (const MeasuredType *)type->parts.items[i]);
    return type;
}

static const void *read_constructor(Reader *self) {
    DataType *owner = take_record(self, TABLE_DATA_TYPES);
    Constructor *constructor = NEW_WITH(Constructor, .tag.name = take_string(self), .owner = owner);
    constructor->location = take_location(self);
    constructor->fields = take_types(self);
    constructor->tag.index = owner->constructors.count;
    constructor->tag.field_count = constructor->fields.count;
    PUSH(owner->constructors, constructor);
    return constructor;
}

const Constructor *take_constructor(Reader *self) {
    const DataType *owner = take_record(self, TABLE_DATA_TYPES);
    return owner->constructors.items[take_below(self, owner->constructors.count)];
}

static const void *read_guard(Reader *self) {
    const Type *from = take_record(self, TABLE_TYPES);
    const Type *to = take_record(self, TABLE_TYPES);
    Location blame = take_location(self);
    const Guard *guard = guard_new(from, to, blame, take_string(self));
    if (!guard)
        fail_damaged(self, "a check has nothing to check");
    return guard;
}

// ---- Constants

static void require_truths(const Reader *self, DType dtype, const uint8_t *bytes, int64_t count) {
    for (int64_t i = 0; dtype == DTYPE_BOOL && i < count; i++)
        if (bytes[i] > 1)
            fail_damaged(self, "a bool is %d", bytes[i]);
}

static Value take_scalar(Reader *self) {
    DType dtype = take_dtype(self);
    Element stored = {0};
    take_exactly(self, &stored, dtype_size(dtype));
    require_truths(self, dtype, (const uint8_t *)&stored, 1);
    return value_scalar(dtype, element_load(dtype, &stored, 0));
}

static Value take_tensor(Reader *self) {
    DType dtype = take_dtype(self);
    int rank = (int)take_below(self, RANK_LIMIT + 1);
    int64_t shape[RANK_LIMIT];
    for (int axis = 0; axis < rank; axis++)
        shape[axis] = (int64_t)take_below(self, INT64_MAX);
    size_t offset = take_below(self, self->data.size + 1);
    size_t bytes = shape_count(dtype, rank, shape) * dtype_size(dtype);
    if (!rank || offset % TENSOR_ALIGNMENT || bytes > self->data.size - offset)
        fail_damaged(self, "a tensor of shape %s cannot lie at %zu", shape_string(rank, shape),
                     offset);
    Tensor *tensor = tensor_over(OWNER_FILE, self->data.bytes + offset, dtype, rank, shape);
    require_truths(self, tensor->dtype, tensor->data, tensor->count);
    return value_tensor(tensor_as_constant(tensor));
}

static Value take_compound(Reader *self, ValueKind kind) {
    const Constructor *constructor = kind == VALUE_DATA ? take_constructor(self) : NULL;
    size_t count = take_count(self);
    Value *parts = NEW_ARRAY(Value, count);
    for (size_t i = 0; i < count; i++)
        parts[i] = *(const Value *)take_record(self, TABLE_VALUES);
    if (!constructor)
        return kind == VALUE_LIST ? value_list(list_from_array(parts, (int64_t)count))
                                  : value_tuple(tuple_new(count, parts));
    if (constructor->owner->is_list || count != constructor->fields.count)
        fail_damaged(self, "a value does not fit its constructor");
    return value_data(data_new(&constructor->tag, parts));
}

static const void *read_value(Reader *self) {
    ValueKind kind = take_word(self, &VALUE_WORDS);
    Value value = kind == VALUE_SCALAR   ? take_scalar(self)
                  : kind == VALUE_TENSOR ? take_tensor(self)
                                         : take_compound(self, kind);
    return duplicate(&value, sizeof value);
}

static void read_table(Reader *self, TableName table, const void *(*read_record)(Reader *self)) {
    for (size_t left = take_count(self); left; left--)
        PUSH(self->tables[table], (void *)read_record(self));
}

void read_tables(Reader *self) {
    read_table(self, TABLE_STRINGS, read_string);
    read_table(self, TABLE_SOURCES, read_source);
    read_table(self, TABLE_FUNCTION_NAMES, read_function_name);
    read_table(self, TABLE_CONTEXTS, read_context);
    read_table(self, TABLE_TYPE_PARAMETERS, read_type_parameter);
    read_table(self, TABLE_DATA_TYPES, read_data_type);
    read_table(self, TABLE_TYPES, read_type);
    read_table(self, TABLE_CONSTRUCTORS, read_constructor);
    scope_adopt(self->file->scope, self->data_types);
    EACH(i, self->data_types)
        verify_data_type(self->data_types.items[i]);
    read_table(self, TABLE_GUARDS, read_guard);
    read_table(self, TABLE_VALUES, read_value);
}

// Changes one field of a decoded model, by protobuf-c's descriptors, and encodes it again.
#include "frontend/converter.h"
#include "frontend/file/decode.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/converters.h"
#include "tests/support/random.h"

#include <math.h>

typedef const ProtobufCFieldDescriptor Field;

// One field of one message, seen as an array even if it is optional.
typedef struct Slot {
    char *message;
    Field *field;
} Slot;

typedef VECTOR(Slot) Slots;

static bool is_repeated(Slot slot) { return slot.field->label == PROTOBUF_C_LABEL_REPEATED; }
static void *quantifier(Slot slot) { return slot.message + slot.field->quantifier_offset; }

static char *items(Slot slot) {
    char *member = slot.message + slot.field->offset;
    return is_repeated(slot) ? *(char **)member : member;
}

static size_t item_count(Slot slot) {
    if (is_repeated(slot))
        return *(size_t *)quantifier(slot);
    if (slot.field->quantifier_offset)
        return *(protobuf_c_boolean *)quantifier(slot);
    return *(void **)items(slot) != slot.field->default_value;
}

static size_t item_bytes(Field *field) {
    if (field->type == PROTOBUF_C_TYPE_BYTES)
        return sizeof(ProtobufCBinaryData);
    return field->type == PROTOBUF_C_TYPE_INT32 || field->type == PROTOBUF_C_TYPE_FLOAT ? 4 : 8;
}

// A message has a slot for each of its fields, and more of them for those that are set.
static void collect(Slots *slots, ProtobufCMessage *message) {
    enum { WEIGHT_OF_SET_FIELD = 8 };
    guard_stack(NOWHERE);
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        Slot slot = {(char *)message, &message->descriptor->fields[i]};
        for (int k = 0; k < (item_count(slot) ? WEIGHT_OF_SET_FIELD : 1); k++)
            PUSH(*slots, slot);
        for (size_t k = 0; slot.field->type == PROTOBUF_C_TYPE_MESSAGE && k < item_count(slot); k++)
            collect(slots, ((ProtobufCMessage **)items(slot))[k]);
    }
}

static void *allocate_block(void *context, size_t bytes) {
    (void)context;
    guard_stack(NOWHERE);
    return allocate(bytes);
}

static void leave_block(void *context, void *block) { (void)context, (void)block; }

static Slots slots_of(const uint8_t *bytes, size_t size) {
    ProtobufCAllocator allocator = {allocate_block, leave_block, NULL};
    Onnx__Model *model = onnx__model__unpack(&allocator, size, bytes);
    Slots slots = {0};
    if (model)
        collect(&slots, &model->base);
    if (!slots.count)
        fail(NOWHERE, "it is no model");
    return slots;
}

// ---- Changing a slot

static void remove_item(Slot slot, size_t index) {
    size_t size = item_bytes(slot.field);
    if (is_repeated(slot))
        memmove(items(slot) + index * size, items(slot) + (index + 1) * size,
                (--*(size_t *)quantifier(slot) - index) * size);
    else if (slot.field->quantifier_offset)
        *(protobuf_c_boolean *)quantifier(slot) = false;
    else
        *(const void **)items(slot) = slot.field->default_value;
}

// Gives the place of the new item, which is the last.
static void *add_item(Slot slot) {
    size_t size = item_bytes(slot.field), count = item_count(slot);
    if (!is_repeated(slot)) {
        if (slot.field->quantifier_offset)
            *(protobuf_c_boolean *)quantifier(slot) = true;
        return items(slot);
    }
    char *grown = allocate_array(count + 1, size);
    if (count)
        memcpy(grown, items(slot), count * size);
    *(char **)(slot.message + slot.field->offset) = grown;
    ++*(size_t *)quantifier(slot);
    return grown + count * size;
}

// An item of another slot with this field, or failing that with this type; or NULL.
static const void *borrow(Slots donor, Field *field, uint64_t *state) {
    bool needs_same_field = random_one_in(state, 2);
    for (size_t tries = 0; tries < donor.count; tries++) {
        Slot slot = donor.items[random_below(state, (int64_t)donor.count)];
        if (item_count(slot) && slot.field->type == field->type &&
            (needs_same_field ? slot.field == field : slot.field->descriptor == field->descriptor))
            return items(slot) + random_below(state, (int64_t)item_count(slot)) * item_bytes(field);
    }
    return NULL;
}

static char *changed_string(Mutation *mutation, Field *field, const char *old) {
    enum { GROWTH = 32 };
    if (string_equal(field->name, "op_type"))
        return (char *)converter_at(random_below(&mutation->state, converter_count()))->name;
    if (!old || random_one_in(&mutation->state, 4))
        return "";
    size_t length = strlen(old);
    char *string = memcpy(allocate(length + GROWTH + 1), old, length + 1);
    string[mutation->mutate_bytes((uint8_t *)string, length, length + GROWTH)] = 0;
    return string;
}

// Raw data keeps its length, and is mostly of int64 where it matters to the importer.
static void change_bytes(Mutation *mutation, ProtobufCBinaryData *bytes) {
    int64_t number = telling_number(&mutation->state);
    size_t count = bytes->len / sizeof number;
    if (count && !random_one_in(&mutation->state, 4))
        memcpy(bytes->data + random_below(&mutation->state, (int64_t)count) * sizeof number,
               &number, sizeof number);
    else if (bytes->len)
        mutation->mutate_bytes(bytes->data, bytes->len, bytes->len);
}

static void change_item(Mutation *mutation, Field *field, void *item) {
    static const double reals[] = {0, -0.0, 0.5, -0.5, 1e-40, 1e30, INFINITY, -INFINITY, NAN};
    uint64_t *state = &mutation->state;
    int64_t number = random_one_in(state, 6) ? random_below(state, 28) : telling_number(state);
    double real = random_one_in(state, 2) ? (double)number : RANDOM_ITEM(state, reals);
    if (field->type == PROTOBUF_C_TYPE_MESSAGE)
        protobuf_c_message_init(
            field->descriptor,
            *(void **)item =
                allocate(((const ProtobufCMessageDescriptor *)field->descriptor)->sizeof_message));
    else if (field->type == PROTOBUF_C_TYPE_STRING)
        *(char **)item = changed_string(mutation, field, *(char **)item);
    else if (field->type == PROTOBUF_C_TYPE_BYTES)
        change_bytes(mutation, item);
    else if (field->type == PROTOBUF_C_TYPE_FLOAT)
        *(float *)item = (float)real;
    else if (field->type == PROTOBUF_C_TYPE_DOUBLE)
        *(double *)item = real;
    else
        memcpy(item, &number, item_bytes(field));
}

// Most changes to the skeleton, or to a name, end at the first check of the model.
static Slot choose_slot(Slots slots, uint64_t *state) {
    for (;;) {
        Slot slot = slots.items[random_below(state, (int64_t)slots.count)];
        const char *name = slot.field->name;
        bool is_skeleton = slot.field->type == PROTOBUF_C_TYPE_MESSAGE ||
                           slot.field->type == PROTOBUF_C_TYPE_STRING;
        if (!is_skeleton || string_equal(name, "op_type") || string_equal(name, "attribute") ||
            string_equal(name, "dim") || string_equal(name, "shape") || random_one_in(state, 6))
            return slot;
    }
}

bool mutate_onnx(Mutation *mutation) {
    uint64_t *state = &mutation->state;
    Slots slots = slots_of(mutation->bytes, mutation->size);
    if (!slots.count)
        return false;
    Slot slot = choose_slot(slots, state);
    size_t count = item_count(slot), size = item_bytes(slot.field);
    size_t index = count ? random_below(state, (int64_t)count) : 0;
    if (count && random_one_in(state, 8)) {
        remove_item(slot, index);
    } else {
        // Borrowing from a second copy makes no cycles.
        bool is_message = slot.field->type == PROTOBUF_C_TYPE_MESSAGE;
        const void *borrowed = NULL;
        if (mutation->other)
            borrowed = borrow(slots_of(mutation->other, mutation->other_size), slot.field, state);
        else if (is_message || random_one_in(state, 4))
            borrowed = borrow(slots_of(mutation->bytes, mutation->size), slot.field, state);
        void *item = !count || random_one_in(state, is_message ? 2 : 6)
                         ? add_item(slot)
                         : items(slot) + index * size;
        if (borrowed)
            memcpy(item, borrowed, size);
        else
            change_item(mutation, slot.field, item);
    }
    const ProtobufCMessage *model = (ProtobufCMessage *)slots.items[0].message;
    if (protobuf_c_message_get_packed_size(model) > mutation->capacity)
        return false;
    mutation->size = protobuf_c_message_pack(model, mutation->bytes);
    return true;
}

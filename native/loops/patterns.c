// Matching staged values against patterns. What is known of a value decides here, and the rest in
// the kernel: whether a list is empty, and which constructor has made a variant.
#include "native/loops/staged.h"

static Wire label_at(Translator *self, Wire *label) {
    if (!*label)
        *label = build_label(self->builder);
    return *label;
}

static bool match_fields(Translator *self, const Pattern *pattern, const Staged *const *fields,
                         Wire *otherwise) {
    EACH(i, pattern->fields)
        if (!match_pattern(self, pattern->fields.items[i], fields[i], otherwise))
            return false;
    return true;
}

static bool match_list(Translator *self, const Pattern *pattern, const Staged *list,
                       Wire *otherwise) {
    bool wants_item = pattern->fields.count;
    if (list->kind == STAGED_ITEMS) {
        if (wants_item != (list->fields.count > 0))
            return false;
    } else if (wants_item) {
        test_for_item(self, list, label_at(self, otherwise));
    } else {
        Wire if_empty = build_label(self->builder);
        test_for_item(self, list, if_empty);
        build_jump(self->builder, label_at(self, otherwise));
        build_place(self->builder, if_empty);
    }
    return !wants_item || match_fields(self, pattern, take_item(self, list).items, otherwise);
}

bool match_pattern(Translator *self, const Pattern *pattern, const Staged *value, Wire *otherwise) {
    if (pattern->kind == PATTERN_VARIABLE)
        map_set_address(&self->staged, pattern->variable, value);
    if (pattern->kind == PATTERN_VARIABLE || pattern->kind == PATTERN_WILDCARD)
        return true;
    if (value->kind == STAGED_BOXED) {
        Stageds parts = open_box(self, value, pattern);
        build_jump_unless(self->builder, parts.items[0]->wire, label_at(self, otherwise));
        return match_fields(self, pattern, parts.items + 1, otherwise);
    }
    const DataTag *tag = pattern->kind == PATTERN_CONSTRUCTOR ? &pattern->constructor->tag : NULL;
    if (tag && pattern->constructor->owner->is_list)
        return match_list(self, pattern, value, otherwise);
    if (tag && value->kind == STAGED_VARIANT) {
        Wire index = value->fields.items[0]->wire;
        value = alternative_of(value, tag);
        if (!value)
            return false;
        Wire wanted = build_like(self->builder, index, (int64_t)tag->index);
        build_jump_unless(self->builder,
                          build_primitive(self->builder, SCALAR_EQUAL, index, wanted),
                          label_at(self, otherwise));
    }
    if (value->kind != STAGED_COMPOUND)
        give_up(self, "this value holds more than tensors");
    return value->tag == tag && match_fields(self, pattern, value->fields.items, otherwise);
}

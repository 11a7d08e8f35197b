#include "lang/pattern.h"

#include "base/error.h"
#include "runtime/list.h"

size_t constructor_index_of(Value subject) {
    return subject.kind == VALUE_LIST ? subject.list == NULL : subject.data->tag->index;
}

Value field_of(Value subject, size_t field) {
    if (subject.kind != VALUE_LIST)
        return value_fields(subject)[field];
    return field == 0 ? list_head(subject.list) : value_list(list_tail(subject.list));
}

enum { OUTLINE_DEPTH = 3, OUTLINE_FIELDS = 8 };

// The outer constructors of a value, which are all that a pattern can look at.
static void outline(Text *out, Value value, int depth) {
    size_t count = 0;
    if (depth < OUTLINE_DEPTH && value.kind == VALUE_LIST) {
        text_add(out, value.list ? "Cons" : "Nil");
        count = value.list ? 2 : 0;
    } else if (depth < OUTLINE_DEPTH && value.kind == VALUE_DATA) {
        text_add(out, value.data->tag->name);
        count = value.data->tag->field_count;
    } else if (depth < OUTLINE_DEPTH && value.kind == VALUE_TUPLE && value.tuple->count) {
        count = value.tuple->count;
    } else {
        text_add(out, "_");
    }
    for (size_t i = 0; i < count && i < OUTLINE_FIELDS; i++) {
        text_add(out, i ? ", " : "(");
        outline(out, field_of(value, i), depth + 1);
    }
    if (count)
        text_add(out, count > OUTLINE_FIELDS ? ", ...)" : ")");
}

void fail_no_match(Value subject) {
    Text text = {0};
    outline(&text, subject, 0);
    bool is_empty_slot = string_after(text_string(&text), "tensor_nil_");
    fail(NOWHERE, "no pattern matches %s%s", text_string(&text),
         is_empty_slot ? ", a slot of a tensor array that was never written" : "");
}

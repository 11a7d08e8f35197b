#include "typecheck/guard.h"

#include "base/error.h"
#include "runtime/limits.h"
#include "runtime/list.h"
#include "typecheck/solver.h"

#include <stdatomic.h>

struct Guard {
    const Type *from, *to;
    Location blame;
    const char *subject;
    const Guard *parent; // the guard of the enclosing type
    bool wraps;          // it holds a function's guard, so the value may have to be rebuilt
    bool binds; // it compares named dimensions, so its success cannot be cached in the value
    // For the parts of a tuple, function or list; an entry is NULL where nothing needs checking.
    const Guard **parts;
    // For other data: by constructor, then by field. Made on first need, as the type may recur.
    _Atomic(const Guard **) *fields;
};

struct GuardSet {
    const Guard *guard;
    const GuardSet *rest;
};

static bool axis_needs_check(const Type *from, const Type *to, int axis) {
    Dim wanted = to->tensor.dims[axis];
    if (wanted.size < 0 && !wanted.name)
        return false;
    if (from->tensor.rank != to->tensor.rank)
        return true;
    return from->tensor.dims[axis].size != wanted.size ||
           !same_dimension(from->tensor.dims[axis].name, wanted.name);
}

enum {
    NEEDS_CHECK = 1,
    NEEDS_WRAP = 2,
    NEEDS_NAMES = 4,
    NEEDS_INSTANCE = 8, // the two differ in more than shapes, as where one has a type parameter
};

static unsigned needs(const Type *from, const Type *to) {
    if (from == to)
        return 0;
    if (from->kind != to->kind || from->parts.count != to->parts.count ||
        (to->kind == TYPE_DATA && from->data.declaration != to->data.declaration))
        return NEEDS_INSTANCE;
    guard_stack(to->location);
    unsigned found = 0;
    if (to->kind == TYPE_TENSOR && to->tensor.rank != RANK_UNKNOWN) {
        if (from->tensor.rank != to->tensor.rank)
            found = NEEDS_CHECK;
        for (int axis = 0; axis < to->tensor.rank; axis++)
            if (axis_needs_check(from, to, axis))
                found |= NEEDS_CHECK | (to->tensor.dims[axis].name ? NEEDS_NAMES : 0);
    }
    EACH(i, to->parts) {
        unsigned variance = type_part_variance(to, i), part = 0;
        if (variance == VARIANCE_OUT)
            part = needs(from->parts.items[i], to->parts.items[i]);
        if (variance == VARIANCE_IN)
            part = needs(to->parts.items[i], from->parts.items[i]);
        bool is_in_function = to->kind == TYPE_FUNCTION ||
                              (to->kind == TYPE_DATA && to->data.declaration->holds_functions);
        found |= (part & NEEDS_CHECK) && is_in_function ? part | NEEDS_WRAP : part;
    }
    return found;
}

static bool same_types(const Guard *guard, const Type *from, const Type *to) {
    return type_equal(guard->from, from) && type_equal(guard->to, to);
}

static const Guard *make_guard(const Type *from, const Type *to, Location blame,
                               const char *subject, const Guard *parent) {
    unsigned found = needs(from, to);
    if (!(found & NEEDS_CHECK))
        return NULL;
    for (const Guard *outer = parent; outer; outer = outer->parent)
        if (to->kind == TYPE_DATA && same_types(outer, from, to))
            return outer;
    Guard *guard =
        NEW_WITH(Guard, .from = from, .to = to, .blame = blame, .subject = subject,
                 .parent = parent, .wraps = found & NEEDS_WRAP, .binds = found & NEEDS_NAMES);
    if (to->kind == TYPE_DATA && !to->data.declaration->is_list) {
        guard->fields =
            allocate_array(to->data.declaration->constructors.count, sizeof *guard->fields);
        return guard;
    }
    guard->parts = NEW_ARRAY(const Guard *, to->parts.count);
    EACH(i, to->parts) {
        const Type *source = from->parts.items[i], *target = to->parts.items[i];
        if (to->kind != TYPE_FUNCTION)
            guard->parts[i] = make_guard(source, target, blame, subject, guard);
        else if (i < function_type_arity(to))
            guard->parts[i] =
                make_guard(target, source, blame,
                           string_format("argument %zu given to %s", i + 1, subject), NULL);
        else
            guard->parts[i] =
                make_guard(source, target, blame, string_format("the result of %s", subject), NULL);
    }
    return guard;
}

const Guard *guard_new(const Type *from, const Type *to, Location blame, const char *subject) {
    return make_guard(from, to, blame, subject, NULL);
}

GuardTerms guard_terms(const Guard *guard) {
    return (GuardTerms){guard->from, guard->to, guard->blame, guard->subject};
}

// A type that recurs with ever larger arguments has a larger one at each level of its value.
static const Type *bounded(const Type *type, int *parts_left, Location blame) {
    guard_stack(blame);
    if (--*parts_left < 0)
        fail(blame, "the type inside this value is past the limit of %d parts", TYPE_SIZE_LIMIT);
    EACH(i, type->parts)
        bounded(type->parts.items[i], parts_left, blame);
    return type;
}

static const Guard **field_guards(const Guard *guard, const DataTag *tag) {
    const Guard **guards = guard->fields[tag->index];
    if (guards)
        return guards;
    const Constructor *constructor = guard->to->data.declaration->constructors.items[tag->index];
    guards = NEW_ARRAY(const Guard *, tag->field_count);
    EACH(i, constructor->fields) {
        const Type *to = bounded(type_of_field(guard->to, constructor, i), &(int){TYPE_SIZE_LIMIT},
                                 guard->blame);
        guards[i] = make_guard(type_of_field(guard->from, constructor, i), to, guard->blame,
                               guard->subject, guard);
    }
    return (const Guard **)memo_fill(&guard->fields[tag->index], guards);
}

// One application of a guard.
typedef struct Walk {
    NamedSizes sizes;
} Walk;

_Noreturn static void fail_shape(const Guard *guard, const Tensor *tensor, const Walk *walk) {
    Text wanted = {0};
    for (int axis = 0; axis < guard->to->tensor.rank; axis++) {
        Dim dim = guard->to->tensor.dims[axis];
        text_add(&wanted, axis ? ", " : "");
        if (dim.size >= 0)
            text_format(&wanted, "%lld", (long long)dim.size);
        else
            text_add(&wanted, dim.name ? dim.name->name : "?");
        Size size = dim.name ? named_size(&walk->sizes, dim.name) : SIZE_OPAQUE;
        if (size != SIZE_OPAQUE)
            text_format(&wanted, " = %lld", (long long)size);
    }
    fail(guard->blame, "%s %s shape %s, but (%s) is expected", guard->subject,
         guard->parent ? "holds a tensor of" : "has", shape_string(tensor->rank, tensor->shape),
         text_string(&wanted));
}

static void check_tensor(const Guard *guard, Value value, Walk *walk) {
    Tensor storage;
    const Tensor *tensor = value_peek_tensor(&value, &storage);
    if (tensor->rank != guard->to->tensor.rank ||
        misfit_axis(&walk->sizes, guard->to, tensor->shape) >= 0)
        fail_shape(guard, tensor, walk);
}

static Value apply(const Guard *guard, Value value, Walk *walk);

// A mark is a type that all of a list or data value is known to have.
static bool is_settled(const void *old_mark, const void *mark) { return !needs(old_mark, mark); }

typedef struct ItemCheck {
    const Guard *guard;
    Walk *walk;
} ItemCheck;

static void check_item(Value item, void *context) {
    const ItemCheck *check = context;
    apply(check->guard, item, check->walk);
}

static Value apply_to_list(const Guard *guard, Value value, Walk *walk) {
    if (!guard->wraps && !guard->binds) {
        ItemCheck check = {guard->parts[0], walk};
        list_visit_unmarked(value.list, &(ListVisitor){guard->to, is_settled, check_item, &check});
        return value;
    }
    int64_t length = list_length(value.list);
    Value *items = list_to_array(value.list);
    for (int64_t i = 0; i < length; i++)
        items[i] = apply(guard->parts[0], items[i], walk);
    return guard->wraps ? value_list(list_from_array(items, length)) : value;
}

typedef struct DataCheck {
    const Guard *guard;
    const Data *data;
    size_t next_field;
} DataCheck;

// Data may be a million deep, so this keeps a stack of its own.
static void check_data(const Guard *outermost, const Data *root, Walk *walk) {
    VECTOR(DataCheck) stack = {0};
    PUSH(stack, (DataCheck){outermost, root, 0});
    while (stack.count) {
        if (outermost->binds) // without marks, a shared part is walked each time that it occurs
            stop_poll_running();
        DataCheck top = LAST(stack);
        const void *mark = top.guard->binds ? NULL : top.data->passed;
        if (top.next_field == 0 && mark && is_settled(mark, top.guard->to)) {
            stack.count--;
        } else if (top.next_field == top.data->tag->field_count) {
            if (!top.guard->binds)
                memo_store(&top.data->passed, top.guard->to);
            stack.count--;
        } else {
            const Guard *guard = field_guards(top.guard, top.data->tag)[top.next_field];
            Value field = top.data->fields[LAST(stack).next_field++];
            if (guard && field.kind == VALUE_DATA)
                PUSH(stack, (DataCheck){guard, field.data, 0});
            else
                apply(guard, field, walk);
        }
    }
}

// Leaves the checked values in `results`, unless that is NULL.
static void apply_to_fields(const Guard **guards, const Value *fields, size_t count, Value *results,
                            Walk *walk) {
    for (size_t i = 0; i < count; i++) {
        Value checked = apply(guards[i], fields[i], walk);
        if (results)
            results[i] = checked;
    }
}

static Value apply_to_tuple(const Guard *guard, Value value, Walk *walk) {
    Tuple *copy = guard->wraps ? tuple_new(value.tuple->count, NULL) : NULL;
    apply_to_fields(guard->parts, value.tuple->fields, value.tuple->count,
                    copy ? copy->fields : NULL, walk);
    return copy ? value_tuple(copy) : value;
}

static Value apply_to_data(const Guard *guard, Value value, Walk *walk) {
    if (!guard->wraps) {
        check_data(guard, value.data, walk);
        return value;
    }
    const DataTag *tag = value.data->tag;
    Data *copy = data_new(tag, NULL);
    apply_to_fields(field_guards(guard, tag), value.data->fields, tag->field_count, copy->fields,
                    walk);
    return value_data(copy);
}

static Value apply_to_closure(const Guard *guard, Value value) {
    const GuardSet *guards = guard_set_add(value.closure->guards, guard);
    if (guards == value.closure->guards)
        return value;
    Closure *copy = closure_new(value.closure->code, value.closure->count, value.closure->captured);
    copy->guards = guards;
    return value_closure(copy);
}

static Value apply(const Guard *guard, Value value, Walk *walk) {
    if (!guard)
        return value;
    if (guard->to->kind == TYPE_FUNCTION && value.kind != VALUE_CLOSURE)
        return value; // data that stands for one, whose calls are checked: passes/grad/closures.c
    if (!value_is_tensor(value))
        guard_stack(guard->blame);
    switch (value.kind) {
    case VALUE_SCALAR:
    case VALUE_TENSOR: check_tensor(guard, value, walk); return value;
    case VALUE_TUPLE: return apply_to_tuple(guard, value, walk);
    case VALUE_DATA: return apply_to_data(guard, value, walk);
    case VALUE_LIST: return apply_to_list(guard, value, walk);
    case VALUE_CLOSURE: return apply_to_closure(guard, value);
    case VALUE_REF: break; // references are invariant
    }
    UNREACHABLE();
}

Value guard_apply(const Guard *guard, Value value) { return apply(guard, value, &(Walk){0}); }

const GuardSet *guard_set_add(const GuardSet *set, const Guard *guard) {
    for (const GuardSet *member = set; member; member = member->rest)
        if (member->guard == guard)
            return set;
    return guard ? NEW_WITH(GuardSet, guard, set) : set;
}

Value guard_set_apply(const GuardSet *set, Value value) {
    for (; set; set = set->rest)
        value = guard_apply(set->guard, value);
    return value;
}

const GuardSet *guard_call(const GuardSet *guards, Value *arguments, const GuardSet *on_result) {
    for (; guards; guards = guards->rest) {
        const Guard *guard = guards->guard;
        size_t arity = function_type_arity(guard->to);
        for (size_t i = 0; i < arity; i++)
            arguments[i] = guard_apply(guard->parts[i], arguments[i]);
        on_result = guard_set_add(on_result, guard->parts[arity]);
    }
    return on_result;
}

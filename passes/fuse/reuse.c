// Marks the results of a fused call that are dead before the call can be made again. Its site then
// writes them to the same memory every time, which is still in the cache.
//
//     %0 = fn (%a, Primitive=1) { ... }(%x);         %0 = fn (%a, Primitive=1, reused=[0]) ...
//     %1 = take(%0.0, %t, axis=0);              =>   %1 = take(%0.0, %t, axis=0);
//     continue(sum(%1), %0.1)                        continue(sum(%1), %0.1)
//
// A result *escapes* if it, or a view of it, is used by anything but an operator, also through a
// tuple. It also does if a function is called between its definition and a use, as that call may
// re-enter this site.
//
// Results of one block also share a buffer if their live ranges do not overlap.
#include "base/map.h"
#include "ops/operator.h"
#include "passes/transforms.h"

// Times are indices among a block's bindings.
typedef struct Lifetimes {
    const size_t *now;                     // of the block that has the call
    size_t last_uses[REUSED_RESULT_LIMIT]; // for each result
} Lifetimes;

// The results of a fused call that a value may share memory with.
typedef struct Alias {
    Function *maker;
    uint64_t results;
    bool is_their_tuple;
    size_t calls_before; // how many calls came before the fused one
    Lifetimes *lifetimes;
} Alias;

typedef VECTOR(const Alias *) Aliases;

typedef struct Tracker {
    Map aliases; // by Variable
    Map tuples;  // from a Variable to the Aliases of its fields, until those escape
    size_t calls;
    const size_t *now; // of the innermost block
} Tracker;

static void escape(const Alias *alias) {
    if (alias)
        alias->maker->reused_results &= ~alias->results;
}

static void find_call(Expr **expr, void *is_found) {
    if ((*expr)->kind == EXPR_CALL && !is_fused_call(*expr))
        *(bool *)is_found = true;
    if (!*(bool *)is_found)
        expr_each_child(*expr, find_call, is_found);
}

static const Alias *track(Tracker *self, Expr *expr);

static void track_escaping(Expr **expr, void *self) { escape(track(self, *expr)); }

// Where the VM runs the group's operators itself, a result may be a view of an argument.
static const Alias *track_fused_call(Tracker *self, const Expr *call) {
    Function *function = &call->operands.items[0]->function;
    EACH(i, function->parameters)
        map_set_address(&self->aliases, function->parameters.items[i],
                        track(self, call->operands.items[i + 1]));
    escape(track(self, function->body));
    size_t count = function->result->parts.count;
    if (!function->backend)
        function->reused_results = count < REUSED_RESULT_LIMIT ? ((uint64_t)1 << count) - 1 : 0;
    function->result_buffers = NEW_ARRAY(const void *, count);
    for (size_t i = 0; i < count; i++)
        function->result_buffers[i] = &function->result_buffers[i]; // unique until it is shared
    return NEW_WITH(Alias, function, function->reused_results, true, self->calls,
                    NEW_WITH(Lifetimes, .now = self->now));
}

static const Alias *track_field(Tracker *self, const Expr *expr) {
    const Alias *tuple = track(self, expr->operands.items[0]);
    if (!tuple || !tuple->is_their_tuple || !tuple->results)
        return tuple;
    return NEW_WITH(Alias, tuple->maker, (uint64_t)1 << expr->field, false, tuple->calls_before,
                    tuple->lifetimes);
}

static void note_use(const Tracker *self, const Alias *alias) {
    if (alias->calls_before != self->calls)
        escape(alias);
    for (uint64_t rest = alias->results; rest; rest &= rest - 1)
        alias->lifetimes->last_uses[__builtin_ctzll(rest)] = *alias->lifetimes->now;
}

static void track_tuple(Tracker *self, Binding binding) {
    Aliases fields = {0};
    EACH(i, binding.value->operands) {
        const Alias *field = track(self, binding.value->operands.items[i]);
        if (field)
            PUSH(fields, field);
    }
    if (fields.count)
        map_set_address(&self->tuples, binding.variable, duplicate(&fields, sizeof fields));
}

static Aliases *tracked_fields(const Tracker *self, const Expr *expr) {
    return expr->kind == EXPR_VARIABLE ? map_get_address(&self->tuples, expr->variable) : NULL;
}

static const Alias *track_operator(Tracker *self, const Expr *step) {
    const Aliases *fields = step->op.row->style == OPERANDS_TUPLE
                                ? tracked_fields(self, step->operands.items[0])
                                : NULL;
    if (fields) {
        EACH(i, *fields)
            note_use(self, fields->items[i]);
        return NULL;
    }
    const Alias *first = NULL;
    EACH(i, step->operands) {
        const Alias *operand = track(self, step->operands.items[i]);
        if (step->op.row->style != OPERANDS_TENSORS)
            escape(operand);
        else if (i == 0 && step->op.row->share)
            first = operand;
    }
    return first;
}

static const Alias *track_other(Tracker *self, Expr *expr) {
    // A closure may run at any time, and a call in a loop comes before the next iteration's uses.
    bool comes_after_call = expr->kind == EXPR_FUNCTION;
    if (expr->kind == EXPR_LOOP)
        find_call(&expr, &comes_after_call);
    self->calls += comes_after_call;
    expr_each_child(expr, track_escaping, self);
    self->calls += expr->kind == EXPR_CALL;
    return NULL;
}

typedef struct ResultBuffer {
    DType dtype;
    size_t last_use;
} ResultBuffer;

typedef VECTOR(ResultBuffer *) ResultBuffers;

// Only the latest are searched, which keeps a long block linear.
static ResultBuffer *free_buffer(ResultBuffers *buffers, DType dtype, size_t now) {
    enum { SEARCHED = 32 };
    for (size_t i = buffers->count > SEARCHED ? buffers->count - SEARCHED : 0; i < buffers->count;
         i++)
        if (buffers->items[i]->dtype == dtype && buffers->items[i]->last_use < now)
            return buffers->items[i];
    PUSH(*buffers, NEW_WITH(ResultBuffer, .dtype = dtype));
    return LAST(*buffers);
}

static void assign_buffers(const Tracker *self, Bindings bindings) {
    ResultBuffers buffers = {0};
    EACH(now, bindings) {
        if (!is_fused_call(bindings.items[now].value))
            continue;
        const Alias *made = map_get_address(&self->aliases, bindings.items[now].variable);
        for (uint64_t rest = made ? made->maker->reused_results : 0; rest; rest &= rest - 1) {
            int i = __builtin_ctzll(rest);
            ResultBuffer *buffer =
                free_buffer(&buffers, made->maker->result->parts.items[i]->tensor.dtype, now);
            size_t last_use = made->lifetimes->last_uses[i];
            buffer->last_use = last_use > now ? last_use : now;
            made->maker->result_buffers[i] = buffer;
        }
    }
}

static const Alias *track_block(Tracker *self, Expr *block) {
    const size_t *outer = self->now;
    size_t *now = NEW(size_t);
    self->now = now;
    for (; *now < block->block.bindings.count; ++*now) {
        Binding binding = block->block.bindings.items[*now];
        if (binding.value->kind == EXPR_TUPLE) {
            track_tuple(self, binding);
            continue;
        }
        const Alias *bound = track(self, binding.value);
        if (bound)
            map_set_address(&self->aliases, binding.variable, bound);
    }
    const Alias *result = track(self, block->block.result);
    if (result && result->lifetimes->now == now)
        escape(result);
    assign_buffers(self, block->block.bindings);
    self->now = outer;
    return result;
}

static const Alias *track(Tracker *self, Expr *expr) {
    const Alias *alias = NULL;
    if (expr->kind == EXPR_VARIABLE) {
        alias = map_get_address(&self->aliases, expr->variable);
        if (alias)
            note_use(self, alias);
        for (Aliases *fields = tracked_fields(self, expr); fields && fields->count;)
            escape(POP(*fields));
    } else if (expr->kind == EXPR_BLOCK) {
        alias = track_block(self, expr);
    } else {
        alias = is_fused_call(expr)           ? track_fused_call(self, expr)
                : expr->kind == EXPR_FIELD    ? track_field(self, expr)
                : expr->kind == EXPR_OPERATOR ? track_operator(self, expr)
                                              : track_other(self, expr);
    }
    return alias && type_is_scalar(expr->type) ? NULL : alias;
}

bool mark_reused_results(Module *module) {
    EACH(i, module->definitions)
        track(&(Tracker){.now = NEW(size_t)}, module->definitions.items[i]->function);
    return true;
}

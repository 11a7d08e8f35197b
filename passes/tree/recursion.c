#include "passes/tree/recursion.h"

#include "passes/tree/copy.h"
#include "passes/tree/normalise.h"

typedef struct Search {
    const Function *function;
    const void *self;
    Recursion found;
    size_t mentions;
} Search;

static bool keeps_generics(const Function *function, const Expr *call) {
    Copier copier = {0};
    copier_instantiate(&copier, function, call);
    EACH(i, function->generics) {
        const Type *type = map_get_address(&copier.generics, function->generics.items[i]);
        if (type &&
            (type->kind != TYPE_PARAMETER || type->parameter != function->generics.items[i]))
            return false;
    }
    return true;
}

static void search(Expr **slot, void *context) {
    Search *self = context;
    Expr *expr = *slot;
    self->mentions += referent(expr) == self->self;
    if (expr->kind == EXPR_CALL && referent(expr->operands.items[0]) == self->self) {
        PUSH(self->found.calls, expr);
        self->found.is_regular &= keeps_generics(self->function, expr);
    }
    expr_each_child(expr, search, self);
}

Recursion recursion_of(const Function *function, const void *self) {
    Search state = {.function = function, .self = self, .found.is_regular = true};
    search((Expr **)&function->body, &state);
    state.found.is_regular &= state.mentions == state.found.calls.count;
    return state.found;
}

bool passes_on(const Function *function, Exprs calls, size_t parameter) {
    EACH(i, calls)
        if (referent(calls.items[i]->operands.items[1 + parameter]) !=
            function->parameters.items[parameter])
            return false;
    return true;
}

typedef struct Conversion {
    bool (*convert)(Function *function, const void *self);
    bool has_changed;
} Conversion;

static void convert_closures(Expr **slot, void *context) {
    Conversion *self = context;
    expr_each_child(*slot, convert_closures, self);
    Bindings bindings = body_bindings(*slot);
    EACH(i, bindings) {
        Binding binding = bindings.items[i];
        if (binding.value->kind == EXPR_FUNCTION)
            self->has_changed |= self->convert(&binding.value->function, binding.variable);
    }
}

bool convert_named_functions(Module *module,
                             bool (*convert)(Function *function, const void *self)) {
    Conversion conversion = {convert, false};
    EACH(i, module->definitions) {
        Definition *definition = module->definitions.items[i];
        convert_closures(&definition->function, &conversion);
        conversion.has_changed |= convert(&definition->function->function, definition);
    }
    return conversion.has_changed;
}

// The random programs leave nothing out. What is wanted comes from Baton's own tables, and what is
// found from the programs' trees and runs, so a new construct, operator, prelude function or pass
// fails here until the generator reaches it. What serves `grad` and `vmap` is wanted of the random
// programs that gradient_test.c and vmap_test.c run.
#include "base/map.h"
#include "interp/interp.h"
#include "lang/print/printer.h"
#include "ops/family.h"
#include "passes/grad/marks.h"
#include "passes/passes.h"
#include "prelude/prelude.h"
#include "tests/support/derivatives.h"
#include "tests/support/operators.h"
#include "tests/support/random.h"
#include "tests/support/random_call.h"
#include "tests/support/random_program.h"
#include "tests/support/testing.h"

// Of tests/support/programs.h, whose `Outcome` clashes with that of ops/family.h.
Definition *checked_main(const char *text);

enum { SEED_LIMIT = 6000 };

typedef struct NamedFamily {
    const char *name;
    const Family *family;
} NamedFamily;

#define NAMED_FAMILY(name) {"the family " #name, &name##_family},
static const NamedFamily FILES[] = {FAMILIES(NAMED_FAMILY) INTERNAL_FAMILIES(NAMED_FAMILY)};

typedef struct Census {
    Observer observer;
    Names wanted;
    Map found;
    bool is_fused; // where the walk is
} Census;

static void want(Census *self, const char *thing) {
    EACH(i, self->wanted)
        if (string_equal(self->wanted.items[i], thing))
            return;
    PUSH(self->wanted, thing);
}

static void find(Census *self, const char *thing) { map_set(&self->found, thing, self); }

// ---- The names of things

// NULL past the last kind.
static const char *expression_name(ExprKind kind) {
    switch (kind) {
    case EXPR_CONSTANT: return "a constant";
    case EXPR_VARIABLE:
    case EXPR_NAME: return "a variable"; // no checked tree has a bare name
    case EXPR_GLOBAL: return "a global";
    case EXPR_CALL: return "a call";
    case EXPR_OPERATOR: return "an operator";
    case EXPR_CONSTRUCT: return "a constructor";
    case EXPR_TUPLE: return "a tuple";
    case EXPR_FIELD: return "a field";
    case EXPR_FUNCTION: return "a function";
    case EXPR_BLOCK: return "a block";
    case EXPR_IF: return "an if";
    case EXPR_MATCH: return "a match";
    case EXPR_REF_NEW: return "a ref";
    case EXPR_REF_READ: return "a ref_read";
    case EXPR_REF_WRITE: return "a ref_write";
    case EXPR_CHECK: return "a check";
    case EXPR_LOOP: return "a loop";
    case EXPR_CONTINUE: return "a continue";
    }
    return NULL;
}

static const char *pattern_name(PatternKind kind) {
    switch (kind) {
    case PATTERN_WILDCARD: return "the pattern _";
    case PATTERN_VARIABLE: return "a variable pattern";
    case PATTERN_CONSTRUCTOR: return "a constructor pattern";
    case PATTERN_TUPLE: return "a tuple pattern";
    }
    return NULL;
}

static const char *type_name(TypeKind kind) {
    switch (kind) {
    case TYPE_TENSOR:
    case TYPE_HOLE: return "a tensor type"; // nor has it a hole
    case TYPE_TUPLE: return "a tuple type";
    case TYPE_FUNCTION: return "a function type";
    case TYPE_DATA: return "a data type";
    case TYPE_REF: return "a reference type";
    case TYPE_PARAMETER: return "a type parameter";
    }
    return NULL;
}

static const char PARTIAL[] = "a match?", OPEN_SIZE[] = "a ?", OPEN_RANK[] = "an unknown rank",
                  NAMED_SIZE[] = "a named dimension";

// Words of the messages of faults.
static const char *const FAULTS[] = {"division by zero", "out of range",     "is expected",
                                     "no pattern",       "do not broadcast", "at random"};

static const char *fault_name(const char *words) { return string_format("the fault '%s'", words); }
static const char *fused_name(const Operator *row) { return string_format("%s, fused", row->name); }
static const char *pass_name(const Pass *pass) {
    return string_format("a change by %s", pass->name);
}

static const char *typed_name(const Operator *row, DType dtype) {
    const NamedFamily *file = FILES;
    row = operator_find(row->name) ? operator_find(row->name)
                                   : row; // not its variant that writes in place
    while ((uintptr_t)row - (uintptr_t)file->family->rows >= file->family->count * sizeof *row)
        file++;
    return string_format("%s on %s", file->name, dtype_name(dtype));
}

// The functions of tensor arrays count once for all element types and shapes.
static const char *global_name(const char *name) {
    const char *variant = prelude_variant_of(name);
    return string_format("@%.*s", (int)(variant ? variant - name : (long)strlen(name)), name);
}

// ---- What is wanted

static void infer(void *call) { call_infer(call); }

// Whether the rule still accepts the call with that element type in place of its data's.
static bool accepts(const RandomCall *call, DType dtype) {
    OperatorCall changed = operator_call(call->row->name, "", call->attributes);
    EACH(i, call->operands) {
        Tensor *header = duplicate(&call->operands.items[i].header, sizeof *header);
        if (header->dtype == call->operands.items[0].header.dtype && !header->data)
            header->dtype = dtype;
        PUSH(changed.operands, header);
    }
    return changed.operands.count && changed.operands.items[0]->dtype == dtype &&
           !protect(infer, &changed);
}

static void want_operator(Census *self, const Operator *row) {
    want(self, row->name);
    if (row->lower)
        want(self, fused_name(row));
    if (row->style != OPERANDS_TENSORS || !operator_find(row->name))
        return;
    RandomCall call = random_call(&(uint64_t){0}, row, &(Tensor){.dtype = DTYPE_FLOAT32}, false);
    for (int dtype = 0; dtype < DTYPE_COUNT; dtype++)
        if (accepts(&call, dtype))
            want(self, typed_name(row, dtype));
}

// The functions of prelude/training.relay.
static const char *const TRAINING[] = {"scan_checkpointed", "sgd", "adam_start", "adam", "fit"};

static bool is_for_training(const char *function) {
    for (size_t i = 0; i < COUNT_OF(TRAINING); i++)
        if (string_equal(TRAINING[i], function))
            return true;
    return false;
}

// No random program calls the layers of prelude/nn.relay. The importers' tests run those.
static bool is_layer(const char *function) { return string_after(function, "nn."); }

static void want_prelude(Census *self, const char *variant) {
    Names names = prelude_names(PRELUDE_FUNCTION, variant);
    EACH(i, names)
        if (!is_layer(names.items[i]) && !is_for_training(names.items[i]))
            want(self, global_name(names.items[i]));
}

static bool is_of_transforms(const Family *family) {
    return family == &transforms_family || family == &gradient_family;
}

static bool serves_transforms(const Pass *pass) {
    return pass->is_needed == module_has_gradients || pass->is_needed == module_has_marks ||
           pass->is_needed == module_has_maps;
}

static void want_everything(Census *self) {
    static const char *const DETAILS[] = {PARTIAL, OPEN_SIZE, OPEN_RANK, NAMED_SIZE};
    for (int kind = 0; expression_name(kind); kind++)
        want(self, expression_name(kind));
    for (int kind = 0; pattern_name(kind); kind++)
        want(self, pattern_name(kind));
    for (int kind = 0; type_name(kind); kind++)
        want(self, type_name(kind));
    for (size_t i = 0; i < COUNT_OF(DETAILS); i++)
        want(self, DETAILS[i]);
    for (size_t i = 0; i < COUNT_OF(FAULTS); i++)
        want(self, fault_name(FAULTS[i]));
    for (size_t i = 0; i < pass_count(); i++)
        if (!serves_transforms(pass_at(i)))
            want(self, pass_name(pass_at(i)));
    for (size_t i = 0; i < COUNT_OF(FILES); i++)
        for (size_t k = 0; k < FILES[i].family->count; k++)
            if (!is_of_transforms(FILES[i].family))
                want_operator(self, &FILES[i].family->rows[k]);
    want_prelude(self, "float32");
    want_prelude(self, "float32_1_4");
}

// All that `want_everything` leaves out, but the layers.
static void want_transforms(Census *self) {
    for (size_t i = 0; i < pass_count(); i++)
        if (serves_transforms(pass_at(i)))
            want(self, pass_name(pass_at(i)));
    for (size_t i = 0; i < COUNT_OF(FILES); i++)
        for (size_t k = 0; is_of_transforms(FILES[i].family) && k < FILES[i].family->count; k++)
            want(self, FILES[i].family->rows[k].name);
    for (size_t i = 0; i < COUNT_OF(TRAINING); i++)
        want(self, global_name(TRAINING[i]));
}

// ---- What is found

static void count_type(Census *self, const Type *type) {
    find(self, type_name(type->kind));
    if (type->kind != TYPE_TENSOR)
        return;
    if (type->tensor.rank == RANK_UNKNOWN)
        find(self, OPEN_RANK);
    for (int axis = 0; axis < type->tensor.rank; axis++)
        if (type->tensor.dims[axis].size < 0)
            find(self, type->tensor.dims[axis].name ? NAMED_SIZE : OPEN_SIZE);
}

static void count_pattern(Census *self, const Pattern *pattern) {
    find(self, pattern_name(pattern->kind));
    EACH(i, pattern->fields)
        count_pattern(self, pattern->fields.items[i]);
}

static void count_expression(Expr **slot, void *context) {
    Census *self = context;
    Expr *expr = *slot;
    find(self, expression_name(expr->kind));
    count_type(self, expr->type);
    if (expr->kind == EXPR_GLOBAL)
        find(self, global_name(expr->global.name));
    if (expr->kind == EXPR_OPERATOR && self->is_fused)
        find(self, fused_name(expr->op.row));
    if (expr->kind == EXPR_MATCH && expr->match.is_partial)
        find(self, PARTIAL);
    for (size_t i = 0; expr->kind == EXPR_MATCH && i < expr->match.arms.count; i++)
        count_pattern(self, expr->match.arms.items[i].pattern);
    bool was_fused = self->is_fused;
    self->is_fused |= expr->kind == EXPR_FUNCTION && expr->function.is_fused;
    expr_each_child(expr, count_expression, self);
    self->is_fused = was_fused;
}

// An operator counts once it has run and given a result.
static Value watch_operator(Observer *observer, const Expr *call, Location blame,
                            const Value *operands) {
    (void)blame;
    Census *self = (Census *)observer;
    Value result = operator_apply(call->op.row, call->op.settings, operands, call->operands.count);
    find(self, call->op.row->name);
    if (call->operands.count && value_is_tensor(operands[0]))
        find(self, typed_name(call->op.row, value_to_tensor(operands[0])->dtype));
    return result;
}

typedef struct Watch {
    Census *census;
    const Definition *entry;
    const Value *arguments;
} Watch;

static void run_watched(void *context) {
    Watch *watch = context;
    interpret_observed(watch->entry, watch->arguments, &(Stop){NULL}, &watch->census->observer);
}

static void count_module(Census *self, const Module *module, const Value *arguments) {
    EACH(i, module->definitions)
        count_expression(&module->definitions.items[i]->function, self);
    const Error *fault =
        protect(run_watched, &(Watch){self, module->definitions.items[0], arguments});
    for (size_t i = 0; fault && i < COUNT_OF(FAULTS); i++)
        if (strstr(fault->message, FAULTS[i]))
            find(self, fault_name(FAULTS[i]));
}

// What printing leaves out of a function.
static void add_marks(Expr **slot, void *text) {
    if ((*slot)->kind == EXPR_FUNCTION)
        text_format(text, " %llx", (unsigned long long)(*slot)->function.reused_results);
    expr_each_child(*slot, add_marks, text);
}

static const char *module_text(const Module *module) {
    Text text = {0};
    print_module(&text, module);
    EACH(i, module->definitions)
        add_marks(&module->definitions.items[i]->function, &text);
    return text_string(&text);
}

static void run_pass(Census *self, const Pass *pass, Module *module) {
    const char *name = pass_name(pass);
    const char *before = map_get(&self->found, name) ? NULL : module_text(module);
    pass_run(pass, module);
    if (before && !string_equal(before, module_text(module)))
        find(self, name);
}

static void count_program(Census *self, uint64_t seed) {
    RandomProgram program = random_program(seed);
    const Value *arguments = random_arguments(&program, 1);
    Module *module = extract_program(random_entry(&program));
    Accelerators backends = random_backends(&program);
    module->accelerators = &backends;
    count_module(self, extract_program(random_plain_entry(&program)), arguments);
    for (size_t i = 0; i < pass_count(); i++)
        run_pass(self, pass_at(i), module);
    count_module(self, module, arguments);
}

// Most of these operators never run, so one counts once a pass has been given it. The checker
// replaces those that have a `definition`, which are therefore looked for in the text.
static void count_transforms(Census *self, const char *text) {
    for (size_t i = 0; i < operator_count(); i++)
        if (operator_at(i)->definition && strstr(text, string_format("%s(", operator_at(i)->name)))
            find(self, operator_at(i)->name);
    Module *module = extract_program(checked_main(text));
    for (size_t i = 0; i < pass_count(); i++) {
        Exprs nodes = definition_nodes(module->definitions);
        EACH(k, nodes) {
            if (nodes.items[k]->kind == EXPR_OPERATOR)
                find(self, nodes.items[k]->op.name);
            if (nodes.items[k]->kind == EXPR_GLOBAL)
                find(self, global_name(nodes.items[k]->global.name));
        }
        run_pass(self, pass_at(i), module);
    }
}

static void drop_what_was_found(Census *self) {
    Names missing = {0};
    EACH(i, self->wanted)
        if (!map_get(&self->found, self->wanted.items[i]))
            PUSH(missing, self->wanted.items[i]);
    self->wanted = missing;
}

static void assert_all_found(const Census *self) {
    EACH(i, self->wanted)
        print_error("no random program has %s\n", self->wanted.items[i]);
    assert_int_equal(self->wanted.count, 0);
}

static void random_programs_reach_everything(void) {
    Census census = {.observer.apply = watch_operator};
    want_everything(&census);
    for (uint64_t seed = 0; seed < SEED_LIMIT && census.wanted.count; seed++) {
        count_program(&census, seed);
        drop_what_was_found(&census);
    }
    assert_all_found(&census);
}

static void random_gradients_and_maps_reach_the_transforms(void) {
    Census census = {0};
    want_transforms(&census);
    for (uint64_t seed = 0; seed < TRANSFORM_SEEDS && census.wanted.count; seed++) {
        uint64_t state = seed;
        Differentiable function = random_differentiable(&state);
        count_transforms(&census, differentiable_text(gradient_of(&state, function)));
        count_transforms(&census, random_map(seed, &(uint64_t){seed}).with_vmap);
        drop_what_was_found(&census);
    }
    assert_all_found(&census);
}

RUN_TESTS(TEST(random_programs_reach_everything),
          TEST(random_gradients_and_maps_reach_the_transforms))

// Wraps runs of operators that have lowerings in functions, which the VM compiles as one kernel.
//
//     %0 = nn.dense(%x, %w);               %3 = fn (%a, %b, Primitive=1) {
//     %1 = add(%t, 1);                       %0 = nn.dense(%a, %b);
//     %2 = tanh(%0);               =>        %4 = tanh(%0);
//     (%1, %2)                               (%4,)
//                                          }(%x, %w);
//                                          (add(%t, 1), %3.0)
//
// Bindings without effects do not end a run: they move in front of the call, or behind it if they
// need its results. Those that may fault keep their order.
#include "base/map.h"
#include "ops/lower.h"
#include "passes/fuse/group.h"
#include "passes/transforms.h"
#include "passes/tree/effects.h"

// The most operators in one function, each with its `compile_cost`. It bounds the time to compile.
enum { GROUP_LIMIT = 64 };

// Where a binding of the current run goes.
typedef enum Side {
    SIDE_BEFORE, // also every variable from outside the run
    SIDE_EITHER, // a view or scalar arithmetic on those; it goes inside if it is used only there
    SIDE_INSIDE,
    SIDE_AFTER,
} Side;

typedef struct Usage {
    size_t uses, uses_inside;
    Side side;
    bool may_fault;
    const Expr *tuple; // the EXPR_TUPLE that it is bound to, or NULL
} Usage;

typedef struct Fuser {
    Map usages; // by Variable
} Fuser;

typedef struct Run {
    Fuser *fuser;
    Bindings bindings;
    size_t size;      // of those that may go inside
    Side fault_side;  // the latest side with a binding that may fault
    Bindings *output; // of the whole block
} Run;

static Usage *usage_of(Fuser *fuser, const Variable *variable) {
    Usage *usage = map_get_address(&fuser->usages, variable);
    if (!usage) {
        usage = NEW(Usage);
        map_set_address(&fuser->usages, variable, usage);
    }
    return usage;
}

static Side side_of(Fuser *fuser, const Expr *atom) {
    return atom->kind == EXPR_VARIABLE ? usage_of(fuser, atom->variable)->side : SIDE_BEFORE;
}

static void draw_in_tuple(Fuser *fuser, Expr *step) {
    Expr **operand = &step->operands.items[0];
    const Expr *tuple =
        (*operand)->kind == EXPR_VARIABLE ? usage_of(fuser, (*operand)->variable)->tuple : NULL;
    if (!tuple || !operator_has_lowering(step))
        return;
    *operand = expr_with(EXPR_TUPLE, tuple->location, tuple->type, tuple->operands.count,
                         tuple->operands.items);
    EACH(i, tuple->operands)
        (*operand)->operands.items[i] = duplicate(tuple->operands.items[i], sizeof(Expr));
}

static void count_uses(Expr **slot, void *fuser) {
    Expr *expr = *slot;
    if (expr->kind == EXPR_VARIABLE)
        usage_of(fuser, expr->variable)->uses++;
    if (expr->kind == EXPR_OPERATOR && expr->op.row->style == OPERANDS_TUPLE)
        draw_in_tuple(fuser, expr);
    Bindings bindings = body_bindings(expr);
    EACH(i, bindings)
        if (bindings.items[i].value->kind == EXPR_TUPLE)
            usage_of(fuser, bindings.items[i].variable)->tuple = bindings.items[i].value;
    expr_each_child(expr, count_uses, fuser);
}

// ---- Runs

// Whether the step picks the row of a one-row tensor, which is just a reshape.
static bool is_only_row(const Expr *step) {
    const Type *table = step->operands.items[0]->type;
    return picks_row(step, &(Pick){0}) && table->tensor.rank > 1 &&
           table->tensor.dims[0].size == 1 && step->operands.items[1]->kind == EXPR_CONSTANT;
}

// What a selection reads stays outside if it can: the VM makes it as a view, where a kernel might
// copy all of it for the sake of a part.
static void count_inside(Fuser *fuser, const Expr *step) {
    Exprs atoms = step_atoms(step);
    EACH(i, atoms) {
        if (atoms.items[i]->kind != EXPR_VARIABLE)
            continue;
        Usage *usage = usage_of(fuser, atoms.items[i]->variable);
        bool is_selected = i == 0 && has_trait(step, TRAIT_SELECTION) && !is_only_row(step);
        usage->uses_inside += !is_selected || usage->side == SIDE_INSIDE;
    }
}

static void settle_sides(Run *run) {
    bool has_fault_before = false; // among the later bindings
    for (size_t i = run->bindings.count; i-- > 0;) {
        Usage *usage = usage_of(run->fuser, run->bindings.items[i].variable);
        bool may_sink = usage->uses && usage->uses == usage->uses_inside &&
                        !(usage->may_fault && has_fault_before);
        if (usage->side == SIDE_EITHER)
            usage->side = may_sink ? SIDE_INSIDE : SIDE_BEFORE;
        has_fault_before |= usage->may_fault && usage->side == SIDE_BEFORE;
        if (usage->side == SIDE_INSIDE)
            count_inside(run->fuser, run->bindings.items[i].value);
    }
    // A tuple is no argument, so its fields are read where it is.
    EACH(i, run->bindings) {
        const Expr *step = run->bindings.items[i].value;
        Usage *usage = usage_of(run->fuser, run->bindings.items[i].variable);
        if (usage->side == SIDE_INSIDE && step->kind == EXPR_FIELD)
            usage->side = side_of(run->fuser, step->operands.items[0]);
    }
}

static void close_run(Run *run) {
    if (!run->bindings.count)
        return;
    settle_sides(run);
    Group *group = group_new(NULL);
    Bindings after = {0};
    EACH(i, run->bindings) {
        Binding binding = run->bindings.items[i];
        Usage *usage = usage_of(run->fuser, binding.variable);
        if (usage->side == SIDE_INSIDE)
            group_add(group, binding, usage->uses > usage->uses_inside);
        else
            append_step(usage->side == SIDE_AFTER ? &after : run->output, binding);
        usage->side = SIDE_BEFORE;
    }
    group_append_call(group, run->output);
    PUSH_ALL(*run->output, after);
    run->bindings.count = run->size = 0;
    run->fault_side = SIDE_BEFORE;
}

static bool is_movable(const Expr *step) { return is_atom(step) || is_repeatable(step); }

static bool may_go_inside(Fuser *fuser, const Expr *step) {
    if (step->kind == EXPR_FIELD) {
        Side side = side_of(fuser, step->operands.items[0]);
        return side == SIDE_INSIDE || side == SIDE_EITHER;
    }
    // A kernel writes to a copy, which costs nothing only if it also makes the tensor.
    if (is_write(step) && side_of(fuser, step->operands.items[0]) != SIDE_INSIDE &&
        step->operands.items[0]->kind != EXPR_CONSTANT)
        return false;
    // A row is a view, and a group that takes only that does not depend on how many rows there are.
    // The same goes for one element.
    bool is_element =
        has_trait(step, TRAIT_SELECTION) && type_is_scalar(step->type) && step->operands.count > 1;
    if ((is_element || picks_row(step, &(Pick){0})) && !is_only_row(step) &&
        side_of(fuser, step->operands.items[0]) != SIDE_INSIDE &&
        side_of(fuser, step->operands.items[1]) != SIDE_INSIDE)
        return false;
    return step->kind == EXPR_OPERATOR && operator_has_lowering(step) &&
           (step->op.row->style != OPERANDS_TUPLE || step_holds_tuple(step));
}

// Whether it is worth a kernel by itself. The VM has views and scalars at next to no cost.
static bool is_work(const Expr *step) {
    if (step->kind != EXPR_OPERATOR || step->type->kind != TYPE_TENSOR)
        return false;
    Exprs atoms = step_atoms(step);
    if (step_holds_tuple(step) && dtype_is_float(step->type->tensor.dtype)) // a join copies
        return true;
    if (step->op.row->share && atoms.items[0]->type->tensor.dtype == step->type->tensor.dtype)
        return false;
    EACH(i, atoms)
        if (!type_is_scalar(atoms.items[i]->type))
            return true;
    return !type_is_scalar(step->type);
}

// The earliest Side that is after the binding's operands, and keeps faults in their order.
static Side earliest_side(const Run *run, Binding binding) {
    Exprs atoms = step_atoms(binding.value);
    Side side = side_of(run->fuser, binding.value);
    if (usage_of(run->fuser, binding.variable)->may_fault && run->fault_side > side)
        side = run->fault_side;
    EACH(i, atoms)
        if (side_of(run->fuser, atoms.items[i]) > side)
            side = side_of(run->fuser, atoms.items[i]);
    return side;
}

static void add_to_run(Run *run, Binding binding) {
    const Expr *step = binding.value;
    Usage *usage = usage_of(run->fuser, binding.variable);
    usage->may_fault = may_fault(step);
    if (may_go_inside(run->fuser, step)) {
        if (step->kind == EXPR_OPERATOR &&
            (run->size >= GROUP_LIMIT || earliest_side(run, binding) == SIDE_AFTER))
            close_run(run);
        run->size += step->kind == EXPR_OPERATOR ? 1 + (size_t)step->op.row->compile_cost : 0;
        bool is_inside = is_work(step) || earliest_side(run, binding) == SIDE_INSIDE;
        usage->side = is_inside ? SIDE_INSIDE : SIDE_EITHER;
    } else {
        usage->side = earliest_side(run, binding) >= SIDE_INSIDE ? SIDE_AFTER : SIDE_BEFORE;
    }
    if (usage->may_fault && usage->side > run->fault_side)
        run->fault_side = usage->side;
    PUSH(run->bindings, binding);
}

// Drops a tuple binding once every operator that used it has its own copy (`step_holds_tuple`).
static bool drop_tuple(Fuser *fuser, Binding binding) {
    if (binding.value->kind != EXPR_TUPLE || usage_of(fuser, binding.variable)->uses)
        return false;
    EACH(i, binding.value->operands)
        if (binding.value->operands.items[i]->kind == EXPR_VARIABLE)
            usage_of(fuser, binding.value->operands.items[i]->variable)->uses--;
    return true;
}

static void fuse_within(Expr **slot, void *fuser);

static Expr *fuse_body(Fuser *fuser, Expr *body) {
    Bindings all = body_bindings(body), bindings = {0}, output = {0};
    EACH(i, all)
        if (!drop_tuple(fuser, all.items[i]))
            PUSH(bindings, all.items[i]);
    Expr *result = body_result(body);
    if (result->kind == EXPR_OPERATOR && (result->op.row->update || may_go_inside(fuser, result))) {
        result = bind_value(&bindings, result);
        usage_of(fuser, result->variable)->uses++;
    }
    Run run = {.fuser = fuser, .output = &output};
    EACH(i, bindings) {
        Expr *step = bindings.items[i].value;
        if (is_write(step) && may_go_inside(fuser, step)) {
            step->op.row = operator_find(step->op.name); // steps that read the old value may move
            step->op.reader = NULL;
        }
        if (is_movable(bindings.items[i].value)) {
            add_to_run(&run, bindings.items[i]);
        } else {
            close_run(&run);
            expr_each_child(bindings.items[i].value, fuse_within, fuser);
            PUSH(output, bindings.items[i]);
        }
    }
    close_run(&run);
    expr_each_child(result, fuse_within, fuser);
    if (result != body_result(body) && output.count && LAST(output).variable == result->variable)
        result = POP(output).value;
    return expr_block(output, result);
}

static void fuse_within(Expr **slot, void *fuser) {
    if ((*slot)->kind == EXPR_BLOCK || (*slot)->kind == EXPR_OPERATOR)
        *slot = fuse_body(fuser, *slot);
    else
        expr_each_child(*slot, fuse_within, fuser);
}

bool fuse_operators(Module *module) {
    EACH(i, module->definitions) {
        Fuser fuser = {0};
        count_uses(&module->definitions.items[i]->function, &fuser);
        fuse_within(&module->definitions.items[i]->function, &fuser);
    }
    return true;
}

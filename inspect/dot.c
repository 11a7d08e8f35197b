#include "inspect/dot.h"

#include "base/error.h"
#include "base/map.h"
#include "inspect/kernels.h"
#include "lang/print/printer.h"
#include "runtime/show/show.h"

enum { LABEL_LINE_BYTES = 60 };

#define INPUT_STYLE "shape=ellipse, fillcolor=\"#e8f0fe\""
#define CONSTANT_STYLE "shape=note, fillcolor=\"#f1f3f4\""
#define CONTROL_STYLE "shape=hexagon, fillcolor=\"#fef7e0\""
#define LOOP_STYLE "style=\"rounded,filled\", color=\"#e37400\", fillcolor=\"#fff8ee\""
#define KERNEL_STYLE "style=\"rounded,filled\", color=\"#188038\", fillcolor=\"#e6f4ea\""
#define SCOPE_STYLE "style=rounded, color=\"#5f6368\""
#define ARM_STYLE "style=\"rounded,dashed\", color=\"#9aa0a6\""

// Where a value comes from in the drawing.
typedef struct Origin {
    size_t node;                 // 0 for none
    const char *text;            // of a scalar constant or a global, which has no node
    const struct Origin *fields; // of a kernel's results, which have no node either
    size_t field_count;
} Origin;

typedef struct Drawing {
    Text *out;
    Text arrows; // they come last, since an arrow inside a cluster would pull its ends in
    size_t node_count, cluster_count;
    Map origins;    // of variables
    Variables loop; // the variables of the innermost one
} Drawing;

static Origin draw(Drawing *drawing, const Expr *expr, const char *name);

// A quoted label of one or two lines, each cut short between two characters.
static const char *label(const char *first, const char *second) {
    Text text = {0};
    for (const char *line = first; line; line = line == first ? second : NULL) {
        text_add(&text, line == first ? "label=\"" : "\\n");
        const char *next = line;
        for (; *next && (next - line < LABEL_LINE_BYTES || (*next & 0xc0) == 0x80); next++) {
            if (*next == '"' || *next == '\\')
                text_add(&text, "\\");
            text_add_bytes(&text, (unsigned char)*next < ' ' ? " " : next, 1);
            text_add(&text, *next == '&' ? "amp;" : "");
        }
        text_add(&text, *next ? "..." : "");
    }
    return string_format("%s\"", text_string(&text));
}

static Origin add_node(Drawing *drawing, const char *title, const Type *type, const char *style) {
    text_format(drawing->out, "  n%zu [%s%s%s];\n", ++drawing->node_count,
                label(title, type ? type_string(type) : NULL), *style ? ", " : "", style);
    return (Origin){.node = drawing->node_count};
}

static void add_arrow(Drawing *drawing, Origin from, Origin to, const char *attributes) {
    for (size_t i = 0; i < from.field_count; i++)
        add_arrow(drawing, from.fields[i], to, attributes);
    if (from.node && from.node != to.node)
        text_format(&drawing->arrows, "  n%zu -> n%zu%s;\n", from.node, to.node, attributes);
}

static void open_cluster(Drawing *drawing, const char *title, const char *style) {
    text_format(drawing->out, "  subgraph cluster_%zu { graph [%s, %s];\n",
                ++drawing->cluster_count, label(title, NULL), style);
}

static void close_cluster(Drawing *drawing) { text_add(drawing->out, "  }\n"); }

static void bind(Drawing *drawing, const Variable *variable, Origin origin) {
    map_set_address(&drawing->origins, variable, duplicate(&origin, sizeof origin));
}

static Origin origin_of(const Drawing *drawing, const Variable *variable) {
    const Origin *origin = map_get_address(&drawing->origins, variable);
    return origin ? *origin : (Origin){.text = "itself"};
}

static const char *name_of(const Variable *variable) {
    return variable->name ? name_string('%', variable->name) : NULL;
}

static void draw_inputs(Drawing *drawing, Variables variables) {
    EACH(i, variables) {
        const Variable *variable = variables.items[i];
        bind(drawing, variable,
             add_node(drawing, variable->name ? name_of(variable) : "_", variable->type,
                      INPUT_STYLE));
    }
}

static Origin *draw_operands(Drawing *drawing, const Expr *expr, size_t first) {
    Origin *origins = NEW_ARRAY(Origin, expr->operands.count);
    for (size_t i = first; i < expr->operands.count; i++)
        origins[i - first] = draw(drawing, expr->operands.items[i], NULL);
    return origins;
}

// The title lists the operands if one of them has no node.
static Origin add_step(Drawing *drawing, const char *title, const Type *type, const char *style,
                       const Origin *operands, size_t count) {
    Text list = {0};
    bool has_text = false;
    for (size_t i = 0; i < count; i++) {
        text_format(&list, "%s%s", i ? ", " : "", operands[i].text ? operands[i].text : "_");
        has_text |= operands[i].text != NULL;
    }
    if (has_text)
        title = string_format("%s(%s)", title, text_string(&list));
    Origin step = add_node(drawing, title, type, style);
    for (size_t i = 0; i < count; i++)
        add_arrow(drawing, operands[i], step, "");
    return step;
}

static Origin draw_step(Drawing *drawing, const Expr *expr, const char *name, const char *title) {
    return add_step(drawing, name ? string_format("%s = %s", name, title) : title, expr->type, "",
                    draw_operands(drawing, expr, 0), expr->operands.count);
}

// Draws the result of a body or an arm. A constant, which elsewhere is only text in a label, gets a
// node of its own here.
static Origin draw_result(Drawing *drawing, const Expr *expr) {
    Origin origin = draw(drawing, expr, NULL);
    return origin.text ? add_node(drawing, origin.text, NULL, CONSTANT_STYLE) : origin;
}

static Origin draw_function(Drawing *drawing, const Function *function, const char *title) {
    open_cluster(drawing, title, SCOPE_STYLE);
    draw_inputs(drawing, function->parameters);
    Origin body = draw(drawing, function->body, NULL);
    Origin result = add_step(drawing, "return", function->result, INPUT_STYLE, &body, 1);
    close_cluster(drawing);
    return result;
}

static void draw_bindings(Drawing *drawing, const Expr *block) {
    EACH(i, block->block.bindings) {
        Binding binding = block->block.bindings.items[i];
        bind(drawing, binding.variable, draw(drawing, binding.value, name_of(binding.variable)));
    }
}

static Origin draw_kernel(Drawing *drawing, const Expr *call) {
    const Function *function = &call->operands.items[0]->function;
    const Origin *arguments = draw_operands(drawing, call, 1);
    EACH(i, function->parameters)
        bind(drawing, function->parameters.items[i], arguments[i]);
    KernelSummary summary = summarise_kernel(function->body, call->location);
    const char *kind =
        function->backend ? string_format("backend %s", function->backend) : "kernel";
    open_cluster(drawing, string_format("%s, %s", kind, summary_lines(&summary)), KERNEL_STYLE);
    const Expr *body = function->body;
    for (; body->kind == EXPR_BLOCK; body = body->block.result)
        draw_bindings(drawing, body);
    Origin results = body->kind == EXPR_TUPLE ? (Origin){.fields = draw_operands(drawing, body, 0),
                                                         .field_count = body->operands.count}
                                              : draw(drawing, body, NULL);
    close_cluster(drawing);
    return results;
}

static Origin draw_loop(Drawing *drawing, const Expr *loop) {
    const Origin *first_values = draw_operands(drawing, loop, 0);
    KernelSummary summary = summarise_kernel(NULL, loop->location);
    open_cluster(drawing, string_format("loop, %s", summary_lines(&summary)), LOOP_STYLE);
    Variables outer = drawing->loop;
    drawing->loop = loop->loop.variables;
    draw_inputs(drawing, drawing->loop);
    EACH(i, drawing->loop)
        add_arrow(drawing, first_values[i], origin_of(drawing, drawing->loop.items[i]), "");
    Origin result = draw(drawing, loop->loop.body, NULL);
    drawing->loop = outer;
    close_cluster(drawing);
    return result;
}

static Origin draw_continue(Drawing *drawing, const Expr *expr) {
    const Origin *values = draw_operands(drawing, expr, 0);
    EACH(i, drawing->loop)
        add_arrow(drawing, values[i], origin_of(drawing, drawing->loop.items[i]),
                  " [style=dashed, color=\"#e37400\", constraint=false]");
    return (Origin){0};
}

// An `if` or a `match`, whose node takes what is tested and the value of each arm.
static Origin draw_branch(Drawing *drawing, const Expr *expr) {
    bool is_if = expr->kind == EXPR_IF;
    Origin subject = draw_result(drawing, expr->operands.items[0]);
    size_t count = is_if ? 2 : expr->match.arms.count;
    Origin *results = NEW_ARRAY(Origin, count);
    for (size_t i = 0; i < count; i++) {
        const Pattern *pattern = is_if ? NULL : expr->match.arms.items[i].pattern;
        const char *title = is_if ? (i ? "else" : "then") : pattern->name ? pattern->name : "_";
        open_cluster(drawing, title, ARM_STYLE);
        Variables parts = {0};
        if (pattern)
            pattern_variables(pattern, &parts);
        draw_inputs(drawing, parts);
        EACH(j, parts)
            add_arrow(drawing, subject, origin_of(drawing, parts.items[j]), "");
        results[i] = draw_result(drawing, is_if ? expr->operands.items[1 + i]
                                                : expr->match.arms.items[i].body);
        close_cluster(drawing);
    }
    Origin branch = add_step(drawing, is_if ? "if" : "match", NULL, CONTROL_STYLE, results, count);
    add_arrow(drawing, subject, branch, " [style=dotted]");
    return branch;
}

static Origin draw_constant(Drawing *drawing, const Expr *constant) {
    if (constant->constant.kind != VALUE_SCALAR)
        return add_node(drawing, "constant", constant->type, CONSTANT_STYLE);
    Text text = {0};
    show_value(&text, constant->constant);
    return (Origin){.text = text_string(&text)};
}

static Origin draw_field(Drawing *drawing, const Expr *expr) {
    Origin tuple = draw(drawing, expr->operands.items[0], NULL);
    return tuple.fields ? tuple.fields[expr->field] : tuple;
}

// `name` is that of the variable that gets the value, or NULL.
static Origin draw(Drawing *drawing, const Expr *expr, const char *name) {
    guard_stack(expr->location);
    switch (expr->kind) {
    case EXPR_CONSTANT: return draw_constant(drawing, expr);
    case EXPR_VARIABLE: return origin_of(drawing, expr->variable);
    case EXPR_GLOBAL: return (Origin){.text = name_string('@', expr->global.definition->name)};
    case EXPR_CALL:
        return is_fused_call(expr) ? draw_kernel(drawing, expr)
                                   : draw_step(drawing, expr, name, "call");
    case EXPR_OPERATOR: return draw_step(drawing, expr, name, expr->op.name);
    case EXPR_CONSTRUCT: return draw_step(drawing, expr, name, expr->constructor->tag.name);
    case EXPR_TUPLE: return draw_step(drawing, expr, name, "tuple");
    case EXPR_FIELD: return draw_field(drawing, expr);
    case EXPR_FUNCTION: return draw_function(drawing, &expr->function, name ? name : "fn");
    case EXPR_BLOCK: draw_bindings(drawing, expr); return draw(drawing, expr->block.result, name);
    case EXPR_IF:
    case EXPR_MATCH: return draw_branch(drawing, expr);
    case EXPR_REF_NEW: return draw_step(drawing, expr, name, "ref");
    case EXPR_REF_READ: return draw_step(drawing, expr, name, "ref_read");
    case EXPR_REF_WRITE: return draw_step(drawing, expr, name, "ref_write");
    case EXPR_CHECK: return draw_step(drawing, expr, name, "check");
    case EXPR_LOOP: return draw_loop(drawing, expr);
    case EXPR_CONTINUE: return draw_continue(drawing, expr);
    case EXPR_NAME: break;
    }
    UNREACHABLE();
}

void draw_module(Text *out, const Module *module) {
    Drawing drawing = {.out = out};
    text_add(out, "digraph program {\n"
                  "  graph [fontname=Helvetica, fontsize=12, labeljust=l, ranksep=0.3];\n"
                  "  node [fontname=Helvetica, fontsize=10, shape=box, style=filled, "
                  "fillcolor=white];\n"
                  "  edge [arrowsize=0.7];\n");
    EACH(i, module->definitions) {
        const Definition *definition = module->definitions.items[i];
        draw_function(&drawing, &definition->function->function,
                      name_string('@', definition->name));
    }
    text_format(out, "%s}\n", text_string(&drawing.arrows));
}

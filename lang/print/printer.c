// Modules and expressions as indented text. Every binding is printed as a `let`, which stays where
// it is, so reading the text back moves nothing.
#include "lang/print/printer.h"

#include "base/error.h"
#include "lang/parse/parser.h"
#include "lang/print/constant.h"
#include "lang/print/inferred.h"
#include "lang/print/naming.h"
#include "lang/text/metadata.h"
#include "lang/text/notation.h"

// Deeper lines are indented no further, so that the text grows no faster than the tree.
enum { INDENT_LIMIT = 40 };

// Parentheses count as nesting, so inside this many, operators are printed as plain calls.
enum { PARENTHESES_LIMIT = 16 };

typedef struct Printer {
    Text *out;
    size_t indent, parentheses;
    bool is_checked;
    bool shows_types;  // on every binding of a checked module
    Inferred inferred; // for those of a parsed one
    ConstantTable constants;
    Naming globals;
    Naming variables; // of the current definition
    Map used;         // the variables that it uses
} Printer;

// A call, an operator or a construction, whether checked or not.
typedef struct Application {
    const char *name;   // of an operator or a constructor,
    const Expr *callee; // or else this
    Exprs arguments;
    Attributes attributes;
} Application;

static void print_expr(Printer *printer, const Expr *expr, Precedence least);

static void add(Printer *printer, const char *text) { text_add(printer->out, text); }

static void new_line(Printer *printer) {
    add(printer, "\n");
    text_repeat(printer->out, ' ',
                2 * (printer->indent < INDENT_LIMIT ? printer->indent : INDENT_LIMIT));
}

static void open_lines(Printer *printer, const char *opener) {
    add(printer, opener);
    printer->indent++;
}

static void close_lines(Printer *printer, const char *closer) {
    printer->indent--;
    new_line(printer);
    add(printer, closer);
}

static void print_annotation(Printer *printer, const char *lead, const Type *type) {
    if (!type)
        return;
    add(printer, lead);
    if (printer->is_checked)
        add(printer, type_string(type));
    else
        print_type(printer->out, type);
}

static const char *variable_name(Printer *printer, const Variable *variable) {
    return naming_name(&printer->variables, variable, variable->name);
}

static void print_variable(Printer *printer, const Variable *variable) {
    add(printer, name_string('%', variable_name(printer, variable)));
}

// Once checked, every variable has a type; on each `let` and pattern they would bury the program.
static void print_binder(Printer *printer, const Variable *variable) {
    print_variable(printer, variable);
    if (!printer->is_checked || printer->shows_types)
        print_annotation(printer, ": ", inferred_variable(&printer->inferred, variable));
}

static void print_global(Printer *printer, const Definition *definition, const char *name) {
    if (definition)
        name = naming_name(&printer->globals, definition, definition->name);
    add(printer, name_string('@', name));
}

static void print_list(Printer *printer, Exprs items) {
    EACH(i, items) {
        add(printer, i ? ", " : "");
        print_expr(printer, items.items[i], PRECEDENCE_LOWEST);
    }
}

static void print_enclosed(Printer *printer, const char *opener, Exprs items, const char *closer) {
    add(printer, opener);
    print_list(printer, items);
    add(printer, closer);
}

static void print_binding(Printer *printer, Binding binding) {
    const Variable *variable = binding.variable;
    if (variable->name || map_get_address(&printer->used, variable) ||
        (variable->type && !printer->is_checked)) {
        add(printer, "let ");
        // A function's own heading has its type.
        bool is_typed =
            binding.value->kind == EXPR_FUNCTION && (printer->is_checked || !variable->type);
        (is_typed ? print_variable : print_binder)(printer, variable);
        add(printer, " = ");
    }
    print_expr(printer, binding.value, PRECEDENCE_LOWEST);
    add(printer, ";");
}

static void print_lines(Printer *printer, const char *opener, const Expr *expr,
                        const char *closer) {
    open_lines(printer, opener);
    for (; expr->kind == EXPR_BLOCK; expr = expr->block.result) {
        EACH(i, expr->block.bindings) {
            new_line(printer);
            print_binding(printer, expr->block.bindings.items[i]);
        }
    }
    new_line(printer);
    print_expr(printer, expr, PRECEDENCE_LOWEST);
    close_lines(printer, closer);
}

static void print_body(Printer *printer, const Expr *body) { print_lines(printer, "{", body, "}"); }

static void print_function(Printer *printer, const Expr *expr) {
    const Function annotated = inferred_function(&printer->inferred, expr), *function = &annotated;
    print_type_parameters(printer->out, function->generics);
    enum { PARAMETERS_IN_A_LINE = 8 };
    bool is_listed = function->parameters.count > PARAMETERS_IN_A_LINE && !function->is_fused;
    open_lines(printer, "(");
    EACH(i, function->parameters) {
        add(printer, !i ? "" : is_listed ? "," : ", ");
        if (is_listed)
            new_line(printer);
        print_variable(printer, function->parameters.items[i]);
        print_annotation(printer, ": ",
                         inferred_variable(&printer->inferred, function->parameters.items[i]));
    }
    if (function->is_fused) // as TVM marks it
        add(printer, function->parameters.count ? ", Primitive=1" : "Primitive=1");
    if (function->backend)
        add(printer, string_format(", Compiler=\"%s\"", function->backend));
    for (uint64_t rest = function->reused_results; rest; rest &= rest - 1)
        add(printer, string_format("%s%d%s", rest == function->reused_results ? ", reused=[" : ", ",
                                   __builtin_ctzll(rest), rest & (rest - 1) ? "" : "]"));
    printer->indent--;
    if (is_listed)
        new_line(printer);
    add(printer, ")");
    print_annotation(printer, " -> ", function->result);
    add(printer, " ");
    print_body(printer, function->body);
}

static void print_if(Printer *printer, const Expr *expr) {
    for (; expr->kind == EXPR_IF; expr = expr->operands.items[2]) {
        add(printer, "if (");
        print_expr(printer, expr->operands.items[0], PRECEDENCE_LOWEST);
        add(printer, ") ");
        print_body(printer, expr->operands.items[1]);
        add(printer, " else ");
    }
    print_body(printer, expr);
}

static void print_pattern(Printer *printer, const Pattern *pattern) {
    guard_stack(pattern->location);
    switch (pattern->kind) {
    case PATTERN_WILDCARD: add(printer, "_"); return;
    case PATTERN_VARIABLE: print_binder(printer, pattern->variable); return;
    case PATTERN_CONSTRUCTOR:
        add(printer, pattern->constructor ? pattern->constructor->tag.name : pattern->name);
        if (!pattern->fields.count)
            return;
        break;
    case PATTERN_TUPLE: break;
    }
    add(printer, "(");
    EACH(i, pattern->fields) {
        add(printer, i ? ", " : "");
        print_pattern(printer, pattern->fields.items[i]);
    }
    add(printer, pattern->kind == PATTERN_TUPLE && pattern->fields.count == 1 ? ",)" : ")");
}

static bool opens_lines(const Expr *expr) {
    return expr->kind == EXPR_BLOCK || expr->kind == EXPR_IF || expr->kind == EXPR_MATCH ||
           expr->kind == EXPR_FUNCTION || expr->kind == EXPR_LOOP;
}

static void print_match(Printer *printer, const Expr *expr) {
    print_enclosed(printer, expr->match.is_partial ? "match? (" : "match (", expr->operands, ") ");
    open_lines(printer, "{");
    EACH(i, expr->match.arms) {
        const Arm *arm = &expr->match.arms.items[i];
        new_line(printer);
        print_pattern(printer, arm->pattern);
        add(printer, " => ");
        if (opens_lines(arm->body))
            print_body(printer, arm->body);
        else
            print_expr(printer, arm->body, PRECEDENCE_LOWEST);
        add(printer, ",");
    }
    close_lines(printer, "}");
}

static void print_loop(Printer *printer, const Expr *expr) {
    add(printer, "loop (");
    EACH(i, expr->loop.variables) {
        add(printer, i ? ", " : "");
        print_binder(printer, expr->loop.variables.items[i]);
        add(printer, " = ");
        print_expr(printer, expr->operands.items[i], PRECEDENCE_LOWEST);
    }
    add(printer, ") ");
    print_body(printer, expr->loop.body);
}

static void print_in_parentheses(Printer *printer, const Expr *expr) {
    add(printer, "(");
    print_expr(printer, expr, PRECEDENCE_LOWEST);
    add(printer, ")");
}

// The variable that the expression's text ends in: a following `.0` could lex as part of its name.
static const Variable *last_variable(const Expr *expr) {
    while (expr->kind == EXPR_FIELD || expr->kind == EXPR_CALL)
        expr = LAST(expr->operands);
    return expr->kind == EXPR_VARIABLE ? expr->variable : NULL;
}

// Prints what a `.`, `:` or `[` follows, so that the lexer ends it there.
static void print_delimited(Printer *printer, const Expr *expr, Precedence least) {
    const Variable *last =
        expr->kind == EXPR_VARIABLE || least == PRECEDENCE_LOWEST ? last_variable(expr) : NULL;
    bool is_number = expr->kind == EXPR_CONSTANT && expr->constant.kind == VALUE_SCALAR;
    if (expr->kind == EXPR_NAME || expr->kind == EXPR_GLOBAL ||
        (is_number && least == PRECEDENCE_POSTFIX) ||
        (last && naming_is_stem(&printer->variables, variable_name(printer, last))))
        print_in_parentheses(printer, expr);
    else
        print_expr(printer, expr, least);
}

static Application application_of(const Expr *expr) {
    if (expr->kind == EXPR_OPERATOR)
        return (Application){expr->op.name, NULL, expr->operands, expr->op.attributes};
    const Expr *callee = expr->operands.items[0];
    Exprs arguments = {.items = expr->operands.items + 1, .count = expr->operands.count - 1};
    return (Application){callee->kind == EXPR_NAME ? callee->name : NULL, callee, arguments,
                         expr->attributes};
}

static const Notation *notation_of(const Application *call) {
    for (size_t i = 0; call->name && !call->attributes.count && i < COUNT_OF(NOTATIONS); i++) {
        if (!string_equal(NOTATIONS[i].name, call->name))
            continue;
        if (NOTATIONS[i].precedence != PRECEDENCE_PREFIX)
            return call->arguments.count == 2 ? &NOTATIONS[i] : NULL;
        // A minus in front of a number would become a part of it.
        return call->arguments.count == 1 && call->arguments.items[0]->kind != EXPR_CONSTANT
                   ? &NOTATIONS[i]
                   : NULL;
    }
    return NULL;
}

static void print_notation(Printer *printer, const Notation *notation, Exprs operands,
                           Precedence least) {
    bool needs_parentheses = notation->precedence < least;
    add(printer, needs_parentheses ? "(" : "");
    printer->parentheses += needs_parentheses;
    if (notation->precedence == PRECEDENCE_PREFIX) {
        add(printer, notation->symbol);
        print_expr(printer, operands.items[0], PRECEDENCE_PREFIX);
    } else {
        print_expr(printer, operands.items[0], notation->precedence);
        text_format(printer->out, " %s ", notation->symbol);
        print_expr(printer, operands.items[1], notation->precedence + 1);
    }
    printer->parentheses -= needs_parentheses;
    add(printer, needs_parentheses ? ")" : "");
}

// The subscripts of a call that brackets can spell, or NULL.
static const char *subscripts_of(const Application *call) {
    if (!call->name || !string_equal(call->name, INDEX_OPERATOR) || call->attributes.count != 1)
        return NULL;
    const Attribute *attribute = &call->attributes.items[0];
    if (!string_equal(attribute->name, INDEX_ATTRIBUTE) ||
        attribute->value.kind != ATTRIBUTE_STRING)
        return NULL;
    size_t bounds = 0, colons = 0;
    char previous = ',';
    for (const char *at = attribute->value.string; *at; previous = *at++) {
        size_t word = string_after(at, "None") ? 4 : string_after(at, "...") ? 3 : 0;
        if (word && previous == ',' && (!at[word] || at[word] == ',')) {
            at += word - 1;
            continue;
        }
        colons = *at == ',' ? 0 : colons + (*at == ':');
        bounds += *at == '_';
        if (!strchr("_:,", *at) || colons > 2 || (*at == previous && *at != ':'))
            return NULL;
    }
    return previous != ',' && 1 + bounds == call->arguments.count ? attribute->value.string : NULL;
}

static void print_index(Printer *printer, const char *subscripts, Expr *const *operands) {
    print_delimited(printer, *operands++, PRECEDENCE_POSTFIX);
    add(printer, "[");
    for (const char *at = subscripts; *at; at++) {
        if (*at != '_')
            text_format(printer->out, "%c%s", *at, *at == ',' ? " " : "");
        else if (at[1] == ':')
            print_delimited(printer, *operands++, PRECEDENCE_LOWEST);
        else
            print_expr(printer, *operands++, PRECEDENCE_LOWEST);
    }
    add(printer, "]");
}

static void print_application(Printer *printer, const Expr *expr, Precedence least) {
    Application call = application_of(expr);
    const Notation *notation = printer->parentheses < PARENTHESES_LIMIT ? notation_of(&call) : NULL;
    const char *subscripts = subscripts_of(&call);
    if (notation) {
        print_notation(printer, notation, call.arguments, least);
    } else if (subscripts) {
        print_index(printer, subscripts, call.arguments.items);
    } else {
        if (call.name)
            add(printer, call.name);
        else
            print_expr(printer, call.callee, PRECEDENCE_POSTFIX);
        print_enclosed(printer, "(", call.arguments, "");
        EACH(i, call.attributes) {
            add(printer, i || call.arguments.count ? ", " : "");
            print_attribute(printer->out, &call.attributes.items[i]);
        }
        add(printer, ")");
    }
}

// Puts parentheses around an expression that binds less tightly than `least`.
static void print_expr(Printer *printer, const Expr *expr, Precedence least) {
    guard_stack(expr->location);
    if (least > PRECEDENCE_LOWEST && opens_lines(expr) && expr->kind != EXPR_BLOCK) {
        print_in_parentheses(printer, expr);
        return;
    }
    Exprs operands = expr->operands;
    switch (expr->kind) {
    case EXPR_CONSTANT: print_constant(printer->out, &printer->constants, expr->constant); break;
    case EXPR_VARIABLE: print_variable(printer, expr->variable); break;
    case EXPR_GLOBAL: print_global(printer, expr->global.definition, expr->global.name); break;
    case EXPR_NAME: add(printer, expr->name); break;
    case EXPR_CALL:
    case EXPR_OPERATOR: print_application(printer, expr, least); break;
    case EXPR_CONSTRUCT:
        add(printer, expr->constructor->tag.name);
        if (operands.count)
            print_enclosed(printer, "(", operands, ")");
        break;
    case EXPR_TUPLE:
        print_enclosed(printer, "(", operands, operands.count == 1 ? ",)" : ")");
        break;
    case EXPR_FIELD:
        print_delimited(printer, operands.items[0], PRECEDENCE_POSTFIX);
        text_format(printer->out, ".%zu", expr->field);
        break;
    case EXPR_FUNCTION:
        add(printer, "fn ");
        print_function(printer, expr);
        break;
    case EXPR_BLOCK: print_lines(printer, "(", expr, ")"); break;
    case EXPR_IF: print_if(printer, expr); break;
    case EXPR_MATCH: print_match(printer, expr); break;
    case EXPR_REF_NEW: print_enclosed(printer, "ref(", operands, ")"); break;
    case EXPR_REF_READ: print_enclosed(printer, "ref_read(", operands, ")"); break;
    case EXPR_REF_WRITE: print_enclosed(printer, "ref_write(", operands, ")"); break;
    case EXPR_CHECK:
        print_enclosed(printer, "check(", operands, "");
        print_annotation(printer, ": ", expr->type);
        add(printer, ")");
        break;
    case EXPR_LOOP: print_loop(printer, expr); break;
    case EXPR_CONTINUE: print_enclosed(printer, "continue(", operands, ")"); break;
    }
}

static void print_definition(Printer *printer, Definition *definition) {
    printer->variables = (Naming){0};
    printer->used = printer->inferred.visible = (Map){0};
    Exprs nodes = expr_nodes(definition->function);
    EACH(i, nodes)
        if (nodes.items[i]->kind == EXPR_VARIABLE)
            map_add_address(&printer->used, nodes.items[i]->variable);
    add(printer, "\ndef ");
    print_global(printer, definition, NULL);
    print_function(printer, definition->function);
    add(printer, "\n");
}

static void print_data_type(Printer *printer, const DataType *type) {
    text_format(printer->out, "\n%stype %s", type->is_extern ? "extern " : "", type->name);
    print_type_parameters(printer->out, type->parameters);
    if (type->alias) {
        print_annotation(printer, " = ", type->alias);
        add(printer, ";");
    } else if (!type->is_extern) {
        open_lines(printer, " {");
        EACH(i, type->constructors) {
            const Constructor *constructor = type->constructors.items[i];
            new_line(printer);
            add(printer, constructor->tag.name);
            EACH(j, constructor->fields)
                print_annotation(printer, j ? ", " : "(", constructor->fields.items[j]);
            add(printer, constructor->fields.count ? ")," : ",");
        }
        close_lines(printer, "}");
    }
    add(printer, "\n");
}

static Values print_parts(Printer printer, const Module *module) {
    // The user's definitions choose their names before the prelude's.
    EACH(i, module->definitions) {
        const Definition *definition = module->definitions.items[i];
        printer.is_checked |= definition->function->type != NULL;
        if (location_is_users(definition->location))
            naming_name(&printer.globals, definition, definition->name);
    }
    printer.constants.shows_type = printer.is_checked;

    EACH(i, module->types)
        print_data_type(&printer, module->types.items[i]);
    EACH(i, module->definitions)
        print_definition(&printer, module->definitions.items[i]);
    return printer.is_checked ? (Values){0} : printer.constants.constants;
}

Values print_declarations(Text *out, const Module *module) {
    return print_parts((Printer){.out = out}, module);
}

static void print_whole(Printer printer, const Module *module) {
    Text *out = printer.out;
    text_add(out, VERSION_LINE);
    Values constants = print_parts(printer, module);
    if (constants.count) {
        text_add(out, "\n");
        metadata_write(out, constants);
    }
}

void print_module(Text *out, const Module *module) { print_whole((Printer){.out = out}, module); }

void print_module_with_types(Text *out, const Module *checked) {
    print_whole((Printer){.out = out, .shows_types = true}, checked);
}

void print_annotated(Text *out, const Module *parsed, const Module *checked) {
    print_whole((Printer){.out = out, .inferred = inferred_from(checked)}, parsed);
}

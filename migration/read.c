// Opens a .bvm file, and reads the trees of its entries. Every expression and variable that it
// makes is new, so each has one parent or binder; migration/verify.h judges the rest.
#include "migration/operators.h"
#include "migration/reader.h"
#include "migration/verify.h"
#include "passes/transforms.h"

typedef struct EntryReader {
    Reader *reader;
    Variables variables;
    Definitions definitions;
} EntryReader;

static Variable *take_variable(EntryReader *self) {
    const char *name = take_optional_record(self->reader, TABLE_STRINGS);
    Location location = take_location(self->reader);
    PUSH(self->variables, variable_new(name, location, take_record(self->reader, TABLE_TYPES)));
    return LAST(self->variables);
}

static Variables take_variables(EntryReader *self) {
    Variables variables = {0};
    for (size_t left = take_count(self->reader); left; left--)
        PUSH(variables, take_variable(self));
    return variables;
}

static AttributeValue take_attribute_value(Reader *reader, int depth) {
    enum { LIST_NESTING_LIMIT = 2000 };
    if (depth > LIST_NESTING_LIMIT)
        fail_damaged(reader, "an attribute is nested too deeply");
    AttributeValue value = {.kind = take_word(reader, &ATTRIBUTE_WORDS), .list = {0}};
    switch (value.kind) {
    case ATTRIBUTE_BOOL: value.integer = take_flag(reader); break;
    case ATTRIBUTE_INTEGER: value.integer = take_signed(reader); break;
    case ATTRIBUTE_REAL: take_exactly(reader, &value.real, sizeof value.real); break;
    case ATTRIBUTE_STRING: value.string = take_string(reader); break;
    case ATTRIBUTE_LIST:
        for (size_t left = take_count(reader); left; left--)
            PUSH(value.list, take_attribute_value(reader, depth + 1));
        break;
    case ATTRIBUTE_NONE:
    case ATTRIBUTE_SIZE: // version 1 has no word for it
    case ATTRIBUTE_OPAQUE: break;
    }
    return value;
}

static void take_operator(Reader *reader, Expr *use) {
    use->op.name = take_string(reader);
    for (size_t left = take_count(reader); left; left--) {
        const char *name = take_string(reader);
        PUSH(use->op.attributes, (Attribute){name, use->location, take_attribute_value(reader, 0)});
    }
}

static Pattern *take_pattern(EntryReader *self) {
    guard_stack(NOWHERE);
    Pattern *pattern = NEW_WITH(Pattern, .kind = take_word(self->reader, &PATTERN_WORDS));
    pattern->location = take_location(self->reader);
    if (pattern->kind == PATTERN_VARIABLE)
        pattern->variable = take_variable(self);
    if (pattern->kind == PATTERN_CONSTRUCTOR) {
        pattern->constructor = take_constructor(self->reader);
        pattern->name = pattern->constructor->tag.name;
    }
    for (size_t left = take_count(self->reader); left; left--)
        PUSH(pattern->fields, take_pattern(self));
    return pattern;
}

static Expr *take_expr(EntryReader *self);

static void take_function(EntryReader *self, Function *function) {
    function->name = take_optional_record(self->reader, TABLE_FUNCTION_NAMES);
    function->is_fused = take_flag(self->reader);
    function->backend = take_optional_record(self->reader, TABLE_STRINGS);
    if (function->backend && !map_get(&self->reader->backends, function->backend)) {
        map_set(&self->reader->backends, function->backend, function);
        PUSH(self->reader->file->backends, function->backend);
    }
    function->generics = take_type_parameters(self->reader);
    function->parameters = take_variables(self);
    function->result = take_record(self->reader, TABLE_TYPES);
    function->body = take_expr(self);
}

static void take_block(EntryReader *self, Expr *block) {
    for (size_t left = take_count(self->reader); left; left--) {
        Variable *variable = take_variable(self);
        PUSH(block->block.bindings, (Binding){variable, take_expr(self)});
    }
    block->block.result = take_expr(self);
}

static void take_arms(EntryReader *self, Expr *match) {
    match->match.is_partial = take_flag(self->reader);
    for (size_t left = take_count(self->reader); left; left--) {
        Pattern *pattern = take_pattern(self);
        PUSH(match->match.arms, (Arm){pattern, take_expr(self)});
    }
}

static Expr *take_expr(EntryReader *self) {
    guard_stack(NOWHERE);
    Reader *reader = self->reader;
    ExprKind kind = take_word(reader, &EXPR_WORDS);
    Location location = take_location(reader);
    Expr *expr = expr_new(kind, location, take_record(reader, TABLE_TYPES));
    for (size_t left = take_count(reader); left; left--)
        PUSH(expr->operands, take_expr(self));
    switch (kind) {
    case EXPR_CONSTANT: expr->constant = *(const Value *)take_record(reader, TABLE_VALUES); break;
    case EXPR_VARIABLE:
        expr->variable = self->variables.items[take_below(reader, self->variables.count)];
        break;
    case EXPR_GLOBAL:
        expr->global.definition =
            self->definitions.items[take_below(reader, self->definitions.count)];
        expr->global.name = expr->global.definition->name;
        break;
    case EXPR_OPERATOR: take_operator(reader, expr); break;
    case EXPR_CONSTRUCT: expr->constructor = take_constructor(reader); break;
    case EXPR_FIELD: expr->field = take_number(reader); break;
    case EXPR_FUNCTION: take_function(self, &expr->function); break;
    case EXPR_BLOCK: take_block(self, expr); break;
    case EXPR_MATCH: take_arms(self, expr); break;
    case EXPR_CHECK: expr->guard = take_record(reader, TABLE_GUARDS); break;
    case EXPR_LOOP:
        expr->loop.variables = take_variables(self);
        expr->loop.body = take_expr(self);
        break;
    case EXPR_NAME:
    case EXPR_CALL:
    case EXPR_TUPLE:
    case EXPR_IF:
    case EXPR_REF_NEW:
    case EXPR_REF_READ:
    case EXPR_REF_WRITE:
    case EXPR_CONTINUE: break;
    }
    return expr;
}

static Module *read_entry(Reader *reader) {
    EntryReader self = {.reader = reader};
    for (size_t left = take_count(reader); left; left--) {
        const char *name = take_string(reader);
        PUSH(self.definitions, NEW_WITH(Definition, name, .location = take_location(reader)));
    }
    if (!self.definitions.count)
        fail_damaged(reader, "an entry has no definition");
    EACH(i, self.definitions)
        self.definitions.items[i]->function = take_expr(&self);
    Module *module = NEW_WITH(Module, .definitions = self.definitions);
    // The name of the build that wrote the file, and that build's bytecode, which is never run.
    take_string(reader);
    take_bytes(reader);
    migrate_operators(module);
    verify_tree(module);
    // Finding out which results may be overwritten is no more work than checking a claim of it.
    mark_reused_results(module);
    self.definitions.items[0]->is_optimised = true;
    return module;
}

// ---- The file

static Transcript read_transcript(Reader *reader) {
    Piece text = take_bytes(reader);
    Transcript transcript = {.text = text.bytes, .length = text.size};
    for (size_t left = take_count(reader); left; left--) {
        PUSH(transcript.constants, *(const Value *)take_record(reader, TABLE_VALUES));
        if (!value_is_tensor(LAST(transcript.constants)))
            fail_damaged(reader, "a constant of the text is no tensor");
    }
    return transcript;
}

const Version1 *version1_load(const void *bytes, size_t size) {
    enum { HEADER_BYTES = 32 }; // of which the last 8 say where the tensors' elements start
    const char *start = bytes;
    uint64_t data;
    memcpy(&data, start + HEADER_BYTES - sizeof data, sizeof data);
    if (data % TENSOR_ALIGNMENT)
        fail(NOWHERE, "it is damaged: its header is wrong");
    Version1 *file = NEW_WITH(Version1, bytes, size, scope_new(), .module = NEW(Module));
    Reader reader = {start, start + HEADER_BYTES, start + data, (Piece){start + data, size - data},
                     .file = file};
    read_tables(&reader);
    EACH(i, reader.data_types)
        if (location_is_users(reader.data_types.items[i]->location))
            PUSH(file->module->types, reader.data_types.items[i]);
    if (take_flag(&reader))
        file->transcript = read_transcript(&reader);
    Definitions called = {0};
    for (size_t left = take_count(&reader); left; left--) {
        Definitions definitions = read_entry(&reader)->definitions;
        PUSH(file->entries, definitions.items[0]);
        PUSH(file->module->definitions, definitions.items[0]);
        for (size_t i = 1; i < definitions.count; i++)
            PUSH(called, definitions.items[i]);
    }
    if (!file->entries.count || reader.end - reader.next >= TENSOR_ALIGNMENT)
        fail_damaged(&reader, "entries are missing");
    EACH(i, called)
        PUSH(file->module->definitions, called.items[i]);
    return file;
}

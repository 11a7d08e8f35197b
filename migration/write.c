// Writes the entries of a .bvm file, each as its trees and its bytecode, and puts the file
// together.
#include "migration/verify.h"
#include "migration/writer.h"
#include "ops/operator.h"

typedef struct EntryWriter {
    Writer *writer;
    Text *out;
    Map variables, definitions; // to their indices
} EntryWriter;

static void put_variable(EntryWriter *self, const Variable *variable) {
    set_index(&self->variables, variable, self->variables.count);
    put_optional_string(self->writer, self->out, variable->name);
    put_location(self->writer, self->out, variable->location);
    put_type(self->writer, self->out, variable->type);
}

static void put_variables(EntryWriter *self, Variables variables) {
    put_number(self->out, variables.count);
    EACH(i, variables)
        put_variable(self, variables.items[i]);
}

static void put_index(EntryWriter *self, const Map *indices, const void *thing) {
    size_t index;
    if (!index_of(indices, thing, &index))
        UNREACHABLE();
    put_number(self->out, index);
}

static void put_attribute_value(EntryWriter *self, AttributeValue value) {
    guard_stack(NOWHERE);
    put_word(self->writer, self->out, &ATTRIBUTE_WORDS,
             value.kind == ATTRIBUTE_OPAQUE ? ATTRIBUTE_NONE : value.kind);
    switch (value.kind) {
    case ATTRIBUTE_BOOL: put_number(self->out, value.integer != 0); break;
    case ATTRIBUTE_INTEGER: put_signed(self->out, value.integer); break;
    case ATTRIBUTE_REAL: put_bytes(self->out, &value.real, sizeof value.real); break;
    case ATTRIBUTE_STRING: put_string(self->writer, self->out, value.string); break;
    case ATTRIBUTE_LIST:
        put_number(self->out, value.list.count);
        EACH(i, value.list)
            put_attribute_value(self, value.list.items[i]);
        break;
    case ATTRIBUTE_NONE:
    case ATTRIBUTE_OPAQUE: break;
    }
}

static void put_operator(EntryWriter *self, const Expr *use) {
    put_string(self->writer, self->out, use->op.row->name);
    put_number(self->out, use->op.attributes.count);
    EACH(i, use->op.attributes) {
        put_string(self->writer, self->out, use->op.attributes.items[i].name);
        put_attribute_value(self, use->op.attributes.items[i].value);
    }
}

static void put_pattern(EntryWriter *self, const Pattern *pattern) {
    guard_stack(pattern->location);
    put_word(self->writer, self->out, &PATTERN_WORDS, pattern->kind);
    put_location(self->writer, self->out, pattern->location);
    if (pattern->kind == PATTERN_VARIABLE)
        put_variable(self, pattern->variable);
    if (pattern->kind == PATTERN_CONSTRUCTOR)
        put_constructor(self->writer, self->out, pattern->constructor);
    put_number(self->out, pattern->fields.count);
    EACH(i, pattern->fields)
        put_pattern(self, pattern->fields.items[i]);
}

static void put_expr(EntryWriter *self, const Expr *expr);

static void put_function(EntryWriter *self, const Function *function) {
    put_function_name(self->writer, self->out, function->name);
    put_number(self->out, function->is_fused);
    put_optional_string(self->writer, self->out, function->backend);
    put_type_parameters(self->writer, self->out, function->generics);
    put_variables(self, function->parameters);
    put_type(self->writer, self->out, function->result);
    put_expr(self, function->body);
}

static void put_block(EntryWriter *self, const Expr *block) {
    put_number(self->out, block->block.bindings.count);
    EACH(i, block->block.bindings) {
        put_variable(self, block->block.bindings.items[i].variable);
        put_expr(self, block->block.bindings.items[i].value);
    }
    put_expr(self, block->block.result);
}

static void put_arms(EntryWriter *self, const Expr *match) {
    put_number(self->out, match->match.is_partial);
    put_number(self->out, match->match.arms.count);
    EACH(i, match->match.arms) {
        put_pattern(self, match->match.arms.items[i].pattern);
        put_expr(self, match->match.arms.items[i].body);
    }
}

static void put_expr(EntryWriter *self, const Expr *expr) {
    guard_stack(expr->location);
    put_word(self->writer, self->out, &EXPR_WORDS, expr->kind);
    put_location(self->writer, self->out, expr->location);
    put_type(self->writer, self->out, expr->type);
    put_number(self->out, expr->operands.count);
    EACH(i, expr->operands)
        put_expr(self, expr->operands.items[i]);
    switch (expr->kind) {
    case EXPR_CONSTANT: put_value(self->writer, self->out, expr->constant); break;
    case EXPR_VARIABLE: put_index(self, &self->variables, expr->variable); break;
    case EXPR_GLOBAL: put_index(self, &self->definitions, expr->global.definition); break;
    case EXPR_OPERATOR: put_operator(self, expr); break;
    case EXPR_CONSTRUCT: put_constructor(self->writer, self->out, expr->constructor); break;
    case EXPR_FIELD: put_number(self->out, expr->field); break;
    case EXPR_FUNCTION: put_function(self, &expr->function); break;
    case EXPR_BLOCK: put_block(self, expr); break;
    case EXPR_MATCH: put_arms(self, expr); break;
    case EXPR_CHECK: put_guard(self->writer, self->out, expr->guard); break;
    case EXPR_LOOP:
        put_variables(self, expr->loop.variables);
        put_expr(self, expr->loop.body);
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
}

// ---- The file

static void add_entry(Writer *writer, const Module *module) {
    verify_tree(module);
    Text record = {0};
    EntryWriter self = {writer, .out = &record};
    put_number(&record, module->definitions.count);
    EACH(i, module->definitions) {
        const Definition *definition = module->definitions.items[i];
        set_index(&self.definitions, definition, i);
        put_string(writer, &record, definition->name);
        put_location(writer, &record, definition->location);
    }
    EACH(i, module->definitions) {
        writer->place = module->definitions.items[i]->location;
        put_expr(&self, module->definitions.items[i]->function);
    }
    put_string(writer, &record, ""); // no bytecode
    put_number(&record, 0);
    add_record(&writer->tables[TABLE_ENTRIES], NULL, record);
}

static void add_transcript(Writer *writer, Transcript transcript) {
    Text record = {0};
    put_bytes(&record, transcript.text, transcript.length);
    put_number(&record, transcript.constants.count);
    EACH(i, transcript.constants)
        put_value(writer, &record, transcript.constants.items[i]);
    add_record(&writer->tables[TABLE_TRANSCRIPTS], NULL, record);
}

Pieces image_of(Modules modules, Transcript transcript) {
    Writer writer = {0};
    EACH(i, modules)
        add_entry(&writer, modules.items[i]);
    // Last, so that the weights which only the text has lie behind those that are used.
    if (transcript.text)
        add_transcript(&writer, transcript);
    finish_tables(&writer);

    Header *header = NEW_WITH(Header, FORMAT_MAGIC, .version = FORMAT_VERSION);
    Pieces pieces = {0};
    PUSH(pieces, (Piece){header, sizeof *header});
    for (const Records *table = writer.tables; table < writer.tables + TABLE_COUNT; table++) {
        Text count = {0};
        put_number(&count, table->count);
        PUSH(pieces, (Piece){count.bytes, count.length});
        PUSH(pieces, (Piece){text_string(&table->bytes), table->bytes.length});
    }
    EACH(i, pieces)
        header->data += pieces.items[i].size;
    PUSH(pieces, padding_after(header->data));
    header->data += LAST(pieces).size;
    header->size = header->data + writer.data_size;
    EACH(i, writer.data)
        PUSH(pieces, writer.data.items[i]);

    header->checksum = checksum_add(0, &header->size, sizeof *header - offsetof(Header, size));
    for (size_t i = 1; i < pieces.count; i++)
        header->checksum =
            checksum_add(header->checksum, pieces.items[i].bytes, pieces.items[i].size);
    return pieces;
}

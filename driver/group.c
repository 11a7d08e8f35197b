// The mapped function is written as text, for the checker to type. For a function of a frame and a
// state (h, c), which gives an output and the next state:
//
//     def @main(%f, %x0, %x1, %x2) {
//       vmap(fn (%x0, %x1, %x2) { let %y = %f(%x0, (%x1, %x2)); (%y.0, False, %y.1.0, %y.1.1)
//       })(%x0, %x1, %x2)
//     }
#include "driver/group.h"

#include "base/error.h"
#include "driver/types.h"
#include "lang/parse/parser.h"
#include "runtime/list.h"
#include "typecheck/typecheck.h"

typedef struct Writer {
    Mapped mapped;
    Text arguments, results;
    size_t result_count;
    Variables owners; // for each part, the parameter that it is of
} Writer;

// `next` is the text of the value that feeds it, or NULL.
static void add_argument(Writer *self, Variable *parameter, Value value, const char *next,
                         int64_t field) {
    guard_stack(parameter->location);
    if (value_is_tensor(value)) {
        text_format(&self->arguments, "%%x%zu, ", self->mapped.parts.count);
        if (next && field == NOT_FED) {
            text_format(&self->results, "%s, ", next);
            field = (int64_t)self->result_count++;
        }
        PUSH(self->mapped.parts, (Part){tensor_copy(value_to_tensor(value)), field});
        PUSH(self->owners, parameter);
        return;
    }
    bool is_list = value.kind == VALUE_LIST;
    size_t count = value_part_count(value);
    const Value *parts = count ? value_parts(value) : NULL;
    text_add(&self->arguments, is_list ? "" : "(");
    for (size_t i = 0; i < count; i++) {
        text_add(&self->arguments, is_list ? "Cons(" : "");
        add_argument(self, parameter, parts[i],
                     string_format(is_list ? "@nth(%s, %zu)" : "%s.%zu", next, i), NOT_FED);
    }
    text_add(&self->arguments, is_list ? "Nil" : ")");
    for (size_t i = 0; is_list && i < count; i++)
        text_add(&self->arguments, ")");
    text_add(&self->arguments, ", ");
}

static const Type *rows_of(const Tensor *row) {
    int64_t shape[RANK_LIMIT + 1] = {SIZE_UNKNOWN};
    for (int axis = 0; axis < row->rank; axis++)
        shape[1 + axis] = row->shape[axis];
    return type_tensor(row->dtype, 1 + row->rank, shape);
}

// Puts the entry in the place of the first parameter.
static const Definition *applied_to(const Definition *checked, const Definition *entry) {
    Function *function = &checked->function->function;
    Variable *first = function->parameters.items[0];
    Bindings bindings = {0};
    PUSH(bindings,
         (Binding){first, expr_global((Definition *)entry, first->type, entry->location)});
    function->body = expr_block(bindings, function->body);
    function->parameters =
        (Variables){function->parameters.items + 1, function->parameters.count - 1, 0};
    checked->function->type = type_of_function(function);
    return NEW_WITH(Definition, entry->name, entry->location, .function = checked->function);
}

Mapped map_over_members(Scope *scope, const Definition *entry, const Value *first,
                        const int64_t *feeds) {
    const Function *original = &entry->function->function;
    if (entry->is_optimised || !original->parameters.count)
        fail(entry->location, entry->is_optimised
                                  ? "a group needs a model that holds its text; compile it again"
                                  : "a group needs a function with parameters");
    state_new(original->parameters, first, feeds, 0); // for its refusals
    bool has_fields = original->result->kind == TYPE_TUPLE;
    size_t count = has_fields ? original->result->parts.count : 1;
    bool *is_tensor = NEW_ARRAY(bool, count + 1);
    const char **fields = NEW_ARRAY(const char *, count + 1);
    Writer self = {{.field_count = count, .is_tensor = is_tensor}, .result_count = count};
    for (size_t i = 0; i < count; i++) {
        fields[i] = has_fields ? string_format("%%y.%zu", i) : "%y";
        is_tensor[i] =
            (has_fields ? original->result->parts.items[i] : original->result)->kind == TYPE_TENSOR;
        text_format(&self.results, "%s, ", is_tensor[i] ? fields[i] : "False");
    }
    EACH(i, original->parameters)
        add_argument(&self, original->parameters.items[i], first[i],
                     feeds[i] == NOT_FED ? NULL : fields[feeds[i]],
                     feeds[i] != NOT_FED && is_tensor[feeds[i]] ? feeds[i] : NOT_FED);
    Text names = {0};
    EACH(i, self.mapped.parts)
        text_format(&names, "%%x%zu, ", i);
    const char *all = text_string(&names);
    const char *text =
        string_format("def @main(%%f, %s) { vmap(fn (%s) { let %%y = %%f(%s); (%s) })(%s) }", all,
                      all, text_string(&self.arguments), text_string(&self.results), all);
    Module *module =
        parse_module(NEW_WITH(Source, "<prelude>", text, strlen(text), .is_prelude = true));
    Variable **parameters = module->definitions.items[0]->function->function.parameters.items;
    Type *type = duplicate(without_parameters(entry->function->type), sizeof *type);
    type->generics = (TypeParameters){0};
    parameters[0]->type = type;
    EACH(i, self.mapped.parts) {
        parameters[1 + i]->type = rows_of(self.mapped.parts.items[i].first);
        parameters[1 + i]->name = self.owners.items[i]->name;
        parameters[1 + i]->location = self.owners.items[i]->location;
    }
    self.mapped.entry = applied_to(
        check_definitions(scope, module->definitions, NULL)->definitions.items[0], entry);
    return self.mapped;
}

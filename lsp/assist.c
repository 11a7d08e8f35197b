// Help while typing, when the text around the cursor may not parse: completion and signatures.
#include "lsp/document.h"

#include "inspect/vocabulary.h"
#include "lang/print/printer.h"

// The protocol's CompletionItemKind.
enum {
    ITEM_FUNCTION = 3,
    ITEM_VARIABLE = 6,
    ITEM_TYPE = 7,
    ITEM_ATTRIBUTE = 10,
    ITEM_KEYWORD = 14
};

// From the start of the definition that the offset is in.
static const char *text_before(const Document *document, size_t offset) {
    const char *text = document->source->text;
    size_t start = offset;
    while (start && !(strchr("\r\n", text[start - 1]) && string_after(text + start, "def ")))
        start--;
    return string_copy(text + start, offset - start);
}

static Names declared_words(const Document *document) {
    Names words = {0};
    const Module *module =
        document->survey->joined ? &document->survey->joined->module : &(Module){0};
    EACH(i, module->definitions)
        PUSH(words, name_string('@', module->definitions.items[i]->name));
    EACH(i, module->lost_globals)
        PUSH(words, name_string('@', module->lost_globals.items[i]));
    EACH(i, module->types) {
        PUSH(words, module->types.items[i]->name);
        EACH(k, module->types.items[i]->constructors)
            PUSH(words, module->types.items[i]->constructors.items[k]->tag.name);
    }
    return words;
}

static int item_kind(const char *word) {
    if (*word == '%' || string_ends_with(word, "="))
        return *word == '%' ? ITEM_VARIABLE : ITEM_ATTRIBUTE;
    if (*word == '@' || operator_find(word))
        return ITEM_FUNCTION;
    return (*word >= 'A' && *word <= 'Z') || dtype_find(word, &(DType){0}) ? ITEM_TYPE
                                                                           : ITEM_KEYWORD;
}

// Editors end a word at a sigil or a dot, so each item says what it replaces. They do the matching.
json_t *completions_at(Document *document, size_t offset) {
    const char *text = document->source->text;
    size_t start = word_start(document, offset);
    const char *typed = string_copy(text + start, offset - start),
               *before = text_before(document, start);
    Names groups[] = {attribute_words(before), written_variables(before), declared_words(document),
                      built_in_words(typed)};
    Location typed_at = {document->source, (uint32_t)start, (uint32_t)(offset - start), NULL};
    json_t *items = json_array(), *replaced = range_json(document, typed_at);
    Map offered = {0};
    for (size_t group = 0; group < COUNT_OF(groups); group++)
        EACH(i, groups[group]) {
            const char *word = groups[group].items[i];
            bool has_sigil = strchr("%@", *word) || (*typed && strchr("%@", *typed));
            if ((*typed && has_sigil && *word != *typed) || !map_add(&offered, word))
                continue;
            json_array_append_new(
                items, json_pack("{so si ss* so s{sO so}}", "label", json_text(word), "kind",
                                 item_kind(word), "detail",
                                 operator_find(word) ? operator_find(word)->help : NULL, "sortText",
                                 json_text(string_format("%zu%s", group, word)), "textEdit",
                                 "range", replaced, "newText", json_text(word)));
        }
    json_decref(replaced);
    return items;
}

json_t *signature_at(Document *document, size_t offset) {
    const char *name = open_callee(text_before(document, offset)), *help = help_on(document, name);
    if (!help)
        return NULL;
    // A function's comment comes before its parameters, and an operator's attributes behind its
    // help.
    const char *label = help, *more = "";
    if (*name == '@' && strstr(help, "def @")) {
        label = strstr(help, "def @");
        more = string_copy(help, (size_t)(label - help));
    } else if (strchr(help, '\n')) {
        label = string_copy(help, strcspn(help, "\n"));
        more = help + strlen(label) + strspn(help + strlen(label), "\n ");
    }
    return json_pack("{s[{so so}]}", "signatures", "label", json_text(label), "documentation",
                     json_text(more));
}

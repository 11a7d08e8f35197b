// The commands that read and write files, and :plot, which may.
#include "driver/program.h"
#include "lang/parse/lexer.h"
#include "lang/print/printer.h"
#include "repl/commands.h"
#include "repl/plot.h"
#include "runtime/files/file_kind.h"

#include <stdlib.h>
#include <unistd.h>

#include <readline/tilde.h>

// A file name as it was typed: perhaps in quotes, and perhaps with `~` for the home folder.
static const char *path_of(const Request *request, const char *typed) {
    size_t length = strlen(typed);
    if (length >= 2 && *typed == '"' && typed[length - 1] == '"')
        typed = string_copy(typed + 1, length - 2);
    if (!*typed || string_equal(typed, "-"))
        fail_usage(request);
    char *expanded = tilde_expand_word(typed);
    const char *path = string_copy(expanded, strlen(expanded));
    free(expanded);
    return path;
}

// Takes a file name off either end of the arguments, and leaves the rest in `request`. NULL if
// neither the first nor the last word is the name of such a file.
static const char *take_path(Request *request, bool (*fits)(const char *path)) {
    const char *words = request_arguments(request);
    size_t length = strlen(words);
    if (!length)
        return NULL;
    size_t first_end = *words == '"' ? 1 + strcspn(words + 1, "\"") : strcspn(words, " \t");
    first_end += words[first_end] == '"';
    const char *path = path_of(request, string_copy(words, first_end));
    if (fits(path)) {
        request->start += first_end + strspn(words + first_end, " \t");
        return path;
    }
    bool is_quoted = words[length - 1] == '"';
    const char *before = memrchr(words, is_quoted ? '"' : ' ', length - 1);
    if (!before || !fits(path = path_of(request, before + !is_quoted)))
        return NULL;
    Source *shorter = duplicate(request->source, sizeof *shorter);
    shorter->length = request->start + (size_t)(before - words);
    shorter->text = string_copy(shorter->text, shorter->length);
    request->source = shorter;
    return path;
}

// The name of the variable that is all of the entry, or NULL.
static const char *sole_variable(Entry entry) {
    const Expr *value = entry.items.count == 1 ? entry.items.items[0].binding.value : NULL;
    return value && value->kind == EXPR_VARIABLE ? value->variable->name : NULL;
}

static void enter_file(Request *request, const char *path) {
    Workspace *workspace = request->session->workspace;
    Entry entry = {0};
    if (is_model_file_name(path))
        PUSH(entry.items, (Item){.declarations = model_file_parse(path)});
    else
        entry = workspace_parse(workspace, source_read(path), 0);
    workspace_enter(workspace, entry, &request->reply);
}

// A file is remembered even if it does not check, since :reload is what follows mending it.
void load_file(Request *request) {
    Session *session = request->session;
    const char *path = path_of(request, request_arguments(request));
    bool is_new = access(path, R_OK) == 0;
    EACH(i, session->loaded)
        is_new &= !string_equal(session->loaded.items[i], path);
    if (is_new)
        PUSH(session->loaded, path);
    enter_file(request, path);
}

// A name stands for the last file that was imported under it.
static void remember_import(Session *session, Import import) {
    Imports kept = {0};
    EACH(i, session->imports) {
        Import old = session->imports.items[i];
        bool is_replaced = old.name && import.name
                               ? string_equal(old.name, import.name)
                               : !old.name && !import.name && string_equal(old.path, import.path);
        if (!is_replaced)
            PUSH(kept, old);
    }
    PUSH(kept, import);
    session->imports = kept;
}

void enter_typed(Request *request) {
    Session *session = request->session;
    Entry entry = workspace_parse(session->workspace, request->source, 0);
    workspace_enter(session->workspace, entry, &request->reply);
    EACH(i, entry.imports)
        remember_import(session, entry.imports.items[i]);
}

void reload_files(Request *request) {
    const Session *session = request->session;
    if (!session->loaded.count && !session->imports.count)
        fail(NOWHERE, "no file is loaded yet; :load FILE or an import comes first");
    // One at a time, since a later one may redefine what an earlier one brought.
    EACH(i, session->imports)
        workspace_enter(session->workspace, (Entry){.imports = {&session->imports.items[i], 1, 1}},
                        &request->reply);
    EACH(i, session->loaded)
        enter_file(request, session->loaded.items[i]);
}

static const char *stem_of(const char *path) {
    const char *name = basename(path), *dot = strrchr(name, '.');
    return dot && dot > name ? string_copy(name, (size_t)(dot - name)) : name;
}

// Takes `: int32` off the arguments. NULL if they do not start with a colon.
static const Type *take_elements(Request *request) {
    const char *text = request->source->text;
    if (text[request->start] != ':')
        return NULL;
    request->start += 1 + strspn(text + request->start + 1, " \t");
    const char *word = leading_word(text + request->start);
    DType dtype;
    if (!dtype_find(word, &dtype))
        fail(NOWHERE, "an element type such as int32 goes behind the colon, not '%s'", word);
    request->start += strlen(word);
    return type_tensor(dtype, RANK_UNKNOWN, NULL);
}

void input_arrays(Request *request) {
    Session *session = request->session;
    const char *name = NULL;
    const Type *wanted = NULL;
    if (request->source->text[request->start] == '%') {
        Token token = lex_token(request->source, request->start);
        name = token.text;
        request->start += token.location.length;
        wanted = take_elements(request);
        request->start += strspn(request->source->text + request->start, " \t=");
    }
    DataName data = data_name(path_of(request, request_arguments(request)));
    const char *path = data.path;
    if (string_equal(path, "-"))
        fail_usage(request);
    if (!name && strpbrk(path, "= ") && access(path, F_OK) != 0)
        fail(NOWHERE, "there is no file '%s'; a name goes first, as in :input %%x FILE", path);
    DataFile read = data_read(data, wanted, session->data);
    if (read.note) {
        Text note = {0};
        report_note(&note, read.note, session->error_style);
        session->show(session, OUTPUT_WARNING, text_string(&note));
    }
    ArrayFile file = read.content;
    NamedArrays arrays = file.arrays;
    if (wanted && arrays.count == 1 && arrays.items[0].tensor->dtype != wanted->tensor.dtype)
        fail(NOWHERE, "%s holds %s; only tables and JSON are read as another type", path,
             dtype_name(arrays.items[0].tensor->dtype));
    if (file.refused.count && (name || !arrays.count))
        fail(NOWHERE, "%s", file.refused.items[0].reason);
    EACH(i, file.refused)
        PUSH(request->reply.remarks, string_format("left out: %s", file.refused.items[i].reason));
    if (name && arrays.count != 1)
        fail(NOWHERE, "%s holds %zu arrays, not one; without %s, each is bound under its own name",
             path, arrays.count, name_string('%', name));
    if (!arrays.count)
        PUSH(request->reply.remarks, string_format("%s holds no arrays", path));
    EACH(i, arrays) {
        NamedArray array = arrays.items[i];
        workspace_bind(request->session->workspace,
                       name          ? name
                       : *array.name ? array.name
                                     : stem_of(path),
                       value_tensor(array.tensor), &request->reply);
    }
}

void output_arrays(Request *request) {
    const char *written = take_path(request, names_data_output);
    if (!written)
        fail(NOWHERE, ":output needs a file whose name ends in " OUTPUT_ENDINGS);
    Session *session = request->session;
    DataName name = data_name(written);
    bool is_own = map_get(&session->outputs, name.path);
    require_data_output(name, is_own ? NULL : &session->inputs, session->data.rate);
    Entry entry = request_entry(request);
    const char *variable = sole_variable(entry);
    bool is_named = variable && !string_equal(variable, RESULT_NAME);
    Value value = workspace_evaluate(session->workspace, entry, &request->reply);
    const char *what = data_write(name, value, is_named ? variable : "out", session->data.rate);
    map_set(&session->outputs, name.path, name.path);
    PUSH(request->reply.remarks, string_format("wrote %s to %s", what, name.path));
}

void save_script(Request *request) {
    workspace_save(request->session->workspace, path_of(request, request_arguments(request)),
                   &request->reply);
}

static bool names_picture(const char *path) { return file_kind(path) == FILE_SVG; }

void plot_value(Request *request) {
    const char *path = take_path(request, names_picture), *words = request_arguments(request);
    const char *title = *words ? words : "%" RESULT_NAME;
    Value value =
        workspace_evaluate(request->session->workspace, request_entry(request), &request->reply);
    if (!path && request->session->is_notebook) {
        request->out_kind = OUTPUT_SVG;
        plot_drawn(&request->out, value, title);
        return;
    }
    if (!path) {
        plot_text(&request->out, value, title);
        return;
    }
    require_replaceable((OutputFile){path, .kind = FILE_SVG});
    plot_svg(path, value, title);
    PUSH(request->reply.remarks, string_format("wrote %s", path));
}

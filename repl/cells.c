// The REPL behind a notebook's %%relay cells. python/baton/_notebook/ is the other side.
//
// A message is a line of JSON, and then the bytes of the tensors in its "value". There a tensor is
// {"dtype", "shape"} and a tuple an array. Only this side sends {"list"}, {"constructor",
// "fields"}, and null for a function or a reference.
//
//     request                    answers, before {"kind": "done"}
//     {"cell", "title"}          {"kind": "text", "text"}, and likewise svg, dot, warning and
//     error;
//                                {"kind": "variable", "name", "value"}; {"kind": "definition",
//                                "name", "text"}
//     {"bind", "value"}          none
//     {"call", "value"}          {"kind": "result", "value"}; the request's value has the arguments
//
// Each request also has the working "folder". SIGINT stops the one at hand.
#include "base/json.h"
#include "lang/print/printer.h"
#include "repl/session.h"
#include "repl/terminal.h"
#include "runtime/list.h"
#include "runtime/show/print.h"

#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <unistd.h>

// Python's own reader of JSON goes little deeper.
enum { DEPTH_LIMIT = 200 };

typedef VECTOR(const Tensor *) Tensors;

static json_t *outline(Value value, Tensors *tensors, int depth) {
    if (value_is_tensor(value)) {
        const Tensor *tensor = value_to_tensor(value);
        json_t *shape = json_array();
        for (int axis = 0; axis < tensor->rank; axis++)
            json_array_append_new(shape, json_integer(tensor->shape[axis]));
        PUSH(*tensors, tensor);
        return json_pack("{ss so}", "dtype", dtype_name(tensor->dtype), "shape", shape);
    }
    if (value.kind == VALUE_CLOSURE || value.kind == VALUE_REF || depth == DEPTH_LIMIT)
        return json_null();
    const Value *values = value_parts(value);
    json_t *parts = json_array();
    for (size_t i = 0; i < value_part_count(value); i++)
        json_array_append_new(parts, outline(values[i], tensors, depth + 1));
    if (value.kind == VALUE_DATA)
        return json_pack("{ss so}", "constructor", value.data->tag->name, "fields", parts);
    return value.kind == VALUE_LIST ? json_pack("{so}", "list", parts) : parts;
}

// `name`, `text` and `value` may be NULL.
static void send(const char *kind, const char *name, const char *text, const Value *value) {
    Tensors tensors = {0};
    Text line = {0};
    text_add_json_line(&line, json_pack("{ss so* so* so*}", "kind", kind, "name",
                                        name ? json_text(name) : NULL, "text",
                                        text ? json_text(text) : NULL, "value",
                                        value ? outline(*value, &tensors, 0) : NULL));
    terminal_print(line.bytes, line.length);
    EACH(i, tensors)
        terminal_print(tensors.items[i]->data, tensor_bytes(tensors.items[i]));
}

static void send_output(Session *session, OutputKind kind, const char *text) {
    static const char *const KINDS[] = {[OUTPUT_TEXT] = "text",
                                        [OUTPUT_SVG] = "svg",
                                        [OUTPUT_DOT] = "dot",
                                        [OUTPUT_WARNING] = "warning",
                                        [OUTPUT_ERROR] = "error"};
    (void)session;
    if (*text)
        send(KINDS[kind], NULL, text, NULL);
}

// It runs outside the heap.
static void send_printed(void *unused, const char *line) {
    (void)unused;
    json_t *message = json_pack("{ss ss}", "kind", "text", "text", line);
    if (message && !json_dumpf(message, stdout, 0))
        putchar('\n');
    fflush(stdout);
    json_decref(message);
}

static Value receive_value(const json_t *outline) {
    guard_stack(NOWHERE);
    if (json_is_array(outline)) {
        Values fields = {0};
        for (size_t i = 0; i < json_array_size(outline); i++)
            PUSH(fields, receive_value(json_array_get(outline, i)));
        return value_tuple(tuple_new(fields.count, fields.items));
    }
    const char *name = json_string_value(json_object_get(outline, "dtype"));
    const json_t *sizes = json_object_get(outline, "shape");
    int64_t shape[RANK_LIMIT];
    DType dtype;
    if (!name || !dtype_find(name, &dtype) || json_array_size(sizes) > RANK_LIMIT)
        fail(NOWHERE, "a notebook has sent a value that is no tensor or tuple");
    for (size_t axis = 0; axis < json_array_size(sizes); axis++)
        shape[axis] = json_integer_value(json_array_get(sizes, axis));
    Tensor *tensor = tensor_new(dtype, (int)json_array_size(sizes), shape);
    file_get((File){stdin, "a notebook's request"}, tensor->data, tensor_bytes(tensor));
    return value_tensor(tensor);
}

typedef struct Order {
    Session *session;
    const char *name;
    Value value, result;
    Error *finished; // what undoes a call that has succeeded
} Order;

static void bind(void *context) {
    Order *order = context;
    workspace_bind(order->session->workspace, order->name, order->value, &(Reply){0});
}

// The arguments become variables, which the failure at the end takes out of the workspace again.
static void call(void *context) {
    Order *order = context;
    Workspace *workspace = order->session->workspace;
    Text text = {0};
    text_format(&text, "%s(", name_string('@', order->name));
    for (size_t i = 0; i < value_field_count(order->value); i++) {
        const char *name = string_format("argument_%zu", i + 1);
        workspace_bind(workspace, name, value_fields(order->value)[i], &(Reply){0});
        text_format(&text, "%s%%%s", i ? ", " : "", name);
    }
    text_add(&text, ")");
    Entry entry = workspace_parse(workspace, source_new("<call>", text.bytes, text.length), 0);
    order->result = workspace_evaluate(workspace, entry, &(Reply){0});
    raise_error(order->finished = error_new(NOWHERE, "finished"));
}

// A cell ends at its first failure. What it has entered until then stays.
static void run_cell(Session *session) {
    session->entered = (Members){0};
    session->has_failed = session->is_over = false;
    while (!session->is_over && !session->has_failed && !session->stop->reason)
        session_step(session);
    if (session->stop->reason && !session->has_failed)
        display_errors(session, error_new(NOWHERE, "%s", session->stop->reason));
    EACH(i, session->entered) {
        const Member *member = session->entered.items[i];
        if (member->kind == MEMBER_DEFINITION)
            send("definition", member->name, type_string(member->type), NULL);
        else if (member->name && member->value)
            send("variable", member->name, NULL, member->value);
    }
}

static const char *text_in(const json_t *request, const char *key) {
    const char *text = json_string_value(json_object_get(request, key));
    return text ? string_copy(text, strlen(text)) : NULL;
}

static void answer(Session *session, const json_t *request) {
    const char *cell = text_in(request, "cell"), *title = text_in(request, "title"),
               *folder = text_in(request, "folder"), *callee = text_in(request, "call");
    Order order = {session, .name = callee ? callee : text_in(request, "bind")};
    if (!folder || (cell ? !title : !order.name))
        fail(NOWHERE, "a notebook has sent a line that is no request");
    if (!cell)
        order.value = receive_value(json_object_get(request, "value"));
    session->stop->reason = NULL;
    session->input = input_of_text(session->stop, title, cell ? cell : "");
    const Error *error = chdir(folder) ? error_new(NOWHERE, "cannot work in the folder %s", folder)
                         : cell
                             ? NULL
                             : workspace_attempt(session->workspace, callee ? call : bind, &order);
    if (error && error != order.finished)
        display_errors(session, error);
    else if (cell)
        run_cell(session);
    else if (callee)
        send("result", NULL, NULL, &order.result);
    send("done", NULL, NULL, NULL);
}

void serve_cells(ReplOptions options) {
    prctl(PR_SET_PDEATHSIG, SIGKILL); // an endless loop would outlive a kernel that was restarted
    Session *session = session_new(options);
    session->is_notebook = true;
    session->show = send_output;
    session->input = input_of_text(session->stop, "", "");
    set_print_handler(send_printed, NULL);
    send("done", NULL, NULL, NULL);
    char *line = NULL;
    for (size_t room = 0; getline(&line, &room, stdin) > 0;) {
        json_t *request = json_loads(line, 0, NULL);
        answer(session, request);
        json_decref(request);
    }
    free(line);
}

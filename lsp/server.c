// The server's loop and its table of methods. The editor sends a file's whole text at each change.
// That is checked when a request needs it, or when no more messages are waiting.
#include "lsp/server.h"

#include "api/baton.h"
#include "base/pace.h"
#include "lsp/document.h"
#include "lsp/transport.h"

#include <limits.h>
#include <stdlib.h>

// Codes of errors.
enum {
    NOT_JSON = -32700,
    INVALID_REQUEST = -32600,
    UNKNOWN_METHOD = -32601,
    INVALID_PARAMETERS = -32602,
    INTERNAL_ERROR = -32603,
    NOT_INITIALISED = -32002,
};

typedef struct Server {
    Inbox inbox;
    VECTOR(Document *) documents;
    bool is_initialised, is_shut_down, is_over;
} Server;

typedef struct Exchange {
    Server *server;
    const json_t *parameters;
    const struct Method *method;
    json_t *result;
    int code; // of the error, if it fails
} Exchange;

typedef struct Method {
    const char *name;
    void (*handle)(Exchange *exchange);
    json_t *(*at_position)(Document *document, size_t offset); // for `answer_at_position`
} Method;

_Noreturn static void refuse(Exchange *exchange, int code, const char *message) {
    exchange->code = code;
    fail(NOWHERE, "%s", message);
}

// ---- Documents

static const char *uri_in(Exchange *exchange) {
    const char *uri = json_string_value(
        json_object_get(json_object_get(exchange->parameters, "textDocument"), "uri"));
    if (!uri)
        refuse(exchange, INVALID_PARAMETERS, "textDocument.uri is missing");
    return string_copy(uri, strlen(uri));
}

static Document **find_document(const Server *server, const char *uri) {
    EACH(i, server->documents)
        if (string_equal(server->documents.items[i]->uri, uri))
            return &server->documents.items[i];
    return NULL;
}

static Document **require_document(Exchange *exchange) {
    Document **document = find_document(exchange->server, uri_in(exchange));
    if (!document)
        refuse(exchange, INVALID_PARAMETERS, "that document is not open");
    return document;
}

// Some file has changed, which any document with an import may reach.
static void forget_importers(Exchange *exchange) {
    EACH(i, exchange->server->documents) {
        Document *document = exchange->server->documents.items[i];
        if (strstr(document->source->text, "import"))
            *document = (Document){document->uri, .source = document->source};
    }
}

static void set_text(Exchange *exchange, const json_t *holder) {
    const char *uri = uri_in(exchange);
    const json_t *text = json_object_get(holder, "text");
    if (!json_is_string(text) || json_object_get(holder, "range"))
        refuse(exchange, INVALID_PARAMETERS, "the document's whole text is missing");
    size_t length = json_string_length(text);
    Document *fresh =
        NEW_WITH(Document, uri,
                 .source = source_new(path_of_uri(uri),
                                      string_copy(json_string_value(text), length), length));
    Document **known = find_document(exchange->server, uri);
    if (known)
        *known = fresh;
    else
        PUSH(exchange->server->documents, fresh);
    forget_importers(exchange);
}

static void open_document(Exchange *exchange) {
    set_text(exchange, json_object_get(exchange->parameters, "textDocument"));
}

static void change_document(Exchange *exchange) {
    require_document(exchange);
    const json_t *changes = json_object_get(exchange->parameters, "contentChanges");
    for (size_t i = 0; i < json_array_size(changes); i++)
        set_text(exchange, json_array_get(changes, i));
}

static void publish(const char *uri, json_t *diagnostics) {
    send_message(json_pack("{ss s{so so}}", "method", "textDocument/publishDiagnostics", "params",
                           "uri", json_text(uri), "diagnostics", diagnostics));
}

static void close_document(Exchange *exchange) {
    Document **document = require_document(exchange);
    publish((*document)->uri, json_array());
    *document = POP(exchange->server->documents);
    forget_importers(exchange);
}

static Document *surveyed(const Server *server, Document *document) {
    Map unsaved = {0};
    char path[PATH_MAX];
    for (size_t i = 0; !document->survey && i < server->documents.count; i++)
        if (realpath(server->documents.items[i]->source->name, path))
            map_set(&unsaved, string_format("%s", path), server->documents.items[i]->source);
    if (!document->survey)
        document->survey = survey_program(document->source, &unsaved);
    return document;
}

static void publish_when_idle(void *context) {
    Server *server = context;
    for (size_t i = 0; i < server->documents.count && !has_mail(&server->inbox, 0); i++) {
        Document *document = server->documents.items[i];
        if (document->is_published)
            continue;
        document->is_published = true;
        publish(document->uri, diagnostics_of(surveyed(server, document)));
    }
}

// ---- Requests

static size_t offset_in(Exchange *exchange, Document *document, const json_t *position) {
    size_t offset;
    if (!offset_of(document, position, &offset))
        refuse(exchange, INVALID_PARAMETERS, "a position needs a line and a character");
    return offset;
}

static void answer_at_position(Exchange *exchange) {
    Document *document = surveyed(exchange->server, *require_document(exchange));
    exchange->result = exchange->method->at_position(
        document, offset_in(exchange, document, json_object_get(exchange->parameters, "position")));
}

static void answer_with_hints(Exchange *exchange) {
    Document *document = surveyed(exchange->server, *require_document(exchange));
    const json_t *range = json_object_get(exchange->parameters, "range");
    size_t start = offset_in(exchange, document, json_object_get(range, "start"));
    exchange->result =
        hints_within(document, start, offset_in(exchange, document, json_object_get(range, "end")));
}

static void initialise(Exchange *exchange) {
    static const char DESCRIPTION[] =
        "{\"serverInfo\": {\"name\": \"baton\", \"version\": \"" BATON_VERSION "\"},"
        " \"capabilities\": {"
        "  \"positionEncoding\": \"utf-16\","
        "  \"textDocumentSync\": {\"openClose\": true, \"change\": 1, \"save\": true},"
        "  \"hoverProvider\": true, \"definitionProvider\": true, \"inlayHintProvider\": true,"
        "  \"completionProvider\": {\"triggerCharacters\": [\"%\", \"@\", \".\"]},"
        "  \"signatureHelpProvider\": {\"triggerCharacters\": [\"(\", \",\"]}}}";
    exchange->server->is_initialised = true;
    exchange->result = json_loads(DESCRIPTION, 0, NULL);
}

static void shut_down(Exchange *exchange) { exchange->server->is_shut_down = true; }
static void leave(Exchange *exchange) { exchange->server->is_over = true; }

static const Method METHODS[] = {
    {"initialize", .handle = initialise},
    {"shutdown", .handle = shut_down},
    {"exit", .handle = leave},
    {"textDocument/didOpen", .handle = open_document},
    {"textDocument/didChange", .handle = change_document},
    {"textDocument/didClose", .handle = close_document},
    {"textDocument/didSave", .handle = forget_importers},
    {"workspace/didChangeWatchedFiles", .handle = forget_importers},
    {"textDocument/hover", answer_at_position, hover_at},
    {"textDocument/definition", answer_at_position, definition_at},
    {"textDocument/completion", answer_at_position, completions_at},
    {"textDocument/signatureHelp", answer_at_position, signature_at},
    {"textDocument/inlayHint", .handle = answer_with_hints},
};

static void dispatch(void *context) {
    Exchange *exchange = context;
    const Server *server = exchange->server;
    const Method *method = exchange->method;
    if (!method)
        refuse(exchange, UNKNOWN_METHOD, "there is no such method");
    if (!server->is_initialised && method->handle != initialise && method->handle != leave)
        refuse(exchange, NOT_INITIALISED, "initialize comes first");
    if (server->is_shut_down && method->handle != leave)
        refuse(exchange, INVALID_REQUEST, "only exit may follow shutdown");
    method->handle(exchange);
}

static void send_error(json_t *id, int code, const char *message) {
    send_message(json_pack("{sO? s{si so}}", "id", id, "error", "code", code, "message",
                           json_text(message)));
}

// A notification has no id, and gets no reply. What is wrong with one goes to the editor's log.
static void handle(Server *server, const json_t *message) {
    enum { LOG_ERROR = 1 };
    json_t *id = json_object_get(message, "id");
    const char *name = json_string_value(json_object_get(message, "method"));
    if (!name) {
        if (!json_object_get(message, "result") && !json_object_get(message, "error"))
            send_error(id, INVALID_REQUEST, "a request is an object with a method");
        return;
    }
    Exchange exchange = {server, json_object_get(message, "params"), .code = INTERNAL_ERROR};
    for (size_t i = 0; i < COUNT_OF(METHODS); i++)
        if (string_equal(METHODS[i].name, name))
            exchange.method = &METHODS[i];
    const Error *error = protect(dispatch, &exchange);
    if (id && error)
        send_error(id, exchange.code, error->message);
    else if (id)
        send_message(json_pack("{sO sO?}", "id", id, "result", exchange.result));
    else if (error && exchange.method)
        send_message(json_pack("{ss s{si so}}", "method", "window/logMessage", "params", "type",
                               LOG_ERROR, "message",
                               json_text(string_format("%s: %s", name, error->message))));
    json_decref(exchange.result);
}

bool serve_language(void) {
    // A collection in the middle of a check would search all of the tree that it has built so far.
    enum { GARBAGE_BYTES = 160 << 20, PAUSE_MILLISECONDS = 20 };
    memory_be_patient(GARBAGE_BYTES);
    Server *server = NEW(Server);
    json_t *message;
    const char *problem;
    while (!server->is_over && receive_message(&server->inbox, &message, &problem)) {
        if (message)
            handle(server, message);
        else
            send_error(NULL, NOT_JSON, problem);
        json_decref(message);
        if (!server->is_shut_down)
            protect(publish_when_idle, server);
        if (!server->is_over && !has_mail(&server->inbox, PAUSE_MILLISECONDS))
            memory_collect_now();
    }
    return server->is_shut_down;
}

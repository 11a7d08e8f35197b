// The way into the library and out again, and the errors that come out with it.
#include "api/handles.h"
#include "base/report.h"

#include <locale.h>
#include <stdlib.h>

typedef struct Failure {
    baton_error outside;
    bool is_root; // of the collected heap, where its texts are; otherwise it is from malloc
} Failure;

#define NO_MEMORY OUT_OF_MEMORY ": there is none even for a message"

static const Failure no_memory = {
    {BATON_OUT_OF_MEMORY, NO_MEMORY, .report = "error: " NO_MEMORY "\n"}, false};

static baton_cause cause_of(const char *message) {
    if (string_after(message, OUT_OF_MEMORY))
        return BATON_OUT_OF_MEMORY;
    return string_equal(message, CANCELLED)   ? BATON_CANCELLED
           : string_equal(message, TIMED_OUT) ? BATON_TIMED_OUT
                                              : BATON_FAULT;
}

typedef struct Wording {
    Error error;
    const Failure *failure;
} Wording;

static void word_error(void *context) {
    Wording *wording = context;
    Error *error = duplicate(&wording->error, sizeof *error);
    error->message = string_copy(error->message, strlen(error->message)); // it may be in an arena
    Text report = {0};
    report_errors_as(&report, error, REPORT_TEXT);
    UserPlace place = error->location.source ? location_place(error->location) : (UserPlace){0};
    Failure failure = {{cause_of(error->message), error->message, place.file, place.line,
                        place.column, text_string(&report)},
                       true};
    wording->failure = memcpy(allocate_root(sizeof failure), &failure, sizeof failure);
}

static baton_error *error_handle(const Error *error) {
    Wording wording = {*error, &no_memory};
    protect(word_error, &wording);
    return (baton_error *)&wording.failure->outside;
}

// For a thread that cannot enter the heap.
static baton_error *obstacle_handle(const char *obstacle) {
    Failure *failure = malloc(sizeof *failure);
    if (!failure)
        return (baton_error *)&no_memory.outside;
    *failure = (Failure){{cause_of(obstacle), obstacle, .report = obstacle}, false};
    return &failure->outside;
}

void baton_error_free(baton_error *error) {
    if (!error || error == &no_memory.outside)
        return;
    if (((Failure *)error)->is_root)
        free_handle(error, NULL);
    else
        free(error);
}

typedef struct Service {
    void *(*body)(const void *request);
    const void *request;
    void *result;
} Service;

static void run_service(void *context) {
    Service *service = context;
    service->result = service->body(service->request);
}

// In the host's own locale, 0.5 may be spelt 0,5. Returns that one. The C library allocates nothing
// for the plain locale.
static locale_t use_plain_locale(void) {
    static _Thread_local locale_t plain;
    if (!plain)
        plain = newlocale(LC_ALL_MASK, "C", NULL);
    return uselocale(plain);
}

void *serve(void *(*body)(const void *request), const void *request, Resources *resources,
            baton_error **error) {
    const char *obstacle = heap_enter(THIS_FRAME);
    if (obstacle) {
        if (error)
            *error = obstacle_handle(obstacle);
        return NULL;
    }
    locale_t hosts_locale = use_plain_locale();
    Service service = {body, request, NULL};
    const Error *fault = protect_with_resources(resources, run_service, &service);
    if (fault && error)
        *error = error_handle(fault);
    uselocale(hosts_locale);
    heap_leave();
    return service.result;
}

// A deleter of the host's runs outside the heap, where it may wait for the host's own locks.
void free_handle(void *handle, Resources *resources) {
    if (!heap_enter(THIS_FRAME)) {
        free_root(handle);
        heap_leave();
    }
    resources_release(resources);
}

void *copy_for_host(const void *bytes, size_t length) {
    char *copy = malloc(length + 1);
    if (!copy)
        fail_out_of_memory();
    copy[length] = 0;
    return memcpy(copy, bytes, length);
}

void baton_free(void *memory) { free(memory); }
const char *baton_version(void) { return BATON_VERSION; }

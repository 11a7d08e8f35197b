#include "base/error.h"

#include "base/format.h"

#include <pthread.h>
#include <setjmp.h>
#include <stdlib.h>

typedef struct Handler {
    jmp_buf target;
    Error *volatile error;
    struct Handler *outer;
    void *frame;
} Handler;

static _Thread_local Handler *innermost;

// The stack frames that the error unwound still hold pointers to what filled the heap. Later frames
// overwrite them only in part, so the collector would find those pointers and free nothing.
__attribute__((noinline)) static void wipe_dead_frames(void) {
    enum { MOST_BYTES = 32 << 10 };
    size_t room = stack_room();
    char frames[room < MOST_BYTES ? room + 1 : MOST_BYTES];
    explicit_bzero(frames, sizeof frames);
}

Error *protect(void (*body)(void *context), void *context) {
    Handler handler;
    handler.error = NULL;
    handler.outer = innermost;
    handler.frame = __builtin_frame_address(0);
    innermost = &handler;
    if (setjmp(handler.target) == 0)
        body(context);
    else if (is_out_of_memory(handler.error))
        wipe_dead_frames();
    innermost = handler.outer;
    return handler.error;
}

Error *speculate(void (*body)(void *context), void *context) {
    Error *error = protect(body, context);
    if (error && is_out_of_memory(error))
        raise_error(error);
    return error;
}

void raise_error(Error *error) {
    innermost->error = error;
    longjmp(innermost->target, 1);
}

Error *error_new(Location location, const char *format, ...) {
    Text message = {0};
    FORMAT_REST(message, format);
    return NEW_WITH(Error, .location = location, .message = text_string(&message));
}

void error_note(Error *error, Location location, const char *format, ...) {
    Text message = {0};
    FORMAT_REST(message, format);
    PUSH(error->notes, (Note){location, text_string(&message)});
}

void fail(Location location, const char *format, ...) {
    Text message = {0};
    FORMAT_REST(message, format);
    raise_error(NEW_WITH(Error, .location = location, .message = text_string(&message)));
}

static const char *source_name(const Error *error) {
    return error->location.source ? error->location.source->name : "";
}

static int compare_places(const void *left, const void *right) {
    const Error *a = *(Error *const *)left, *b = *(Error *const *)right;
    int order = strcmp(source_name(a), source_name(b));
    if (!order)
        order =
            (a->location.offset > b->location.offset) - (a->location.offset < b->location.offset);
    return order ? order : strcmp(a->message, b->message);
}

Error *chain_errors(Errors errors) {
    if (!errors.count)
        return NULL;
    qsort(errors.items, errors.count, sizeof(Error *), compare_places);
    Error *last = errors.items[0];
    EACH(i, errors)
        if (errors.items[i]->location.source != last->location.source ||
            errors.items[i]->location.offset != last->location.offset)
            last = last->next = errors.items[i];
    last->next = NULL;
    return errors.items[0];
}

// Enough for the deepest run of calls between two calls of `guard_stack`, and for formatting the
// message.
enum { STACK_MARGIN = 96 << 10 };

// The lowest address that this thread's stack may reach, or 0 if it has not been measured.
static _Thread_local uintptr_t stack_limit;

void stack_measure(void) {
    pthread_attr_t attributes;
    void *lowest = NULL;
    size_t size;
    if (pthread_getattr_np(pthread_self(), &attributes) == 0) {
        pthread_attr_getstack(&attributes, &lowest, &size);
        pthread_attr_destroy(&attributes);
    }
    stack_limit = (uintptr_t)lowest + STACK_MARGIN;
}

static uintptr_t outermost_address(void) {
    const Handler *handler = innermost;
    while (handler->outer)
        handler = handler->outer;
    return (uintptr_t)handler->frame;
}

// A thread that only pushes to streams is never measured, and is trusted to have this much stack.
enum { ASSUMED_STACK_BYTES = 32 << 10 };

size_t stack_room(void) {
    uintptr_t limit = stack_limit ? stack_limit : outermost_address() - ASSUMED_STACK_BYTES;
    uintptr_t here = (uintptr_t)__builtin_frame_address(0);
    return here > limit ? here - limit : 0;
}

void guard_stack(Location location) {
    if (!stack_room())
        fail(location, "this is nested too deeply: it reached the limit of the thread's stack");
}

// Both kinds of input pass through one buffer, so that the REPL can see what has arrived without
// taking it, and can tell a pasted text from typing.
#include "repl/input.h"

#include "repl/terminal.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include <readline/history.h>
#include <readline/readline.h>

enum { HISTORY_ENTRIES = 2000, HISTORY_ENTRY_BYTES = 1 << 16, READ_BYTES = 1 << 16 };

// A signal that comes just before a wait, or to another thread, is seen after this long.
enum { WAKE_MILLISECONDS = 200 };

typedef struct Queue {
    Text text;
    size_t taken;
} Queue;

struct Input {
    Stop *stop;
    const char *title;
    bool is_terminal, is_ended;
    Queue arrived; // bytes that readline, if it is used, has not seen
    Queue edited;  // lines that it has handed over
    bool is_editing, follows_return;
    size_t line_count, last_line_bytes;
    const char *history_path; // NULL if there is no place for one
};

// For the signal handler and readline's callbacks, which take no context.
static Input the_input;

static const char *queue_rest(const Queue *queue) {
    return text_string(&queue->text) + queue->taken;
}
static size_t queue_length(const Queue *queue) { return queue->text.length - queue->taken; }

static void queue_add(Queue *queue, const char *bytes, size_t length) {
    if (queue->taken > queue_length(queue)) {
        Queue rest = {0};
        text_add_bytes(&rest.text, queue_rest(queue), queue_length(queue));
        *queue = rest;
    }
    text_add_bytes(&queue->text, bytes, length);
}

static bool is_interrupted(const Input *input) { return input->stop->reason != NULL; }

// Every kind of line end becomes a newline. A zero byte would end the text unseen, so it becomes
// another that no program may hold. Returns the new count.
static size_t clean_piped(Input *input, char *bytes, size_t count) {
    size_t kept = 0;
    for (size_t i = 0; i < count; i++) {
        char byte = bytes[i];
        if (byte != '\n' || !input->follows_return)
            bytes[kept++] = (char)(byte == '\r' ? '\n' : byte ? byte : '\xff');
        input->follows_return = byte == '\r';
    }
    return kept;
}

// Returns whether more has arrived.
static bool receive(Input *input, int milliseconds) {
    if (input->is_ended || poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, milliseconds) <= 0)
        return false;
    char bytes[READ_BYTES];
    ssize_t count = read(STDIN_FILENO, bytes, sizeof bytes);
    if (count < 0 && (errno == EINTR || errno == EAGAIN))
        return false;
    if (count <= 0) {
        input->is_ended = true;
        queue_add(&input->arrived, "\n",
                  !input->is_terminal && queue_length(&input->arrived) &&
                      !string_ends_with(queue_rest(&input->arrived), "\n"));
        return true;
    }
    queue_add(&input->arrived, bytes,
              input->is_terminal ? (size_t)count : clean_piped(input, bytes, (size_t)count));
    return true;
}

// ---- readline

static int has_key(void) { return queue_length(&the_input.arrived) || receive(&the_input, 0); }

static bool wait_for_key(Input *input) {
    while (!queue_length(&input->arrived) && !input->is_ended && !is_interrupted(input)) {
        receive(input, WAKE_MILLISECONDS);
        rl_check_signals();
    }
    return queue_length(&input->arrived) && !is_interrupted(input);
}

static int next_key(FILE *stream) {
    (void)stream;
    Input *input = &the_input;
    if (!wait_for_key(input))
        return is_interrupted(input) ? ABORT_CHAR : EOF;
    return (unsigned char)input->arrived.text.bytes[input->arrived.taken++];
}

// Tab indents at the start of a line and between pasted words, and completes elsewhere.
static int on_tab(int count, int key) {
    int start = rl_point;
    while (start && strchr(" \t", rl_line_buffer[start - 1]))
        start--;
    bool is_between_words =
        start < rl_point || (start && strchr(";,{}", rl_line_buffer[start - 1]));
    if (!start || rl_line_buffer[start - 1] == '\n' || (is_between_words && has_key()))
        return rl_insert_text("  ") < 0;
    return rl_complete(count, key);
}

static void on_line(char *line) {
    Input *input = &the_input;
    rl_callback_handler_remove();
    input->is_editing = false;
    if (!line) {
        input->is_ended = true;
        input->arrived = (Queue){0};
        return;
    }
    size_t length = strlen(line);
    queue_add(&input->edited, line, length);
    queue_add(&input->edited, "\n", !length || line[length - 1] != '\n');
    free(line);
}

static void edit_line(Input *input, const char *prompt) {
    if (terminal_has_colour(STDOUT_FILENO))
        prompt = string_format("\001\033[1;32m\002%s\001\033[0m\002", prompt);
    input->is_editing = true;
    rl_callback_handler_install(prompt, on_line);
    while (input->is_editing && wait_for_key(input))
        rl_callback_read_char();
    if (input->is_editing) {
        rl_free_line_state();
        rl_callback_sigcleanup();
        rl_callback_handler_remove();
    }
    if (!queue_length(&input->edited))
        putchar('\n');
}

// With time stamps between them, readline reads entries of several lines back whole.
static void load_history(Input *input) {
    const char *chosen = getenv("BATON_HISTORY"), *home = getenv("HOME");
    input->history_path = chosen ? chosen : home ? string_format("%s/.baton_history", home) : NULL;
    using_history();
    stifle_history(HISTORY_ENTRIES);
    history_comment_char = '#';
    history_write_timestamps = 1;
    if (!input->history_path)
        return;
    read_history(input->history_path);
    if (history_length == HISTORY_ENTRIES)
        write_history(input->history_path); // without the oldest
}

static void start_readline(Input *input) {
    rl_readline_name = "baton";
    rl_getc_function = next_key;
    rl_input_available_hook = has_key;
    rl_persistent_signal_handlers = 1;
    rl_variable_bind("show-all-if-ambiguous", "on");
    rl_initialize();
    rl_bind_key('\t', on_tab);
    load_history(input);
}

void input_remember(Input *input, const char *entry) {
    if (!input->is_terminal || strlen(entry) > HISTORY_ENTRY_BYTES)
        return;
    const HIST_ENTRY *last = history_get(history_base + history_length - 1);
    if (last && string_equal(last->line, entry))
        return;
    add_history(entry);
    // Appending keeps the entries of other sessions, but makes no file. A failure costs only the
    // history.
    int file = input->history_path ? open(input->history_path, O_CREAT | O_WRONLY, 0600) : -1;
    if (file < 0)
        return;
    close(file);
    append_history(1, input->history_path);
}

// ---- Lines

static void on_interrupt(int signal_number) {
    (void)signal_number;
    atomic_store(&the_input.stop->reason, "interrupted");
}

static Input *input_new(Input start) {
    the_input = start;
    sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt, .sa_flags = SA_RESTART},
              NULL);
    return &the_input;
}

Input *input_of_text(Stop *stop, const char *title, const char *text) {
    Input *input = input_new((Input){stop, title, .is_ended = true});
    char *lines = (char *)string_format("%s\n", text);
    queue_add(&input->arrived, lines, clean_piped(input, lines, strlen(lines)));
    return input;
}

Input *input_open(Stop *stop) {
    Input *input = input_new((Input){stop, "<stdin>", .is_terminal = isatty(STDIN_FILENO)});
    if (input->is_terminal)
        start_readline(input);
    return input;
}

const char *input_title(const Input *input) { return input->title; }
bool input_is_terminal(const Input *input) { return input->is_terminal; }
size_t input_line_count(const Input *input) { return input->line_count; }

static Queue *front_queue(Input *input) {
    return queue_length(&input->edited) ? &input->edited : &input->arrived;
}

// The Enter key sends a carriage return.
static const char LINE_ENDINGS[] = "\r\n";

const char *input_peek(Input *input, int milliseconds) {
    const Queue *queue = front_queue(input);
    size_t length = 0;
    do {
        const char *rest = queue_rest(queue);
        length += strcspn(rest + length, LINE_ENDINGS);
        if (rest[length])
            return string_copy(rest, length);
    } while (receive(input, milliseconds));
    return NULL;
}

bool input_holds_line(Input *input, const char *prefix) {
    const Queue *queue = front_queue(input);
    size_t start = 0;
    do {
        const char *rest = queue_rest(queue);
        for (size_t end; rest[end = start + strcspn(rest + start, LINE_ENDINGS)]; start = end + 1)
            if (rest[start] == ':' || string_after(rest + start, prefix))
                return rest[start] != ':';
    } while (receive(input, WAKE_MILLISECONDS));
    return false;
}

const char *input_line(Input *input, const char *prompt) {
    Queue *queue = input->is_terminal ? &input->edited : &input->arrived;
    if (input->is_terminal && !queue_length(queue) &&
        (!input->is_ended || queue_length(&input->arrived)))
        edit_line(input, prompt);
    while (!input->is_terminal && !input_peek(input, WAKE_MILLISECONDS) && !input->is_ended &&
           !is_interrupted(input))
        continue;
    if (is_interrupted(input) || !queue_length(queue))
        return NULL;
    const char *line = input_peek(input, 0);
    queue->taken += input->last_line_bytes = strlen(line) + 1;
    input->line_count++;
    return line;
}

void input_put_back(Input *input) {
    (input->is_terminal ? &input->edited : &input->arrived)->taken -= input->last_line_bytes;
    input->line_count--;
}

void input_discard(Input *input) {
    do
        input->arrived = input->edited = (Queue){0};
    while (!input->is_terminal && receive(input, 0));
}

#include "native/shared_object/linker.h"

#include "base/resources.h"
#include "runtime/files/origin.h"

#include <errno.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#define LINKER "ld.lld"

// The linker runs in a temporary folder, so it meets only names that are made here.
typedef struct Linking {
    const LinkJob *job;
    void (*read)(File file, void *context);
    void *context;
    const char *folder;
    Strings paths; // of the files that may be in the folder
} Linking;

static const char *path_of(Linking *linking, const char *name) {
    PUSH(linking->paths, string_format("%s/%s", linking->folder, name));
    return LAST(linking->paths);
}

typedef struct Child {
    char *const *words;
    const char *folder, *program;
    int failure, status; // an errno value from starting it, and how it ended
} Child;

#define LOG_NAME "messages"

// A host that ignores SIGCHLD leaves no status to read, but the wait still lasts to the end.
static void run_child(void *context) {
    Child *child = context;
    posix_spawn_file_actions_t actions;
    pid_t process;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addchdir_np(&actions, child->folder);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, LOG_NAME,
                                     O_WRONLY | O_CREAT | O_TRUNC, S_IRUSR | S_IWUSR);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    child->failure = posix_spawnp(&process, child->program, &actions, NULL, child->words, environ);
    posix_spawn_file_actions_destroy(&actions);
    while (!child->failure && waitpid(process, &child->status, 0) < 0 && errno == EINTR)
        continue;
}

static Strings strings(const char *const *items) {
    Strings list = {0};
    for (; *items; items++)
        PUSH(list, *items);
    return list;
}

// The wheel carries one beside the library.
static const char *linker_program(void) {
    const char *carried = own_folder() ? string_format("%s/" LINKER, own_folder()) : NULL;
    return carried && access(carried, X_OK) == 0 ? carried : LINKER;
}

// Returns the path of its output.
static const char *run_linker(Linking *linking, const char *output, Strings inputs) {
    Strings words = strings((const char *[]){LINKER, "-m", linking->job->architecture->emulation,
                                             "-shared", "-o", output, NULL});
    PUSH_ALL(words, inputs);
    PUSH(words, NULL);
    const char *path = path_of(linking, output), *log = path_of(linking, LOG_NAME);
    Child child = {(char *const *)words.items, linking->folder, linker_program(), 0, 0};
    memory_aside(run_child, &child);
    if (child.failure)
        fail(NOWHERE, "writing a .so needs the linker " LINKER ", from the package lld: %s",
             strerror(child.failure));
    if (child.status || access(path, R_OK) != 0) {
        const char *text = source_read(log)->text;
        fail(NOWHERE, "the linker " LINKER " failed%s%.*s", *text ? ": " : "",
             (int)strcspn(text, "\n"), text);
    }
    return path;
}

// Linking with an empty library of that name makes the result depend on the target's own libm, and
// through it on its libc.
static const char *make_libm(Linking *linking) {
    file_write(path_of(linking, "empty"), "", 0);
    run_linker(linking, "libm.so",
               strings((const char *[]){"-soname", "libm.so.6", "-b", "binary", "empty", NULL}));
    return "libm.so";
}

// Appends the attachments' files to `inputs`, and returns the script that places them.
static const char *attach(Linking *linking, Strings *inputs) {
    Text script = {0};
    text_add(&script, "VERSION { { global: kernel_*; local: *; }; }\nSECTIONS {\n");
    PUSH(*inputs, "--format=binary");
    for (size_t i = 0; i < linking->job->attachment_count; i++) {
        const Attachment *attachment = &linking->job->attachments[i];
        PUSH(*inputs, string_format("attachment%zu", i));
        file_write(path_of(linking, LAST(*inputs)), attachment->bytes, attachment->size);
        text_format(&script, "  %s 0 (INFO) : ALIGN(%d) { %s(.data) }\n", attachment->section,
                    attachment->alignment, LAST(*inputs));
    }
    text_add(&script, "} INSERT AFTER .comment;\n");
    return text_string(&script);
}

static void link_in_folder(void *context) {
    Linking *linking = context;
    const LinkJob *job = linking->job;
    Strings inputs = strings((const char *[]){"-Bsymbolic", "-znow", "-znoexecstack", "--strip-all",
                                              "--script=script", NULL});
    for (size_t i = 0; i < job->object_count; i++) {
        PUSH(inputs, string_format("%zu.o", i));
        file_write(path_of(linking, LAST(inputs)), job->objects[i].bytes, job->objects[i].size);
    }
    PUSH(inputs, make_libm(linking));
    const char *script = attach(linking, &inputs);
    file_write(path_of(linking, "script"), script, strlen(script));
    file_read_with(run_linker(linking, "linked.so", inputs), linking->read, linking->context);
}

void link_shared_object(const LinkJob *job, void (*read)(File file, void *context), void *context) {
    const char *parent = getenv("TMPDIR");
    parent = parent && *parent ? parent : P_tmpdir;
    char *folder = (char *)string_format("%s/baton-XXXXXX", parent);
    if (!mkdtemp(folder))
        fail_to_write(string_format("a temporary folder in %s", parent));
    Linking linking = {job, read, context, .folder = folder};
    Resources *resources = resources_new();
    Error *error = protect_with_resources(resources, link_in_folder, &linking);
    resources_release(resources);
    EACH(i, linking.paths)
        unlink(linking.paths.items[i]);
    rmdir(folder);
    if (error)
        raise_error(error);
}

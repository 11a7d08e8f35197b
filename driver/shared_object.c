#include "driver/shared_object.h"

#include "base/progress.h"
#include "driver/marshal.h"
#include "native/shared_object/elf.h"
#include "native/shared_object/linker.h"
#include "native/shared_object/objects.h"
#include "passes/passes.h"
#include "runtime/files/file.h"

#define MODEL_SECTION ".baton.model"
#define MANIFEST_SECTION ".baton.kernels"

enum { FORMAT_VERSION = 1, PAGE_BYTES = 4096 };
enum { USES_BLAS = 1, LIKES_STREAMS = 2 };

// The start of the manifest. The patterns of native/shared_object/catalogue.h follow.
typedef struct Manifest {
    uint32_t version;
    uint32_t flags;
    uint64_t checksum;
    char cpu[32];
    int32_t vector_bytes, vector_registers;
    int64_t cache_bytes;
} Manifest;

_Static_assert(sizeof(Manifest) == 64, "the format has no padding");

// Of the code and the manifest. The model has a checksum of its own.
static uint64_t checksum_of(const Elf *elf, FilePart part) {
    const char *manifest = elf->bytes + part.offset;
    size_t rest = offsetof(Manifest, cpu);
    return hash_bytes(elf->bytes + elf->code.offset, elf->code.size) ^
           hash_bytes(manifest, offsetof(Manifest, checksum)) ^
           hash_bytes(manifest + rest, part.size - rest);
}

// ---- Writing

// `module` is made from what was saved of the export that has these arguments, so it has its own
// constructors.
static void record_export(KernelRecorder *recorder, const Module *module, const Value *arguments,
                          Stop *stop) {
    const Definition *entry = module->definitions.items[0];
    Instance *instance = vm_instantiate(vm_compile(module), recorder_jit(recorder));
    if (arguments) {
        Variables parameters = entry->function->function.parameters;
        Value *example = NEW_ARRAY(Value, parameters.count);
        EACH(i, parameters)
            example[i] = value_conform(arguments[i], parameters.items[i], &(NamedSizes){0});
        vm_run(instance, example, stop);
    }
    record_entry(recorder, entry);
    for (size_t i = 0; i < vm_whole_site_count(instance); i++)
        record_site(recorder, vm_whole_site(instance, i));
}

// Kernels are found by their code, so the recorder looks at the very program that will be loaded.
// That may run with its backends or without, and the optimiser groups operators differently for
// each.
static Inventory take_inventory(const Program *program, const Contents *contents, Target target,
                                Stop *stop) {
    KernelRecorder *recorder = recorder_new(target);
    for (int round = 0; round <= target.uses_blas; round++) {
        EACH(i, contents->exports) {
            const Definition *entry = program->checked->definitions.items[i];
            const Value *arguments = contents->exports.items[i].arguments;
            record_export(recorder, optimise(entry, NULL), arguments, stop);
            if (contents->accelerators.count)
                record_export(recorder, optimise_for(contents->accelerators, entry, NULL),
                              arguments, stop);
        }
        recorder_without_blas(recorder);
    }
    return recorder_finish(recorder);
}

static Text manifest_of(const Target *target, const Inventory *inventory) {
    Manifest manifest = {.version = FORMAT_VERSION,
                         .flags =
                             target->uses_blas * USES_BLAS | target->likes_streams * LIKES_STREAMS,
                         .vector_bytes = target->vector_bytes,
                         .vector_registers = target->vector_registers,
                         .cache_bytes = target->cache_bytes};
    snprintf(manifest.cpu, sizeof manifest.cpu, "%s", target->cpu);
    Text text = {0};
    text_add_bytes(&text, &manifest, sizeof manifest);
    text_add_bytes(&text, text_string(&inventory->patterns), inventory->patterns.length);
    return text;
}

// Only the linked code gives the checksum, so that is filled in on the way to the file.
static void write_sealed(File file, void *context) {
    const Elf *elf = context;
    FilePart part = elf_section(elf, MANIFEST_SECTION);
    uint64_t checksum = checksum_of(elf, part);
    size_t start = part.offset + offsetof(Manifest, checksum), end = start + sizeof checksum;
    file_put(file, elf->bytes, start);
    file_put(file, &checksum, sizeof checksum);
    file_put(file, elf->bytes + end, elf->size - end);
}

static void copy_linked(File linked, void *path) {
    size_t size;
    const char *bytes = file_read(linked.path, &size);
    Elf elf = elf_open(linked.path, bytes, size);
    file_write_with(path, write_sealed, &elf);
}

static void find_model(void *path) {
    size_t size;
    const char *bytes = file_read(path, &size);
    Elf elf = elf_open(path, bytes, size);
    elf_section(&elf, MODEL_SECTION);
}

const char *shared_object_objection(const char *path, const void *context) {
    (void)context;
    return speculate(find_model, (void *)path) ? "a library that is no model" : NULL;
}

void shared_object_write(const char *path, const Contents *contents, RunOptions options,
                         Stop *stop) {
    Target target = target_parse_portable(options.target);
    size_t size;
    const char *model = compiled_bytes(contents, &size);
    progress_begin("finding the kernels", 0);
    Inventory inventory = take_inventory(compiled_load(path, model, size), contents, target, stop);
    Text manifest = manifest_of(&target, &inventory);
    Attachment attachments[] = {
        {MANIFEST_SECTION, manifest.bytes, manifest.length, TENSOR_ALIGNMENT},
        {MODEL_SECTION, model, size, PAGE_BYTES}};
    LinkJob job = {target.architecture, compile_objects(&inventory, &target, options.threads),
                   inventory.kernels.count, attachments, COUNT_OF(attachments)};
    progress_begin("linking", 0);
    link_shared_object(&job, copy_linked, (void *)path);
}

// ---- Reading

_Noreturn static void fail_as_damaged(const Elf *elf) {
    fail(NOWHERE, "%s is damaged: its kernels do not match their checksum", elf->path);
}

static Target read_target(const Elf *elf, FilePart part) {
    const Manifest *manifest = (const Manifest *)(elf->bytes + part.offset);
    if (part.size >= sizeof manifest->version && manifest->version > FORMAT_VERSION)
        fail(NOWHERE, "%s has version %u of the .so format, but this Baton reads only up to %d",
             elf->path, manifest->version, FORMAT_VERSION);
    if (part.size < sizeof *manifest || manifest->checksum != checksum_of(elf, part))
        fail_as_damaged(elf);
    return (Target){.cpu = string_copy(manifest->cpu, sizeof manifest->cpu),
                    .vector_bytes = manifest->vector_bytes,
                    .vector_registers = manifest->vector_registers,
                    .cache_bytes = manifest->cache_bytes,
                    .likes_streams = manifest->flags & LIKES_STREAMS,
                    .uses_blas = manifest->flags & USES_BLAS,
                    .architecture = elf->architecture};
}

Program *shared_object_read(const char *path) {
    size_t size;
    const char *bytes = file_read(path, &size);
    Elf elf = elf_open(path, bytes, size);
    FilePart model = elf_section(&elf, MODEL_SECTION), part = elf_section(&elf, MANIFEST_SECTION);
    Target target = read_target(&elf, part);
    require_cpu(target.architecture, target.cpu, path);
    Program *program = compiled_load(path, bytes + model.offset, model.size);
    const Catalogue *catalogue =
        catalogue_new(target, elf_load(&elf), bytes + part.offset + sizeof(Manifest),
                      part.size - sizeof(Manifest));
    if (!catalogue)
        fail_as_damaged(&elf);
    EACH(i, program->checked->definitions)
        program->checked->definitions.items[i]->catalogue = catalogue;
    return program;
}

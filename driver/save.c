#include "driver/save.h"

#include "driver/compiled.h"
#include "driver/shared_object.h"
#include "driver/weights.h"
#include "lang/print/printer.h"
#include "runtime/files/file_kind.h"

static Contents contents_of(const Model *model, Exports exports, bool strips) {
    return (Contents){model->program, exports, model->options.accelerators, strips};
}

const char *model_serialise(const Model *model, Exports exports, bool strips, size_t *size) {
    Contents contents = contents_of(model, exports, strips);
    return compiled_bytes(&contents, size);
}

// Whether the compiled file that the program came from could be made again from the new one.
static bool keeps_everything(const Program *program, Exports exports, bool strips) {
    if (!program->compiled)
        return false;
    if (program_has_text(program))
        return !strips;
    EACH(i, exports)
        if (export_has_weights(exports.items[i]))
            return false;
    return exports.count == program->parsed->definitions.count;
}

static void write_bvm(File file, void *contents) { compiled_write(file, contents); }

void model_save(const Model *model, const char *path, Exports exports, SaveOptions options) {
    FileKind kind = file_kind(path);
    if (kind != FILE_RELAY && kind != FILE_BVM && kind != FILE_SHARED_OBJECT)
        fail(NOWHERE, "cannot write '%s': the name must end in .relay, .bvm or .so", path);
    bool is_lossless = keeps_everything(model->program, exports, options.strips);
    require_replaceable(
        (OutputFile){path, kind, is_lossless ? NULL : &model->files,
                     .objection = kind == FILE_SHARED_OBJECT ? shared_object_objection : NULL});
    if (kind == FILE_RELAY) {
        Text text = {0};
        Transcript transcript = with_weights(program_transcript(model->program), exports, path);
        print_module(&text, transcript_parse(transcript, path));
        file_write(path, text.bytes, text.length);
        return;
    }
    Contents contents = contents_of(model, exports, options.strips);
    RunOptions run = model->options;
    run.target = options.target ? options.target : run.target;
    if (kind == FILE_BVM)
        file_write_with(path, write_bvm, &contents);
    else
        shared_object_write(path, &contents, run, options.stop);
}

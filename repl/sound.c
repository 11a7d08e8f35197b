// Reads sound files through libsndfile.
#include "repl/sound.h"

#include "base/error.h"
#include "runtime/file.h"

#include <sndfile.h>
#include <unistd.h>

enum { BLOCK_VALUES = 1 << 16 };

bool is_sound_file_name(const char *path) {
    static const char *const endings[] = {".wav", ".flac", ".ogg", ".oga", ".opus", ".mp3",
                                          ".aif", ".aiff", ".au",  ".caf", ".w64"};
    for (size_t i = 0; i < COUNT_OF(endings); i++)
        if (path_has_ending(path, endings[i]))
            return true;
    return false;
}

typedef struct Reading {
    const char *path;
    SNDFILE *file;
    SF_INFO info;
    Tensor *samples;
} Reading;

// In blocks, since the length in a header may be an estimate, missing or false.
static void decode(void *context) {
    Reading *reading = context;
    int64_t channels = reading->info.channels, shape[] = {0, channels};
    int64_t block_length = BLOCK_VALUES / channels, length;
    VECTOR(float *) blocks = {0};
    do {
        PUSH(blocks, allocate_data(BLOCK_VALUES * sizeof(float)));
        length = sf_readf_float(reading->file, LAST(blocks), block_length);
        if (sf_error(reading->file))
            fail(NOWHERE, "cannot read %s: libsndfile says \"%s\"", reading->path,
                 sf_strerror(reading->file));
        shape[0] += length;
        shape_count(DTYPE_FLOAT32, 2, shape);
    } while (length == block_length);
    bool has_exact_length = (reading->info.format & SF_FORMAT_TYPEMASK) != SF_FORMAT_MPEG &&
                            reading->info.frames != SF_COUNT_MAX;
    if (has_exact_length && shape[0] < reading->info.frames)
        fail(NOWHERE, "cannot read %s: it ends after %lld of %lld samples", reading->path,
             (long long)shape[0], (long long)reading->info.frames);

    reading->samples = tensor_new(DTYPE_FLOAT32, channels == 1 ? 1 : 2, shape);
    EACH(i, blocks)
        memcpy((float *)reading->samples->data + i * block_length * channels, blocks.items[i],
               (i + 1 < blocks.count ? block_length : length) * channels * sizeof(float));
}

static void read_samples(File file, void *context) {
    Reading *reading = context;
    if (!file_size(file))
        fail(NOWHERE, "%s is not a sound file: it is empty", file.path);
    // libsndfile closes the descriptor that it is given if it refuses the file.
    reading->file = sf_open_fd(dup(fileno(file.stream)), SFM_READ, &reading->info, SF_TRUE);
    if (!reading->file)
        fail(NOWHERE, "cannot read %s: libsndfile says \"%s\"", file.path, sf_strerror(NULL));
    Error *error = protect(decode, reading);
    sf_close(reading->file);
    if (error)
        raise_error(error);
}

static const char *describe(const Reading *reading) {
    int64_t length = reading->samples->shape[0];
    SF_INFO info = reading->info;
    return string_format("%s: %d Hz, %d channel%s, %lld sample%s (%.2f s)", reading->path,
                         info.samplerate, info.channels, plural(info.channels), (long long)length,
                         plural(length), (double)length / info.samplerate);
}

NamedArrays input_file_read(const char *path, ReportStyle style) {
    if (!is_sound_file_name(path))
        return array_file_read(path);
    Reading reading = {.path = path};
    file_read_with(path, read_samples, &reading);
    Text note = {0};
    report_note(&note, describe(&reading), style);
    fputs(text_string(&note), stderr);
    NamedArrays arrays = {0};
    PUSH(arrays, (NamedArray){"", reading.samples});
    return arrays;
}

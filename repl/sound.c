// Reads sound files through libsndfile.
#include "repl/sound.h"

#include "repl/sound_length.h"
#include "runtime/files/file_kind.h"

#include <sndfile.h>

enum { BLOCK_VALUES = 1 << 16 };

typedef struct Reading {
    const char *path;
    char *bytes;
    sf_count_t size, position;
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
        fail(NOWHERE, "%s is cut short: it ends after %lld of %lld samples", reading->path,
             (long long)shape[0], (long long)reading->info.frames);

    reading->samples = tensor_new(DTYPE_FLOAT32, channels == 1 ? 1 : 2, shape);
    EACH(i, blocks)
        memcpy((float *)reading->samples->data + i * block_length * channels, blocks.items[i],
               (i + 1 < blocks.count ? block_length : length) * channels * sizeof(float));
}

// libsndfile reads through these callbacks, from a copy of the file whose header may be repaired.

static sf_count_t get_size(void *reading) { return ((Reading *)reading)->size; }
static sf_count_t get_position(void *reading) { return ((Reading *)reading)->position; }

static sf_count_t seek(sf_count_t offset, int whence, void *context) {
    Reading *reading = context;
    sf_count_t base = whence == SEEK_SET   ? 0
                      : whence == SEEK_CUR ? reading->position
                                           : reading->size;
    sf_count_t position;
    if (__builtin_add_overflow(base, offset, &position) || position < 0)
        return -1;
    return reading->position = position;
}

static sf_count_t get_bytes(void *to, sf_count_t count, void *context) {
    Reading *reading = context;
    if (count > reading->size - reading->position)
        count = reading->size - reading->position;
    if (count <= 0)
        return 0;
    memcpy(to, reading->bytes + reading->position, (size_t)count);
    reading->position += count;
    return count;
}

static void read_samples(Reading *reading) {
    size_t size;
    reading->bytes = file_read(reading->path, &size);
    reading->size = (sf_count_t)size;
    if (!size)
        fail(NOWHERE, "%s is not a sound file: it is empty", reading->path);
    sound_settle_length(reading->path, (uint8_t *)reading->bytes, size);
    SF_VIRTUAL_IO access = {get_size, seek, get_bytes, NULL, get_position};
    reading->file = sf_open_virtual(&access, SFM_READ, &reading->info, reading);
    if (!reading->file)
        fail(NOWHERE, "cannot read %s: libsndfile says \"%s\"", reading->path, sf_strerror(NULL));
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

ArrayFile input_file_open(const char *path, ReportStyle style) {
    if (file_kind(path) != FILE_SOUND)
        return array_file_open(path);
    Reading reading = {.path = path};
    read_samples(&reading);
    Text note = {0};
    report_note(&note, describe(&reading), style);
    fputs(text_string(&note), stderr);
    ArrayFile file = {0};
    PUSH(file.arrays, (NamedArray){"", reading.samples});
    return file;
}

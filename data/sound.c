// Reads and writes sound through libsndfile, and resamples it through libsoxr.
#include "data/readers.h"

#include "data/sound_length.h"

#include <math.h>
#include <sndfile.h>
#include <soxr.h>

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
    size_t size = (size_t)reading->size;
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

static const Tensor *resampled(const Reading *reading, int rate) {
    const Tensor *from = reading->samples;
    int64_t shape[] = {llround((double)from->shape[0] * rate / reading->info.samplerate),
                       reading->info.channels};
    Tensor *to = tensor_new(DTYPE_FLOAT32, from->rank, shape);
    memset(to->data, 0, tensor_bytes(to));
    const char *problem = to->count
                              ? soxr_oneshot(reading->info.samplerate, rate, (unsigned)shape[1],
                                             from->data, (size_t)from->shape[0], NULL, to->data,
                                             (size_t)shape[0], NULL, NULL, NULL, NULL)
                              : NULL;
    if (problem)
        fail(NOWHERE, "cannot resample %s: libsoxr says \"%s\"", reading->path, problem);
    return to;
}

DataFile sound_read(Content content, int rate) {
    Reading reading = {content.name, content.bytes, .size = (sf_count_t)content.size};
    read_samples(&reading);
    bool is_kept = !rate || rate == reading.info.samplerate;
    DataFile file = {.is_one_value = true, .rate = rate ? rate : reading.info.samplerate};
    file.note = is_kept ? describe(&reading)
                        : string_format("%s, resampled to %d Hz", describe(&reading), rate);
    PUSH(file.content.arrays,
         (NamedArray){"", is_kept ? reading.samples : resampled(&reading, rate)});
    return file;
}

// ---- Writing

enum { MOST_CHANNELS = 64 };

typedef struct Writing {
    const Tensor *samples;
    SF_INFO info;
} Writing;

static void encode(File file, void *context) {
    Writing *self = context;
    const Tensor *samples = self->samples;
    SNDFILE *sound = sf_open_fd(fileno(file.stream), SFM_WRITE, &self->info, false);
    if (!sound)
        fail(NOWHERE, "cannot write %s: libsndfile says \"%s\"", file.path, sf_strerror(NULL));
    sf_command(sound, SFC_SET_ADD_PEAK_CHUNK, NULL, SF_FALSE); // it has the time of day
    sf_count_t count = samples->dtype == DTYPE_INT16
                           ? sf_write_short(sound, samples->data, samples->count)
                           : sf_write_float(sound, samples->data, samples->count);
    if (sf_close(sound) || count != samples->count)
        fail_to_write(file.path);
}

static const Tensor *finite_floats(const char *path, const Tensor *tensor) {
    Tensor *floats = tensor_new(DTYPE_FLOAT32, tensor->rank, tensor->shape);
    for (int64_t i = 0; i < tensor->count; i++) {
        float sample = (float)element_to_double(tensor->dtype, tensor_element(tensor, i));
        if (!isfinite(sample))
            fail(NOWHERE, "cannot write %s: element %lld is %g", path, (long long)i, sample);
        ((float *)floats->data)[i] = sample;
    }
    return floats;
}

// Floats stay floats, so that nothing is clipped.
const char *sound_write(const char *path, Value value, int rate) {
    const Tensor *tensor = value.kind == VALUE_TENSOR ? value.tensor : NULL;
    if (!tensor || (!dtype_is_float(tensor->dtype) && tensor->dtype != DTYPE_INT16))
        fail(NOWHERE, "cannot write %s: a sound is one tensor of floats or int16", path);
    int64_t sizes[RANK_LIMIT + 2] = {1, 1};
    int count = 0;
    for (int axis = 0; axis < tensor->rank; axis++)
        if (tensor->shape[axis] != 1)
            sizes[count++] = tensor->shape[axis];
    if (count > 2 || sizes[1] < 1 || sizes[1] > MOST_CHANNELS)
        fail(
            NOWHERE,
            "cannot write %s: a sound has the shape (samples) or (samples, channels), with at most "
            "%d channels, not %s",
            path, MOST_CHANNELS, shape_string(tensor->rank, tensor->shape));
    bool has_integers = tensor->dtype == DTYPE_INT16;
    Writing writing = {has_integers ? tensor : finite_floats(path, tensor),
                       {.samplerate = rate, .channels = (int)sizes[1]}};
    // The sizes in a plain WAV file have 32 bits.
    writing.info.format =
        (tensor_bytes(writing.samples) > INT32_MAX ? SF_FORMAT_RF64 : SF_FORMAT_WAV) |
        (has_integers ? SF_FORMAT_PCM_16 : SF_FORMAT_FLOAT);
    file_write_with(path, encode, &writing);
    return string_format("%.2f s of sound", (double)sizes[0] / rate);
}

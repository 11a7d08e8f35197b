#include "data/sound_length.h"

#include "base/error.h"

#include <stdlib.h>

typedef struct Sound {
    const char *path;
    uint8_t *bytes; // with a zero behind them
    uint64_t size;
} Sound;

// An unsigned number in the file.
typedef struct Field {
    uint64_t at;
    int width;
    bool is_big_endian;
} Field;

_Noreturn static void fail_cut_short(Sound sound, const char *how) {
    fail(NOWHERE, "%s is cut short: %s", sound.path, how);
}

static bool has_mark(Sound sound, uint64_t at, const char *mark) {
    return at + strlen(mark) <= sound.size && !memcmp(sound.bytes + at, mark, strlen(mark));
}

static uint8_t *field_byte(Sound sound, Field field, int significance) {
    if (field.at + field.width > sound.size)
        fail_cut_short(sound, "it ends inside a header");
    return sound.bytes + field.at +
           (field.is_big_endian ? field.width - 1 - significance : significance);
}

static uint64_t get(Sound sound, Field field) {
    uint64_t value = 0;
    for (int i = 0; i < field.width; i++)
        value |= (uint64_t)*field_byte(sound, field, i) << 8 * i;
    return value;
}

static void set(Sound sound, Field field, uint64_t value) {
    if (field.width == 4 && value > UINT32_MAX)
        fail(NOWHERE, "%s holds more than the 4 GiB that its format can describe", sound.path);
    for (int i = 0; i < field.width; i++)
        *field_byte(sound, field, i) = (uint8_t)(value >> 8 * i);
}

// ---- Formats with a length in their header

// Writers put the largest signed or unsigned number, less a header and rounded to whole samples:
// FFmpeg 0xFFFFFFFF, arecord 0x80000000, SoX 0x7FFFF000 in a WAV and about 0x7F000000 in an AIFF.
static bool is_placeholder(Field field, uint64_t length) {
    if (field.width == 8)
        return length >= (uint64_t)1 << 62;
    return (length >= 0x7EFF0000 && length <= 0x80010000) || length >= 0xFFFF0000;
}

// `field` counts the bytes from `start` on, of which the first `overhead` are no samples. Returns
// whether it was a placeholder. If the file is known to be finished, a length of 0 is meant.
static bool settle(Sound sound, Field field, uint64_t start, uint64_t overhead, bool is_finished) {
    uint64_t declared = get(sound, field);
    if (start + overhead > sound.size)
        fail_cut_short(sound, "it ends inside a header");
    uint64_t held = sound.size - start;
    if (declared > held ? is_placeholder(field, declared) : declared <= overhead && !is_finished) {
        set(sound, field, held);
        return true;
    }
    if (declared > held)
        fail_cut_short(sound, string_format("it declares %llu bytes of samples, but holds %llu",
                                            (unsigned long long)(declared - overhead),
                                            (unsigned long long)(held - overhead)));
    return false;
}

// A container of chunks, each of which is a name, a length and a content. All but CAF begin as one
// chunk that holds the others.
typedef struct Container {
    const char *mark, *samples; // how the file begins, and the name of the chunk of samples
    int first_chunk, name_bytes, length_bytes, alignment;
    int overhead; // what the length of that chunk counts besides samples
    bool is_big_endian, counts_header;
} Container;

static const Container CONTAINERS[] = {
    {"RIFF", "data", 12, 4, 4, 2, 0, false, false},  {"RIFX", "data", 12, 4, 4, 2, 0, true, false},
    {"RF64", "data", 12, 4, 4, 2, 0, false, false},  {"FORM", "SSND", 12, 4, 4, 2, 8, true, false},
    {"riff", "data", 40, 16, 8, 8, 24, false, true}, {"caff", "data", 8, 4, 8, 1, 4, true, false},
};

static void settle_chunks(Sound sound, const Container *format) {
    uint64_t header = (uint64_t)format->name_bytes + (uint64_t)format->length_bytes;
    uint64_t uncounted = format->counts_header ? 0 : header, at = (uint64_t)format->first_chunk;
    Field outer = {(uint64_t)format->name_bytes, format->length_bytes, format->is_big_endian};
    Field length = outer;
    for (;; at += -at % (uint64_t)format->alignment) {
        if (at >= sound.size && get(sound, outer) == sound.size - uncounted)
            return; // it is whole, but of another format, such as AVI
        length.at = at + (uint64_t)format->name_bytes;
        uint64_t declared = get(sound, length);
        if (has_mark(sound, at, format->samples))
            break;
        if (declared > sound.size || declared + uncounted < header)
            return; // libsndfile refuses this, or knows how to recover
        at += declared + uncounted;
    }
    if (has_mark(sound, 0, "RF64")) { // its first chunk has both lengths in 64 bits
        outer = (Field){20, 8, false};
        length = (Field){28, 8, false};
    }
    bool has_outer = !has_mark(sound, 0, "caff");
    bool is_finished = !has_outer || get(sound, outer) == sound.size - uncounted;
    if (settle(sound, length, at + uncounted, (uint64_t)format->overhead, is_finished) && has_outer)
        set(sound, outer, sound.size - uncounted);
}

static void settle_au(Sound sound) {
    bool is_big_endian = has_mark(sound, 0, ".snd");
    uint64_t start = get(sound, (Field){4, 4, is_big_endian});
    settle(sound, (Field){8, 4, is_big_endian}, start, 0, false);
}

// NIST SPHERE, which speech corpora name .wav, has a header of text.
static uint64_t sphere_number(Sound sound, const char *key) {
    const char *line = strstr((const char *)sound.bytes, key);
    const char *type = line ? line + strlen(key) : NULL, *value = type ? strchr(type, ' ') : NULL;
    return value ? strtoull(value, NULL, 10) : 0;
}

static void check_sphere(Sound sound) {
    uint64_t header = strtoull((const char *)sound.bytes + strlen("NIST_1A\n"), NULL, 10);
    uint64_t bytes = sphere_number(sound, "\nsample_count ") *
                     sphere_number(sound, "\nchannel_count ") *
                     sphere_number(sound, "\nsample_n_bytes ");
    if (header + bytes > sound.size && !strstr((const char *)sound.bytes, "embedded-"))
        fail_cut_short(sound, "it holds fewer samples than it declares");
}

// ---- Formats that are a run of pages or frames

static void check_ogg(Sound sound) {
    enum { FIRST_PAGE = 2, LAST_PAGE = 4, FLAGS = 5, SEGMENT_COUNT = 26, SEGMENTS = 27 };
    uint64_t at = 0, flags = 0;
    while (has_mark(sound, at, "OggS")) {
        bool has_ended = flags & LAST_PAGE;
        flags = get(sound, (Field){at + FLAGS, 1, false});
        if (has_ended && flags & FIRST_PAGE)
            fail(NOWHERE, "%s is a chain of several Ogg streams; join them into one", sound.path);
        uint64_t count = get(sound, (Field){at + SEGMENT_COUNT, 1, false}), bytes = 0;
        for (uint64_t i = 0; i < count; i++)
            bytes += get(sound, (Field){at + SEGMENTS + i, 1, false});
        at += SEGMENTS + count + bytes;
    }
    if (at > sound.size || !(flags & LAST_PAGE))
        fail_cut_short(sound, "its Ogg stream breaks off before the last page");
}

// Of the MPEG audio frame with this header; 0 if it is none, or does not say.
static uint64_t mpeg_frame_bytes(uint64_t header) {
    static const uint16_t kilobits[][15] = {
        {0, 32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448}, // MPEG-1, layer I
        {0, 32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384},    // II
        {0, 32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320},     // III
        {0, 32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256},    // later, layer I
        {0, 8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160}};        // II and III
    static const uint64_t hertz[] = {44100, 48000, 32000};
    enum { MPEG_2_5, RESERVED, MPEG_2, MPEG_1 };
    uint64_t version = header >> 19 & 3, layer = 4 - (header >> 17 & 3), bits = header >> 12 & 15,
             rate = header >> 10 & 3, padding = header >> 9 & 1;
    if (header >> 21 != 0x7FF || version == RESERVED || layer == 4 || bits % 15 == 0 || rate == 3)
        return 0;
    uint64_t row = version == MPEG_1 ? layer - 1 : layer == 1 ? 3 : 4;
    uint64_t samples = layer == 1 ? 384 : layer == 3 && version != MPEG_1 ? 576 : 1152;
    uint64_t slot = layer == 1 ? 4 : 1, slowing = version == MPEG_1 ? 1 : version == MPEG_2 ? 2 : 4;
    return (samples / 8 / slot * kilobits[row][bits] * 1000 * slowing / hertz[rate] + padding) *
           slot;
}

// An encoder that can seek puts the numbers of frames and bytes into the first frame. Encoders
// differ on whether those count that frame and the tags, so only both together show a loss.
static bool mpeg_declares_more(Sound sound, uint64_t frames) {
    enum { LAST_TAG_PLACE = 38, HAS_BOTH_COUNTS = 3 };
    for (uint64_t at = 4; at <= LAST_TAG_PLACE; at++) {
        bool is_vbri = has_mark(sound, at, "VBRI");
        if (is_vbri ||
            ((has_mark(sound, at, "Xing") || has_mark(sound, at, "Info")) &&
             (get(sound, (Field){at + 4, 4, true}) & HAS_BOTH_COUNTS) == HAS_BOTH_COUNTS))
            return get(sound, (Field){at + (is_vbri ? 14 : 8), 4, true}) >= frames &&
                   get(sound, (Field){at + (is_vbri ? 10 : 12), 4, true}) > sound.size;
    }
    return false;
}

// Whatever follows the frames is a tag, or damage that the decoder judges.
static void check_mpeg(Sound sound) {
    uint64_t at = 0, frames = 0;
    for (; at < sound.size && sound.bytes[at] == 0xFF; frames++) {
        uint64_t bytes = mpeg_frame_bytes(get(sound, (Field){at, 4, true}));
        if (!bytes)
            return;
        at += bytes;
    }
    if (at > sound.size)
        fail_cut_short(sound, "it ends inside an MPEG frame");
    if (at == sound.size && mpeg_declares_more(sound, frames))
        fail_cut_short(sound, "it holds fewer MPEG frames than it declares");
}

// An ID3v2 tag may come before any format. Its length has seven bits to the byte.
static Sound without_tag(Sound sound) {
    enum { FLAGS = 5, HAS_FOOTER = 0x10, LENGTH = 6, HEADER_BYTES = 10 };
    uint64_t bytes = 0;
    for (uint64_t i = LENGTH; i < HEADER_BYTES; i++)
        bytes = bytes << 7 | (get(sound, (Field){i, 1, true}) & 0x7F);
    bytes += sound.bytes[FLAGS] & HAS_FOOTER ? 2 * HEADER_BYTES : HEADER_BYTES;
    if (bytes > sound.size)
        fail_cut_short(sound, "it ends inside its ID3 tag");
    return (Sound){sound.path, sound.bytes + bytes, sound.size - bytes};
}

// FLAC needs nothing here: its decoder reports a broken frame, and gives the declared length.
void sound_settle_length(const char *path, uint8_t *bytes, size_t size) {
    Sound sound = {path, bytes, size};
    while (has_mark(sound, 0, "ID3"))
        sound = without_tag(sound);
    for (size_t i = 0; i < COUNT_OF(CONTAINERS); i++)
        if (has_mark(sound, 0, CONTAINERS[i].mark))
            settle_chunks(sound, &CONTAINERS[i]);
    if (has_mark(sound, 0, ".snd") || has_mark(sound, 0, "dns."))
        settle_au(sound);
    else if (has_mark(sound, 0, "NIST_1A\n"))
        check_sphere(sound);
    else if (has_mark(sound, 0, "OggS"))
        check_ogg(sound);
    else if (has_mark(sound, 0, "\xFF"))
        check_mpeg(sound);
}

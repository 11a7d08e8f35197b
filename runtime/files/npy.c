// numpy's .npy: a magic string, a version, the length of a header, the header, and the elements.
// The header is a Python literal: {'descr': '<f4', 'fortran_order': False, 'shape': (2, 3), }
#include "runtime/files/array_formats.h"

#include "base/error.h"
#include "runtime/bools.h"

#include <ctype.h>

enum { MAGIC_BYTES = sizeof NPY_MAGIC - 1, HEADER_BYTE_LIMIT = 1 << 16, DATA_ALIGNMENT = 64 };

typedef struct Header {
    const char *refusal; // why no tensor holds the array, if so; then the rest is not set
    DType dtype;
    bool is_big_endian, is_fortran;
    int rank;
    int64_t shape[RANK_LIMIT];
} Header;

typedef struct Scanner {
    const char *label, *start, *next;
} Scanner;

// numpy's letter for a kind of element is also the first of its name: b, i, u or f.
static char class_letter(DType dtype) { return *dtype_name(dtype); }

_Noreturn static void fail_expected(const Scanner *scanner, const char *what) {
    fail(NOWHERE, "%s: the .npy header is damaged: expected %s at its byte %td", scanner->label,
         what, scanner->next - scanner->start);
}

static char peek(Scanner *scanner) {
    scanner->next += strspn(scanner->next, " \t\r\n");
    return *scanner->next;
}

static bool accept(Scanner *scanner, const char *word) {
    peek(scanner);
    const char *rest = string_after(scanner->next, word);
    if (rest)
        scanner->next = rest;
    return rest != NULL;
}

static void expect(Scanner *scanner, const char *word) {
    if (!accept(scanner, word))
        fail_expected(scanner, string_format("`%s`", word));
}

// Steps over the comma behind an item, and tells whether `closing` ends the sequence there.
static bool ends_after_item(Scanner *scanner, const char *closing) {
    if (accept(scanner, ","))
        return accept(scanner, closing);
    expect(scanner, closing);
    return true;
}

static const char *scan_string(Scanner *scanner) {
    char quote = peek(scanner);
    if (quote != '\'' && quote != '"')
        fail_expected(scanner, "a string");
    const char *start = ++scanner->next;
    while (*scanner->next != quote && *scanner->next >= ' ' && *scanner->next <= '~')
        scanner->next++;
    if (*scanner->next != quote)
        fail_expected(scanner, "the end of a string");
    return string_copy(start, scanner->next++ - start);
}

static const char *describe_elements(char letter) {
    switch (letter) {
    case 'O': return "pickled Python objects";
    case 'c': return "complex numbers";
    case 'S':
    case 'U': return "strings";
    case 'M':
    case 'm': return "dates or durations";
    case 'V': return "raw bytes, as numpy saves bfloat16";
    case 'f': return "floats of another width";
    default: return "elements of an unknown type";
    }
}

static void scan_descr(Scanner *scanner, Header *header) {
    if (peek(scanner) == '[') {
        header->refusal = "is a structured array; save each of its fields as an array of its own";
        return;
    }
    const char *descr = scan_string(scanner);
    const char *code = descr + (*descr && strchr("<>|=", *descr));
    header->is_big_endian = *descr == '>';
    for (int i = 0; i < DTYPE_COUNT; i++) {
        header->dtype = (DType)i;
        if (code[0] == class_letter(header->dtype) &&
            code[1] == '0' + (int)dtype_size(header->dtype) && !code[2])
            return;
    }
    header->refusal = string_format(
        "holds %s (dtype '%s'), but a tensor holds bool, integers or float16 to float64",
        describe_elements(*code), descr);
}

static void scan_order(Scanner *scanner, Header *header) {
    header->is_fortran = accept(scanner, "True");
    if (!header->is_fortran && !accept(scanner, "False"))
        fail_expected(scanner, "True or False");
}

static int64_t scan_size(Scanner *scanner) {
    if (!isdigit((unsigned char)peek(scanner)))
        fail_expected(scanner, "a size");
    int64_t size = 0;
    for (; isdigit((unsigned char)*scanner->next); scanner->next++)
        if (__builtin_mul_overflow(size, 10, &size) ||
            __builtin_add_overflow(size, *scanner->next - '0', &size))
            fail_expected(scanner, "a size that fits 64 bits");
    accept(scanner, "L"); // Python 2
    return size;
}

static void scan_shape(Scanner *scanner, Header *header) {
    expect(scanner, "(");
    for (bool done = accept(scanner, ")"); !done; done = ends_after_item(scanner, ")")) {
        if (header->rank == RANK_LIMIT)
            fail(NOWHERE, "%s: its rank is past the limit of %d", scanner->label, RANK_LIMIT);
        header->shape[header->rank++] = scan_size(scanner);
    }
}

static Header scan_header(const char *label, const char *text, size_t length) {
    static const struct {
        const char *key;
        void (*scan)(Scanner *, Header *);
    } fields[] = {{"descr", scan_descr}, {"fortran_order", scan_order}, {"shape", scan_shape}};
    bool is_seen[COUNT_OF(fields)] = {0};
    Scanner scanner = {label, text, text};
    Header header = {0};
    expect(&scanner, "{");
    do {
        const char *key = scan_string(&scanner);
        size_t i = 0;
        while (i < COUNT_OF(fields) && !string_equal(key, fields[i].key))
            i++;
        if (i == COUNT_OF(fields) || is_seen[i])
            fail(NOWHERE, "%s: the .npy header has the unexpected key '%s'", label, key);
        is_seen[i] = true;
        expect(&scanner, ":");
        fields[i].scan(&scanner, &header);
        if (header.refusal)
            return header;
    } while (!ends_after_item(&scanner, "}"));
    if (peek(&scanner) || scanner.next != text + length)
        fail_expected(&scanner, "nothing more");
    for (size_t i = 0; i < COUNT_OF(fields); i++)
        if (!is_seen[i])
            fail(NOWHERE, "%s: the .npy header lacks the key '%s'", label, fields[i].key);
    return header;
}

// Leaves in `input->size` how much is still to come.
static void take(NpyInput *input, void *bytes, size_t length) {
    if (length > input->size)
        fail(NOWHERE, "%s is cut short: it ends inside its .npy header", input->label);
    input->get(input->source, bytes, length);
    input->size -= length;
}

static Header read_header(NpyInput *input) {
    uint8_t start[MAGIC_BYTES + 2] = {0};
    if (input->size >= MAGIC_BYTES)
        take(input, start, MAGIC_BYTES);
    if (memcmp(start, NPY_MAGIC, MAGIC_BYTES) != 0)
        return (Header){.refusal = "is not a .npy array"};
    take(input, start + MAGIC_BYTES, 2);
    int major = start[MAGIC_BYTES], minor = start[MAGIC_BYTES + 1];
    if (major < 1 || major > 3 || minor != 0)
        fail(NOWHERE, "%s has .npy version %d.%d; the known ones are 1.0, 2.0 and 3.0",
             input->label, major, minor);
    uint32_t length = 0;
    take(input, &length, major == 1 ? 2 : 4);
    if (length > HEADER_BYTE_LIMIT)
        fail(NOWHERE, "%s: a .npy header of %u bytes is past the limit of %d", input->label, length,
             HEADER_BYTE_LIMIT);
    char *text = allocate_data(length + 1);
    take(input, text, length);
    text[length] = 0;
    return scan_header(input->label, text, length);
}

// The file has the first axis changing fastest.
static void read_fortran_order(NpyInput *input, Tensor *tensor) {
    int64_t strides[RANK_LIMIT], index[RANK_LIMIT] = {0}, offset = 0;
    size_t size = dtype_size(tensor->dtype);
    for (int axis = tensor->rank - 1; axis >= 0; axis--)
        strides[axis] =
            axis == tensor->rank - 1 ? (int64_t)size : strides[axis + 1] * tensor->shape[axis + 1];
    char chunk[1 << 14];
    while (input->size) {
        size_t length = input->size < sizeof chunk ? input->size : sizeof chunk;
        take(input, chunk, length);
        for (size_t at = 0; at < length; at += size) {
            memcpy((char *)tensor->data + offset, chunk + at, size);
            for (int axis = 0; axis < tensor->rank; axis++) {
                offset += strides[axis];
                if (++index[axis] < tensor->shape[axis])
                    break;
                offset -= strides[axis] * index[axis];
                index[axis] = 0;
            }
        }
    }
}

static void swap_bytes(Tensor *tensor) {
    size_t size = dtype_size(tensor->dtype);
    char *element = tensor->data;
    for (int64_t i = 0; i < tensor->count; i++, element += size) {
        for (size_t low = 0, high = size - 1; low < high; low++, high--) {
            char byte = element[low];
            element[low] = element[high];
            element[high] = byte;
        }
    }
}

bool npy_read(NpyInput input, const char *name, ArrayFile *out) {
    Header header = read_header(&input);
    if (header.refusal) {
        PUSH(out->refused,
             (RefusedArray){name, string_format("%s %s", input.label, header.refusal)});
        return false;
    }
    uint64_t bytes = (uint64_t)stored_count(input.label, header.dtype, header.rank, header.shape) *
                     dtype_size(header.dtype);
    if (bytes != input.size)
        fail(NOWHERE, "%s %s: %s of shape %s takes %llu bytes, but %llu follow the header",
             input.label, bytes > input.size ? "is cut short" : "holds more than one array's data",
             dtype_name(header.dtype), shape_string(header.rank, header.shape),
             (unsigned long long)bytes, (unsigned long long)input.size);
    Tensor *tensor = tensor_new(header.dtype, header.rank, header.shape);
    if (header.is_fortran)
        read_fortran_order(&input, tensor);
    else
        take(&input, tensor->data, bytes);
    if (header.is_big_endian)
        swap_bytes(tensor);
    normalise_bools(tensor);
    PUSH(out->arrays, (NamedArray){name, tensor});
    return true;
}

Text npy_header(const Tensor *tensor) {
    static const char start[] = NPY_MAGIC "\1\0\0"; // version 1.0, and room for the length
    size_t size = dtype_size(tensor->dtype);
    Text header = {0};
    text_add_bytes(&header, start, sizeof start);
    text_format(&header, "{'descr': '%c%c%zu', 'fortran_order': False, 'shape': (",
                size == 1 ? '|' : '<', class_letter(tensor->dtype), size);
    for (int axis = 0; axis < tensor->rank; axis++)
        text_format(&header, "%s%lld", axis ? ", " : "", (long long)tensor->shape[axis]);
    text_add(&header, tensor->rank == 1 ? ",), }" : "), }");
    text_repeat(&header, ' ', -(header.length + 1) % DATA_ALIGNMENT);
    text_add(&header, "\n");
    uint16_t length = (uint16_t)(header.length - sizeof start);
    memcpy(header.bytes + sizeof start - sizeof length, &length, sizeof length);
    return header;
}

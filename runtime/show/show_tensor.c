// Prints a tensor in two passes over the elements that are shown: the first finds a format that
// fits them all, and the second lays them out.
#include "runtime/show/show_tensor.h"

#include "base/arithmetic.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_DECIMALS = 8, NUMBER_BYTES = 48 };

typedef struct Format {
    const Tensor *tensor;
    size_t width;
    int edge; // how many places are shown at each end of an axis; 0 for all of them
    bool is_scientific;
    int64_t shown;
    double smallest, largest; // magnitudes that are finite and not zero
    // The widest of each part of a finite float, and the widest of any other element.
    int whole_width, decimals, exponent_digits, word_width;
    Text scratch;
} Format;

static bool has_gap_at(const Format *format, int axis, int64_t index) {
    return format->edge && index == format->edge && format->tensor->shape[axis] > 2 * format->edge;
}

// The place of the next element shown along an axis, or of the gap.
static int64_t next_index(const Format *format, int axis, int64_t index) {
    return has_gap_at(format, axis, index) ? format->tensor->shape[axis] - format->edge : index + 1;
}

// `block` counts the sub-tensors that span the axes from `axis` on.
static void each_shown(Format *format, int axis, int64_t block, void (*visit)(Format *, Element)) {
    const Tensor *tensor = format->tensor;
    if (axis == tensor->rank) {
        visit(format, tensor_element(tensor, block));
        return;
    }
    for (int64_t i = 0; i < tensor->shape[axis]; i = next_index(format, axis, i))
        if (!has_gap_at(format, axis, i))
            each_shown(format, axis + 1, block * tensor->shape[axis] + i, visit);
}

static double real_of(const Format *format, Element element) {
    return element_to_double(format->tensor->dtype, element);
}

static bool is_finite_float(const Format *format, Element element) {
    return dtype_is_float(format->tensor->dtype) && isfinite(real_of(format, element));
}

static const char *plain_text(Format *format, Element element) {
    format->scratch.length = 0;
    element_print(&format->scratch, format->tensor->dtype, element);
    return text_string(&format->scratch);
}

static void measure_range(Format *format, Element element) {
    double magnitude = fabs(real_of(format, element));
    format->shown++;
    if (is_finite_float(format, element) && magnitude > 0) {
        format->smallest = fmin(format->smallest, magnitude);
        format->largest = fmax(format->largest, magnitude);
    }
}

// A finite float, split at its point.
typedef struct Number {
    char digits[NUMBER_BYTES];
    int whole_width, decimals; // the second without trailing zeros
    int exponent;
} Number;

static Number number_new(const Format *format, double real, int decimals) {
    Number number = {0};
    snprintf(number.digits, NUMBER_BYTES, format->is_scientific ? "%#.*e" : "%#.*f", decimals,
             real);
    number.whole_width = (int)strcspn(number.digits, ".");
    const char *fraction = number.digits + number.whole_width + 1;
    if (format->is_scientific)
        number.exponent = (int)strtol(fraction + decimals + 1, NULL, 10);
    for (number.decimals = decimals; number.decimals && fraction[number.decimals - 1] == '0';)
        number.decimals--;
    return number;
}

// With as few decimals as tell it from its neighbours, and MOST_DECIMALS at most.
static Number shortest_number(const Format *format, Element element) {
    DType dtype = format->tensor->dtype;
    double real = real_of(format, element);
    for (int decimals = 0;; decimals++) {
        Number number = number_new(format, real, decimals);
        Element read = element_from_double(dtype, strtod(number.digits, NULL));
        if (decimals == MOST_DECIMALS || element_to_double(dtype, read) == real)
            return number;
    }
}

static void measure_width(Format *format, Element element) {
    if (!is_finite_float(format, element)) {
        format->word_width = larger(format->word_width, (int)strlen(plain_text(format, element)));
        return;
    }
    Number number = shortest_number(format, element);
    format->whole_width = larger(format->whole_width, number.whole_width);
    format->decimals = larger(format->decimals, number.decimals);
    format->exponent_digits = larger(format->exponent_digits, abs(number.exponent) < 100 ? 2 : 3);
}

// The point, and all that follows it.
static int fraction_width(const Format *format) {
    return 1 + format->decimals + (format->is_scientific ? 2 + format->exponent_digits : 0);
}

static void choose_format(Format *format) {
    each_shown(format, 0, 0, measure_range);
    format->is_scientific = format->largest >= 1e8 || format->smallest < (double)1e-4F ||
                            format->largest / format->smallest > 1000;
    each_shown(format, 0, 0, measure_width);
    if (format->tensor->dtype == DTYPE_BOOL)
        format->word_width = (int)strlen("False");
    if (format->whole_width)
        format->word_width =
            larger(format->word_width, format->whole_width + fraction_width(format));
}

// Takes `word_width` columns.
static void print_element(Text *out, Format *format, Element element) {
    if (!is_finite_float(format, element)) {
        text_format(out, "%*s", format->word_width, plain_text(format, element));
        return;
    }
    Number number = format->is_scientific
                        ? number_new(format, real_of(format, element), format->decimals)
                        : shortest_number(format, element);
    int decimals = format->is_scientific ? format->decimals : number.decimals;
    text_repeat(out, ' ', format->word_width - fraction_width(format) - number.whole_width);
    text_add_bytes(out, number.digits, number.whole_width + 1 + decimals);
    text_repeat(out, ' ', format->decimals - decimals);
    if (format->is_scientific)
        text_format(out, "e%+0*d", format->exponent_digits + 1, number.exponent);
}

static void print_row(Text *out, Format *format, int64_t row) {
    const Tensor *tensor = format->tensor;
    int axis = tensor->rank - 1;
    size_t indent = (size_t)tensor->rank, column = indent;
    for (int64_t i = 0; i < tensor->shape[axis]; i = next_index(format, axis, i)) {
        bool is_gap = has_gap_at(format, axis, i);
        size_t width = is_gap ? strlen("...") : (size_t)format->word_width;
        // Every line leaves room for as many closing brackets as there are opening ones.
        if (i > 0 && column + 2 + width + indent > format->width) {
            text_add(out, ",\n");
            text_repeat(out, ' ', indent);
            column = indent;
        } else if (i > 0) {
            text_add(out, ", ");
            column += 2;
        }
        if (is_gap)
            text_add(out, "...");
        else
            print_element(out, format, tensor_element(tensor, row * tensor->shape[axis] + i));
        column += width;
    }
}

static void print_block(Text *out, Format *format, int axis, int64_t block);

static void print_inner_blocks(Text *out, Format *format, int axis, int64_t block) {
    const Tensor *tensor = format->tensor;
    for (int64_t i = 0; i < tensor->shape[axis]; i = next_index(format, axis, i)) {
        if (i > 0) {
            text_add(out, ",");
            text_repeat(out, '\n', tensor->rank - axis - 1);
            text_repeat(out, ' ', axis + 1);
        }
        if (has_gap_at(format, axis, i))
            text_add(out, "...");
        else
            print_block(out, format, axis + 1, block * tensor->shape[axis] + i);
    }
}

static void print_block(Text *out, Format *format, int axis, int64_t block) {
    text_add(out, "[");
    if (axis == format->tensor->rank - 1)
        print_row(out, format, block);
    else
        print_inner_blocks(out, format, axis, block);
    text_add(out, "]");
}

// How many items to show at each end of an axis. numpy's 3 would abridge nothing of many short
// axes, so those get 1, which shows 2^RANK_LIMIT elements at most.
static int edge_of(const Tensor *tensor) {
    if (tensor->count <= ABRIDGE_ABOVE)
        return 0;
    int64_t shown = 1;
    for (int axis = 0; axis < tensor->rank; axis++)
        shown *= smaller(tensor->shape[axis], 2 * EDGE_ITEMS);
    return shown <= 1 << RANK_LIMIT ? EDGE_ITEMS : 1;
}

int64_t show_tensor(Text *out, const Tensor *tensor, size_t width) {
    if (tensor->count == 0) {
        text_format(out, "[] of shape %s", shape_string(tensor->rank, tensor->shape));
        return 0;
    }
    Format format = {
        .tensor = tensor, .width = width, .edge = edge_of(tensor), .smallest = INFINITY};
    choose_format(&format);
    print_block(out, &format, 0, 0);
    return format.shown;
}

// Prints a tensor in two passes over the elements that are shown: the first finds a format that
// fits them all, and the second lays them out.
#include "runtime/show/show_tensor.h"

#include "base/arithmetic.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { MOST_DECIMALS = 8, NUMBER_BYTES = 48 };

typedef struct Layout {
    const Tensor *tensor;
    size_t width;
    int edge; // how many places are shown at each end of an axis; 0 for all of them
    bool is_scientific;
    int64_t shown;
    double smallest, largest; // magnitudes that are finite and not zero
    // The widest of each part of a finite float, and the widest of any other element.
    int whole_width, decimals, exponent_digits, word_width;
    Text scratch;
} Layout;

static bool has_gap_at(const Layout *layout, int axis, int64_t index) {
    return layout->edge && index == layout->edge && layout->tensor->shape[axis] > 2 * layout->edge;
}

// The place of the next element shown along an axis, or of the gap.
static int64_t next_index(const Layout *layout, int axis, int64_t index) {
    return has_gap_at(layout, axis, index) ? layout->tensor->shape[axis] - layout->edge : index + 1;
}

// `block` counts the sub-tensors that span the axes from `axis` on.
static void each_shown(Layout *layout, int axis, int64_t block, void (*visit)(Layout *, Element)) {
    const Tensor *tensor = layout->tensor;
    if (axis == tensor->rank) {
        visit(layout, tensor_element(tensor, block));
        return;
    }
    for (int64_t i = 0; i < tensor->shape[axis]; i = next_index(layout, axis, i))
        if (!has_gap_at(layout, axis, i))
            each_shown(layout, axis + 1, block * tensor->shape[axis] + i, visit);
}

static double real_of(const Layout *layout, Element element) {
    return element_to_double(layout->tensor->dtype, element);
}

static bool is_finite_float(const Layout *layout, Element element) {
    return dtype_is_float(layout->tensor->dtype) && isfinite(real_of(layout, element));
}

static const char *plain_text(Layout *layout, Element element) {
    layout->scratch.length = 0;
    element_print(&layout->scratch, layout->tensor->dtype, element);
    return text_string(&layout->scratch);
}

static void measure_range(Layout *layout, Element element) {
    double magnitude = fabs(real_of(layout, element));
    layout->shown++;
    if (is_finite_float(layout, element) && magnitude > 0) {
        layout->smallest = fmin(layout->smallest, magnitude);
        layout->largest = fmax(layout->largest, magnitude);
    }
}

// A finite float, split at its point.
typedef struct Number {
    char digits[NUMBER_BYTES];
    int whole_width, decimals; // the second without trailing zeros
    int exponent;
} Number;

static Number number_new(const Layout *layout, double real, int decimals) {
    Number number = {0};
    snprintf(number.digits, NUMBER_BYTES, layout->is_scientific ? "%#.*e" : "%#.*f", decimals,
             real);
    number.whole_width = (int)strcspn(number.digits, ".");
    const char *fraction = number.digits + number.whole_width + 1;
    if (layout->is_scientific)
        number.exponent = (int)strtol(fraction + decimals + 1, NULL, 10);
    for (number.decimals = decimals; number.decimals && fraction[number.decimals - 1] == '0';)
        number.decimals--;
    return number;
}

// With as few decimals as tell it from its neighbours, and MOST_DECIMALS at most.
static Number shortest_number(const Layout *layout, Element element) {
    DType dtype = layout->tensor->dtype;
    double real = real_of(layout, element);
    for (int decimals = 0;; decimals++) {
        Number number = number_new(layout, real, decimals);
        Element read = element_from_double(dtype, strtod(number.digits, NULL));
        if (decimals == MOST_DECIMALS || element_to_double(dtype, read) == real)
            return number;
    }
}

static void measure_width(Layout *layout, Element element) {
    if (!is_finite_float(layout, element)) {
        layout->word_width = larger(layout->word_width, (int)strlen(plain_text(layout, element)));
        return;
    }
    Number number = shortest_number(layout, element);
    layout->whole_width = larger(layout->whole_width, number.whole_width);
    layout->decimals = larger(layout->decimals, number.decimals);
    layout->exponent_digits = larger(layout->exponent_digits, abs(number.exponent) < 100 ? 2 : 3);
}

// The point, and all that follows it.
static int fraction_width(const Layout *layout) {
    return 1 + layout->decimals + (layout->is_scientific ? 2 + layout->exponent_digits : 0);
}

static void choose_format(Layout *layout) {
    each_shown(layout, 0, 0, measure_range);
    layout->is_scientific = layout->largest >= 1e8 || layout->smallest < (double)1e-4F ||
                            layout->largest / layout->smallest > 1000;
    each_shown(layout, 0, 0, measure_width);
    if (layout->tensor->dtype == DTYPE_BOOL)
        layout->word_width = (int)strlen("False");
    if (layout->whole_width)
        layout->word_width =
            larger(layout->word_width, layout->whole_width + fraction_width(layout));
}

// Takes `word_width` columns.
static void print_element(Text *out, Layout *layout, Element element) {
    if (!is_finite_float(layout, element)) {
        text_format(out, "%*s", layout->word_width, plain_text(layout, element));
        return;
    }
    Number number = layout->is_scientific
                        ? number_new(layout, real_of(layout, element), layout->decimals)
                        : shortest_number(layout, element);
    int decimals = layout->is_scientific ? layout->decimals : number.decimals;
    text_repeat(out, ' ', layout->word_width - fraction_width(layout) - number.whole_width);
    text_add_bytes(out, number.digits, number.whole_width + 1 + decimals);
    text_repeat(out, ' ', layout->decimals - decimals);
    if (layout->is_scientific)
        text_format(out, "e%+0*d", layout->exponent_digits + 1, number.exponent);
}

static void print_row(Text *out, Layout *layout, int64_t row) {
    const Tensor *tensor = layout->tensor;
    int axis = tensor->rank - 1;
    size_t indent = (size_t)tensor->rank, column = indent;
    for (int64_t i = 0; i < tensor->shape[axis]; i = next_index(layout, axis, i)) {
        bool is_gap = has_gap_at(layout, axis, i);
        size_t width = is_gap ? strlen("...") : (size_t)layout->word_width;
        // Every line leaves room for as many closing brackets as there are opening ones.
        if (i > 0 && column + 2 + width + indent > layout->width) {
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
            print_element(out, layout, tensor_element(tensor, row * tensor->shape[axis] + i));
        column += width;
    }
}

static void print_block(Text *out, Layout *layout, int axis, int64_t block);

static void print_inner_blocks(Text *out, Layout *layout, int axis, int64_t block) {
    const Tensor *tensor = layout->tensor;
    for (int64_t i = 0; i < tensor->shape[axis]; i = next_index(layout, axis, i)) {
        if (i > 0) {
            text_add(out, ",");
            text_repeat(out, '\n', tensor->rank - axis - 1);
            text_repeat(out, ' ', axis + 1);
        }
        if (has_gap_at(layout, axis, i))
            text_add(out, "...");
        else
            print_block(out, layout, axis + 1, block * tensor->shape[axis] + i);
    }
}

static void print_block(Text *out, Layout *layout, int axis, int64_t block) {
    text_add(out, "[");
    if (axis == layout->tensor->rank - 1)
        print_row(out, layout, block);
    else
        print_inner_blocks(out, layout, axis, block);
    text_add(out, "]");
}

// Many short axes leave nothing out at numpy's three, so they get one: 2^RANK_LIMIT elements at
// most.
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
    Layout layout = {
        .tensor = tensor, .width = width, .edge = edge_of(tensor), .smallest = INFINITY};
    choose_format(&layout);
    print_block(out, &layout, 0, 0);
    return layout.shown;
}

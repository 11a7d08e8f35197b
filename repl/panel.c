#include "repl/panel.h"

#include "base/error.h"
#include "repl/stack.h"

#include <math.h>

enum { PANEL_LIMIT = 8 };

typedef struct Search {
    Panels panels;
    const char *obstacle; // why the first part that has no panel has none
} Search;

static double real_at(const Tensor *tensor, int64_t index) {
    return element_to_double(tensor->dtype, tensor_element(tensor, index));
}

static void measure(Panel *panel) {
    int64_t nans = 0, infinities = 0;
    panel->low = INFINITY;
    panel->high = -INFINITY;
    for (int64_t i = 0; i < panel->tensor->count; i++) {
        double real = real_at(panel->tensor, i);
        nans += isnan(real) != 0;
        infinities += isinf(real) != 0;
        if (isfinite(real)) {
            panel->low = fmin(panel->low, real);
            panel->high = fmax(panel->high, real);
        }
    }
    if (panel->low > panel->high)
        panel->low = panel->high = 0;
    if (nans)
        panel->title = string_format("%s, %lld NaN", panel->title, (long long)nans);
    if (infinities)
        panel->title = string_format("%s, %lld infinite", panel->title, (long long)infinities);
}

// Returns why there is no panel, or NULL.
static const char *add_tensor(Panels *panels, const Tensor *tensor, const char *title) {
    const char *shape = shape_string(tensor->rank, tensor->shape);
    if (!tensor->count)
        return string_format("%s has shape %s, and so no elements", title, shape);
    Panel panel = {string_format("%s %s", title, shape), tensor, .rows = 1, .columns = 1};
    for (int axis = 0; axis < tensor->rank; axis++) {
        if (tensor->shape[axis] == 1)
            continue;
        if (panel.rows > 1)
            return string_format("%s has shape %s; choose a matrix by indexing, as in %%x[0]",
                                 title, shape);
        panel.rows = panel.columns;
        panel.columns = tensor->shape[axis];
    }
    if (panels->count == PANEL_LIMIT)
        fail(NOWHERE, "a plot has at most %d panels; choose some fields of the tuple", PANEL_LIMIT);
    measure(&panel);
    PUSH(*panels, panel);
    return NULL;
}

static void search_value(Search *search, Value value, const char *title) {
    guard_stack(NOWHERE);
    if (value.kind == VALUE_TUPLE && value.tuple->count) {
        EACH(i, *value.tuple)
            search_value(search, value.tuple->fields[i], string_format("%s.%zu", title, i));
        return;
    }
    const Tensor *tensor = value.kind == VALUE_TENSOR ? value.tensor
                           : value.kind == VALUE_LIST ? stack_if_alike(value.list)
                                                      : NULL;
    const char *obstacle =
        tensor ? add_tensor(&search->panels, tensor, title)
               : string_format("%s is neither, nor a list of tensors of one shape", title);
    if (!search->obstacle)
        search->obstacle = obstacle;
}

Panels panels_of(Value value, const char *title) {
    Search search = {0};
    search_value(&search, value, title);
    if (!search.panels.count)
        fail(NOWHERE, "a plot takes a vector or a matrix, but %s", search.obstacle);
    return search.panels;
}

// The numbers are halved first, so that the difference of two huge ones does not overflow.
static double fraction_of(const Panel *panel, double real) {
    double range = panel->high / 2 - panel->low / 2;
    return range > 0 ? (real / 2 - panel->low / 2) / range : 0.5;
}

static int64_t part_start(Part part, int64_t size) { return part.index * size / part.count; }

static int64_t part_end(Part part, int64_t size) {
    int64_t start = part_start(part, size), end = (part.index + 1) * size / part.count;
    return end > start ? end : start + 1;
}

Sample panel_sample(const Panel *panel, Part row, Part column) {
    Sample sample = {.is_whole = true, .least = 1};
    int64_t count = 0, last_row = part_end(row, panel->rows),
            last_column = part_end(column, panel->columns);
    for (int64_t i = part_start(row, panel->rows); i < last_row; i++) {
        for (int64_t j = part_start(column, panel->columns); j < last_column; j++) {
            double real = real_at(panel->tensor, i * panel->columns + j);
            if (!isfinite(real)) {
                sample.is_whole = false;
                continue;
            }
            sample.last = fraction_of(panel, real);
            if (!count++)
                sample.first = sample.last;
            sample.least = fmin(sample.least, sample.last);
            sample.most = fmax(sample.most, sample.last);
            sample.mean += (sample.last - sample.mean) / (double)count;
        }
    }
    sample.is_empty = !count;
    return sample;
}

const char *panel_label(const Panel *panel, double fraction) {
    enum { FEWEST_DIGITS = 3, MOST_DIGITS = 17 };
    // A narrow range far from zero needs more digits to tell its ends apart.
    double range = panel->high / 2 - panel->low / 2, size = fmax(-panel->low, panel->high) / 2;
    double digits = FEWEST_DIGITS + (range > 0 ? fmax(0, floor(log10(size / range))) : 0);
    if (size >= 500 && size < 5e5) // no exponent for these
        digits = fmax(digits, floor(log10(2 * size)) + 1);
    double real = panel->low * (1 - fraction) + panel->high * fraction;
    return string_format("%.*g", (int)fmin(digits, MOST_DIGITS),
                         fabs(real) < range / 500 ? 0 : real);
}

Colour heat_colour(double fraction) {
    // Five points of the viridis map.
    static const Colour stops[] = {
        {68, 1, 84}, {59, 82, 139}, {33, 145, 140}, {94, 201, 98}, {253, 231, 37}};
    enum { LAST_STOP = COUNT_OF(stops) - 1 };
    double place = fraction * LAST_STOP, below = fmin(floor(place), LAST_STOP - 1);
    Colour a = stops[(int)below], b = stops[(int)below + 1];
    double rest = place - below;
    return (Colour){a.red + (int)(rest * (b.red - a.red)),
                    a.green + (int)(rest * (b.green - a.green)),
                    a.blue + (int)(rest * (b.blue - a.blue))};
}

Colour sample_colour(Sample sample) {
    return sample.is_whole ? heat_colour(sample.mean) : (Colour){230, 40, 40};
}

#include "inspect/kernels.h"

#include "base/map.h"
#include "base/text.h"
#include "ops/operator.h"

#include <stdlib.h>

static void add_line(KernelSummary *summary, Location location) {
    if (!location_is_users(location))
        return;
    UserPlace place = location_place(location);
    if (summary->file && !string_equal(summary->file, place.file))
        return;
    summary->file = place.file;
    PUSH(summary->lines, place.line);
}

typedef struct Walk {
    KernelSummary *summary;
    bool wants_scalars;
} Walk;

static void add_operators(Expr **slot, void *context) {
    const Walk *walk = context;
    KernelSummary *summary = walk->summary;
    expr_each_child(*slot, add_operators, context);
    if ((*slot)->kind != EXPR_OPERATOR)
        return;
    bool is_on_scalars = type_is_scalar((*slot)->type) && (*slot)->op.row->scalar != SCALAR_NONE;
    if (is_on_scalars != walk->wants_scalars)
        return;
    PUSH(summary->operators, (*slot)->op.name);
    add_line(summary, (*slot)->location);
}

static int compare_lines(const void *left, const void *right) {
    size_t a = *(const size_t *)left, b = *(const size_t *)right;
    return (a > b) - (a < b);
}

KernelSummary summarise_kernel(const Expr *code, Location place) {
    KernelSummary summary = {0};
    if (code) {
        add_operators((Expr **)&code, &(Walk){&summary, false});
        add_operators((Expr **)&code, &(Walk){&summary, true});
    }
    if (!summary.lines.count)
        add_line(&summary, place);
    if (!summary.lines.count)
        return summary;
    qsort(summary.lines.items, summary.lines.count, sizeof(size_t), compare_lines);
    size_t kept = 1;
    EACH(i, summary.lines)
        if (summary.lines.items[i] != summary.lines.items[kept - 1])
            summary.lines.items[kept++] = summary.lines.items[i];
    summary.lines.count = kept;
    return summary;
}

const char *summary_operators(const KernelSummary *summary, size_t width) {
    Map counts = {0};
    VECTOR(const char *) names = {0};
    EACH(i, summary->operators) {
        const char *name = summary->operators.items[i];
        if (!map_get(&counts, name)) {
            map_set(&counts, name, NEW(size_t));
            PUSH(names, name);
        }
        ++*(size_t *)map_get(&counts, name);
    }
    Text text = {0};
    size_t left = summary->operators.count;
    for (size_t i = 0; i < names.count && text.length < width; i++) {
        size_t count = *(const size_t *)map_get(&counts, names.items[i]);
        text_format(&text, "%s%s", i ? ", " : "", names.items[i]);
        if (count > 1)
            text_format(&text, " x%zu", count);
        left -= count;
    }
    if (left)
        text_format(&text, " and %zu more", left);
    return text_string(&text);
}

const char *summary_lines(const KernelSummary *summary) {
    if (!summary->file)
        return "the prelude";
    Text text = {0};
    text_add(&text, summary->file);
    enum { MOST_RUNS = 5 };
    const size_t *lines = summary->lines.items;
    size_t runs = 0;
    for (size_t first = 0, last = 0; first < summary->lines.count; first = ++last) {
        while (last + 1 < summary->lines.count && lines[last + 1] == lines[last] + 1)
            last++;
        if (++runs >= MOST_RUNS && last + 1 < summary->lines.count) {
            text_add(&text, runs == MOST_RUNS ? ",..." : "");
            continue;
        }
        text_format(&text, "%c%zu", first ? ',' : ':', lines[first]);
        if (last > first)
            text_format(&text, "-%zu", lines[last]);
    }
    return text_string(&text);
}

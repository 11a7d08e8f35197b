#include "lang/dimension.h"

#include "base/text.h"

#include <stdlib.h>

#define UNKNOWN_SUM ((SizeSum){.is_unknown = true})

SizeSum sum_of_name(const TypeParameter *name) {
    SizeSum sum = name->sum;
    if (!sum.terms.count)
        PUSH(sum.terms, (Multiple){1, name});
    return sum;
}

SizeSum sum_of_dim(Dim dim) {
    return dim.name       ? sum_of_name(dim.name)
           : dim.size < 0 ? UNKNOWN_SUM
                          : (SizeSum){.constant = dim.size};
}

static int64_t factor_in(SizeSum sum, const TypeParameter *name) {
    EACH(i, sum.terms)
        if (sum.terms.items[i].name == name)
            return sum.terms.items[i].factor;
    return 0;
}

static int64_t add_times(SizeSum *result, int64_t a, int64_t times, int64_t b) {
    __int128 total = a + (__int128)times * b;
    result->is_unknown |= total > INT64_MAX || total < -INT64_MAX;
    return (int64_t)total;
}

SizeSum sum_add(SizeSum a, int64_t times, SizeSum b) {
    SizeSum result = {.is_unknown = a.is_unknown || b.is_unknown};
    result.constant = add_times(&result, a.constant, times, b.constant);
    for (size_t i = 0; i < a.terms.count + b.terms.count; i++) {
        bool is_of_a = i < a.terms.count;
        const TypeParameter *name =
            is_of_a ? a.terms.items[i].name : b.terms.items[i - a.terms.count].name;
        int64_t factor = add_times(&result, factor_in(a, name), times, factor_in(b, name));
        if (factor && (is_of_a || !factor_in(a, name)))
            PUSH(result.terms, (Multiple){factor, name});
    }
    return result.is_unknown || result.terms.count > SUM_TERM_LIMIT ? UNKNOWN_SUM : result;
}

// What is added, or what is subtracted. The text starts with no sign.
static void print_terms(Text *out, SizeSum sum, int sign) {
    const char *joint = sign > 0 ? " + " : " - ";
    EACH(i, sum.terms) {
        int64_t factor = sign * sum.terms.items[i].factor;
        if (factor > 0)
            text_format(out, "%s%s%s", out->length ? joint : "",
                        factor > 1 ? string_format("%lld * ", (long long)factor) : "",
                        sum.terms.items[i].name->name);
    }
    if (sign * sum.constant > 0)
        text_format(out, "%s%lld", out->length ? joint : "", llabs(sum.constant));
    text_add(out, out->length ? "" : "0");
}

Dim sum_as_dim(SizeSum sum, Location origin) {
    if (sum.is_unknown || !sum.terms.count)
        return (Dim){sum.is_unknown || sum.constant < 0 ? SIZE_UNKNOWN : sum.constant, NULL,
                     origin};
    if (sum.terms.count == 1 && sum.terms.items[0].factor == 1 && !sum.constant)
        return (Dim){SIZE_UNKNOWN, sum.terms.items[0].name, origin};
    Text text = {0};
    print_terms(&text, sum, 1);
    print_terms(&text, sum, -1);
    return (Dim){SIZE_UNKNOWN, NEW_WITH(TypeParameter, text_string(&text), origin, true, sum),
                 origin};
}

SizeSum sum_solve(SizeSum sum, SizeSum total) {
    SizeSum rest = sum_add(total, -1, (SizeSum){.constant = sum.constant});
    if (sum.terms.count != 1 || rest.is_unknown)
        return UNKNOWN_SUM;
    int64_t factor = sum.terms.items[0].factor;
    EACH(i, rest.terms) {
        if (rest.terms.items[i].factor % factor || rest.constant % factor)
            return UNKNOWN_SUM;
        rest.terms.items[i].factor /= factor;
    }
    rest.constant /= factor;
    return rest;
}

bool same_dimension(const TypeParameter *a, const TypeParameter *b) {
    if (a == b || !a || !b || !a->sum.terms.count || !b->sum.terms.count)
        return a == b;
    SizeSum difference = sum_add(a->sum, -1, b->sum);
    return !difference.is_unknown && !difference.terms.count && !difference.constant;
}

bool dimension_mentions(const TypeParameter *dimension, const TypeParameter *name) {
    return dimension && (dimension == name || factor_in(dimension->sum, name));
}

// ---- Real shapes

static const Dim *find_known(const NamedSizes *sizes, const TypeParameter *name) {
    EACH(i, sizes->known)
        if (sizes->known.items[i].name == name)
            return &sizes->known.items[i];
    return NULL;
}

// A dimension's part that is known so far, and its terms that are not.
typedef struct Evaluation {
    Size known;
    size_t open_count;
    Multiple open;
} Evaluation;

static Evaluation evaluate(const NamedSizes *sizes, const TypeParameter *dimension) {
    Evaluation result = {.known = size_sum(0, dimension->sum.constant, 1)};
    size_t count = dimension->sum.terms.count;
    for (size_t i = 0; i == 0 || i < count; i++) {
        Multiple term = count ? dimension->sum.terms.items[i] : (Multiple){1, dimension};
        const Dim *known = find_known(sizes, term.name);
        if (known)
            result.known = size_sum(result.known, term.factor, known->size);
        else
            result = (Evaluation){result.known, result.open_count + 1, term};
    }
    return result;
}

Size named_size(const NamedSizes *sizes, const TypeParameter *dimension) {
    Evaluation value = evaluate(sizes, dimension);
    return value.open_count ? SIZE_OPAQUE : value.known;
}

static bool takes_size(NamedSizes *sizes, const TypeParameter *dimension, Size size) {
    sizes->uses++;
    Evaluation value = evaluate(sizes, dimension);
    if (size == SIZE_UNKNOWN || value.open_count != 1)
        return size != SIZE_UNKNOWN && (value.open_count || value.known == size);
    Size rest =
        value.open.factor > 0 ? size_sum(size, -1, value.known) : size_sum(value.known, -1, size);
    Size solution = size_quotient(rest, llabs(value.open.factor));
    if (size_least(solution) < 0)
        return false;
    PUSH(sizes->known, (Dim){.size = solution, .name = value.open.name});
    return true;
}

// The sums come last, so that a message on (4 * n, n) blames the first axis.
int misfit_axis(NamedSizes *sizes, const Type *wanted, const Size *shape) {
    for (int round = 0; round < 2; round++) {
        for (int axis = 0; axis < wanted->tensor.rank; axis++) {
            const Dim *dim = &wanted->tensor.dims[axis];
            if ((dim->name && dim->name->sum.terms.count) != round)
                continue;
            if (dim->name ? !takes_size(sizes, dim->name, shape[axis])
                          : dim->size >= 0 && dim->size != shape[axis])
                return axis;
        }
    }
    return -1;
}

// Matrix products, and Einsum as a chain of them.
#include "frontend/converters/compose.h"

#include <ctype.h>
#include <math.h>

static void convert_mat_mul(Conversion *node) {
    give_wire(node, matrix_product(node, input(node, 0), input(node, 1)));
}

static const Wire *scaled(Conversion *node, const Wire *wire, const char *attribute) {
    double factor = real_attribute(node, attribute, 1);
    if (!dtype_is_float(wire->dtype) && factor != trunc(factor))
        refuse(node, "%s=%g is not supported on integers", attribute, factor);
    return factor == 1 ? wire
                       : emit(node, "%s * %s", wire->hole, real_hole(node, wire->dtype, factor));
}

static void convert_gemm(Conversion *node) {
    const Wire *bias = optional_input(node, 2);
    const Wire *left = input(node, 0);
    if (int_attribute(node, "transA", 0) && left->rank != 1)
        left = move_axis(node, node->opset < 29 ? with_rank(node, left, 2) : left, -1, -2);
    const Wire *product = int_attribute(node, "transB", 0)
                              ? emit(node, "nn.dense(%s, $1)", left->hole)
                              : times_matrix(node, left, input(node, 1));
    product = scaled(node, product, "alpha");
    if (real_attribute(node, "beta", 1) != 0 && bias)
        give(node, "%s + %s", product->hole, scaled(node, bias, "beta")->hole);
    else
        give_wire(node, product);
}

// ---- Einsum
//
// Each axis has a label: its letter, or for one that `...` stands for, its distance from the last
// of those, plus 1.

enum { LABEL_LIMIT = 128 };

typedef struct Term {
    const Wire *wire;
    Ints labels;
} Term;

static int place_of(Ints labels, int64_t label) {
    EACH(i, labels)
        if (labels.items[i] == label)
            return (int)i;
    return -1;
}

// Reads up to the next comma or arrow. `...` stands for `unnamed` axes, or if that is negative for
// as many as make up `rank`.
static Ints read_labels(const Conversion *node, const char **cursor, int rank, int unnamed) {
    size_t length = strcspn(*cursor, ",-");
    const char *end = *cursor + length;
    if (unnamed < 0) {
        unnamed = rank;
        for (const char *letter = *cursor; letter < end; letter++)
            unnamed -= isalpha((unsigned char)*letter) != 0;
    }
    Ints labels = {0};
    for (; *cursor < end; ++*cursor) {
        if (string_after(*cursor, "...")) {
            for (; unnamed > 0; unnamed--)
                PUSH(labels, unnamed);
            *cursor += 2;
        } else if (**cursor > 0 && isalpha((unsigned char)**cursor)) {
            PUSH(labels, (unsigned char)**cursor);
        } else if (**cursor != ' ') {
            refuse(node, "its equation has a character that is no letter");
        }
    }
    return labels;
}

static Term sum_over(Conversion *node, Term term, int axis) {
    Term rest = {.wire = emit(node, "sum(%s, axis=[%d])", term.wire->hole, axis)};
    EACH(i, term.labels)
        if ((int)i != axis)
            PUSH(rest.labels, term.labels.items[i]);
    return rest;
}

static const char *axis_positions(Conversion *node, const Wire *wire, int axis) {
    return along_axis(node, positions_below(node, size_hole(node, wire, axis)), axis, wire->rank);
}

// Takes the diagonal of a label that repeats, and sums over those that are not `needed`.
static Term simplify(Conversion *node, Term term, const int *needed) {
    for (size_t left = term.labels.count; left > 0; left--) {
        int axis = (int)left - 1;
        int first = place_of(term.labels, term.labels.items[axis]);
        if (first != axis) {
            const char *rows = axis_positions(node, term.wire, first);
            term.wire = emit(node, "where(%s == %s, %s, #0)", rows,
                             axis_positions(node, term.wire, axis), term.wire->hole);
        }
        if (first != axis || !needed[term.labels.items[axis]])
            term = sum_over(node, term, axis);
    }
    return term;
}

static Ints joined(Ints first, Ints second) {
    Ints both = {0};
    PUSH_ALL(both, first);
    PUSH_ALL(both, second);
    return both;
}

static const Wire *arranged(Conversion *node, Term term, Ints labels) {
    Ints order = {0};
    EACH(i, labels)
        PUSH(order, place_of(term.labels, labels.items[i]));
    return permute(node, term.wire, order);
}

static Strings leading_sizes(Conversion *node, const Wire *wire, size_t count) {
    Strings sizes = {0};
    for (size_t axis = 0; axis < count; axis++)
        PUSH(sizes, size_hole(node, wire, (int)axis));
    return sizes;
}

static const Wire *as_matrices(Conversion *node, Term term, Ints batch, Ints rows, Ints columns) {
    const Wire *wire = arranged(node, term, joined(joined(batch, rows), columns));
    if (rows.count == 1 && columns.count == 1)
        return wire;
    int first = (int)batch.count, middle = first + (int)rows.count;
    Strings sizes = leading_sizes(node, wire, batch.count);
    PUSH(sizes, count_hole(node, wire, first, middle));
    PUSH(sizes, count_hole(node, wire, middle, wire->rank));
    return reshape_to(node, wire, sizes);
}

// Repeats an axis that may have size 1 to the size that its label has in the other term.
static Term broadcast_label(Conversion *node, Term term, Term other, int64_t label) {
    int axis = place_of(term.labels, label), other_axis = place_of(other.labels, label);
    int64_t size = term.wire->shape[axis], other_size = other.wire->shape[other_axis];
    if (size == 0 || size > 1 || size == other_size || other_size == 1)
        return term;
    const Wire *ones =
        emit(node, "dyn.ones([%s], dtype=$T)", size_hole(node, other.wire, other_axis));
    term.wire =
        emit(node, "%s * %s", term.wire->hole, along_axis(node, ones->hole, axis, term.wire->rank));
    return term;
}

static Term multiply(Conversion *node, Term left, Term right, const int *needed) {
    Ints batch = {0}, rows = {0}, depth = {0}, columns = {0};
    EACH(i, left.labels) {
        int64_t label = left.labels.items[i];
        Ints *role = place_of(right.labels, label) < 0 ? &rows : needed[label] ? &batch : &depth;
        PUSH(*role, label);
    }
    EACH(i, right.labels)
        if (place_of(left.labels, right.labels.items[i]) < 0)
            PUSH(columns, right.labels.items[i]);
    EACH(i, depth) { // a matrix product broadcasts its batch axes alone
        Term stretched = broadcast_label(node, left, right, depth.items[i]);
        right = broadcast_label(node, right, left, depth.items[i]);
        left = stretched;
    }
    const char *first = as_matrices(node, left, batch, rows, depth)->hole;
    const char *second = as_matrices(node, right, batch, depth, columns)->hole;
    Term product = {emit(node, "nn.matmul(%s, %s)", first, second),
                    joined(joined(batch, rows), columns)};
    if (rows.count == 1 && columns.count == 1)
        return product;
    Strings sizes = leading_sizes(node, product.wire, batch.count);
    EACH(i, rows)
        PUSH(sizes, size_hole(node, left.wire, place_of(left.labels, rows.items[i])));
    EACH(i, columns)
        PUSH(sizes, size_hole(node, right.wire, place_of(right.labels, columns.items[i])));
    product.wire = reshape_to(node, product.wire, sizes);
    return product;
}

static void count_labels(int *counts, Ints labels, int change) {
    EACH(i, labels)
        counts[labels.items[i]] += change;
}

// Without an arrow, they are those of `...`, and then the letters that occur once.
static Ints result_labels(const Conversion *node, const char *rest, const int *counts) {
    int unnamed = 0;
    while (counts[unnamed + 1])
        unnamed++;
    const char *cursor = *rest ? string_after(rest, "->") : "...";
    Ints labels = cursor ? read_labels(node, &cursor, 0, unnamed) : (Ints){0};
    if (!cursor || *cursor)
        refuse(node, "its equation does not fit its %zu input%s", node->inputs.count,
               plural(node->inputs.count));
    for (int letter = 'A'; !*rest && letter < LABEL_LIMIT; letter++)
        if (counts[letter] == 1)
            PUSH(labels, letter);
    EACH(i, labels)
        if (!counts[labels.items[i]] || place_of(labels, labels.items[i]) != (int)i)
            refuse(node, "a letter of its result is repeated, or belongs to no input");
    return labels;
}

static void convert_einsum(Conversion *node) {
    const char *cursor = string_attribute(node, "equation", "");
    Term *terms = NEW_ARRAY(Term, node->inputs.count);
    int needed[LABEL_LIMIT] = {0}; // by the result and the terms still to come
    EACH(i, node->inputs) {
        int rank = known_rank(node, input(node, i));
        bool is_there = i == 0 || *cursor == ',';
        cursor += i > 0 && is_there;
        terms[i] = (Term){input(node, i), read_labels(node, &cursor, rank, -1)};
        if (!is_there || terms[i].labels.count != (size_t)rank)
            refuse(node, "its equation does not fit input %zu, which has rank %d", i + 1, rank);
        count_labels(needed, terms[i].labels, 1);
    }
    Ints labels = result_labels(node, cursor, needed);
    count_labels(needed, labels, 1);
    count_labels(needed, terms[0].labels, -1);
    Term product = simplify(node, terms[0], needed);
    for (size_t i = 1; i < node->inputs.count; i++) {
        count_labels(needed, terms[i].labels, -1);
        count_labels(needed, product.labels, 1);
        Term factor = simplify(node, terms[i], needed);
        count_labels(needed, product.labels, -1);
        product = multiply(node, product, factor, needed);
    }
    give_wire(node, arranged(node, product, labels));
}

static const Converter rows[] = {
    {"MatMul", 2, .convert = convert_mat_mul},
    {"Gemm", 2, .convert = convert_gemm, .rounds = "0"},
    {"Einsum", 1, .convert = convert_einsum, .rounds = "0"},
};

CONVERTER_FAMILY(product, rows);

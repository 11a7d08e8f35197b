// `einsum`. Its kernel adds up every product, and is the specification. The optimiser spells it as
// matrix products instead, taking the operands from left to right:
//
//     einsum((%q, %k), equation="thd,shd->hts")
//  =>
//     nn.matmul(transpose(%q, axes=[1, 0, 2]), transpose(%k, axes=[1, 0, 2]), transpose_b=True)
#include "ops/elements.h"
#include "runtime/limits.h"

#include <ctype.h>

// Each axis has a label: its letter, or for one that `...` stands for, its distance from the last
// of those. ROW_LABEL is that of the axis which makes a vector a matrix of one row.
enum { ROW_LABEL = 'z' + 1, LABEL_LIMIT };
_Static_assert(RANK_LIMIT <= 'A', "the labels under ... are no letters");

typedef struct Labels {
    int count;
    uint8_t items[LABEL_LIMIT];
} Labels;

enum { DOTS = '.' }; // in place of `...`
enum { OPERAND_LIMIT = 64 };

typedef struct Einsum {
    const char *equation;
    int64_t operand;            // of einsum.operand
    VECTOR(const char *) terms; // letters and DOTS, for each operand
    const char *result;
} Einsum;

static const AttributeSpec einsum_specs[] = {SPEC_REQUIRED(Einsum, equation)};
static const AttributeSpec operand_specs[] = {SPEC_REQUIRED(Einsum, equation),
                                              SPEC_REQUIRED(Einsum, operand)};

// ---- The equation

// Reads letters and at most one `...`.
static const char *read_term(const char **cursor) {
    Text term = {0};
    for (bool has_dots = false;; ++*cursor) {
        if (!has_dots && string_after(*cursor, "...")) {
            has_dots = true;
            *cursor += 2;
        } else if (**cursor == ' ') {
            continue;
        } else if (!isalpha((unsigned char)**cursor)) {
            return text_string(&term);
        }
        text_add_bytes(&term, *cursor, 1);
    }
}

// Without an arrow, the result has the axes of `...`, then the letters that occur once, in order.
static const char *implied_result(const int *counts) {
    Text result = {0};
    for (int letter = DOTS; letter <= 'z'; letter++)
        if (letter == DOTS || counts[letter] == 1)
            text_add_bytes(&result, &(char){(char)letter}, 1);
    return text_string(&result);
}

static const char *prepare_einsum(void *settings) {
    Einsum *einsum = settings;
    const char *cursor = einsum->equation;
    int counts[LABEL_LIMIT] = {0};
    for (bool has_more = true; has_more; cursor += has_more) {
        PUSH(einsum->terms, read_term(&cursor));
        for (const char *letter = LAST(einsum->terms); *letter; letter++)
            counts[(int)*letter]++;
        has_more = *cursor == ',';
    }
    if (einsum->terms.count > OPERAND_LIMIT)
        return string_format("the operands are past the limit of %d", OPERAND_LIMIT);
    bool has_arrow = string_after(cursor, "->");
    cursor += has_arrow ? 2 : 0;
    einsum->result = has_arrow ? read_term(&cursor) : implied_result(counts);
    if (*cursor)
        return string_format("\"%s\" is not an equation such as \"...ij,jk->...ik\"",
                             einsum->equation);
    for (const char *letter = einsum->result; *letter; letter++) {
        if (*letter != DOTS && !counts[(int)*letter])
            return string_format("the result's %c belongs to no operand", *letter);
        if (strchr(letter + 1, *letter))
            return string_format("the result has %c twice", *letter);
    }
    return NULL;
}

static const char *term_text(const char *term) {
    const char *dots = strchr(term, DOTS);
    return dots ? string_format("%.*s..%s", (int)(dots - term), term, dots) : term;
}

static int letter_count(const char *term) { return (int)strlen(term) - !!strchr(term, DOTS); }

static void add_label(Labels *labels, int label) { labels->items[labels->count++] = label; }

// `...` stands for `unnamed` axes.
static Labels labels_of(const char *term, int unnamed) {
    Labels labels = {0};
    for (; *term; term++) {
        for (int distance = unnamed - 1; *term == DOTS && distance >= 0; distance--)
            add_label(&labels, distance);
        if (*term != DOTS)
            add_label(&labels, *term);
    }
    return labels;
}

static Labels operand_labels(const Einsum *einsum, size_t index, int rank) {
    const char *term = einsum->terms.items[index];
    return labels_of(term, rank - letter_count(term));
}

static int place_of(const Labels *labels, int label) {
    const uint8_t *found = memchr(labels->items, label, labels->count);
    return found ? (int)(found - labels->items) : -1;
}

static bool has_label(const Labels *labels, int label) { return place_of(labels, label) >= 0; }

// ---- The shape rule

typedef struct LabelSizes {
    int64_t of[LABEL_LIMIT]; // 1 for a label that no axis has
    int unnamed;             // how many axes `...` stands for, or RANK_UNKNOWN
} LabelSizes;

static const char *label_text(int label) {
    return isalpha(label) ? string_format("%c", label) : "an axis under ...";
}

static Shape fitting_shape(const Call *call, size_t index, const char *term) {
    Shape shape = operand_shape(call, index);
    int letters = letter_count(term);
    if (letters > RANK_LIMIT ||
        (has_rank(shape) && (strchr(term, DOTS) ? shape.rank < letters : shape.rank != letters)))
        reject(call, "\"%s\" does not fit operand %zu, which has shape %s", term_text(term),
               index + 1, shape_text(shape));
    return has_rank(shape) ? shape : unknown_sizes(letters);
}

// Between operands a size of 1 broadcasts, but not along the diagonal of one.
static void add_sizes(const Call *call, LabelSizes *sizes, Labels labels, Shape shape) {
    for (int axis = 0; axis < shape.rank; axis++) {
        int label = labels.items[axis];
        int64_t size = shape.sizes[axis], *known = &sizes->of[label];
        int64_t *diagonal = &shape.sizes[place_of(&labels, label)];
        bool is_skew = sizes_differ(*diagonal, size);
        if (is_skew || (sizes_differ(*known, size) && *known != 1 && size != 1))
            reject(call, "%s has the sizes %lld and %lld", label_text(label),
                   (long long)(is_skew ? *diagonal : *known), (long long)size);
        *diagonal = size_merge(*diagonal, size);
        *known = shape_broadcast(call, shape_vector(*known), shape_vector(size)).sizes[0];
    }
}

static LabelSizes label_sizes(const Call *call) {
    const Einsum *einsum = call->settings;
    if (call->operand_count != einsum->terms.count)
        reject(call, "\"%s\" has %zu operand%s, but it is given %zu", einsum->equation,
               einsum->terms.count, plural(einsum->terms.count), call->operand_count);
    LabelSizes sizes = {0};
    for (int label = 0; label < LABEL_LIMIT; label++)
        sizes.of[label] = 1;
    bool is_open = false;
    EACH(i, einsum->terms) {
        require_class(call, i, ON_NUMBERS, "an operand");
        require_same_dtype(call, 0, i);
        const char *term = einsum->terms.items[i];
        Shape shape = fitting_shape(call, i, term);
        add_sizes(call, &sizes, operand_labels(einsum, i, shape.rank), shape);
        is_open |= call->operands[i]->rank == RANK_UNKNOWN && strchr(term, DOTS);
        if (sizes.unnamed < shape.rank - letter_count(term))
            sizes.unnamed = shape.rank - letter_count(term);
    }
    if (is_open)
        sizes.unnamed = RANK_UNKNOWN;
    return sizes;
}

static Shape labelled_shape(const Call *call, const LabelSizes *sizes, Labels labels) {
    Shape shape = {0};
    for (int axis = 0; axis < labels.count; axis++)
        shape_push(call, &shape, sizes->of[labels.items[axis]]);
    return shape;
}

static void rule_einsum(Call *call) {
    const char *result = ((const Einsum *)call->settings)->result;
    LabelSizes sizes = label_sizes(call);
    give(call, operand_dtype(call, 0),
         sizes.unnamed == RANK_UNKNOWN && strchr(result, DOTS)
             ? UNKNOWN_SHAPE
             : labelled_shape(call, &sizes, labels_of(result, sizes.unnamed)));
}

// ---- The kernel

// Counts through all combinations of some labels' positions, and keeps each operand's offset.
typedef struct Counter {
    const LabelSizes *sizes;
    size_t operand_count;
    int64_t (*strides)[LABEL_LIMIT], *offsets; // for each operand
    int64_t positions[LABEL_LIMIT];
} Counter;

// After the last combination it returns false, and is back at the first.
static bool count_on(Counter *counter, const Labels *labels) {
    for (int place = labels->count - 1; place >= 0; place--) {
        int label = labels->items[place];
        int64_t *position = &counter->positions[label];
        int64_t step = *position + 1 < counter->sizes->of[label] ? 1 : -*position;
        *position += step;
        for (size_t i = 0; i < counter->operand_count; i++)
            counter->offsets[i] += step * counter->strides[i][label];
        if (step == 1)
            return true;
    }
    return false;
}

static Element product_at(const Call *call, const int64_t *offsets, DType wide) {
    Element product = converted_at(call->operands[0], offsets[0], wide);
    for (size_t i = 1; i < call->operand_count; i++)
        product = scalar_apply(SCALAR_MULTIPLY, wide, product,
                               converted_at(call->operands[i], offsets[i], wide));
    return product;
}

static void compute_einsum(const Call *call, Tensor *result) {
    const Einsum *einsum = call->settings;
    LabelSizes sizes = label_sizes(call);
    Labels kept = labels_of(einsum->result, sizes.unnamed), summed = {0};
    Counter counter = {&sizes, call->operand_count,
                       .strides = allocate_array(call->operand_count, sizeof *counter.strides),
                       .offsets = NEW_ARRAY(int64_t, call->operand_count)};
    for (size_t i = 0; i < call->operand_count; i++) {
        const Tensor *operand = call->operands[i];
        if (!operand->count) {
            memset(result->data, 0, tensor_bytes(result));
            return;
        }
        Labels labels = operand_labels(einsum, i, operand->rank);
        Layout layout = layout_of(operand, operand->rank);
        for (int axis = 0; axis < operand->rank; axis++) {
            counter.strides[i][labels.items[axis]] += layout.strides[axis];
            if (!has_label(&kept, labels.items[axis]) && !has_label(&summed, labels.items[axis]))
                add_label(&summed, labels.items[axis]);
        }
    }
    DType wide = accumulator_dtype(result->dtype);
    uint16_t until_poll = 0;
    for (int64_t done = 0; done < result->count; done++, count_on(&counter, &kept)) {
        Element sum = product_at(call, counter.offsets, wide);
        while (count_on(&counter, &summed)) {
            sum = scalar_apply(SCALAR_ADD, wide, sum, product_at(call, counter.offsets, wide));
            if (!--until_poll)
                stop_poll_running();
        }
        set_element(result, done, element_convert(sum, wide, result->dtype));
    }
}

// ---- einsum.operand(x, operands...): operand x of an einsum, broadcast to its labels' sizes. It
// faults as the einsum would, so that the products behind it cannot.

static void rule_operand(Call *call) {
    const Einsum *einsum = call->settings;
    Call whole = {.row = einsum_family.rows,
                  .settings = einsum,
                  .operands = call->operands + 1,
                  .operand_count = call->operand_count - 1};
    LabelSizes sizes = label_sizes(&whole);
    int rank = call->operands[0]->rank;
    if ((uint64_t)einsum->operand >= whole.operand_count || rank == RANK_UNKNOWN ||
        rank != whole.operands[einsum->operand]->rank)
        reject(call, "the first operand is not operand %lld", (long long)einsum->operand);
    Shape shape = labelled_shape(call, &sizes, operand_labels(einsum, einsum->operand, rank));
    require_broadcast_to(call, operand_shape(call, 0), shape);
    give(call, operand_dtype(call, 0), shape);
}

static void compute_operand(const Call *call, Tensor *result) {
    copy_layout(result, call->operands[0], layout_of(call->operands[0], result->rank));
}

static const Tensor *share_operand(const Call *call, const Tensor *wanted) {
    return wanted->count == call->operands[0]->count ? share_same_elements(call, wanted) : NULL;
}

static Node *lower_operand(const Call *call) {
    const Shape *shape = &call->outcomes.items[0].shape;
    return node_broadcast(call->nodes[0], shape->rank, shape->sizes);
}

// ---- The expansion

typedef struct Factor {
    Expr *tensor; // NULL if a step could not be made, as past the limit on rank
    Labels labels;
} Factor;

static Labels joined(Labels first, Labels second) {
    for (int i = 0; i < second.count; i++)
        add_label(&first, second.items[i]);
    return first;
}

// Those of `labels` that `other` has, or those that it lacks.
static Labels selected(Labels labels, const Labels *other, bool is_shared) {
    Labels chosen = {0};
    for (int i = 0; i < labels.count; i++)
        if (has_label(other, labels.items[i]) == is_shared && !has_label(&chosen, labels.items[i]))
            add_label(&chosen, labels.items[i]);
    return chosen;
}

static Labels distinct(Labels labels) { return selected(labels, &labels, true); }

// With its axes in this order, and one of size 1 for each label that it lacks, except in front.
static Expr *arranged(Maker maker, Factor factor, Labels order) {
    int64_t axes[RANK_LIMIT];
    Labels own = selected(order, &factor.labels, true);
    for (int axis = 0; axis < own.count; axis++)
        axes[axis] = place_of(&factor.labels, own.items[axis]);
    Expr *tensor = factor.tensor;
    if (memcmp(own.items, factor.labels.items, own.count) != 0)
        tensor = make_operator(maker, "transpose", OPERANDS(tensor),
                               WITH(attribute_integers("axes", own.count, axes)));
    for (int place = 0, axis = 0; place < order.count; place++) {
        bool is_own = has_label(&own, order.items[place]);
        if (!is_own && (axis || order.items[place] == ROW_LABEL))
            tensor = make_new_axes(maker, tensor, axis++, 1);
        axis += is_own;
    }
    return tensor;
}

static Factor summed_to(Maker maker, Factor factor, const Labels *needed) {
    int64_t axes[LABEL_LIMIT];
    int count = 0;
    for (int axis = 0; axis < factor.labels.count; axis++)
        if (!has_label(needed, factor.labels.items[axis]))
            axes[count++] = axis;
    if (count)
        factor.tensor = make_operator(maker, "sum", OPERANDS(factor.tensor),
                                      WITH(attribute_integers("axis", count, axes)));
    return (Factor){factor.tensor, selected(factor.labels, needed, true)};
}

// The factor as matrices whose other axis is `outer`, with the axes of `depth` merged into one.
// That stays where it is, if it can.
static Expr *as_matrices(Maker maker, Factor factor, Labels batch, int outer, Labels depth,
                         bool *is_depth_last) {
    Labels line = {1, {(uint8_t)outer}};
    *is_depth_last = factor.labels.items[factor.labels.count - 1] != outer;
    Expr *tensor = arranged(
        maker, factor, joined(batch, *is_depth_last ? joined(line, depth) : joined(depth, line)));
    for (int left = depth.count; tensor && left > 1; left--) {
        int64_t codes[RANK_LIMIT] = {CODE_KEEP};
        int count = tensor->type->tensor.rank - 1;
        codes[count - (*is_depth_last ? 1 : 2)] = CODE_MERGE;
        tensor = make_reshaped(maker, tensor, count, codes);
    }
    return tensor;
}

// Each side's last label of its own becomes the rows or columns of a matrix product, whose batch
// axes broadcast over the others.
static Factor multiplied(Maker maker, Factor left, Factor right, const Labels *needed) {
    Labels shared = selected(left.labels, &right.labels, true);
    Labels depth = selected(shared, needed, false);
    Labels rows = selected(left.labels, &shared, false);
    Labels columns = selected(right.labels, &shared, false);
    if (!depth.count || (!rows.count && !columns.count)) {
        Labels all = joined(left.labels, columns);
        Expr *a = arranged(maker, left, all), *b = arranged(maker, right, all);
        Expr *product = make_operator(maker, "multiply", OPERANDS(a, b), NO_ATTRIBUTES);
        return summed_to(maker, (Factor){product, all}, needed);
    }
    if (!columns.count) // weights are best on the right
        return multiplied(maker, right, left, needed);
    int row = rows.count ? rows.items[--rows.count] : ROW_LABEL;
    int column = columns.items[--columns.count];
    Labels batch = joined(joined(rows, selected(shared, needed, true)), columns);
    bool is_depth_last[2];
    Expr *a = as_matrices(maker, left, batch, row, depth, &is_depth_last[0]);
    Expr *b = as_matrices(maker, right, batch, column, depth, &is_depth_last[1]);
    Expr *product = make_operator(maker, "nn.matmul", OPERANDS(a, b),
                                  WITH(attribute_integer("transpose_a", !is_depth_last[0]),
                                       attribute_integer("transpose_b", is_depth_last[1])));
    if (row == ROW_LABEL)
        product = make_without_axis(maker, product, batch.count);
    else
        add_label(&batch, row);
    add_label(&batch, column);
    return (Factor){product, batch};
}

// Whether an axis of the operand may be broadcast, or turn out not to fit another operand's.
static bool may_differ(const Factor *factors, size_t count, size_t index) {
    const Factor *own = &factors[index];
    for (int axis = 0; axis < own->labels.count; axis++) {
        int64_t size = own->tensor->type->tensor.dims[axis].size;
        for (size_t i = 0; i < count && size <= 1; i++) {
            for (int other = 0; other < factors[i].labels.count; other++)
                if ((i != index || other != axis) &&
                    factors[i].labels.items[other] == own->labels.items[axis] &&
                    (size == SIZE_UNKNOWN ||
                     factors[i].tensor->type->tensor.dims[other].size != size))
                    return true;
        }
    }
    return false;
}

static Expr *checked_operand(Maker maker, const Einsum *einsum, Exprs atoms, size_t index) {
    Exprs operands = {0};
    PUSH(operands, atoms.items[index]);
    PUSH_ALL(operands, atoms);
    return make_operator(maker, "einsum.operand", operands,
                         WITH(attribute_string("equation", einsum->equation),
                              attribute_integer("operand", (int64_t)index)));
}

// An einsum of one operand takes the diagonals.
static Factor without_repeats(Maker maker, Factor factor, const char *term) {
    Labels labels = distinct(factor.labels);
    if (labels.count == factor.labels.count)
        return factor;
    Text once = {0};
    for (const char *letter = term; *letter; letter++)
        text_add_bytes(&once, letter, strchr(term, *letter) == letter);
    const char *equation = string_format("%s->%s", term_text(term), term_text(text_string(&once)));
    return (Factor){make_operator(maker, "einsum", OPERANDS(factor.tensor),
                                  WITH(attribute_string("equation", equation))),
                    labels};
}

static Expr *expand_einsum(const Maker *where, const Expr *use, Exprs atoms) {
    Maker maker = *where;
    const Einsum *einsum = use->op.settings;
    Factor *given = NEW_ARRAY(Factor, atoms.count);
    int unnamed = 0;
    EACH(i, atoms) {
        int rank = atoms.items[i]->type->tensor.rank;
        if (rank == RANK_UNKNOWN)
            return NULL;
        given[i] = (Factor){atoms.items[i], operand_labels(einsum, i, rank)};
        if (unnamed < rank - letter_count(einsum->terms.items[i]))
            unnamed = rank - letter_count(einsum->terms.items[i]);
    }
    int kept = use->type->tensor.rank;
    if (atoms.count == 1 && kept == distinct(given->labels).count && kept < given->labels.count)
        return NULL; // a diagonal, and nothing else
    // The labels that the result has, or an operand behind this one.
    Labels *needed = NEW_ARRAY(Labels, atoms.count), result = labels_of(einsum->result, unnamed);
    needed[atoms.count - 1] = result;
    for (size_t i = atoms.count - 1; i > 0; i--)
        needed[i - 1] = joined(needed[i], selected(given[i].labels, &needed[i], false));
    Factor product = {0};
    EACH(i, atoms) {
        Factor factor = given[i];
        if (may_differ(given, atoms.count, i))
            factor.tensor = checked_operand(maker, einsum, atoms, i);
        factor = without_repeats(maker, factor, einsum->terms.items[i]);
        Labels wanted = joined(needed[i], selected(product.labels, &needed[i], false));
        factor = summed_to(maker, factor, &wanted);
        product = i ? multiplied(maker, product, factor, &needed[i]) : factor;
        if (product.labels.count > RANK_LIMIT)
            return NULL;
    }
    return arranged(maker, product, result);
}

// Of known ranks, only a diagonal has not been expanded.
static Expr *derive_einsum(Derivation *self) {
    if (derivation_call(self)->operand_count > 1)
        refuse_derivative(self, "it has too many labels");
    return derive_moved(self);
}

static const Operator rows[] = {{
    .name = "einsum",
    .help = "einsum((a, b, ...)): sums of products along labelled axes, as in \"ij,jk->ik\"",
    .style = OPERANDS_TUPLE,
    ARGUMENTS(1),
    .traits = TRAIT_TOTAL,
    ATTRIBUTES(Einsum, einsum_specs),
    .prepare = prepare_einsum,
    .rule = rule_einsum,
    .compute = compute_einsum,
    .expand = expand_einsum,
    .derive = derive_einsum,
}};

static const Operator internal_rows[] = {{
    .name = "einsum.operand",
    .help = "einsum.operand(x, operands...): one of an einsum's operands, with its labels' sizes",
    .least_arguments = 2,
    .most_arguments = 1 + OPERAND_LIMIT,
    .traits = TRAIT_TOTAL,
    ATTRIBUTES(Einsum, operand_specs),
    .prepare = prepare_einsum,
    .rule = rule_operand,
    .compute = compute_operand,
    .share = share_operand,
    .lower = lower_operand,
    .derivative = "(collapse_sum_like(%d, %a), ())",
}};

const Family einsum_family = {rows, COUNT_OF(rows)};
const Family einsum_operand_family = {internal_rows, COUNT_OF(internal_rows)};

#include "tests/support/leeway.h"

#include "runtime/list.h"
#include "tests/support/liberties.h"

#include <ctype.h>
#include <math.h>

// Nudges come in opposite pairs, so whatever lies on an edge falls to both sides.
enum { NUDGE_PAIRS = 8, SPREAD_FACTOR = 4, EXCUSED_FAULT_LIMIT = 200 };

static const double LEAST_JUMP = 0.01;

// An outcome as its tensors in order, and a text for all the rest.
typedef struct Flat {
    Text structure;
    VECTOR(const Tensor *) tensors;
} Flat;

static void flatten_value(Flat *flat, Value value);

static void flatten_values(Flat *flat, const char *name, const Value *values, size_t count) {
    text_format(&flat->structure, "%s(", name);
    for (size_t i = 0; i < count; i++) {
        text_add(&flat->structure, i ? ", " : "");
        flatten_value(flat, values[i]);
    }
    text_add(&flat->structure, ")");
}

static void flatten_tensor(Flat *flat, const Tensor *tensor) {
    text_add(&flat->structure, dtype_name(tensor->dtype));
    text_add(&flat->structure, tensor->rank ? shape_string(tensor->rank, tensor->shape) : "");
    PUSH(flat->tensors, tensor);
}

static void flatten_value(Flat *flat, Value value) {
    switch (value.kind) {
    case VALUE_SCALAR:
    case VALUE_TENSOR: flatten_tensor(flat, value_to_tensor(value)); break;
    case VALUE_TUPLE: flatten_values(flat, "", value.tuple->fields, value.tuple->count); break;
    case VALUE_DATA:
        flatten_values(flat, value.data->tag->name, value.data->fields,
                       value.data->tag->field_count);
        break;
    case VALUE_LIST:
        flatten_values(flat, "List", list_to_array(value.list), list_length(value.list));
        break;
    case VALUE_REF: flatten_values(flat, "ref", value.ref, 1); break;
    case VALUE_CLOSURE: text_add(&flat->structure, "fn"); break;
    }
}

static Flat flatten(Outcome outcome, unsigned leeway) {
    Flat flat = {0};
    if (!outcome.fault) {
        flatten_value(&flat, outcome.value);
        return flat;
    }
    Location place = outcome.fault->location;
    text_add(&flat.structure, "a fault");
    if (!(leeway & LEEWAY_PLACE) && location_is_users(place))
        text_format(&flat.structure, " at %zu:%zu", location_position(place).line,
                    location_position(place).column);
    text_add(&flat.structure, ": ");
    for (const char *c = outcome.fault->message; *c; c++)
        if (!(leeway & LEEWAY_MESSAGE_NUMBERS) || !(isdigit(*c) || *c == '-'))
            text_add_bytes(&flat.structure, c, 1);
    return flat;
}

static bool same_structure(const Flat *a, const Flat *b) {
    return string_equal(text_string(&a->structure), text_string(&b->structure));
}

// 0 for the same bits, and between two NaNs. Between integers, any difference is as good as any
// other, since a later step may scramble it.
static double distance(const Tensor *a, const Tensor *b, int64_t index) {
    Element left = tensor_element(a, index), right = tensor_element(b, index);
    double x = element_to_double(a->dtype, left), y = element_to_double(b->dtype, right);
    if (left.integer == right.integer || (isnan(x) && isnan(y)))
        return 0;
    if (!dtype_is_float(a->dtype) || !isfinite(x) || !isfinite(y))
        return INFINITY;
    return fmax(fabs(x - y), nextafter(0, 1));
}

static const char *element_text(const Tensor *tensor, int64_t index) {
    Text text = {0};
    element_print(&text, tensor->dtype, tensor_element(tensor, index));
    return text_string(&text);
}

// For each tensor of an outcome, how far each element is known to move; NULL while none has.
typedef double **Spreads;

// NULL if there is none.
static const char *first_difference(const Flat *expected, const Flat *found, Spreads spreads) {
    if (!same_structure(expected, found))
        return string_format("expected %s\nbut found %s", text_string(&expected->structure),
                             text_string(&found->structure));
    EACH(k, expected->tensors) {
        const Tensor *a = expected->tensors.items[k], *b = found->tensors.items[k];
        for (int64_t i = 0; i < a->count; i++) {
            double spread = spreads[k] ? spreads[k][i] : 0;
            if (distance(a, b, i) > SPREAD_FACTOR * spread)
                return string_format(
                    "element %lld of tensor %zu of %.300s is %s, not %s; rounding moves it by %g",
                    (long long)i, k, text_string(&expected->structure), element_text(b, i),
                    element_text(a, i), spread);
        }
    }
    return NULL;
}

// Returns whether an element has jumped. Then rounding decides something, such as an order, and a
// few runs cannot show all that may come of it.
static bool widen_spreads(Spreads spreads, const Flat *expected, const Flat *moved) {
    bool has_jumped = false;
    EACH(k, expected->tensors) {
        const Tensor *a = expected->tensors.items[k];
        for (int64_t i = 0; i < a->count; i++) {
            double spread = distance(a, moved->tensors.items[k], i);
            if (spread == 0)
                continue;
            double size = fabs(element_to_double(a->dtype, tensor_element(a, i)));
            has_jumped |= isinf(spread) || spread > LEAST_JUMP * (1 + size);
            spreads[k] = spreads[k] ? spreads[k] : NEW_ARRAY(double, a->count);
            spreads[k][i] = fmax(spreads[k][i], spread);
        }
    }
    return has_jumped;
}

// `run` has taken `liberties`, which have no nudge.
static Judgement judge_rounding(const Reference *reference, Liberties liberties, LibertyRun run,
                                const Flat *found, unsigned leeway) {
    Flat expected = flatten(run.outcome, leeway);
    Spreads spreads = NEW_ARRAY(double *, expected.tensors.count);
    const char *difference = first_difference(&expected, found, spreads);
    if (!difference)
        return (Judgement){VERDICT_SAME, NULL};
    bool is_open = run.is_open;
    for (int i = 0; difference && leeway & LEEWAY_ROUNDING && i < 2 * NUDGE_PAIRS; i++) {
        liberties.nudge = (i / 2 + 1) * (i % 2 ? -1 : 1);
        run = interpret_with_liberties(reference->entry, reference->arguments, liberties);
        Flat moved = flatten(run.outcome, leeway);
        is_open |= run.is_open || !same_structure(&expected, &moved);
        if (!same_structure(&expected, &moved))
            continue;
        is_open |= widen_spreads(spreads, &expected, &moved);
        difference = first_difference(&expected, found, spreads);
    }
    return (Judgement){!difference ? VERDICT_ALLOWED
                       : is_open   ? VERDICT_UNDECIDED
                                   : VERDICT_WRONG,
                       difference};
}

// Excuses one more fault at a time, until two different stand-ins both explain the outcome.
static Verdict judge_unused_faults(const Reference *reference, const Flat *found, unsigned leeway) {
    for (int count = 1; count <= EXCUSED_FAULT_LIMIT; count++) {
        Verdict worst = VERDICT_ALLOWED;
        bool may_excuse_more = false;
        for (int stand_in = 0; stand_in < 2; stand_in++) {
            Liberties liberties = {count, .stand_in = stand_in};
            LibertyRun run =
                interpret_with_liberties(reference->entry, reference->arguments, liberties);
            Verdict verdict = judge_rounding(reference, liberties, run, found, leeway).verdict;
            worst = verdict > worst ? verdict : worst;
            may_excuse_more |= run.may_excuse_more;
        }
        if (worst != VERDICT_WRONG || !may_excuse_more)
            return worst;
    }
    return VERDICT_UNDECIDED;
}

Judgement judge(const Reference *reference, Outcome found, unsigned leeway) {
    Flat flat = flatten(found, leeway);
    Judgement judgement = judge_rounding(
        reference, (Liberties){0}, (LibertyRun){.outcome = reference->outcome}, &flat, leeway);
    if (judgement.verdict == VERDICT_WRONG && reference->outcome.fault &&
        leeway & LEEWAY_UNUSED_FAULTS)
        judgement.verdict = judge_unused_faults(reference, &flat, leeway);
    return judgement;
}

#include "inspect/rounding.h"

#include "base/map.h"

#include <math.h>

enum { MOST_OUTPUTS_SHOWN = 12, MOST_CULPRITS = 5 };

static const char *size_text(size_t bytes) {
    return bytes < 1 << 20 ? string_format("%.1f KiB", (double)bytes / (1 << 10))
                           : string_format("%.1f MiB", (double)bytes / (1 << 20));
}

void report_saving(Text *out, SmallWeights weights, Codes codes) {
    size_t before = 0, after = 0;
    EACH(i, weights) {
        before += weight_bytes(weights.items[i].plain);
        after += weight_bytes(weights.items[i].small);
    }
    text_format(out, "%zu weight%s as %s: %s in place of %s, which saves %s\n", weights.count,
                plural(weights.count), codes_name(codes), size_text(after), size_text(before),
                size_text(before > after ? before - after : 0));
}

// ---- Errors

// Of floats, the norm of the difference over that of the exact output. Of others, the share of the
// elements that differ. Another shape is all wrong.
static double error_of(const Tensor *exact, const Tensor *rounded) {
    if (!rounded || !tensor_alike(exact, rounded))
        return 1;
    bool is_real = dtype_is_float(exact->dtype);
    double distance = 0, size = 0;
    for (int64_t i = 0; i < exact->count; i++) {
        double a = element_to_double(exact->dtype, tensor_element(exact, i));
        double b = element_to_double(exact->dtype, tensor_element(rounded, i));
        if (is_real && !(isfinite(a) && isfinite(b))) {
            if (a != b && !(isnan(a) && isnan(b)))
                return 1;
            continue;
        }
        distance += is_real ? (a - b) * (a - b) : a != b;
        size += is_real ? a * a : 1;
    }
    return distance == 0 ? 0 : size == 0 ? 1 : is_real ? sqrt(distance / size) : distance / size;
}

typedef struct Trial {
    Export example;
    RunOptions options;
    Stop *stop;
    NamedArrays exact;
} Trial;

// Every run draws the same random numbers.
static NamedArrays outputs_with(const Trial *trial, SmallWeights weights) {
    RunOptions options = trial->options;
    options.generator = NEW_WITH(Generator, .has_seed = true);
    Callable *callable =
        callable_new(entry_with_small_weights(trial->example.entry, weights), options);
    return value_to_arrays(callable_call(callable, trial->example.arguments, trial->stop), "out");
}

static const double *errors_with(const Trial *trial, SmallWeights weights) {
    NamedArrays outputs = outputs_with(trial, weights);
    Map by_name = {0};
    EACH(i, outputs)
        map_set(&by_name, outputs.items[i].name, outputs.items[i].tensor);
    double *errors = NEW_ARRAY(double, trial->exact.count + 1);
    EACH(i, trial->exact)
        errors[i] =
            error_of(trial->exact.items[i].tensor, map_get(&by_name, trial->exact.items[i].name));
    return errors;
}

static double worst_error(const Trial *trial, const double *errors) {
    double worst = 0;
    EACH(i, trial->exact)
        worst = fmax(worst, errors[i]);
    return worst;
}

// ---- Culprits

// Some weights, and the error if they alone are encoded.
typedef struct Suspects {
    SmallWeights weights;
    double error;
} Suspects;

// Each run compiles the model, so it halves the worst group until that is one weight, and gives up
// on the last culprits where the error is spread evenly over many.
static void report_culprits(Text *out, const Trial *trial, Suspects all) {
    enum { MOST_RUNS = 64 };
    VECTOR(Suspects) open = {0};
    PUSH(open, all);
    for (int runs = 0, found = 0; open.count && found < MOST_CULPRITS;) {
        Suspects *worst = open.items;
        for (Suspects *other = open.items; other < open.items + open.count; other++) {
            double own = other->error / sqrt(sqrt((double)other->weights.count));
            worst = own > worst->error / sqrt(sqrt((double)worst->weights.count)) ? other : worst;
        }
        Suspects group = *worst;
        *worst = POP(open);
        if (group.error == 0)
            continue;
        if (group.weights.count == 1) {
            if (!found++)
                text_add(out, "The weights that cause most of it, and the error of each alone:\n");
            text_format(out, "  %8.3g%%  %s\n", 100 * group.error, group.weights.items[0].name);
        }
        size_t half = group.weights.count / 2;
        for (int side = 0; half && side < 2 && (runs < MOST_RUNS || !found); side++, runs++) {
            SmallWeights part = {group.weights.items + side * half,
                                 .count = side ? group.weights.count - half : half};
            PUSH(open, (Suspects){part, worst_error(trial, errors_with(trial, part))});
        }
    }
}

void report_rounding(Text *out, Export example, SmallWeights weights, RunOptions options,
                     Stop *stop) {
    options.jit = JIT_NEVER;
    options.target = NULL;
    Trial trial = {example, options, .stop = stop};
    trial.exact = outputs_with(&trial, (SmallWeights){0});
    const double *errors = errors_with(&trial, weights);
    text_add(out, "The error of each output on the example:\n");
    for (size_t i = 0; i < trial.exact.count && i < MOST_OUTPUTS_SHOWN; i++)
        text_format(out, "  %8.3g%%  %s%s\n", 100 * errors[i], trial.exact.items[i].name,
                    dtype_is_float(trial.exact.items[i].tensor->dtype) ? "" : " (of its elements)");
    double worst = worst_error(&trial, errors);
    if (trial.exact.count > MOST_OUTPUTS_SHOWN)
        text_format(out, "  %8.3g%%  the worst of all %zu\n", 100 * worst, trial.exact.count);
    report_culprits(out, &trial, (Suspects){weights, worst});
    if (worst > 0)
        text_add(out, "--keep NAME leaves a weight as it is.\n");
}

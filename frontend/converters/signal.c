// Fourier transforms, windows and mel filters. A signal's last axis holds the real part and, if it
// has size 2, the imaginary one.
#include "frontend/converters/compose.h"

// The transforms act on the last axis of both.
typedef struct Signal {
    const Wire *real, *imaginary;
} Signal;

static Signal signal_parts(Conversion *node, const Wire *wire) {
    int last = known_axis(node, wire, -1);
    if (last == 0 || wire->shape[last] > 2)
        refuse(node, "a signal needs a last axis of size 1 or 2, and another before it");
    const Wire *real = subscript_axis(node, wire, last, "0");
    if (wire->shape[last] == 1)
        return (Signal){real, emit(node, "zeros_like(%s)", real->hole)};
    if (wire->shape[last] != 2)
        wire = pad_end(node, wire, last, "1i64", "#0");
    return (Signal){real, subscript_axis(node, wire, last, "1")};
}

static int last_axis(Signal signal) { return signal.real->rank - 1; }

static Signal pick(Conversion *node, Signal signal, const char *subscript) {
    const Wire *real = subscript_axis(node, signal.real, last_axis(signal), subscript);
    return (Signal){real, subscript_axis(node, signal.imaginary, last_axis(signal), subscript)};
}

static Signal cut_to(Conversion *node, Signal signal, const char *length) {
    return pick(node, signal, string_format(":(%s)", length));
}

// Cuts the signal, or fills it up with zeros.
static Signal fit_to(Conversion *node, Signal signal, const char *length) {
    int last = last_axis(signal);
    const char *missing = emit(node, "%s - %s", length, size_hole(node, signal.real, last))->hole;
    const Wire *real = pad_end(node, signal.real, last, missing, "#0");
    return (Signal){real, pad_end(node, signal.imaginary, last, missing, "#0")};
}

static const char *one_side(Conversion *node, const char *length) {
    return emit(node, "%s / 2i64 + 1i64", length)->hole;
}

static Signal transform(Conversion *node, Signal signal, bool is_inverse) {
    const Wire *parts = emit(node, "dft(%s, %s%s)", signal.real->hole, signal.imaginary->hole,
                             is_inverse ? ", inverse=True" : "");
    return (Signal){parts->fields[0], parts->fields[1]};
}

// The whole spectrum of a real signal: its second side mirrors the conjugate of its first.
static Signal mirrored(Conversion *node, Signal side, const char *length) {
    const char *bins = positions_below(node, length);
    const char *sources = emit(node, "minimum(%s, %s - %s)", bins, length, bins)->hole;
    Signal whole = pick(node, fit_to(node, side, one_side(node, length)), sources);
    whole.imaginary =
        emit(node, "%s * where(%s == %s, #1, #-1)", whole.imaginary->hole, sources, bins);
    return whole;
}

// Exchanges the transformed axis with the last, which also undoes itself.
static const Wire *exchange(Conversion *node, const Wire *part) {
    const Wire *given = optional_input(node, 2);
    const char *axis = given ? number_of(node, given)
                             : number(node, int_attribute(node, "axis", node->opset < 20 ? 1 : -2));
    const Wire *order = emit(node,
                             "let $axes = %s; let $axis = where(%s < 0i64, %s + %s, %s);"
                             "scatter_elements($axes, [$axis, -1i64], [$axes[-1], $axes[$axis]])",
                             positions_below(node, number(node, part->rank)), axis, axis,
                             number(node, part->rank + 1), axis);
    Ints axes;
    if (constant_ints(order, &axes))
        return permute(node, part, axes);
    return emit(node, "dyn.transpose(%s, %s)", part->hole, order->hole);
}

static Signal exchange_parts(Conversion *node, Signal signal) {
    const Wire *real = exchange(node, signal.real);
    return (Signal){real, exchange(node, signal.imaginary)};
}

static void give_signal(Conversion *node, Signal signal) {
    give(node, "stack((%s, %s), axis=-1)", signal.real->hole, signal.imaginary->hole);
}

static void convert_dft(Conversion *node) {
    bool is_inverse = int_attribute(node, "inverse", 0);
    bool is_one_sided = int_attribute(node, "onesided", 0);
    Signal signal = exchange_parts(node, signal_parts(node, input(node, 0)));
    const Wire *given = optional_input(node, 1);
    const char *length =
        given ? number_of(node, given) : size_hole(node, signal.real, last_axis(signal));
    if (is_inverse && is_one_sided) {
        length = given ? length : emit(node, "2i64 * (%s - 1i64)", length)->hole;
        signal = transform(node, mirrored(node, signal, length), true);
        give(node, "expand_dims(%s, axis=-1)", exchange(node, signal.real)->hole);
        return;
    }
    signal = transform(node, given ? fit_to(node, signal, length) : signal, is_inverse);
    if (is_one_sided)
        signal = cut_to(node, signal, one_side(node, length));
    give_signal(node, exchange_parts(node, signal));
}

static void convert_stft(Conversion *node) {
    // PyTorch writes a real signal without the last axis.
    Signal signal = signal_parts(
        node, input(node, 0)->rank == 2 ? emit(node, "expand_dims($0, axis=2)") : input(node, 0));
    const Wire *window = optional_input(node, 2), *given = optional_input(node, 3);
    const char *hop = number_of(node, input(node, 1));
    const char *total = size_hole(node, signal.real, last_axis(signal));
    const char *length = given    ? number_of(node, given)
                         : window ? size_hole(node, window, 0)
                                  : total;
    const char *places =
        emit(node, "expand_dims(arange(0i64, %s - %s + 1i64, %s, dtype=\"int64\"), axis=1) + %s",
             total, length, hop, positions_below(node, length))
            ->hole;
    signal = pick(node, signal, places);
    if (window) {
        signal.real = emit(node, "%s * $2", signal.real->hole);
        signal.imaginary = emit(node, "%s * $2", signal.imaginary->hole);
    }
    signal = transform(node, signal, false);
    give_signal(node, int_attribute(node, "onesided", 1)
                          ? cut_to(node, signal, one_side(node, length))
                          : signal);
}

static void give_output_type(Conversion *node, const Wire *wire) {
    give_wire(node, cast_to(node, wire, dtype_attribute(node, "output_datatype", DTYPE_FLOAT32)));
}

// `window` is a template of `$angle`, which goes from 0 to 2 pi.
static void give_window(Conversion *node, const char *window) {
    give_output_type(node, emit(node,
                                "let $size = cast($0, dtype=\"float64\");"
                                "let $angle = arange(0f64, $size, 1f64, dtype=\"float64\") *"
                                "6.283185307179586f64 / ($size - %df64); %s",
                                !int_attribute(node, "periodic", 1), window));
}

static void convert_window(Conversion *node) { give_window(node, node->row->template); }

// Opset 29 changed the coefficients.
static void convert_hamming_window(Conversion *node) {
    bool is_old = node->opset < 29;
    const char *alpha =
        real_hole(node, DTYPE_FLOAT64, real_attribute(node, "alpha", is_old ? 25.0 / 46 : 0.54F));
    const char *beta =
        real_hole(node, DTYPE_FLOAT64, real_attribute(node, "beta", is_old ? 21.0 / 46 : 0.46F));
    give_window(node, string_format("%s - %s * cos($angle)", alpha, beta));
}

// A triangle for each band, over the bins from the peak of the band before to that of the next.
static void convert_mel_weight_matrix(Conversion *node) {
    const char *reals[5];
    for (size_t i = 0; i < COUNT_OF(reals); i++)
        reals[i] = cast_to(node, as_scalar(node, input(node, i)), DTYPE_FLOAT64)->hole;
    const Wire *peaks = emit(
        node,
        "let $count = %s + 2f64; let $length = %s; let $rate = %s;"
        "let $low = log1p(%s / 700f64); let $high = log1p(%s / 700f64);"
        "let $mels = arange(0f64, $count, 1f64, dtype=\"float64\") * (($high - $low) / $count);"
        "floor(($length + 1f64) * 700f64 * expm1($mels + $low) / $rate)",
        reals[0], reals[1], reals[2], reals[3], reals[4]);
    const char *bins = positions_below(node, one_side(node, number_of(node, input(node, 1))));
    give_output_type(
        node, emit(node,
                   "let $peaks = %s; let $bin = expand_dims(cast(%s, dtype=\"float64\"), axis=1);"
                   "let $left = $peaks[:-2]; let $peak = $peaks[1:-1]; let $right = $peaks[2:];"
                   "let $slope = where($bin < $peak, ($bin - $left) / ($peak - $left),"
                   "($right - $bin) / ($right - $peak));"
                   "where($bin == $peak, 1f64, maximum($slope, 0f64))",
                   peaks->hole, bins));
}

static const Converter rows[] = {
    {"DFT", 1, .convert = convert_dft, .rounds = "0"},
    {"STFT", 2, .convert = convert_stft, .rounds = "0"},
    {"HannWindow", 1, .convert = convert_window, .template = "0.5f64 - 0.5f64 * cos($angle)"},
    {"HammingWindow", 1, .convert = convert_hamming_window},
    {"BlackmanWindow", 1, .convert = convert_window,
     .template = "0.42f64 - 0.5f64 * cos($angle) + 0.08f64 * cos(2f64 * $angle)"},
    {"MelWeightMatrix", 5, .convert = convert_mel_weight_matrix},
};

CONVERTER_FAMILY(signal, rows);

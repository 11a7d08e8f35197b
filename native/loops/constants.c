// Finding the value of an integer that a shape depends on. If it comes from a variable outside the
// region, the kernel is specialised on that variable's value.
#include "native/loops/staged.h"

enum { DEPTH_LIMIT = 12 };

bool add_wire(Sum *sum, Wire wire, uint64_t factor, int depth) {
    int64_t known;
    if (wire_is_known(wire, &known)) {
        sum->constant += factor * (uint64_t)known;
        return true;
    }
    ScalarOp op = wire->code == CODE_PRIMITIVE && depth < DEPTH_LIMIT ? wire->op : SCALAR_NONE;
    if (wire->code == CODE_CAST && dtype_is_integer(wire->a->dtype) && !sum->stops_at_casts)
        return add_wire(sum, wire->a, factor, depth);
    if (op == SCALAR_ADD || op == SCALAR_SUBTRACT)
        return add_wire(sum, wire->a, factor, depth + 1) &&
               add_wire(sum, wire->b, op == SCALAR_ADD ? factor : -factor, depth + 1);
    if (op == SCALAR_MULTIPLY && wire_is_known(wire->b, &known))
        return add_wire(sum, wire->a, factor * (uint64_t)known, depth + 1);
    if (op == SCALAR_MULTIPLY && wire_is_known(wire->a, &known))
        return add_wire(sum, wire->b, factor * (uint64_t)known, depth + 1);
    int term = 0;
    while (term < sum->count && sum->wires[term] != wire)
        term++;
    if (term == TERM_LIMIT)
        return false;
    sum->count += term == sum->count;
    sum->wires[term] = wire;
    sum->factors[term] += factor;
    return true;
}

static bool is_outer_integer(const Translator *self, Wire load) {
    return load->immediate >= FIXED_BUFFERS && load->immediate < self->first_own_buffer &&
           !self->outer_leaves.items[load->immediate - FIXED_BUFFERS]->tensor.rank &&
           dtype_is_integer(load->dtype);
}

// Asks for the outer integers that the wire is computed from. Returns whether any is new.
static bool specialise_on_sources(Translator *self, Wire wire, int depth) {
    if (!wire || depth == DEPTH_LIMIT / 2)
        return false;
    if (wire->code == CODE_LOAD) {
        if (!is_outer_integer(self, wire))
            return false;
        self->decisions->is_specialised[wire->immediate - FIXED_BUFFERS] = true;
        return true;
    }
    if (wire->code != CODE_PRIMITIVE && wire->code != CODE_CAST && wire->code != CODE_SELECT)
        return false;
    bool is_new = specialise_on_sources(self, wire->a, depth + 1);
    is_new |= specialise_on_sources(self, wire->b, depth + 1);
    return specialise_on_sources(self, wire->c, depth + 1) || is_new;
}

static bool comes_from_outside(const Translator *self, Wire wire, int depth) {
    if (!wire || wire->code == CODE_CONSTANT)
        return true;
    if (wire->code == CODE_LOAD)
        return is_outer_integer(self, wire);
    return depth + 1 < DEPTH_LIMIT / 2 &&
           (wire->code == CODE_PRIMITIVE || wire->code == CODE_CAST || wire->code == CODE_SELECT) &&
           comes_from_outside(self, wire->a, depth + 1) &&
           comes_from_outside(self, wire->b, depth + 1) &&
           comes_from_outside(self, wire->c, depth + 1);
}

bool can_be_known(const Translator *self, Wire integer) {
    Sum sum = {0};
    bool can = add_wire(&sum, integer, 1, 0);
    for (int term = 0; term < sum.count; term++)
        can &= !sum.factors[term] || comes_from_outside(self, sum.wires[term], 0);
    return can;
}

int64_t known_integer(Translator *self, Wire integer, const char *what) {
    Sum sum = {0};
    bool is_known = add_wire(&sum, integer, 1, 0);
    for (int term = 0; term < sum.count; term++) {
        is_known &= !sum.factors[term];
        self->needs_restart |= sum.factors[term] && specialise_on_sources(self, sum.wires[term], 0);
    }
    int64_t value = (int64_t)sum.constant;
    if (!is_known || value < -TENSOR_BYTE_LIMIT || value > TENSOR_BYTE_LIMIT)
        give_up(self, "%s is not known before the iteration", what);
    return value;
}

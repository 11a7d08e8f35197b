// Sequences, which are lists, and optionals, which are options.
#include "frontend/converters/flow.h"

static const Wire *sequence_input(const Conversion *node, size_t index) {
    const Wire *wire = input(node, index);
    if (!wire->is_sequence || wire->is_optional)
        refuse(node, "input %zu must be a sequence", index + 1);
    return wire;
}

static Wire sequence_of(const Conversion *node, const Wire *item) {
    if (item->is_sequence || item->is_optional)
        refuse(node, "the items of a sequence must be tensors");
    Wire outline = outline_of(item);
    outline.is_sequence = true;
    return outline;
}

// The item with the type that the sequence's items have.
static const char *item_hole(Conversion *node, const Wire *item, Wire sequence) {
    sequence.is_sequence = false;
    return widen(node, item, &sequence)->hole;
}

static void give_as(Conversion *node, Wire outline, Expr *value) {
    give_wire(node, bind_wire(node->importer, outline, value, true));
}

static const Wire *length_of(Conversion *node, const Wire *sequence) {
    return emit(node, "cast(list.length(%s), dtype=\"int64\")", sequence->hole);
}

// A position in input 0 as an int32 from the front. It may be `slack` past the last item.
static const char *position_hole(Conversion *node, const Wire *position, int slack) {
    const char *length = length_of(node, sequence_input(node, 0))->hole;
    const char *given = sole_element(node, position, DTYPE_INT64)->hole;
    return emit(node,
                "let $place = where(%s < 0i64, %s + %s, %s);"
                "assert($place >= 0i64 && $place < %s + %di64,"
                "       message=\"the position is out of range for the sequence\");"
                "cast($place, dtype=\"int32\")",
                given, given, length, given, length, slack)
        ->hole;
}

// Text for the sequence in which `$rest`, the items from a position on, is replaced by `tail`.
static const char *spliced(const char *sequence, const char *position, const char *tail) {
    return string_format(
        "(let $splice = fn ($left: int32, $front, $rest) {"
        "   if ($left == 0) { list.concat(list.rev($front), %s) } else {"
        "     match? ($rest) {"
        "       Cons($item, $more) => $splice($left - 1, Cons($item, $front), $more)"
        "     }"
        "   }"
        " }; $splice(%s, Nil, %s))",
        tail, position, sequence);
}

static void convert_sequence_empty(Conversion *node) {
    Wire outline = {.dtype = dtype_from_onnx(node, int_attribute(node, "dtype", 1)),
                    .rank = RANK_UNKNOWN,
                    .is_sequence = true,
                    .is_empty = true};
    give_as(node, outline, expand(node, "Nil"));
}

static void convert_sequence_construct(Conversion *node) {
    Wire outline = sequence_of(node, input(node, 0));
    EACH(i, node->inputs) {
        Wire next = sequence_of(node, input(node, i));
        outline = join_outlines(node, &outline, &next);
    }
    const Wire *sequence = NULL;
    for (size_t i = node->inputs.count; i-- > 0;) {
        Expr *longer = expand(node, "Cons(%s, %s)", item_hole(node, input(node, i), outline),
                              sequence ? sequence->hole : "Nil");
        sequence = bind_wire(node->importer, outline, longer, true);
    }
    give_wire(node, sequence);
}

static void convert_sequence_insert(Conversion *node) {
    Wire added = sequence_of(node, input(node, 1));
    Wire outline = join_outlines(node, sequence_input(node, 0), &added);
    const char *sequence = widen(node, input(node, 0), &outline)->hole;
    const char *item = item_hole(node, input(node, 1), outline);
    const char *appended = string_format("list.concat(%s, Cons(%s, Nil))", sequence, item);
    if (!optional_input(node, 2)) {
        give_as(node, outline, expand(node, "%s", appended));
        return;
    }
    const char *position = position_hole(node, input(node, 2), 1);
    give_as(node, outline,
            expand(node, "if (%s == list.length(%s)) { %s } else { %s }", position, sequence,
                   appended, spliced(sequence, position, string_format("Cons(%s, $rest)", item))));
}

static void convert_sequence_erase(Conversion *node) {
    const Wire *position = optional_input(node, 1) ? input(node, 1) : emit(node, "-1i64");
    const char *text = spliced("$0", position_hole(node, position, 0),
                               "match? ($rest) { Cons(_, $kept) => $kept }");
    give_as(node, outline_of(input(node, 0)), expand(node, "%s", text));
}

static void convert_sequence_at(Conversion *node) {
    give(node, "list.nth($0, %s)", position_hole(node, input(node, 1), 0));
}

static void convert_sequence_length(Conversion *node) {
    give_wire(node, length_of(node, sequence_input(node, 0)));
}

static const Wire *item_of_iteration(Conversion *node, const Wire *sequence,
                                     const Iteration *iteration) {
    return emit(node, "list.nth(%s, cast(%s, dtype=\"int32\"))", sequence->hole,
                iteration->index->hole);
}

static void write_map_iteration(Conversion *node, Iteration *iteration, const void *body) {
    Wires arguments = {0};
    EACH(i, node->inputs) {
        const Wire *wire = input(node, i);
        PUSH(arguments, wire->is_sequence
                            ? item_of_iteration(node, sequence_input(node, i), iteration)
                            : wire);
    }
    iteration->outputs = convert_subgraph(node, body, arguments);
}

static void convert_sequence_map(Conversion *node) {
    const Wire *length = length_of(node, sequence_input(node, 0));
    for (size_t i = 1; i < node->inputs.count; i++)
        if (input(node, i)->is_sequence)
            emit(node, "assert(%s == %s, message=\"the sequences differ in length\")",
                 length_of(node, sequence_input(node, i))->hole, length->hole);
    Wires results = write_loop(node, (Loop){.count = length,
                                            .write_iteration = write_map_iteration,
                                            .context = graph_attribute(node, "body")});
    EACH(i, results)
        give_wire(node, in_order(node, results.items[i]));
}

static void write_move_iteration(Conversion *node, Iteration *iteration, const void *axis) {
    PUSH(iteration->outputs, move_axis(node, item_of_iteration(node, input(node, 0), iteration),
                                       *(const int64_t *)axis, 0));
}

// Lists are joined along the first axis, so another is moved there and back.
static void convert_concat_from_sequence(Conversion *node) {
    const Wire *sequence = sequence_input(node, 0);
    int64_t axis = required_int_attribute(node, "axis");
    bool stacks = int_attribute(node, "new_axis", 0);
    if (!stacks && axis != 0) {
        Loop loop = {.count = length_of(node, sequence),
                     .write_iteration = write_move_iteration,
                     .context = &axis};
        sequence = in_order(node, write_loop(node, loop).items[0]);
    }
    const Wire *joined =
        emit(node, "list.%s(%s)", stacks ? "stack" : "concatenate", sequence->hole);
    give_wire(node, move_axis(node, joined, 0, axis));
}

typedef struct Cut {
    int axis;
    const char *before; // the subscripts for the axes in front
    const Wire *sizes;  // NULL for slices of size one
} Cut;

static void write_cut_iteration(Conversion *node, Iteration *iteration, const void *context) {
    const Cut *cut = context;
    if (!cut->sizes) {
        const Wire *slice = emit(node, "$0[%s%s]", cut->before, iteration->index->hole);
        if (int_attribute(node, "keepdims", 1))
            slice = emit(node, "expand_dims(%s, axis=%d)", slice->hole, cut->axis);
        PUSH(iteration->outputs, slice);
        return;
    }
    const Wire *start = iteration->states.items[0];
    const Wire *size = cut->sizes->rank
                           ? emit(node, "%s[%s]", cut->sizes->hole, iteration->index->hole)
                           : cut->sizes;
    const Wire *end = iteration->states.items[0] = emit(node, "%s + %s", start->hole, size->hole);
    PUSH(iteration->outputs, emit(node, "$0[%s(%s):(%s)]", cut->before, start->hole, end->hole));
}

static const Wire *piece_count(Conversion *node, const Wire *sizes, const char *whole) {
    if (known_rank(node, sizes) == 0)
        return emit(node,
                    "assert(%s > 0i64, message=\"the size of the pieces must be positive\");"
                    "floor_divide(%s - 1i64, %s) + 1i64",
                    sizes->hole, whole, sizes->hole);
    return emit(node,
                "assert(all(%s >= 0i64) && sum(%s) == %s,"
                "       message=\"the sizes of the pieces do not add up to the whole\"); %s",
                sizes->hole, sizes->hole, whole, size_hole(node, sizes, 0));
}

static void convert_split_to_sequence(Conversion *node) {
    Cut cut = {.axis = known_axis(node, input(node, 0), int_attribute(node, "axis", 0)),
               .before = ""};
    for (int axis = 0; axis < cut.axis; axis++)
        cut.before = string_format("%s:, ", cut.before);
    Loop loop = {.count = emit(node, "%s", size_hole(node, input(node, 0), cut.axis)),
                 .write_iteration = write_cut_iteration,
                 .context = &cut};
    if (optional_input(node, 1)) {
        cut.sizes = emit(node, "cast($1, dtype=\"int64\")");
        loop.count = piece_count(node, cut.sizes, loop.count->hole);
        PUSH(loop.states, emit(node, "0i64"));
    }
    give_wire(node, in_order(node, write_loop(node, loop).items[loop.states.count]));
}

static void convert_optional(Conversion *node) {
    const Wire *content = optional_input(node, 0);
    Wire outline = content ? outline_of(content) : outline_of_proto(type_attribute(node, "type"));
    if (content && content->is_optional)
        refuse(node, "the input is an optional already");
    outline.is_optional = true;
    outline.is_empty = !content;
    give_as(node, outline, expand(node, content ? "Some($0)" : "None"));
}

static void convert_optional_has_element(Conversion *node) {
    const Wire *wire = optional_input(node, 0);
    if (wire && wire->is_optional && !wire->is_empty)
        give(node, "match ($0) { Some(_) => True, None => False }");
    else
        give(node, "%s", flag_text(wire && !wire->is_optional));
}

static void convert_optional_get_element(Conversion *node) {
    give_wire(node, content_of(node, input(node, 0)));
}

static const Converter rows[] = {
    {"ConcatFromSequence", 1, .convert = convert_concat_from_sequence, .takes_any = true},
    {"Optional", 0, .convert = convert_optional, .takes_any = true, .inert = "type"},
    {"OptionalGetElement", 1, .convert = convert_optional_get_element, .takes_any = true},
    {"OptionalHasElement", 0, .convert = convert_optional_has_element, .takes_any = true},
    {"SequenceAt", 2, .convert = convert_sequence_at, .takes_any = true},
    {"SequenceConstruct", 1, .convert = convert_sequence_construct},
    {"SequenceEmpty", 0, .convert = convert_sequence_empty},
    {"SequenceErase", 1, .convert = convert_sequence_erase, .takes_any = true},
    {"SequenceInsert", 2, .convert = convert_sequence_insert, .takes_any = true},
    {"SequenceLength", 1, .convert = convert_sequence_length, .takes_any = true},
    {"SequenceMap", 1, .convert = convert_sequence_map, .takes_any = true},
    {"SplitToSequence", 1, .convert = convert_split_to_sequence, .inert = "keepdims"},
};

CONVERTER_FAMILY(container, rows);

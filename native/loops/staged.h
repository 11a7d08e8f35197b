// Values while a region is being translated: their structure is known, and their elements are
// instructions or memory of the kernel.
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "kernel/builder.h"
#include "native/loops/blueprint.h"
#include "ops/operator.h"

typedef enum StagedKind {
    STAGED_SCALAR,
    STAGED_TENSOR,
    STAGED_COMPOUND,
    STAGED_VARIANT,   // its fields are as those of a LAYOUT_VARIANT
    STAGED_ITEMS,     // a list whose items are all here
    STAGED_SEQUENCE,  // one of the loop's variables that is a list or grows, after some of its
                      // iterations
    STAGED_COLLECTED, // a list that an inner loop builds
    // A tensor some of whose sizes only the run knows. Its shape has *bounds* for those, and gives
    // its strides. Its first size may pass the bound, until `require_within_bounds`.
    STAGED_BOUNDED,
    STAGED_REFERENCE, // a HeldReference
    STAGED_BOXED,     // any value, which only the runtime sees: native/loops/calls.c
} StagedKind;

// A tensor up to this size lives in a local buffer, and so in registers if its indices are
// constants.
enum { LOCAL_TENSOR_BYTES = 256 };

// The most that the first axis of a bounded tensor makes room for. Work on a larger one takes so
// long that the VM adds little to it.
enum { BOUNDED_ELEMENTS = 1 << 17 };

// Times in nanoseconds: what the VM spends beyond the arithmetic, which is what native code saves.
enum {
    COST_OF_SCALAR_STEP = 4,
    COST_OF_STEP = 80, // that allocates
    COST_OF_INNER_LOOP = 1000,
};

// The items of a STAGED_COLLECTED.
typedef struct Collection {
    Wire trips; // how many iterations the loop's test allows; NULL unless it is counted
    int64_t capacity;
    const struct Staged *columns; // like an item, with `capacity` rows in each tensor
} Collection;

typedef struct Staged {
    StagedKind kind;
    Tensor tensor; // of a scalar or tensor, without data
    // A scalar's value, a tensor's offset in its buffer, or how many rows of its table a sequence
    // has used. In a *home*, where a value is assigned again and again, the first and last are
    // accumulators.
    Wire wire;
    int buffer, box;
    const Wire *lengths; // of a bounded tensor: for each axis, an int64, or NULL if it is known
    // Of a tensor from outside the region, or a row of one: its sizes are run-time numbers for as
    // long as they are among `outer->free_axes`. Its first axis is `first_axis` there.
    ValueLayout *outer;
    int first_axis;
    const Tensor *constant; // the elements, if they are known
    bool is_view;           // it is a part of a larger tensor
    const DataTag *tag;
    VECTOR(const struct Staged *) fields;
    size_t variable;   // of a sequence or a reference: its number
    int edition;       // of a sequence: the edit that made it
    Wire lowest_write; // of a stack: an accumulator, for the lowest row written since then
    Collection *collection;
    bool is_reversed; // of a collected list: its first item is the first row
} Staged;

typedef VECTOR(const Staged *) Stageds;

// A variable whose memory has two halves: see native/loops/double_buffers.c.
typedef struct DoubleBuffer {
    const Function *maker; // the fused function that makes its next value
    size_t result;
    Wire offset; // an accumulator: where the current half starts
    // Within an iteration:
    Wire spare_offset;
    const Staged *spare;
} DoubleBuffer;

// An index that has been checked against a size, and what it came to.
typedef struct CheckedIndex {
    Wire index, size, result;
    PickRange range;
} CheckedIndex;

typedef struct Affine Affine;
typedef struct RowWrite RowWrite;

// A counted loop, some of whose iterations need no bounds checks: see native/loops/bounds.c.
typedef struct Strip {
    Wire counter, bound;
    int direction;
    bool is_inclusive;
    bool is_committed; // after each iteration: it is the region's own loop
    VECTOR(Affine *) indices;
    VECTOR(const RowWrite *) writes;
    // In the copy without checks, and NULL before:
    Wire wide_counter; // as an int64
    Wire position;     // the accumulator for that
    Wire end, head;
} Strip;

// The positions of the instructions that append a run to the undo log.
typedef struct LogEntry {
    size_t begin, end;
} LogEntry;

// The slower ways to translate something.
typedef enum Fallback {
    FALLBACK_NONE,
    FALLBACK_SPLIT, // a fused call, as its operators one by one
    FALLBACK_BOX,   // a step, the value of a branch, a loop variable, or all references
} Fallback;

// What earlier attempts at a translation have found out.
typedef struct Decisions {
    bool *is_growing;       // for each of the loop's variables
    bool *is_stack;         // likewise
    bool *is_edited_within; // likewise: an inner loop adds to it, so each edit looks for room
    bool *is_specialised;   // for each leaf of the variables from outside: its value is built in
    Map rolled;             // the inner loops that cannot be unrolled
    Map side_exits;         // the arms that are left to the VM
    Error *obstacle;        // what stopped the last of those
    Map fallbacks;          // by culprit
    Detail detail;          // of the variables from outside
    bool may_box;
} Decisions;

typedef struct Translator {
    Jit *jit;
    const Region *region;
    const Value *values; // of the loop's variables
    Blueprint *blueprint;
    Builder *builder;
    Map staged;           // by Variable
    Map constant_buffers; // by Tensor
    Location location;    // of the step at hand
    Wire iterations;      // the accumulator that counts a loop's iterations
    Wire pause;           // the label that asks for more rows
    Stageds homes;        // of the region's variables
    Decisions *decisions;
    ValueLayouts outer_leaves; // of the variables from outside, whose buffers come first
    int first_own_buffer, local_count;
    Wire log_length; // an accumulator; NULL in a recursion
    VECTOR(LogEntry) log_entries;
    bool is_committing;   // the iteration can no longer be abandoned
    VECTOR(int) editions; // the latest of each sequence and collected list, on the path at hand
    int edition_count;
    int nesting;    // of inner loops and of joins of branches
    int loop_depth; // of inner loops
    Stageds stack_versions;
    VECTOR(DoubleBuffer *) double_buffers; // of the loops around the step at hand
    VECTOR(CheckedIndex) checked;          // on every way to that step
    Strip *strip;                          // of the innermost loop, or NULL
    size_t loop_start;                     // the position of the innermost loop's first instruction
    const Expr *arm;                       // the innermost that only some iterations take
    Exprs callees;                         // the functions whose calls are being translated
    Wire abandon;                          // the label that leaves the iteration to the VM
    bool has_iteration;                    // some path continues the region's loop
    bool needs_other_values, needs_restart;
    const void *culprit; // what gets a Fallback if the translation gives up now, or NULL
    bool may_split;      // whether that is a fused call of bounded tensors
    bool is_splitting;
    int64_t saving; // an estimate in nanoseconds, for an iteration of the innermost loop
} Translator;

// Gives up on the region, at the step at hand.
_Noreturn void give_up(const Translator *self, const char *format, ...) PRINTF_LIKE(2);

// region.c

Fallback fallback_of(const Translator *self, const void *culprit);

// The culprit that must be in a box for this list or reference to be in one; or NULL.
const void *origin_of(const Translator *self, const Staged *value);

// translate.c

// These start once the region's variables have their homes.
void translate_loop(Translator *self);
void translate_function(Translator *self);

int64_t step_cost(const Expr *step);

// staged.c

static inline bool is_leaf(const Staged *value) {
    return value->kind == STAGED_SCALAR || value->kind == STAGED_TENSOR;
}

static inline int64_t aligned_bytes(const Tensor *tensor) {
    return ((int64_t)tensor_bytes(tensor) + TENSOR_ALIGNMENT - 1) & -TENSOR_ALIGNMENT;
}

const char *variable_name(const Variable *variable);
int new_buffer(Translator *self);
Table new_table(Translator *self, ValueLayout *layout);
const Staged *staged_scalar(Wire wire);

// Gives up unless the value is a scalar, whatever its type says.
Wire scalar_wire(Translator *self, const Staged *value);
const Staged *staged_constant(Translator *self, Value value);

// A tensor in a local buffer or the work buffer, even of rank 0.
Staged *new_temporary(Translator *self, DType dtype, int rank, const int64_t *shape);
Staged *new_work_tensor(Translator *self, DType dtype, int rank, const int64_t *shape);

// NULL if the stack has no room left for it.
Staged *new_local(Translator *self, Tensor header);

// Loads it if it has rank 0.
const Staged *read_tensor(Translator *self, const Staged *tensor);

// The elements of `whole` that lie side by side from `offset` in its buffer on.
Staged *part_at(Translator *self, const Staged *whole, Wire offset, int rank, const int64_t *shape);

Staged *tensor_at(int buffer, Wire offset, DType dtype, int rank, const int64_t *shape);

// Makes the tensor a bounded one, unless all the lengths are NULL.
const Staged *with_lengths(Staged *tensor, const Wire *lengths);

static inline Wire varying_size(const Staged *tensor, int axis) {
    return tensor->lengths ? tensor->lengths[axis] : NULL;
}

// A bound for the first axis of that shape, if it has at most `rows`.
int64_t bound_of_rows(int64_t rows, int rank, const int64_t *shape);
void require_within_bounds(Translator *self, const Staged *tensor);

// Makes the kernel depend on the tensor's sizes from that axis on.
void fix_sizes(const Staged *tensor, int axis);
Wire size_wire(Translator *self, const Staged *tensor, int axis);

// Gives up unless it is a scalar or a tensor.
void require_leaf(Translator *self, const Staged *value);

// A scalar or tensor as one in memory, with all its sizes fixed.
const Staged *in_memory(Translator *self, const Staged *value);

// The layout of a value that can go in a table.
ValueLayout *layout_of_staged(Translator *self, const Staged *value);

// A value of that layout, for `new_home` to go by. It has no elements.
const Staged *staged_model(Translator *self, ValueLayout *layout);

// Of a variant: the compound for that constructor, or NULL.
const Staged *alternative_of(const Staged *variant, const DataTag *tag);

// A row as a value, and as a home that is assigned to.
const Staged *read_row(Translator *self, const Table *table, Wire row);
const Staged *row_home(Translator *self, const Table *table, Wire row);

// The value whose own memory the table is. Where `type` leaves a size open, so does the kernel.
const Staged *read_outer(Translator *self, const Table *table, const Type *type);

Wire load_integer(Translator *self, int buffer, size_t offset);
void store_integer(Translator *self, int buffer, size_t offset, Wire integer);
Wire rows_of_buffer(Translator *self, int buffer);

// moves.c

// Elements of a buffer, `stride` apart.
typedef struct Run {
    DType dtype;
    int buffer;
    Wire offset;
    int64_t stride;
} Run;

static inline Run run_of(const Staged *tensor) {
    return (Run){tensor->tensor.dtype, tensor->buffer, tensor->wire, 1};
}

// A number of elements: `most`, or if there is a wire, that int64 from 0 up to `most`.
typedef struct Count {
    int64_t most;
    Wire wire;
} Count;

// `merge` is as in Subscripts. The two runs do not overlap. The second logs what needs it.
void move_elements(Translator *self, Run to, Run from, Count count, ScalarOp merge);
void move_run(Translator *self, Run to, Run from, Count count, ScalarOp merge);
void copy_tensor(Translator *self, const Staged *to, const Staged *from);
const Staged *copied(Translator *self, const Staged *value);

// A home for values like this one, which has yet to be assigned. Its tensors are new temporaries,
// or else those of `value`.
const Staged *new_home(Translator *self, const Staged *value, bool shares_memory);
const Staged *read_home(Translator *self, const Staged *home);

// The value, in memory of its own.
const Staged *snapshot(Translator *self, const Staged *value);

// Assigns all at once. `names` are their variables, or NULL.
void assign_homes(Translator *self, Stageds homes, Stageds values, const Variable *const *names);
void assign_home(Translator *self, const Staged *home, const Staged *value);

// undo_log.c

// Whether the VM would need the buffer's old elements, if the iteration were abandoned from here
// on.
bool needs_log(const Translator *self, int buffer);

// Appends the run's elements to the log.
void log_run(Translator *self, Run run, Count count);

// Once the kernel is complete.
void drop_needless_log_entries(Translator *self);

// double_buffers.c

// NULL unless that variable of the loop, a tensor like `header`, is worth it.
DoubleBuffer *double_buffer(Translator *self, const Expr *loop, size_t variable,
                            const Tensor *header);

// At the start of an iteration: the half that holds the variable.
const Staged *begin_double_buffer(Translator *self, DoubleBuffer *buffer, const Staged *first_half);

// Where that result of the fused function should go, or NULL.
const Staged *spare_half(const Translator *self, const Function *maker, size_t result);

// bounds.c

Wire as_index(Translator *self, Wire integer);
Wire from_end(Builder *builder, Wire index, Wire size);
Wire clamped(Builder *builder, Wire index, Wire highest);
Wire is_below(Builder *builder, Wire index, Wire size); // as unsigned numbers

// The int64 index in range, or else a fault. `*affine` is for `is_logged_by_strip`.
Wire checked_index(Translator *self, PickRange range, Wire index, Wire size, const Affine **affine);

// Whether the element that is written at these indices is in the undo log already.
bool is_logged_by_strip(Translator *self, const Staged *data, const Affine *const *indices);

// Asked once the copy with checks has been translated.
bool strip_pays(const Translator *self);

// Jumps to `otherwise` unless a strip starts here. Else begins its iteration, and gives the
// counter. `most` is NULL, or a limit on its iterations.
Wire begin_strip(Translator *self, Wire most, Wire otherwise);

// Goes to the strip's next iteration, and falls through after its last.
void continue_strip(Translator *self);

// constants.c

enum { TERM_LIMIT = 16 };

// `constant`, plus each of the wires times its factor.
typedef struct Sum {
    uint64_t constant;
    int count;
    Wire wires[TERM_LIMIT];
    uint64_t factors[TERM_LIMIT];
    bool stops_at_casts; // it then wraps as its one type does; else it ignores that integers wrap
} Sum;

// Adds `factor * wire`. Returns false if that has too many terms. `depth` starts at 0.
bool add_wire(Sum *sum, Wire wire, uint64_t factor, int depth);

// The integer's value, which the kernel must still check at run time. If it is not known, this
// gives up, saying `what` it is, or has the translation start again with more built in.
int64_t known_integer(Translator *self, Wire integer, const char *what);

// Whether that would succeed, perhaps after starting again.
bool can_be_known(const Translator *self, Wire integer);

// places.c

// NULL unless the step reads or writes by subscripts (ops/operator.h).
const Staged *translate_subscripts(Translator *self, const Expr *step, Stageds operands);

// calls.c

const Staged *translate_by_runtime(Translator *self, const Expr *step, Stageds operands);

const Staged *new_box(Translator *self);

// Whether one of them is a box, or a tuple or data with one.
bool holds_box(Stageds values);

// These give up, the first for that reason, unless the translation may use boxes. A closure's
// operands are what it captures, and a global callee is none.
const Staged *translate_boxed(Translator *self, const Expr *step, Stageds operands,
                              const char *reason);
void move_to_boxes(Translator *self, Stageds boxes, Stageds values);

// Whether the top of the pattern matches, and then the fields.
Stageds open_box(Translator *self, const Staged *box, const Pattern *pattern);

// What a shape rule may know of the operands.
const Tensor **operand_headers(Translator *self, Stageds operands);

// collect.c

const Staged *new_collection(Translator *self, Wire trips);
const Staged *collect_item(Translator *self, const Staged *item, const Staged *list);

// NULL unless the step works on a list that was made within the iteration.
const Staged *translate_local_list(Translator *self, const Expr *step, Stageds operands);

// steps.c

const Staged *translate_fused(Translator *self, const Function *function, Stageds arguments);
const Staged *translate_operator(Translator *self, const Expr *step, Stageds operands);
void translate_check(Translator *self, const Expr *check, const Staged *value);

// sequences.c

// Makes a sequence or a collected list the latest edition, and returns it.
const Staged *new_version(Translator *self, Staged *list);

// Gives up, or has the kernel check, unless the list's rows are as they were when it was made.
void require_intact(Translator *self, const Staged *list);

const Staged *new_sequence(Translator *self, size_t variable);

// The value, but with a tensor that grows as a bounded one, also in a tuple.
const Staged *readable(Translator *self, const Staged *value);

// The value as one that can be assigned to the home: where that holds a sequence, a list of known
// items replaces all of the sequence's.
const Staged *adapted_to(Translator *self, const Staged *home, const Staged *value);
const Staged *translate_cons(Translator *self, const Staged *item, const Staged *list);

// NULL if the step does nothing to a sequence.
const Staged *translate_sequence_operator(Translator *self, const Expr *step, Stageds operands);

// At the start of an iteration of the region's loop, once that has been translated: pauses unless
// the tables have room for its edits. Gives how many iterations they have room for, or NULL.
Wire reserve_rows(Translator *self);

// Goes on if the sequence has an item, and else jumps to `if_empty`.
void test_for_item(Translator *self, const Staged *list, Wire if_empty);

// The first item and the rest of a list that has one.
Stageds take_item(Translator *self, const Staged *list);

// patterns.c

// Binds the pattern's variables. Returns false if it never matches. Tests that only the run can
// decide jump to `*otherwise`, which the first of them makes.
bool match_pattern(Translator *self, const Pattern *pattern, const Staged *value, Wire *otherwise);

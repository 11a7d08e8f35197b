// The kernels of products: what the JIT would generate for a stage whose numbers are all dynamic.
#include "base/error.h"
#include "kernel/generate.h"
#include "stockgen/stockgen.h"

#define SLOT(member) ((Slot)(offsetof(TileNumbers, member) / sizeof(int64_t)))

static Access access_at(int32_t buffer, Slot offset) {
    return (Access){buffer, offset, {offset + 1, offset + 2, offset + 3}};
}

static Kernel tile_kernel(const TileKernel *form, const Target *target) {
    Step step = {.kind = NODE_PRODUCT,
                 .dtype = form->dtype,
                 .operands = {NO_STEP, NO_STEP, NO_STEP},
                 .is_stored = true,
                 .access = access_at(0, SLOT(result))};
    step.access.strides[AXIS_COLUMN] = SLOT(one);
    Stage stage = {.rank = 3,
                   .extents = {SLOT(extents), SLOT(extents) + 1, SLOT(extents) + 2},
                   .step_count = 1,
                   .left = access_at(1, SLOT(left)),
                   .right = access_at(2, SLOT(right)),
                   .depth = SLOT(depth),
                   .depth_block = SLOT(depth_block),
                   .row_block = SLOT(row_block),
                   .run_length = SLOT(run_length),
                   .tiling = form->tiling};
    for (int i = 0; i < SCALINGS; i++)
        stage.scalings[i] = access_at(3 + i, SLOT(scalings) + 4 * i);
    for (int axis = NODE_TAP_AXES - form->tap_axes; axis < NODE_TAP_AXES; axis++) {
        Slot first = SLOT(taps) + 3 * axis;
        stage.taps[axis] = (__typeof__(*stage.taps)){first, first + 1, first + 2};
    }
    if (form->tap_axes < NODE_TAP_AXES)
        *(form->tap_axes ? &stage.taps[NODE_TAP_AXES - 1].left_stride : &stage.left.strides[2]) =
            SLOT(one);
    Plan plan = {.stages = {&stage, 1, 1}, .steps = {&step, 1, 1}};
    bool is_dynamic[SLOT(stage)];
    for (Slot slot = 0; slot < SLOT(stage); slot++) {
        PUSH(plan.numbers, slot);
        is_dynamic[slot] = true;
    }
    if (form->is_short) {
        is_dynamic[SLOT(depth_block)] = is_dynamic[SLOT(run_length)] = false;
        plan.numbers.items[SLOT(depth_block)] = plan.numbers.items[SLOT(run_length)] = SHORT_TERMS;
    }
    return generate_staged_kernel(&plan, is_dynamic, target);
}

typedef VECTOR(TileKernel) Forms;

static TileKernel form(DType dtype, int rows, int vectors, int tap_axes) {
    return (TileKernel){dtype,
                        {.rows = rows, .panel_vectors = vectors, .is_blocked = rows > 1},
                        .tap_axes = tap_axes};
}

// float32 has a form for each common case. Every type has one that serves all.
static Forms tile_forms(int widest) {
    Forms forms = {0};
    for (int rows = 1; rows <= TILE_ROWS; rows += rows == 1 ? 2 : 3) {
        for (int vectors = 1; vectors <= widest; vectors *= widest) {
            PUSH(forms, form(DTYPE_FLOAT32, rows, vectors, 0));
            LAST(forms).tiling.is_padded = true;
            PUSH(forms, form(DTYPE_FLOAT32, rows, vectors, 0));
        }
        PUSH(forms, form(DTYPE_FLOAT32, rows, widest, 1));
        PUSH(forms, form(DTYPE_FLOAT32, rows, widest, NODE_TAP_AXES));
    }
    static const int short_tap_axes[] = {0, 0, 1, NODE_TAP_AXES};
    for (size_t i = 0; i < COUNT_OF(short_tap_axes); i++) {
        PUSH(forms, form(DTYPE_FLOAT32, TILE_ROWS, widest, short_tap_axes[i]));
        LAST(forms).tiling.is_padded = i == 0;
        LAST(forms).tiling.is_blocked = false;
        LAST(forms).is_short = true;
    }
    PUSH(forms, form(DTYPE_FLOAT64, 1, widest, 0));
    PUSH(forms, form(DTYPE_FLOAT64, TILE_ROWS, widest, 0));
    for (int run_axis = 0; run_axis <= NODE_TAP_AXES; run_axis++) {
        for (DType dtype = run_axis ? DTYPE_FLOAT32 : DTYPE_FLOAT64; dtype <= DTYPE_FLOAT64;
             dtype++) {
            PUSH(forms, form(dtype, 3, widest, NODE_TAP_AXES));
            LAST(forms).tiling.run_axis = run_axis;
        }
    }
    for (DType dtype = DTYPE_INT8; dtype <= DTYPE_INT64; dtype++)
        PUSH(forms, form(dtype, dtype == DTYPE_INT32 ? 3 : 1, widest, NODE_TAP_AXES));
    return forms;
}

// A constant weight has a form for one row and one for many. Any signs have one that serves all.
static void add_byte_forms(Forms *forms, int widest) {
    for (int dot = DOT_BYTES; dot < DOT_PARTIAL; dot += 2) {
        bool is_mixed = !(dot & DOT_SIGNED_LEFT) != !(dot & DOT_SIGNED_RIGHT);
        size_t first = forms->count;
        if (is_mixed || !(dot & DOT_NARROW))
            PUSH(*forms, form(DTYPE_INT32, DECODING_TILE_ROWS, widest, NODE_TAP_AXES));
        if (is_mixed)
            PUSH(*forms, form(DTYPE_INT32, DECODING_TILE_ROWS, widest, 0));
        for (int rows = 1; is_mixed && dot & DOT_SIGNED_RIGHT && rows <= DECODING_TILE_ROWS;
             rows *= DECODING_TILE_ROWS) {
            PUSH(*forms, form(DTYPE_INT32, rows, widest, 0));
            LAST(*forms).tiling.is_padded = true;
        }
        for (size_t i = first; i < forms->count; i++)
            forms->items[i].tiling.dot = dot;
    }
}

static void add_encoded_forms(Forms *forms, const Target *target) {
    enum { WIDE = DOT_BYTES | DOT_SIGNED_LEFT, NARROW = WIDE | DOT_NARROW };
    static const Tiling kinds[] = {{.codes = CODES_INT4},
                                   {.codes = CODES_INT4, .dot = NARROW},
                                   {.codes = CODES_FLOAT16},
                                   {.codes = CODES_INT8},
                                   {.codes = CODES_INT8, .dot = NARROW},
                                   {.codes = CODES_BFLOAT16},
                                   {.codes = CODES_INT8, .dot = WIDE}};
    for (size_t i = 0; i < 2 * COUNT_OF(kinds); i++) {
        Tiling tiling = kinds[i / 2];
        tiling.panel_vectors = PANEL_LINES * (int)sizeof(float) / target->vector_bytes;
        tiling.rows = i % 2 ? tallest_tile(target, tiling) : 1;
        tiling.is_padded = true;
        PUSH(*forms, (TileKernel){DTYPE_FLOAT32, .tiling = tiling});
    }
}

void add_tile_kernels(Level *level) {
    int widest = level->target.vector_registers / REGISTERS_PER_PANEL_VECTOR;
    Forms forms = tile_forms(widest);
    add_byte_forms(&forms, widest);
    add_encoded_forms(&forms, &level->target);
    if (forms.count >= TILE_KERNEL_LIMIT)
        UNREACHABLE();
    EACH(i, forms) {
        const TileKernel *next = &forms.items[i];
        Tiling tiling = next->tiling;
        text_format(
            &level->members,
            "    .tiles[%zu].dtype = %d, .tiles[%zu].tap_axes = %d, .tiles[%zu].is_short = %d,\n"
            "    .tiles[%zu].tiling = {.rows = %d, .panel_vectors = %d, .is_padded = %d,"
            " .is_blocked = %d, .run_axis = %d, .dot = %d, .codes = %d},\n",
            i, next->dtype, i, next->tap_axes, i, next->is_short, i, tiling.rows,
            tiling.panel_vectors, tiling.is_padded, tiling.is_blocked, tiling.run_axis, tiling.dot,
            tiling.codes);
        add_kernel(level, tile_kernel(next, &level->target), string_format(".tiles[%zu].entry", i));
    }
}

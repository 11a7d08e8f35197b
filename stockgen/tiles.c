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

void add_tile_kernels(Level *level) {
    Forms forms = tile_forms(level->target.vector_registers / REGISTERS_PER_PANEL_VECTOR);
    if (forms.count >= TILE_KERNEL_LIMIT)
        UNREACHABLE();
    EACH(i, forms) {
        const TileKernel *next = &forms.items[i];
        Tiling tiling = next->tiling;
        text_format(
            &level->members,
            "    .tiles[%zu].dtype = %d, .tiles[%zu].tap_axes = %d, .tiles[%zu].is_short = %d,\n"
            "    .tiles[%zu].tiling = {.rows = %d, .panel_vectors = %d, .is_padded = %d,"
            " .is_blocked = %d, .run_axis = %d},\n",
            i, next->dtype, i, next->tap_axes, i, next->is_short, i, tiling.rows,
            tiling.panel_vectors, tiling.is_padded, tiling.is_blocked, tiling.run_axis);
        add_kernel(level, tile_kernel(next, &level->target), string_format(".tiles[%zu].entry", i));
    }
}

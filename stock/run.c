// Walks a stage's blocks, and makes its calls for each.
#include "stock/blocks.h"

KernelStatus require_block(void *const *buffers, const int64_t *strides, int64_t rows,
                           int64_t length, int64_t is_first) {
    (void)is_first;
    int64_t count = strides[BLOCK_STRIDES + LANE_STRIDE] ? rows * length : 1;
    return memchr(buffers[1], false, (size_t)count) ? KERNEL_FAULT : KERNEL_DONE;
}

#define DEFINE_POSITIONS(name, Integer)                                                            \
    KernelStatus name(void *const *buffers, const int64_t *strides, int64_t rows, int64_t length,  \
                      int64_t is_first) {                                                          \
        (void)is_first;                                                                            \
        __typeof__(Integer) *next = buffers[0];                                                    \
        int64_t first = (intptr_t)buffers[1], step = strides[BLOCK_STRIDES + LANE_STRIDE];         \
        for (int64_t row = 0; row < rows; row++, first += strides[BLOCK_STRIDES + ROW_STRIDE])     \
            for (int64_t i = 0; i < length; i++)                                                   \
                *next++ = (Integer)(first + i * step);                                             \
        return KERNEL_DONE;                                                                        \
    }

DEFINE_POSITIONS(positions_int32, int32_t)
DEFINE_POSITIONS(positions_int64, int64_t)

static inline int64_t size_at(const Blocks *blocks, const BlockSide *side, const int64_t *index) {
    return index[side->loop] + 1 == blocks->trips[side->loop] ? side->last_size : side->size;
}

static inline KernelStatus run_block(const Blocks *blocks, const uintptr_t *at,
                                     const int64_t *index) {
    int64_t rows = size_at(blocks, &blocks->rows, index);
    int64_t length = size_at(blocks, &blocks->length, index);
    bool is_first = true;
    for (int loop = blocks->kept_count; loop < blocks->loop_count; loop++)
        is_first &= index[loop] == 0;
    for (const BlockCall *call = blocks->calls; call < blocks->calls + blocks->call_count; call++) {
        void *buffers[BLOCK_BUFFERS];
#pragma GCC unroll 4
        for (int i = 0; i < BLOCK_BUFFERS; i++) // NOLINTNEXTLINE(performance-no-int-to-ptr)
            buffers[i] = (void *)(at[call->buffers[i].cursor] + (uintptr_t)call->buffers[i].offset);
        if (call->entry(buffers, call->strides, rows, length, is_first) != KERNEL_DONE)
            return KERNEL_FAULT;
    }
    return KERNEL_DONE;
}

static inline void move_cursors(const Blocks *blocks, uintptr_t *at, int loop, int64_t steps) {
    for (int i = 0; i < blocks->cursor_count; i++)
        at[FIRST_CURSOR + i] += (uintptr_t)(steps * blocks->cursors[i].strides[loop]);
}

// Parts divide the outermost loop, unless it reduces.
KernelStatus run_blocks(void *const *buffers, const int64_t *numbers, int64_t call_number,
                        int64_t part, int64_t parts) {
    (void)call_number;
    const Blocks *blocks = (const Blocks *)numbers;
    int64_t index[NODE_RANK_LIMIT] = {0}, end = blocks->trips[0];
    if (parts > 1 && blocks->kept_count) {
        index[0] = end * part / parts;
        end = end * (part + 1) / parts;
    } else if (part > 0) {
        return KERNEL_DONE;
    }
    _Alignas(UNIFORM_BYTES) char temporaries[TEMPORARY_BYTES];
    uintptr_t at[FIRST_CURSOR + blocks->cursor_count];
    at[CURSOR_OF_TEMPORARIES] = (uintptr_t)temporaries;
    at[CURSOR_OF_LITERALS] = (uintptr_t)blocks->literals;
    for (int i = 0; i < blocks->cursor_count; i++) {
        const Cursor *cursor = &blocks->cursors[i];
        at[FIRST_CURSOR + i] =
            (cursor->buffer == NO_BUFFER ? 0 : (uintptr_t)buffers[cursor->buffer]) +
            (uintptr_t)(cursor->offset + index[0] * cursor->strides[0]);
    }
    while (index[0] < end) {
        if (run_block(blocks, at, index) != KERNEL_DONE)
            return KERNEL_FAULT;
        int loop = blocks->loop_count - 1;
        for (; loop > 0 && index[loop] + 1 == blocks->trips[loop]; loop--) {
            move_cursors(blocks, at, loop, -index[loop]);
            index[loop] = 0;
        }
        if (++index[loop] < end || loop > 0)
            move_cursors(blocks, at, loop, 1);
    }
    return KERNEL_DONE;
}

// The undo log (native/loops/blueprint.h): what goes into it, and what need not.
#include "native/loops/staged.h"

static bool has_buffer(const Table *table, int buffer) {
    return buffer >= table->first_buffer && buffer < table->first_buffer + (int)table->leaves.count;
}

bool needs_log(const Translator *self, int buffer) {
    const Blueprint *blueprint = self->blueprint;
    bool is_needed = false;
    EACH(i, blueprint->carried) {
        const Carried *carried = &blueprint->carried.items[i];
        is_needed |= (carried->role == ROLE_STATE || carried->role == ROLE_STACK) &&
                     has_buffer(&carried->table, buffer);
    }
    EACH(i, blueprint->references)
        is_needed |= has_buffer(&blueprint->references.items[i].table, buffer);
    return is_needed && self->log_length && !self->is_committing;
}

void log_run(Translator *self, Run run, Count count) {
    Builder *builder = self->builder;
    Blueprint *blueprint = self->blueprint;
    if (blueprint->logged.count == LOGGED_RUN_LIMIT)
        give_up(self, "one iteration is too much code to compile at once");
    size_t begin = builder->kernel.instructions.count;
    LoggedRun logged = {run.buffer, (int64_t)dtype_size(run.dtype), count.most, run.stride,
                        .has_count = count.wire};
    int64_t per_word = (int64_t)sizeof(int64_t) / logged.element_bytes;
    Wire words = count.wire
                     ? build_divide(builder, build_offset(builder, count.wire, 3 * per_word - 1),
                                    build_index(builder, per_word))
                     : build_index(builder, logged_words(logged));
    Wire start = build_read(builder, self->log_length), end = build_add(builder, start, words);
    build_require(builder, build_primitive(builder, SCALAR_LESS_EQUAL, end,
                                           rows_of_buffer(self, BUFFER_LOG)));
    Wire first = build_multiply(builder, start, build_index(builder, per_word));
    move_elements(self, (Run){run.dtype, BUFFER_LOG, first, 1}, run, count, SCALAR_NONE);
    Wire one = build_index(builder, 1);
    Wire label = build_multiply_add(builder, run.offset, build_index(builder, LOGGED_RUN_LIMIT),
                                    build_index(builder, (int64_t)blueprint->logged.count));
    if (count.wire)
        build_store(builder, count.wire, 1, BUFFER_LOG, build_offset(builder, end, -2), one);
    build_store(builder, label, 1, BUFFER_LOG, build_offset(builder, end, -1), one);
    build_write(builder, self->log_length, end);
    PUSH(blueprint->logged, logged);
    PUSH(self->log_entries, (LogEntry){begin, builder->kernel.instructions.count});
}

// ---- Dropping the entries after which an iteration cannot be abandoned

typedef struct Exposure {
    const Translator *translator;
    // For each instruction: whether the iteration may be abandoned from there on. For a label, and
    // for the start of a loop, it is what a jump there may meet.
    bool *is_exposed;
    bool has_changed;
} Exposure;

static bool expose(Exposure *self, Wire place, bool is_exposed) {
    self->has_changed |= is_exposed && !self->is_exposed[place->position];
    return self->is_exposed[place->position] |= is_exposed;
}

// `after` is what the next instruction may meet.
static bool exposure_at(Exposure *self, Wire instruction, bool after) {
    const Translator *translator = self->translator;
    switch (instruction->code) {
    case CODE_REQUIRE:
    case CODE_POLL:
    case CODE_CALL: return true;
    case CODE_PLACE:
        return expose(self, instruction->a, after || instruction->a == translator->abandon);
    case CODE_LOOP: return expose(self, instruction, after);
    case CODE_END: return after || self->is_exposed[instruction->a->position];
    case CODE_JUMP: return self->is_exposed[instruction->a->position];
    case CODE_JUMP_UNLESS: return after || self->is_exposed[instruction->b->position];
    case CODE_WRITE: // a commit empties the log
        return after &&
               (instruction->a != translator->log_length || instruction->b->code != CODE_CONSTANT);
    default: return after;
    }
}

// An entry may find the log full. So it adds to the exposure of what precedes it only if it stays,
// and then that was exposed anyway.
static void sweep_backwards(Exposure *self, bool *is_kept) {
    const Translator *translator = self->translator;
    Kernel kernel = translator->builder->kernel;
    size_t entry = translator->log_entries.count;
    bool is_exposed = false;
    for (size_t i = kernel.instructions.count; i-- > 0;) {
        if (entry && translator->log_entries.items[entry - 1].end == i + 1) {
            is_kept[--entry] = is_exposed;
            i = translator->log_entries.items[entry].begin;
        } else {
            is_exposed = exposure_at(self, kernel.instructions.items[i], is_exposed);
        }
    }
}

void drop_needless_log_entries(Translator *self) {
    Kernel *kernel = &self->builder->kernel;
    bool *is_kept = NEW_ARRAY(bool, self->log_entries.count);
    Exposure exposure = {self, NEW_ARRAY(bool, kernel->instructions.count),
                         .has_changed = self->log_entries.count};
    while (exposure.has_changed) {
        exposure.has_changed = false;
        sweep_backwards(&exposure, is_kept);
    }
    size_t count = 0, entry = 0;
    EACH(i, kernel->instructions) {
        entry += entry < self->log_entries.count && i == self->log_entries.items[entry].end;
        if (entry < self->log_entries.count && i >= self->log_entries.items[entry].begin &&
            !is_kept[entry])
            continue;
        Instruction *instruction = (Instruction *)kernel->instructions.items[i];
        instruction->position = count;
        kernel->instructions.items[count++] = instruction;
    }
    kernel->instructions.count = count;
}

// Writes the code of one routine, with labels for its jumps and as many registers as it likes.
// Finishing it resolves the labels and packs the registers into as few as will do.
#pragma once

#include "vm/bytecode.h"

typedef Word Label;

typedef struct LabelState {
    Word offset;
    bool is_used;
} LabelState;

typedef struct Assembler {
    Executable *executable;
    Routine routine;
    size_t first_loop_site;
    VECTOR(LabelState) labels;
    VECTOR(bool) holds_pointer; // for each register
    Word last_label_offset;
} Assembler;

// Starts at the end of the code. The first registers that are asked for are the arguments'.
Assembler assembler_start(Executable *executable, Routine routine);
Routine assembler_finish(Assembler *assembler);

// `type` is that of its values, or NULL for any.
Operand new_register(Assembler *assembler, const Type *type);
Operand new_constant(Assembler *assembler, Value value);

Label new_label(Assembler *assembler);
void place_label(Assembler *assembler, Label label);

// Gives the operand that jumps to `label`.
Word use_label(Assembler *assembler, Label label);
bool label_is_used(const Assembler *assembler, Label label);

// Whether the code so far ends in a jump to `label`, which placing that label would take away.
bool ends_in_jump_to(const Assembler *assembler, Label label);

// EMIT(assembler, location, OP_MOVE, d, v) begins an instruction; its lists and whatever follows
// them are then added in their order.
#define EMIT(assembler, location, ...)                                                             \
    emit_instruction(assembler, location, (Word[]){__VA_ARGS__},                                   \
                     sizeof((Word[]){__VA_ARGS__}) / sizeof(Word))

void emit_instruction(Assembler *assembler, Location location, const Word *words, size_t count);
void emit_list(Assembler *assembler, Operands items);
void emit_word(Assembler *assembler, Word word);
void emit_jump(Assembler *assembler, Location location, Label label);

// Appends an item to one of the executable's tables, and sets `index` to its place there.
#define ADD_TO_TABLE(index, table, ...)                                                            \
    do {                                                                                           \
        PUSH(table, __VA_ARGS__);                                                                  \
        (index) = (table).count - 1;                                                               \
    } while (0)

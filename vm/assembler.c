// Until a routine is finished, its jumps hold labels in place of offsets.
#include "vm/assembler.h"

#include "vm/registers.h"

static void check_size(const Assembler *assembler, size_t count) {
    if (count >= CODE_LIMIT)
        fail(assembler->routine.location, "the bytecode is longer than the limit of %d words",
             CODE_LIMIT);
}

Assembler assembler_start(Executable *executable, Routine routine) {
    routine.start = executable->code.count;
    return (Assembler){.executable = executable,
                       .routine = routine,
                       .first_loop_site = executable->loop_sites.count,
                       .last_label_offset = routine.start};
}

Operand new_register(Assembler *assembler, const Type *type) {
    check_size(assembler, assembler->holds_pointer.count);
    PUSH(assembler->holds_pointer, !type || !type_is_scalar(type));
    return operand_register(assembler->holds_pointer.count - 1);
}

Operand new_constant(Assembler *assembler, Value value) {
    Values *constants = &assembler->executable->constants;
    check_size(assembler, constants->count);
    PUSH(*constants, value);
    return operand_constant(constants->count - 1);
}

Label new_label(Assembler *assembler) {
    PUSH(assembler->labels, (LabelState){0});
    return assembler->labels.count - 1;
}

Word use_label(Assembler *assembler, Label label) {
    assembler->labels.items[label].is_used = true;
    return label;
}

bool label_is_used(const Assembler *assembler, Label label) {
    return assembler->labels.items[label].is_used;
}

bool ends_in_jump_to(const Assembler *assembler, Label label) {
    const Executable *executable = assembler->executable;
    if (executable->code.count == assembler->last_label_offset)
        return false;
    const Word *last = &executable->code.items[LAST(executable->marks).offset];
    return last[0] == OP_JUMP && last[1] == label;
}

void place_label(Assembler *assembler, Label label) {
    Executable *executable = assembler->executable;
    if (ends_in_jump_to(assembler, label))
        executable->code.count = POP(executable->marks).offset;
    assembler->labels.items[label].offset = executable->code.count;
    assembler->last_label_offset = executable->code.count;
}

void emit_word(Assembler *assembler, Word word) {
    check_size(assembler, assembler->executable->code.count);
    PUSH(assembler->executable->code, word);
}

void emit_instruction(Assembler *assembler, Location location, const Word *words, size_t count) {
    PUSH(assembler->executable->marks, (SourceMark){assembler->executable->code.count, location});
    for (size_t i = 0; i < count; i++)
        emit_word(assembler, words[i]);
}

void emit_list(Assembler *assembler, Operands items) {
    emit_word(assembler, items.count);
    EACH(i, items)
        emit_word(assembler, items.items[i]);
}

void emit_jump(Assembler *assembler, Location location, Label label) {
    EMIT(assembler, location, OP_JUMP, use_label(assembler, label));
}

static void resolve_labels(const Assembler *assembler, const VmInstruction *instruction) {
    EACH(i, instruction->fields) {
        Field field = instruction->fields.items[i];
        if (field.format == FORMAT_JUMP)
            EACH(k, field)
                field.items[k] = assembler->labels.items[field.items[k]].offset;
    }
}

Routine assembler_finish(Assembler *assembler) {
    Routine *routine = &assembler->routine;
    routine->end = assembler->executable->code.count;
    Word longest = 0;
    for (Word offset = routine->start; offset < routine->end;) {
        VmInstruction instruction = instruction_at(assembler->executable, offset);
        resolve_labels(assembler, &instruction);
        if (instruction.length > longest)
            longest = instruction.length;
        offset += instruction.length;
    }
    routine->register_count = pack_registers(assembler);
    routine->extent = routine->register_count + longest;
    return *routine;
}

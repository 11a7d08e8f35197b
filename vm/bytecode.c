// Reading instructions by their formats.
#include "vm/bytecode.h"

#include "ops/operator.h"

#define OPCODE_FITS(name, format, help)                                                            \
    _Static_assert(LENGTH_##name - 1 <= FIELD_LIMIT, #name " has too many operands");
OPCODES(OPCODE_FITS)

const OpcodeTraits *opcode_traits(Opcode opcode) {
#define OPCODE_ROW(name, format, help) {#name, format, help},
    static const OpcodeTraits traits[] = {OPCODES(OPCODE_ROW)};
    return &traits[opcode];
}

VmInstruction instruction_at(const Executable *executable, Word offset) {
    Word *start = &executable->code.items[offset], *next = start + 1;
    VmInstruction instruction = {.opcode = *start};
    for (const char *letter = opcode_traits(*start)->format; *letter; letter++) {
        Field field = {.is_list = *letter <= 'Z'};
        field.format = field.is_list ? *letter - 'A' + 'a' : *letter;
        field.count = field.is_list ? *next++ : 1;
        field.items = next;
        next += field.count;
        instruction.fields.items[instruction.fields.count++] = field;
    }
    instruction.length = next - start;
    return instruction;
}

Location instruction_location(const Executable *executable, Word offset) {
    size_t low = 0, high = executable->marks.count;
    while (high - low > 1) {
        size_t middle = low + (high - low) / 2;
        if (executable->marks.items[middle].offset <= offset)
            low = middle;
        else
            high = middle;
    }
    return executable->marks.items[low].location;
}

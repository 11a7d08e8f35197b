// Reading instructions by their formats.
#include "vm/bytecode.h"

#define OPCODE_FITS(name, format, help)                                                            \
    _Static_assert(LENGTH_##name - 1 <= FIELD_LIMIT, #name " has too many operands");
OPCODES(OPCODE_FITS)

const OpcodeTraits *opcode_traits(Opcode opcode) {
#define OPCODE_ROW(name, format, help) {#name, format, help},
    static const OpcodeTraits traits[] = {OPCODES(OPCODE_ROW)};
    return &traits[opcode];
}

Instruction instruction_at(const Executable *executable, Word offset) {
    Word *start = &executable->code.items[offset], *next = start + 1;
    Instruction instruction = {.opcode = *start};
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

size_t vm_fused_site_count(const Executable *executable) { return executable->fused_sites.count; }

const FusedSite *vm_fused_site(const Executable *executable, size_t index) {
    return executable->fused_sites.items[index];
}

size_t vm_whole_site_count(const Executable *executable) {
    return executable->loop_sites.count + executable->recursion_sites.count;
}

const WholeSite *vm_whole_site(const Executable *executable, size_t index) {
    size_t loops = executable->loop_sites.count;
    return index < loops ? executable->loop_sites.items[index].whole
                         : executable->recursion_sites.items[index - loops];
}

// Bytecode as text: one line for each instruction, with its operands as their formats say.
#include "ops/operator.h"
#include "vm/bytecode.h"

#include <ctype.h>

// Scalars and empty values are spelt out; any other constant is its index.
static void print_constant(Text *out, const Executable *executable, size_t index) {
    Value value = executable->constants.items[index];
    if (value.kind == VALUE_SCALAR)
        element_print(out, value.dtype, value.scalar);
    else if (value.kind == VALUE_LIST && !value.list)
        text_add(out, "Nil");
    else if (value.kind == VALUE_TUPLE && !value.tuple->count)
        text_add(out, "()");
    else
        text_format(out, "const%zu", index);
}

static void print_dead(Text *out, Word dead) {
    text_add(out, "drop(");
    for (; dead; dead &= dead - 1)
        text_format(out, "r%d%s", __builtin_ctz(dead), dead & (dead - 1) ? " " : "");
    text_add(out, ")");
}

static void print_operand(Text *out, const Executable *executable, OperandFormat format,
                          Word word) {
    switch (format) {
    case FORMAT_DESTINATION:
    case FORMAT_VALUE:
        if (operand_is_constant(word))
            print_constant(out, executable, operand_index(word));
        else
            text_format(out, "r%zu", operand_index(word));
        break;
    case FORMAT_JUMP: text_format(out, "->%u", word); break;
    case FORMAT_NUMBER: text_format(out, "%u", word); break;
    case FORMAT_DTYPE: text_add(out, dtype_name(word)); break;
    case FORMAT_DEAD: print_dead(out, word); break;
    case FORMAT_ROUTINE:
        text_format(out, "%s#%u", executable->routines.items[word].name, word);
        break;
    case FORMAT_OPERATION: text_add(out, executable->operations.items[word].row->name); break;
    case FORMAT_CONSTRUCTOR: text_add(out, executable->constructors.items[word]->name); break;
    case FORMAT_GUARD: text_format(out, "guard%u", word); break;
    case FORMAT_CALL_SITE: text_format(out, "site%u", word); break;
    case FORMAT_FUSED_SITE:
        text_format(out, "kernel%u", word);
        if (executable->fused_sites.items[word]->backend)
            text_format(out, " on %s", executable->fused_sites.items[word]->backend);
        break;
    case FORMAT_LOOP_SITE: text_format(out, "loop%u", word); break;
    case FORMAT_RECURSION_SITE: text_format(out, "recursion%u", word); break;
    }
}

static void print_field(Text *out, const Executable *executable, Field field) {
    text_add(out, field.is_list ? "[" : "");
    EACH(i, field) {
        text_add(out, i ? ", " : "");
        print_operand(out, executable, field.format, field.items[i]);
    }
    text_add(out, field.is_list ? "]" : "");
}

static void print_instruction(Text *out, const Executable *executable,
                              const VmInstruction *instruction) {
    for (const char *letter = opcode_traits(instruction->opcode)->name; *letter; letter++)
        text_repeat(out, (char)tolower(*letter), 1);
    EACH(i, instruction->fields) {
        Field field = instruction->fields.items[i];
        if (field.format == FORMAT_DEAD && !*field.items)
            continue;
        text_add(out, i ? ", " : " ");
        print_field(out, executable, field);
    }
}

void vm_disassemble(Text *out, const Executable *executable) {
    EACH(i, executable->routines) {
        const Routine *routine = &executable->routines.items[i];
        text_format(out, "%s%s#%zu: %u argument%s, %u register%s\n", i ? "\n" : "", routine->name,
                    i, routine->arity, plural(routine->arity), routine->register_count,
                    plural(routine->register_count));
        for (Word offset = routine->start; offset < routine->end;) {
            VmInstruction instruction = instruction_at(executable, offset);
            text_format(out, "%6u  ", offset);
            print_instruction(out, executable, &instruction);
            text_add(out, "\n");
            offset += instruction.length;
        }
    }
}

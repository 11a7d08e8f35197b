// Checks a file's bytecode, operand by operand as the opcodes' formats have them.
//
// The machine checks nothing as it runs: not an index, a jump, an arity, whether a register is set,
// or what kind of value it holds. The compiler makes all that right for a verified tree. So stored
// code passes only if it is the code of the tree that it comes with, which native code and the
// interpreter run in its place. Another build's code is set aside for this build's own, which is
// why the instruction set may change under old files.
#include "vm/reader.h"

static void expect_number(Reader *self, uint64_t expected, const char *subject) {
    uint64_t found = take_number(self);
    if (found != expected)
        fail_damaged(self, "the bytecode has %llu for %s, where its tree needs %llu",
                     (unsigned long long)found, subject, (unsigned long long)expected);
}

static void expect_word(Reader *self, const char *expected) {
    const char *found = take_string(self);
    if (!string_equal(found, expected))
        fail_damaged(self, "the bytecode has %.40s where its tree needs %s", found, expected);
}

static void expect_field(Reader *self, const Executable *executable, Field field) {
    if (field.is_list)
        expect_number(self, field.count, "the length of a list");
    EACH(i, field) {
        const char *word = operand_word(executable, field.format, field.items[i]);
        if (word)
            expect_word(self, word);
        else
            expect_number(self, field.items[i], "an operand");
    }
}

static void expect_routine(Reader *self, const Executable *executable, Routine routine) {
    expect_number(self, routine.arity, "an arity");
    expect_number(self, routine.register_count, "a number of registers");
    expect_number(self, routine.end - routine.start, "the length of a routine");
    for (Word offset = routine.start; offset < routine.end;) {
        Instruction instruction = instruction_at(executable, offset);
        expect_word(self, opcode_traits(instruction.opcode)->name);
        EACH(i, instruction.fields)
            expect_field(self, executable, instruction.fields.items[i]);
        offset += instruction.length;
    }
}

const Executable *take_bytecode(Reader *self, const Module *module) {
    const Executable *executable = vm_compile(module);
    const char *stamp = take_string(self);
    Piece code = take_bytes(self);
    if (!string_equal(stamp, compiler_stamp()))
        return executable;
    Reader inside = *self;
    inside.end = self->next;
    inside.next = code.bytes;
    expect_number(&inside, executable->routines.count, "the number of routines");
    EACH(i, executable->routines)
        expect_routine(&inside, executable, executable->routines.items[i]);
    if (inside.next != inside.end)
        fail_damaged(&inside, "the bytecode goes on behind its last routine");
    return executable;
}

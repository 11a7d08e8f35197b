// The instruction set. An instruction is a run of 32-bit words: its opcode, then one operand for
// each letter of its format. A capital letter is a list: a count, then that many operands.
#pragma once

typedef enum OperandFormat {
    FORMAT_DESTINATION = 'd', // a register that is written, after every value has been read
    FORMAT_VALUE = 'v',       // a register or a constant
    FORMAT_JUMP = 'j',        // an offset in the code
    FORMAT_NUMBER = 'n',
    FORMAT_DTYPE = 't',
    FORMAT_DEAD = 'm', // bit i: register i may hold a pointer, and nothing reads it after this

    // Indices into the tables of the Executable.
    FORMAT_ROUTINE = 'f',
    FORMAT_OPERATION = 'o',
    FORMAT_CONSTRUCTOR = 'c',
    FORMAT_GUARD = 'g',
    FORMAT_CALL_SITE = 's',
    FORMAT_FUSED_SITE = 'k',
    FORMAT_LOOP_SITE = 'l',
    FORMAT_RECURSION_SITE = 'r',
} OperandFormat;

// X(name, format, what it does). Operands are named by their letters; two values are a and b.
// An _INTEGER comparison takes any element type whose order is that of `Element.integer`.
#define OPCODES(X)                                                                                 \
    X(MOVE, "dv", "d = v")                                                                         \
    X(TUPLE, "dV", "d = the tuple of V")                                                           \
    X(TUPLE_FIELD, "dvn", "d = field n of the tuple v")                                            \
    X(DATA, "dcV", "d = c(V)")                                                                     \
    X(DATA_FIELD, "dvn", "d = field n of the data value v")                                        \
    X(CONS, "dvv", "d = Cons(a, b)")                                                               \
    X(HEAD, "dv", "d = the first item of the list v")                                              \
    X(TAIL, "dv", "d = the list v without its first item")                                         \
    X(REF_NEW, "dv", "d = a new reference that holds v")                                           \
    X(REF_READ, "dv", "d = what the reference v holds")                                            \
    X(REF_WRITE, "vv", "the reference a now holds b")                                              \
    X(CLOSURE, "dfV", "d = the closure of f that captures V")                                      \
    X(CAPTURED, "Dv", "D = what the closure v captured")                                           \
                                                                                                   \
    X(APPLY, "doV", "d = o(V), by the operator's reference kernel")                                \
    X(FUSED, "kjDV", "if k has native code that takes V: D = its results, and go to j")            \
    X(RECURSION, "drjV", "if r has native code: d = its result for V, and go to j")                \
    X(CHECK, "dgv", "d = v, which must pass g")                                                    \
    X(CHECK_RESULT, "g", "whatever this frame returns must pass g")                                \
                                                                                                   \
    X(CALL, "dfsmV", "d = f(V)")                                                                   \
    X(CALL_CLOSURE, "dvsmV", "d = v(V)")                                                           \
    X(TAIL_CALL, "fsV", "return f(V), in this frame")                                              \
    X(TAIL_CALL_CLOSURE, "vsV", "return v(V), in this frame")                                      \
    X(RETURN, "v", "return v, after the checks on this frame's result")                            \
                                                                                                   \
    X(JUMP, "j", "go to j")                                                                        \
    X(LOOP, "ljDV", "an iteration of l begins: D = V, in order, and go to j")                      \
    X(JUMP_UNLESS, "vj", "go to j if v is False")                                                  \
    X(JUMP_IF_EMPTY, "vj", "go to j if the list v is empty")                                       \
    X(SWITCH, "vJ", "go to the J at the index of v's constructor")                                 \
    X(NO_MATCH, "v", "fail, since no arm matches v")                                               \
                                                                                                   \
    X(SCALAR, "dvvot", "d = o(a, b) on scalars of type t; with one operand, b is a")               \
    X(CAST, "dvt", "d = the scalar v as a t")                                                      \
    X(ADD_INT32, "dvv", "d = a + b")                                                               \
    X(ADD_INT64, "dvv", "d = a + b")                                                               \
    X(ADD_FLOAT32, "dvv", "d = a + b")                                                             \
    X(SUBTRACT_INT32, "dvv", "d = a - b")                                                          \
    X(SUBTRACT_INT64, "dvv", "d = a - b")                                                          \
    X(SUBTRACT_FLOAT32, "dvv", "d = a - b")                                                        \
    X(MULTIPLY_INT32, "dvv", "d = a * b")                                                          \
    X(MULTIPLY_INT64, "dvv", "d = a * b")                                                          \
    X(MULTIPLY_FLOAT32, "dvv", "d = a * b")                                                        \
    X(DIVIDE_FLOAT32, "dvv", "d = a / b")                                                          \
    X(DIVIDE_SIGNED, "dvvo", "d = a / b, truncated; o(a, b) unless b is positive")                 \
    X(MOD_SIGNED, "dvvo", "d = the remainder of a / b; o(a, b) unless b is positive")              \
                                                                                                   \
    X(EQUAL_INTEGER, "dvv", "d = a == b")                                                          \
    X(EQUAL_FLOAT32, "dvv", "d = a == b")                                                          \
    X(NOT_EQUAL_INTEGER, "dvv", "d = a != b")                                                      \
    X(NOT_EQUAL_FLOAT32, "dvv", "d = a != b")                                                      \
    X(LESS_INTEGER, "dvv", "d = a < b")                                                            \
    X(LESS_FLOAT32, "dvv", "d = a < b")                                                            \
    X(LESS_EQUAL_INTEGER, "dvv", "d = a <= b")                                                     \
    X(LESS_EQUAL_FLOAT32, "dvv", "d = a <= b")                                                     \
    X(JUMP_UNLESS_EQUAL_INTEGER, "vvj", "go to j unless a == b")                                   \
    X(JUMP_UNLESS_EQUAL_FLOAT32, "vvj", "go to j unless a == b")                                   \
    X(JUMP_UNLESS_NOT_EQUAL_INTEGER, "vvj", "go to j unless a != b")                               \
    X(JUMP_UNLESS_NOT_EQUAL_FLOAT32, "vvj", "go to j unless a != b")                               \
    X(JUMP_UNLESS_LESS_INTEGER, "vvj", "go to j unless a < b")                                     \
    X(JUMP_UNLESS_LESS_FLOAT32, "vvj", "go to j unless a < b")                                     \
    X(JUMP_UNLESS_LESS_EQUAL_INTEGER, "vvj", "go to j unless a <= b")                              \
    X(JUMP_UNLESS_LESS_EQUAL_FLOAT32, "vvj", "go to j unless a <= b")

#define OPCODE_CONSTANT(name, format, help) OP_##name,
typedef enum Opcode { OPCODES(OPCODE_CONSTANT) } Opcode;
#undef OPCODE_CONSTANT

// The words of an instruction, without the items of its lists.
#define OPCODE_LENGTH(name, format, help) LENGTH_##name = sizeof(format),
enum { OPCODES(OPCODE_LENGTH) };
#undef OPCODE_LENGTH

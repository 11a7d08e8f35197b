// A compiled program: its code, the tables that the code refers to, and how to take an instruction
// apart. Only vm/ and its tests look inside.
#pragma once

#include "native/loops/whole.h"
#include "vm/opcodes.h"
#include "vm/vm.h"

typedef uint32_t Word;

// A register or a constant: its offset in bytes from the first, plus one for a constant.
typedef Word Operand;
typedef VECTOR(Operand) Operands;

// Of the words of code, and of the registers and constants, so that each offset fits a Word.
enum { CODE_LIMIT = 1 << 27 };

static inline Operand operand_register(size_t index) { return index * sizeof(Value); }
static inline Operand operand_constant(size_t index) { return index * sizeof(Value) + 1; }
static inline bool operand_is_constant(Operand operand) { return operand & 1; }
static inline size_t operand_index(Operand operand) { return operand / sizeof(Value); }

// The code of one function. A call puts the arguments in its first registers.
typedef struct Routine {
    const char *name;
    Location location;
    Word start, end; // offsets in the code
    Word arity;
    bool takes_closure; // the register behind the arguments holds the closure that was called
    Word register_count;
    Word extent; // the registers, and room behind them to gather any one instruction's lists
} Routine;

typedef struct Operation {
    const struct Operator *row;
    const void *settings;
    const Expr *use;
} Operation;

// The state of a loop at its back edge, where these registers hold all that its body reads.
typedef struct LoopSite {
    const Expr *loop;
    Operands variables; // in the order of the loop's own
    Variables free;     // of its body, without those
    Operands free_values;
} LoopSite;

// A function that native code may run as a whole, as `whole_function_new` takes it.
typedef struct RecursionSite {
    const Expr *function;
    const void *self;
    Variables free;
} RecursionSite;

typedef struct SourceMark {
    Word offset;
    Location location;
} SourceMark;

// Call site 0 stands for every call that the user did not write.
enum { SITE_INHERITED = 0 };

struct Executable {
    VECTOR(Word) code;
    VECTOR(SourceMark) marks; // one for each instruction, in their order
    VECTOR(Routine) routines;
    Word entry; // among those
    Values constants;
    VECTOR(Operation) operations;
    VECTOR(const DataTag *) constructors;
    VECTOR(const struct Guard *) guards;
    VECTOR(Location) call_sites;
    VECTOR(const Function *) fused_sites;
    VECTOR(LoopSite) loop_sites;
    VECTOR(RecursionSite) recursion_sites;
    Map numbers; // from an EXPR_FUNCTION to its routine's Word, and from a Function to its fused
                 // site's
};

// Each array runs parallel to one of the Executable's tables.
struct Instance {
    const Executable *executable;
    Jit *jit;
    LoneSite *lone_sites; // for the operations
    FusedSite **fused_sites;
    WholeSite **loop_sites, **recursion_sites;
    struct Segment *spare_stack; // left empty by the last run, for the next to take
};

typedef struct OpcodeTraits {
    const char *name, *format, *help;
} OpcodeTraits;

const OpcodeTraits *opcode_traits(Opcode opcode);

// One letter of a format: a single operand, or the items of a list.
typedef struct Field {
    OperandFormat format;
    bool is_list;
    Word *items;
    size_t count;
} Field;

enum { FIELD_LIMIT = 5 };

typedef struct VmInstruction {
    Opcode opcode;
    Word length; // in words
    struct {
        Field items[FIELD_LIMIT];
        size_t count;
    } fields;
} VmInstruction;

// The fields point into the code.
VmInstruction instruction_at(const Executable *executable, Word offset);
Location instruction_location(const Executable *executable, Word offset);

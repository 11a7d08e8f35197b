// A linear scan. Every jump but a back edge goes forward, so a value lives no longer than from its
// first mention in the code to its last, if a back edge counts as a mention of all that its loop
// reads. Time is counted in words of code: an instruction reads at its own offset and writes at the
// next, so its result may take the place of an operand.
#include "vm/registers.h"

// One of the assembler's registers.
typedef struct Lifetime {
    Word end;
    bool is_placed;
    Word place;
    struct Lifetime *next_to_end; // of those that end at the same time
} Lifetime;

typedef struct Packer {
    const Assembler *assembler;
    Lifetime *lifetimes;
    Lifetime **ending; // for each time
    VECTOR(Word) free;
    Word place_count;
    Word dead; // as FORMAT_DEAD
} Packer;

static void extend(Packer *packer, Operand operand, Word time) {
    if (operand_is_constant(operand))
        return;
    Lifetime *lifetime = &packer->lifetimes[operand_index(operand)];
    if (lifetime->end < time)
        lifetime->end = time;
}

// `loop_ends` has the time of the last back edge of each loop of the routine.
static void note_mentions(Packer *packer, const VmInstruction *instruction, Word time,
                          Word *loop_ends) {
    EACH(i, instruction->fields) {
        Field field = instruction->fields.items[i];
        if (field.format == FORMAT_LOOP_SITE)
            loop_ends[*field.items - packer->assembler->first_loop_site] = time + 1;
        if (field.format == FORMAT_VALUE || field.format == FORMAT_DESTINATION)
            EACH(k, field)
                extend(packer, field.items[k], time + (field.format == FORMAT_DESTINATION));
    }
}

static void find_ends(Packer *packer) {
    const Assembler *assembler = packer->assembler;
    const Executable *executable = assembler->executable;
    size_t loop_count = executable->loop_sites.count - assembler->first_loop_site;
    Word *loop_ends = NEW_ARRAY(Word, loop_count);
    for (Word offset = assembler->routine.start; offset < assembler->routine.end;) {
        VmInstruction instruction = instruction_at(executable, offset);
        note_mentions(packer, &instruction, offset - assembler->routine.start, loop_ends);
        offset += instruction.length;
    }
    for (size_t i = 0; i < loop_count; i++) {
        const LoopSite *site = &executable->loop_sites.items[assembler->first_loop_site + i];
        EACH(k, site->variables)
            extend(packer, site->variables.items[k], loop_ends[i]);
        EACH(k, site->free_values)
            extend(packer, site->free_values.items[k], loop_ends[i]);
    }
}

static Word dead_bit(Word place) { return place < 8 * sizeof(Word) ? (Word)1 << place : 0; }

// Places a register at its first mention.
static Operand placed(Packer *packer, Operand operand) {
    if (operand_is_constant(operand))
        return operand;
    Lifetime *lifetime = &packer->lifetimes[operand_index(operand)];
    if (!lifetime->is_placed) {
        lifetime->is_placed = true;
        lifetime->place = packer->free.count ? POP(packer->free) : packer->place_count++;
        lifetime->next_to_end = packer->ending[lifetime->end];
        packer->ending[lifetime->end] = lifetime;
        packer->dead &= ~dead_bit(lifetime->place);
    }
    return operand_register(lifetime->place);
}

static void release(Packer *packer, Word time) {
    for (Lifetime *lifetime = packer->ending[time]; lifetime; lifetime = lifetime->next_to_end) {
        PUSH(packer->free, lifetime->place);
        if (packer->assembler->holds_pointer.items[lifetime - packer->lifetimes])
            packer->dead |= dead_bit(lifetime->place);
    }
}

static void place_fields(Packer *packer, const VmInstruction *instruction, OperandFormat format) {
    EACH(i, instruction->fields) {
        Field field = instruction->fields.items[i];
        if (field.format == format)
            EACH(k, field)
                field.items[k] = placed(packer, field.items[k]);
    }
}

static void place_instruction(Packer *packer, const VmInstruction *instruction, Word time) {
    place_fields(packer, instruction, FORMAT_VALUE);
    release(packer, time);
    EACH(i, instruction->fields)
        if (instruction->fields.items[i].format == FORMAT_DEAD)
            *instruction->fields.items[i].items = packer->dead;
    place_fields(packer, instruction, FORMAT_DESTINATION);
    release(packer, time + 1);
}

static void place_loop_site(Packer *packer, const LoopSite *site) {
    EACH(i, site->variables)
        site->variables.items[i] = placed(packer, site->variables.items[i]);
    EACH(i, site->free_values)
        site->free_values.items[i] = placed(packer, site->free_values.items[i]);
}

Word pack_registers(const Assembler *assembler) {
    const Executable *executable = assembler->executable;
    const Routine *routine = &assembler->routine;
    Packer packer = {.assembler = assembler,
                     .lifetimes = NEW_ARRAY(Lifetime, assembler->holds_pointer.count),
                     .ending = NEW_ARRAY(Lifetime *, routine->end - routine->start)};
    find_ends(&packer);
    for (size_t i = 0; i < routine->arity + routine->takes_closure; i++)
        placed(&packer, operand_register(i));
    for (Word offset = routine->start; offset < routine->end;) {
        VmInstruction instruction = instruction_at(executable, offset);
        place_instruction(&packer, &instruction, offset - routine->start);
        offset += instruction.length;
    }
    for (size_t i = assembler->first_loop_site; i < executable->loop_sites.count; i++)
        place_loop_site(&packer, &executable->loop_sites.items[i]);
    return packer.place_count;
}

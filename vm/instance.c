// Gives an Executable the sites that one thread needs to run it.
#include "vm/bytecode.h"

Instance *vm_instantiate(const Executable *executable, Jit *jit) {
    Instance *instance = NEW_WITH(
        Instance, executable, jit, .lone_sites = NEW_ARRAY(LoneSite, executable->operations.count),
        .fused_sites = NEW_ARRAY(FusedSite *, executable->fused_sites.count),
        .loop_sites = NEW_ARRAY(WholeSite *, executable->loop_sites.count),
        .recursion_sites = NEW_ARRAY(WholeSite *, executable->recursion_sites.count));
    EACH(i, executable->fused_sites)
        instance->fused_sites[i] = fused_site_new(jit, executable->fused_sites.items[i]);
    EACH(i, executable->loop_sites) {
        const LoopSite *site = &executable->loop_sites.items[i];
        instance->loop_sites[i] = whole_loop_new(jit, site->loop, site->free);
    }
    EACH(i, executable->recursion_sites) {
        const RecursionSite *site = &executable->recursion_sites.items[i];
        instance->recursion_sites[i] =
            whole_function_new(jit, site->function, site->self, site->free);
    }
    return instance;
}

void vm_drop_stack(Instance *instance) { instance->spare_stack = NULL; }

size_t vm_fused_site_count(const Instance *instance) {
    return instance->executable->fused_sites.count;
}

const FusedSite *vm_fused_site(const Instance *instance, size_t index) {
    return instance->fused_sites[index];
}

size_t vm_whole_site_count(const Instance *instance) {
    return instance->executable->loop_sites.count + instance->executable->recursion_sites.count;
}

const WholeSite *vm_whole_site(const Instance *instance, size_t index) {
    size_t loops = instance->executable->loop_sites.count;
    return index < loops ? instance->loop_sites[index] : instance->recursion_sites[index - loops];
}

// The arguments are the instruction's last list.
static void precompile_call(const Instance *instance, VmInstruction fused) {
    FusedSite *site = instance->fused_sites[*fused.fields.items[0].items];
    Field operands = LAST(fused.fields);
    const Value **constants = NEW_ARRAY(const Value *, operands.count);
    for (size_t i = 0; i < operands.count; i++)
        if (operand_is_constant(operands.items[i]))
            constants[i] = &instance->executable->constants.items[operand_index(operands.items[i])];
    fused_site_precompile(site, constants);
}

void vm_precompile(Instance *instance) {
    const Executable *executable = instance->executable;
    EACH(i, executable->marks) {
        VmInstruction instruction = instruction_at(executable, executable->marks.items[i].offset);
        if (instruction.opcode == OP_FUSED)
            precompile_call(instance, instruction);
    }
}

#include "inspect/listing.h"

#include "inspect/kernels.h"
#include "lang/print/printer.h"
#include "native/jit/jit.h"
#include "native/jit/stand_in.h"
#include "native/loops/whole.h"

// Each kernel is planned twice, with these sizes for each `?`. The JIT sees that the size varies,
// and so makes it an argument of the second kernel, which is the one that is listed.
static const int64_t STAND_INS[] = {96, 192};

typedef struct Lister {
    Text *out;
    Jit *jit;
    const Module *module;
    const Value *arguments; // or NULL
    Stop *stop;
    bool wants_assembly;
    size_t group_count;
} Lister;

void list_bytecode(Text *out, const Definition *entry, RunOptions options, const Pass *last) {
    vm_disassemble(out, vm_compile(optimise_for(options.accelerators, entry, last)));
}

// A comment, in which a line break in a file's name must not end it.
static void remark(const Lister *lister, const char *text) {
    text_add(lister->out, lister->wants_assembly ? "# " : "; ");
    for (; *text; text++)
        text_add_bytes(lister->out, *text == '\n' ? " " : text, 1);
    text_add(lister->out, "\n");
}

static void name_code(Lister *lister, const char *kind, const Expr *code) {
    KernelSummary summary = summarise_kernel(code, code->location);
    text_add(lister->out, lister->group_count++ ? "\n" : "");
    remark(lister, string_format("%s: %s: %s", summary_lines(&summary), kind,
                                 summary_operators(&summary, SIZE_MAX)));
}

static void introduce(Lister *lister, const Function *function) {
    name_code(lister, "fused", function->body);
    Text types = {0};
    EACH(i, function->parameters)
        text_format(&types, "%s%s", i ? ", " : "",
                    type_string(function->parameters.items[i]->type));
    remark(lister, string_format("takes (%s)", text_string(&types)));
}

// ---- From types

typedef struct SizeSearch {
    FusedSite *site;
    const Expr *call;
    int64_t candidate, size; // for each `?`; the latter is 0 until one has served
    Values arguments;
} SizeSearch;

// Fails if a rank is not known, or if a tensor would be too large.
static void make_stand_ins(void *context) {
    SizeSearch *search = context;
    search->arguments.count = 0;
    for (size_t i = 1; i < search->call->operands.count; i++) {
        const Expr *operand = search->call->operands.items[i];
        PUSH(search->arguments, operand->kind == EXPR_CONSTANT
                                    ? operand->constant
                                    : stand_in(operand->type, search->candidate, false));
        if (!value_is_tensor(LAST(search->arguments)))
            fail(NOWHERE, "a rank is not known");
    }
}

static void try_size(SizeSearch *search, int64_t size) {
    search->candidate = size;
    if (!speculate(make_stand_ins, search) &&
        fused_site_prepare(search->site, search->arguments.items))
        search->size = size;
}

// A `?` may have to equal a known size, as when (?, 4) is added to (3, 4). Each known size of the
// kernel is then a candidate for it.
static void list_from_types(Lister *lister, const Expr *call) {
    const Function *function = &call->operands.items[0]->function;
    introduce(lister, function);
    FusedSite *site = fused_site_new(lister->jit, function);
    SizeSearch search = {site, .call = call};
    for (size_t i = 0; i < COUNT_OF(STAND_INS); i++)
        try_size(&search, STAND_INS[i]);
    Exprs nodes = expr_nodes(function->body);
    EACH(i, nodes) {
        const Type *type = nodes.items[i]->type;
        for (int axis = 0; type->kind == TYPE_TENSOR && axis < type->tensor.rank; axis++)
            if (!search.size && type->tensor.dims[axis].size > 0)
                try_size(&search, type->tensor.dims[axis].size);
    }
    size_t count = fused_site_kernel_count(site);
    if (!count) {
        remark(lister, search.size
                           ? "BLAS does all of it"
                           : "these types do not decide the kernel; give arguments to see it");
        return;
    }
    if (count > 1 || search.size != STAND_INS[COUNT_OF(STAND_INS) - 1])
        remark(lister, string_format("planned with %lld for each ?", (long long)search.size));
    fused_site_listing(lister->out, site, count - 1, lister->wants_assembly);
}

static void list_calls(Expr **slot, void *lister) {
    if (is_fused_call(*slot) && !(*slot)->operands.items[0]->function.backend)
        list_from_types(lister, *slot);
    else
        expr_each_child(*slot, list_calls, lister);
}

static void list_module(Lister *lister) {
    EACH(i, lister->module->definitions)
        list_calls(&lister->module->definitions.items[i]->function, lister);
    if (!lister->group_count)
        remark(lister, "this program has no fused kernels");
    remark(lister,
           "whole loops and recursions are compiled for a call, so give arguments to see those");
}

// ---- From a call

static void list_site(Lister *lister, const FusedSite *site) {
    const Function *function = fused_site_function(site);
    if (function->backend) {
        name_code(lister, string_format("partition for %s", function->backend), function->body);
        return;
    }
    introduce(lister, function);
    if (!fused_site_kernel_count(site))
        remark(lister, "this call compiled no kernel for it");
    for (size_t i = 0; i < fused_site_kernel_count(site); i++)
        fused_site_listing(lister->out, site, i, lister->wants_assembly);
}

static void list_whole(Lister *lister, const WholeSite *site) {
    WholeReport report = whole_report(site);
    if (!report.entries)
        return;
    name_code(lister, report.expr->kind == EXPR_LOOP ? "whole loop" : "whole recursion",
              report.expr);
    whole_listing(lister->out, site, lister->wants_assembly);
}

static void list_call(Lister *lister) {
    Instance *instance = vm_instantiate(vm_compile(lister->module), lister->jit);
    vm_run(instance, lister->arguments, lister->stop);
    for (size_t i = 0; i < vm_whole_site_count(instance); i++)
        list_whole(lister, vm_whole_site(instance, i));
    for (size_t i = 0; i < vm_fused_site_count(instance); i++)
        list_site(lister, vm_fused_site(instance, i));
    if (!lister->group_count)
        remark(lister, "this call has no kernels");
}

// ---- Listing the kernels

static void list_all(void *context) {
    Lister *lister = context;
    (lister->arguments ? list_call : list_module)(lister);
}

void list_kernels(Text *out, const Definition *entry, const Value *arguments, RunOptions options,
                  Stop *stop, bool wants_assembly) {
    Lister lister = {out,
                     jit_new(JIT_ALWAYS, options.target, options.threads),
                     optimise_for(options.accelerators, entry, NULL),
                     arguments,
                     stop,
                     wants_assembly,
                     0};
    Resources *resources = resources_new();
    lister.jit->keeps_kernels = true;
    jit_offload(lister.jit, options.accelerators);
    jit_entrust(lister.jit, resources);
    Error *error = protect_with_resources(resources, list_all, &lister);
    resources_release(resources);
    if (error)
        raise_error(error);
}

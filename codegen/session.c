// The plug-in's entry: optimises a kernel, emits it as an object, and links that into the process.
#include "codegen/translate.h"
#include "kernel/backend.h"

#include <llvm-c/Analysis.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/Support.h>
#include <llvm-c/Target.h>
#include <llvm-c/Transforms/PassBuilder.h>
#include <llvm/Config/llvm-config.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>

// Kernels arrive vectorised and tiled, so this only promotes accumulators and tidies indices.
static const char PASSES[] = "function(mem2reg,early-cse,simplifycfg,loop-mssa(licm))";

// Scalar code is the user's own arithmetic, so it is worth simplifying, and it is short.
#if LLVM_VERSION_MAJOR >= 18
#define COMBINE "instcombine<no-verify-fixpoint>"
#else
#define COMBINE "instcombine"
#endif
static const char SCALAR_PASSES[] =
    "function(mem2reg,early-cse," COMBINE ",simplifycfg,loop-mssa(loop-rotate,licm)," COMBINE ")";

// Local buffers are split into registers, and what went through them is then simplified.
#define FOR_LOCALS                                                                                 \
    "sroa,early-cse<memssa>," COMBINE                                                              \
    ",simplifycfg,loop-mssa(loop-rotate,licm),early-cse<memssa>," COMBINE
static const char LOCAL_PASSES[] = "function(" FOR_LOCALS ")";
static const char SIMD_PASSES[] = "function(" FOR_LOCALS ",loop-vectorize," COMBINE ",simplifycfg)";

static const char *passes_for(const Kernel *kernel) {
    if (has_simd_loop(kernel))
        return SIMD_PASSES;
    bool has_vectors = false;
    EACH(i, kernel->instructions) {
        if (kernel->instructions.items[i]->code == CODE_LOCAL)
            return LOCAL_PASSES;
        has_vectors |= kernel->instructions.items[i]->lanes > 1;
    }
    return has_vectors ? PASSES : SCALAR_PASSES;
}

struct Session {
    LLVMTargetMachineRef machine;
    Features features;
    char *tuning;        // the CPU to suit, if that is not the machine's own
    LLVMOrcLLJITRef jit; // NULL in a portable session
};

// Moves one of LLVM's messages to `*error`.
static void take_message(char *message, char **error) {
    *error = strdup(message);
    LLVMDisposeMessage(message);
}

static bool succeeds(LLVMErrorRef outcome, char **error) {
    if (!outcome)
        return true;
    char *message = LLVMGetErrorMessage(outcome);
    *error = strdup(message);
    LLVMDisposeErrorMessage(message);
    return false;
}

#define START_ARCHITECTURE(name)                                                                   \
    (LLVMInitialize##name##TargetInfo(), LLVMInitialize##name##Target(),                           \
     LLVMInitialize##name##TargetMC(), LLVMInitialize##name##AsmPrinter())

static void start_llvm(void) {
    START_ARCHITECTURE(X86);
    START_ARCHITECTURE(AArch64);
    // Kernels call the C library's mathematics. A host that loads Baton by dlopen may not have it
    // among the symbols that the JIT searches.
    LLVMLoadLibraryPermanently("libm.so.6");
}

// An LLVM older than the CPU does not know its name, so the features are passed too.
// The JIT maps code and constants separately, and a large heap may lie between them; so the large
// code model, whose addresses reach anywhere.
static LLVMTargetMachineRef new_machine(const Target *target, bool is_portable, char **error) {
    char *own_triple = LLVMGetDefaultTargetTriple(), *message = NULL;
    char *host = LLVMGetHostCPUName(), *features = LLVMGetHostCPUFeatures();
    const char *triple = is_portable ? target->architecture->triple : own_triple;
    LLVMTargetRef architecture;
    LLVMTargetMachineRef machine = NULL;
    if (LLVMGetTargetFromTriple(triple, &architecture, &message))
        take_message(message, error);
    else
        machine = LLVMCreateTargetMachine(architecture, triple, target->cpu ? target->cpu : host,
                                          target->cpu ? "" : features, LLVMCodeGenLevelDefault,
                                          is_portable ? LLVMRelocPIC : LLVMRelocStatic,
                                          is_portable ? LLVMCodeModelSmall : LLVMCodeModelLarge);
    LLVMDisposeMessage(own_triple);
    LLVMDisposeMessage(host);
    LLVMDisposeMessage(features);
    return machine;
}

static Features features_of(const Target *target, LLVMTargetMachineRef machine) {
    char *triple = LLVMGetTargetMachineTriple(machine), *listed = LLVMGetHostCPUFeatures();
    Features features = {strncmp(triple, "x86", 3) == 0, target->has_dot, target->vector_bytes};
    if (!target->cpu) { // the target's width then only steers the tiles
        bool has_512 = strstr(listed, "+avx512bw") && strstr(listed, "+avx512vl");
        features.vector_bytes = has_512 ? 64 : strstr(listed, "+avx2") ? 32 : 16;
        features.has_dot =
            strstr(listed, has_512 ? "+avx512vnni" : "+avxvnni") || strstr(listed, "+dotprod");
    }
    LLVMDisposeMessage(triple);
    LLVMDisposeMessage(listed);
    return features;
}

static bool open_jit(Session *session, char **error) {
    LLVMOrcDefinitionGeneratorRef process;
    if (!succeeds(LLVMOrcCreateLLJIT(&session->jit, NULL), error) ||
        !succeeds(LLVMOrcCreateDynamicLibrarySearchGeneratorForProcess(
                      &process, LLVMOrcLLJITGetGlobalPrefix(session->jit), NULL, NULL),
                  error))
        return false;
    LLVMOrcJITDylibAddGenerator(LLVMOrcLLJITGetMainJITDylib(session->jit), process);
    return true;
}

static void close_session(void *context) {
    Session *session = context;
    if (session->jit)
        LLVMConsumeError(LLVMOrcDisposeLLJIT(session->jit));
    if (session->machine)
        LLVMDisposeTargetMachine(session->machine);
    LLVMDisposeMessage(session->tuning);
    free(session);
}

static Session *new_session(const Target *target, bool is_portable, char **error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_llvm);
    Session *session = calloc(1, sizeof *session);
    if (!session)
        return NULL;
    session->machine = new_machine(target, is_portable, error);
    if (session->machine)
        session->features = features_of(target, session->machine);
    session->tuning = target->cpu && target->is_tuned_here ? LLVMGetHostCPUName() : NULL;
    if (session->machine && (is_portable || open_jit(session, error)))
        return session;
    close_session(session);
    return NULL;
}

static Session *open_session(const Target *target, char **error) {
    return new_session(target, false, error);
}

static Session *open_portable(const Target *target, char **error) {
    return new_session(target, true, error);
}

static void set_attribute(LLVMValueRef function, const char *name, const char *value) {
    LLVMContextRef context = LLVMGetTypeContext(LLVMTypeOf(function));
    unsigned length = (unsigned)strlen(name), kind = LLVMGetEnumAttributeKindForName(name, length);
    LLVMAddAttributeAtIndex(
        function, LLVMAttributeFunctionIndex,
        value ? LLVMCreateStringAttribute(context, name, length, value, (unsigned)strlen(value))
              : LLVMCreateEnumAttribute(context, kind, 0));
}

// The kernels of one module. The first decides on the passes.
typedef struct Source {
    const Kernel *kernels;
    const char *const *names;
    size_t count;
} Source;

static bool fill_module(const Session *session, LLVMModuleRef module, Source source, char **error) {
    char *triple = LLVMGetTargetMachineTriple(session->machine), *message = NULL;
    LLVMTargetDataRef layout = LLVMCreateTargetDataLayout(session->machine);
    LLVMSetTarget(module, triple);
    LLVMSetModuleDataLayout(module, layout);
    LLVMDisposeMessage(triple);
    LLVMDisposeTargetData(layout);

    for (size_t i = 0; i < source.count; i++)
        if (!translate_kernel(module, session->features, &source.kernels[i], source.names[i]))
            return false;
    for (LLVMValueRef function = LLVMGetFirstFunction(module); function;
         function = LLVMGetNextFunction(function)) {
        if (LLVMIsDeclaration(function))
            continue;
        set_attribute(function, "nounwind", NULL);
        // Without these, LLVM halves AVX-512's vectors on CPUs that it thinks prefer that.
        set_attribute(function, "prefer-vector-width", "512");
        set_attribute(function, "min-legal-vector-width", "512");
        if (session->tuning)
            set_attribute(function, "tune-cpu", session->tuning);
    }
    if (LLVMVerifyModule(module, LLVMReturnStatusAction, &message)) {
        take_message(message, error);
        return false;
    }
    LLVMDisposeMessage(message);

    LLVMPassBuilderOptionsRef options = LLVMCreatePassBuilderOptions();
    bool is_done = succeeds(
        LLVMRunPasses(module, passes_for(source.kernels), session->machine, options), error);
    LLVMDisposePassBuilderOptions(options);
    return is_done;
}

typedef enum Product { PRODUCT_IR, PRODUCT_ASSEMBLY, PRODUCT_OBJECT } Product;

static LLVMMemoryBufferRef write_module(const Session *session, LLVMModuleRef module,
                                        Product product, char **error) {
    LLVMMemoryBufferRef buffer = NULL;
    char *text = NULL;
    if (product == PRODUCT_IR) {
        text = LLVMPrintModuleToString(module);
        buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(text, strlen(text), "");
        LLVMDisposeMessage(text);
    } else if (LLVMTargetMachineEmitToMemoryBuffer(
                   session->machine, module,
                   product == PRODUCT_OBJECT ? LLVMObjectFile : LLVMAssemblyFile, &text, &buffer)) {
        take_message(text, error);
        return NULL;
    }
    return buffer;
}

static LLVMMemoryBufferRef produce(const Session *session, Source source, Product product,
                                   char **error) {
    LLVMContextRef context = LLVMContextCreate();
    LLVMModuleRef module = LLVMModuleCreateWithNameInContext(source.names[0], context);
    LLVMMemoryBufferRef buffer = fill_module(session, module, source, error)
                                     ? write_module(session, module, product, error)
                                     : NULL;
    LLVMDisposeModule(module);
    LLVMContextDispose(context);
    return buffer;
}

static char *describe(Session *session) {
    char *cpu = LLVMGetTargetMachineCPU(session->machine),
         *features = LLVMGetTargetMachineFeatureString(session->machine), *text;
    if (asprintf(&text, "LLVM " LLVM_VERSION_STRING " %s %s", cpu, features) < 0)
        text = NULL;
    LLVMDisposeMessage(cpu);
    LLVMDisposeMessage(features);
    return text;
}

static Object compile(Session *session, const Kernel *kernels, const char *const *names,
                      size_t count, char **error) {
    LLVMMemoryBufferRef buffer =
        produce(session, (Source){kernels, names, count}, PRODUCT_OBJECT, error);
    if (!buffer)
        return (Object){0};
    Object object = {malloc(LLVMGetBufferSize(buffer)), LLVMGetBufferSize(buffer)};
    if (object.bytes)
        memcpy(object.bytes, LLVMGetBufferStart(buffer), object.size);
    LLVMDisposeMemoryBuffer(buffer);
    return object;
}

static KernelEntry link_object(Session *session, Object object, const char *name, char **error) {
    LLVMMemoryBufferRef buffer =
        LLVMCreateMemoryBufferWithMemoryRangeCopy(object.bytes, object.size, name);
    LLVMOrcJITDylibRef library = LLVMOrcLLJITGetMainJITDylib(session->jit);
    LLVMOrcExecutorAddress address;
    if (!succeeds(LLVMOrcLLJITAddObjectFile(session->jit, library, buffer), error) ||
        !succeeds(LLVMOrcLLJITLookup(session->jit, &address, name), error))
        return NULL;
    return (KernelEntry)address; // NOLINT(performance-no-int-to-ptr)
}

static char *list(Session *session, const Kernel *kernel, const char *name, Listing listing,
                  char **error) {
    LLVMMemoryBufferRef buffer =
        produce(session, (Source){kernel, &name, 1},
                listing == LISTING_IR ? PRODUCT_IR : PRODUCT_ASSEMBLY, error);
    if (!buffer)
        return NULL;
    char *text = strndup(LLVMGetBufferStart(buffer), LLVMGetBufferSize(buffer));
    LLVMDisposeMemoryBuffer(buffer);
    return text;
}

__attribute__((visibility("default"))) const Backend BACKEND = {
    open_session, open_portable, close_session, describe, compile, link_object, list};

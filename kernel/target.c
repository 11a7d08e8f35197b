#include "kernel/target.h"

#include "base/error.h"

#include <elf.h>
#include <unistd.h>

enum { X86_64, AARCH64 };

static const Architecture architectures[] = {
    [X86_64] = {"x86-64", "x86_64-unknown-linux-gnu", EM_X86_64, "elf_x86_64"},
    [AARCH64] = {"AArch64", "aarch64-unknown-linux-gnu", EM_AARCH64, "aarch64linux"},
};

// CPUs that share an instruction set.
typedef struct CpuFamily {
    int architecture;
    const char *cpu, *instructions;
    int vector_bytes, vector_registers;
    const char *members; // each between spaces
} CpuFamily;

enum { SSE2, SSE4, AVX2, AVX512, VNNI, NEON, NEON_DOT };

// Each has the instructions of those of its architecture before it.
static const CpuFamily families[] = {
    [SSE2] = {X86_64, "x86-64", "SSE2", 16, 16, " generic x86-64 core2 "},
    [SSE4] = {X86_64, "x86-64-v2", "SSE4.2", 16, 16,
              " x86-64-v2 nehalem corei7 westmere sandybridge ivybridge "},
    [AVX2] = {X86_64, "x86-64-v3", "AVX2", 32, 16,
              " x86-64-v3 core-avx2 haswell broadwell skylake alderlake raptorlake meteorlake"
              " znver1 znver2 znver3 "},
    [AVX512] = {X86_64, "x86-64-v4", "AVX-512", 64, 32, " x86-64-v4 skylake-avx512 "},
    [VNNI] = {X86_64, "cascadelake", "AVX-512 with VNNI", 64, 32,
              " cascadelake cooperlake icelake-client icelake-server tigerlake rocketlake"
              " sapphirerapids emeraldrapids graniterapids znver4 znver5 "},
    [NEON] = {AARCH64, "generic", "NEON", 16, 32,
              " generic cortex-a53 cortex-a57 cortex-a72 cortex-a73 "},
    [NEON_DOT] = {AARCH64, "neoverse-n1", "NEON with dot products", 16, 32,
                  " cortex-a55 cortex-a75 cortex-a76 cortex-a77 cortex-a78 neoverse-n1 neoverse-n2"
                  " neoverse-v1 neoverse-v2 apple-m1 apple-m2 "},
};

#define EACH_FAMILY(family)                                                                        \
    for (const CpuFamily *family = families; (family) < families + COUNT_OF(families); (family)++)

#if defined(__x86_64__)

#include <sys/platform/x86.h>

#define HAS CPU_FEATURE_ACTIVE

// The levels of the x86-64 psABI. The C library also knows whether the system saves the registers.
static const CpuFamily *host_family(void) {
    if (!(HAS(CMPXCHG16B) && HAS(LAHF64_SAHF64) && HAS(POPCNT) && HAS(SSE3) && HAS(SSSE3) &&
          HAS(SSE4_1) && HAS(SSE4_2)))
        return &families[SSE2];
    if (!(HAS(AVX) && HAS(AVX2) && HAS(BMI1) && HAS(BMI2) && HAS(F16C) && HAS(FMA) && HAS(LZCNT) &&
          HAS(MOVBE)))
        return &families[SSE4];
    // The C library tests the bit of AVX512VL by shifting into the sign of an int.
    if (!(HAS(AVX512F) && HAS(AVX512BW) && HAS(AVX512CD) && HAS(AVX512DQ) &&
          __builtin_cpu_supports("avx512vl")))
        return &families[AVX2];
    return &families[HAS(AVX512_VNNI) ? VNNI : AVX512];
}

// Sixteen streams take a Xeon's core from 10 to 15 GB/s, but cost a Zen 5 a third of its speed.
static bool host_likes_streams(void) { return __builtin_cpu_is("intel"); }

#elif defined(__aarch64__)

#include <sys/auxv.h>

// Linux's calling convention on AArch64 needs NEON, so no process runs without it.
static const CpuFamily *host_family(void) {
    return &families[getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? NEON_DOT : NEON];
}
static bool host_likes_streams(void) { return false; }

#else
#error "Baton runs on x86-64 and AArch64"
#endif

static const Architecture *architecture_of(const CpuFamily *family) {
    return &architectures[family->architecture];
}

static const Architecture *host_architecture(void) { return architecture_of(host_family()); }

bool host_has_vectors(const Target *target) {
    return (!target->architecture || target->architecture == host_architecture()) &&
           target->vector_bytes <= host_family()->vector_bytes;
}

const Architecture *architecture_of_machine(int elf_machine) {
    for (size_t i = 0; i < COUNT_OF(architectures); i++)
        if (architectures[i].elf_machine == elf_machine)
            return &architectures[i];
    return NULL;
}

// Whatever stands between the architecture and the system is the vendor.
static const Architecture *architecture_of_triple(const char *triple) {
    size_t length = strcspn(triple, "-");
    bool is_linux = string_ends_with(triple, "-linux-gnu") || string_ends_with(triple, "-linux");
    for (size_t i = 0; is_linux && i < COUNT_OF(architectures); i++)
        if (strncmp(triple, architectures[i].triple, length + 1) == 0)
            return &architectures[i];
    fail(NOWHERE, "the triple '%s' is unknown; try x86_64-linux-gnu or aarch64-linux-gnu", triple);
}

static const CpuFamily *family_named(const Architecture *architecture, const char *name) {
    Text known = {0};
    EACH_FAMILY(family) {
        if (architecture_of(family) != architecture)
            continue;
        if (!strchr(name, ' ') && strstr(family->members, string_format(" %s ", name)))
            return family;
        text_format(&known, "%s, ", family->cpu);
    }
    fail(NOWHERE, "the CPU '%s' is unknown on %s; try %sor %s", name, architecture->name,
         text_string(&known), architecture == host_architecture() ? "native" : "no -mcpu");
}

void require_cpu(const Architecture *architecture, const char *cpu, const char *code) {
    if (architecture != host_architecture())
        fail(NOWHERE, "%s is for %s, but this machine is %s", code, architecture->name,
             host_architecture()->name);
    const CpuFamily *family = family_named(architecture, cpu);
    if (family <= host_family())
        return;
    Error *error =
        error_new(NOWHERE, "%s needs %s, which this CPU lacks", code, family->instructions);
    error_note(error, NOWHERE, "this CPU runs code for --target \"llvm -mcpu=%s\"",
               host_family()->cpu);
    raise_error(error);
}

static int64_t cache_bytes_of(const Architecture *architecture) {
    enum { USUAL_CACHE_BYTES = 512 << 10 };
    long bytes = architecture == host_architecture() ? sysconf(_SC_LEVEL2_CACHE_SIZE) : 0;
    return bytes > 0 ? bytes : USUAL_CACHE_BYTES;
}

// What the text of a target says.
typedef struct Request {
    const Architecture *architecture;
    const char *cpu; // NULL for this very CPU
    bool uses_blas, names_neon;
} Request;

// The next word of `*text`, or the empty string.
static const char *take_word(const char **text) {
    const char *start = *text + strspn(*text, " \t");
    *text = start + strcspn(start, " \t");
    return string_copy(start, (size_t)(*text - start));
}

static void read_option(Request *request, const char *word) {
    const char *triple = string_after(word, "-mtriple="), *cpu = string_after(word, "-mcpu="),
               *library = string_after(word, "-libs=");
    if (triple)
        request->architecture = architecture_of_triple(triple);
    else if (cpu)
        request->cpu = cpu;
    else if (string_equal(word, "-mattr=+neon"))
        request->names_neon = true;
    else if (!library)
        fail(NOWHERE,
             "the target option '%s' is unknown; try -mcpu=NAME, -mtriple=TRIPLE or -libs=cblas",
             word);
    else if (!string_equal(library, "cblas"))
        fail(NOWHERE, "the library '%s' is unknown; the only one is cblas", library);
    else
        request->uses_blas = true;
}

static Request read_request(const char *text) {
    Request request = {.architecture = host_architecture()};
    if (!text)
        return request;
    const char *word = take_word(&text);
    if (!string_equal(word, "llvm"))
        fail(NOWHERE, "the target '%s' is unknown; the only one is llvm", word);
    while (*(word = take_word(&text)))
        read_option(&request, word);
    if (request.names_neon && request.architecture != &architectures[AARCH64])
        fail(NOWHERE, "-mattr=+neon needs -mtriple=aarch64-linux-gnu");
    if (request.architecture != host_architecture())
        request.cpu = request.cpu ? request.cpu : "generic";
    else if (request.cpu && string_equal(request.cpu, "native"))
        request.cpu = NULL;
    return request;
}

static Target target_of(Request request) {
    const CpuFamily *family =
        request.cpu ? family_named(request.architecture, request.cpu) : host_family();
    return (Target){.cpu = family->cpu,
                    .vector_bytes = family->vector_bytes,
                    .vector_registers = family->vector_registers,
                    .cache_bytes = cache_bytes_of(request.architecture),
                    .likes_streams =
                        request.architecture == host_architecture() && host_likes_streams(),
                    .uses_blas = request.uses_blas,
                    .architecture = request.architecture,
                    .has_dot = family == &families[VNNI] || family == &families[NEON_DOT],
                    .is_tuned_here = !request.cpu};
}

Target target_parse_portable(const char *text) { return target_of(read_request(text)); }

Target target_parse(const char *text) {
    Request request = read_request(text);
    Target target = target_of(request);
    if (request.cpu)
        require_cpu(request.architecture, request.cpu,
                    string_format("code for the CPU '%s'", request.cpu));
    else
        target.cpu = NULL;
    return target;
}

#include "kernel/target.h"

#include "base/error.h"

#include <unistd.h>

// CPUs that share an instruction set.
typedef struct Family {
    const char *cpu, *instructions;
    int vector_bytes, vector_registers;
    const char *members; // each between spaces
} Family;

#if defined(__x86_64__)

// Each has the instructions of those before it.
static const Family families[] = {
    {"x86-64", "SSE2", 16, 16, " generic x86-64 core2 "},
    {"x86-64-v2", "SSE4.2", 16, 16, " x86-64-v2 nehalem corei7 westmere sandybridge ivybridge "},
    {"x86-64-v3", "AVX2", 32, 16,
     " x86-64-v3 core-avx2 haswell broadwell skylake alderlake raptorlake meteorlake znver1 znver2"
     " znver3 "},
    {"x86-64-v4", "AVX-512", 64, 32,
     " x86-64-v4 skylake-avx512 cascadelake cooperlake icelake-client icelake-server tigerlake"
     " rocketlake sapphirerapids emeraldrapids graniterapids znver4 znver5 "},
};

static const Family *host_family(void) {
    if (!__builtin_cpu_supports("sse4.2") || !__builtin_cpu_supports("popcnt"))
        return &families[0];
    if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma") ||
        !__builtin_cpu_supports("bmi2"))
        return &families[1];
    if (!__builtin_cpu_supports("avx512vl") || !__builtin_cpu_supports("avx512bw") ||
        !__builtin_cpu_supports("avx512dq"))
        return &families[2];
    return &families[3];
}

#else

static const Family families[] = {
    {"generic", "NEON", 16, 32,
     " generic cortex-a53 cortex-a55 cortex-a72 cortex-a76 cortex-a78 neoverse-n1 neoverse-n2"
     " neoverse-v1 neoverse-v2 apple-m1 apple-m2 "},
};

static const Family *host_family(void) { return &families[0]; }

#endif

static int64_t host_cache_bytes(void) {
    enum { USUAL_CACHE_BYTES = 512 << 10 };
    long bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
    return bytes > 0 ? bytes : USUAL_CACHE_BYTES;
}

static Target target_of(const Family *family, const char *cpu) {
    return (Target){cpu, family->vector_bytes, family->vector_registers, host_cache_bytes(), false};
}

static Target target_named(const char *name) {
    if (string_equal(name, "native"))
        return target_of(host_family(), NULL);
    Text known = {0};
    for (const Family *family = families; family < families + COUNT_OF(families); family++) {
        text_format(&known, "%s, ", family->cpu);
        if (!strstr(family->members, string_format(" %s ", name)))
            continue;
        if (family > host_family())
            fail(NOWHERE, "code for the CPU '%s' needs %s, which this CPU lacks", name,
                 family->instructions);
        return target_of(family, family->cpu);
    }
    fail(NOWHERE, "the CPU '%s' is unknown on this architecture; try %sor native", name,
         text_string(&known));
}

// The next word of `*text`, or the empty string.
static const char *take_word(const char **text) {
    const char *start = *text + strspn(*text, " \t");
    *text = start + strcspn(start, " \t");
    return string_copy(start, (size_t)(*text - start));
}

Target target_parse(const char *text) {
    Target target = target_of(host_family(), NULL);
    if (!text)
        return target;
    const char *word = take_word(&text);
    if (!string_equal(word, "llvm"))
        fail(NOWHERE, "the target '%s' is unknown; the only one is llvm", word);
    bool uses_blas = false;
    while (*(word = take_word(&text))) {
        const char *cpu = string_after(word, "-mcpu="), *library = string_after(word, "-libs=");
        if (cpu)
            target = target_named(cpu);
        else if (!library)
            fail(NOWHERE, "the target option '%s' is unknown; try -mcpu=NAME or -libs=cblas", word);
        else if (!string_equal(library, "cblas"))
            fail(NOWHERE, "the library '%s' is unknown; the only one is cblas", library);
        else
            uses_blas = true;
    }
    target.uses_blas = uses_blas;
    return target;
}

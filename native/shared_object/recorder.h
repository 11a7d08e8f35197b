// Gathers the kernels that a program will want, to be compiled ahead of time
// (native/shared_object/catalogue.h).
//
// The recorder's Jit plans and translates for the target, but compiles and runs nothing: a call on
// it takes the reference operators. So the target may be any CPU.
#pragma once

#include "native/loops/whole.h"
#include "native/shared_object/catalogue.h"

typedef struct KernelRecorder KernelRecorder;

KernelRecorder *recorder_new(Target target);

// Plans from now on leave no products to BLAS, as those of a stream do not.
void recorder_without_blas(KernelRecorder *recorder);

// Run examples on instances of this.
Jit *recorder_jit(const KernelRecorder *recorder);

// After the entry's example, if it has one: adds what its types show.
void record_entry(KernelRecorder *recorder, const Definition *entry);

// After that, for each site of its instance: adds what types show, if the example did not meet it.
void record_site(KernelRecorder *recorder, const WholeSite *site);

typedef struct NamedKernel {
    const char *symbol;
    Kernel kernel;
} NamedKernel;

typedef struct Inventory {
    VECTOR(NamedKernel) kernels; // no two alike
    Text patterns;               // as `catalogue_new` takes them
} Inventory;

Inventory recorder_finish(KernelRecorder *recorder);

// For the sites of its Jit: these arguments were met, and this kernel is wanted.
void record_call(KernelRecorder *recorder, const Function *function, const Value *arguments);
void record_kernel(KernelRecorder *recorder, Kernel kernel);

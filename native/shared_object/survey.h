// Gathers the kernels that a program will want, to be compiled ahead of time
// (native/shared_object/catalogue.h).
//
// The survey's Jit plans and translates for the target, but compiles and runs nothing: a call on it
// takes the reference operators. So the target may be any CPU.
#pragma once

#include "native/loops/whole.h"
#include "native/shared_object/catalogue.h"

typedef struct Survey Survey;

Survey *survey_new(Target target);

// Plans from now on leave no products to BLAS, as those of a stream do not.
void survey_without_blas(Survey *survey);

// Run examples on instances of this.
Jit *survey_jit(const Survey *survey);

// After the entry's example, if it has one: adds what its types show, and generic kernels.
void survey_entry(Survey *survey, const Definition *entry);

// After that, for each site of its instance: adds what types show, if the example did not meet it.
void survey_site(Survey *survey, const WholeSite *site);

typedef struct NamedKernel {
    const char *symbol;
    Kernel kernel;
} NamedKernel;

typedef struct Inventory {
    VECTOR(NamedKernel) kernels; // no two alike
    Text patterns;               // as `catalogue_new` takes them
} Inventory;

Inventory survey_finish(Survey *survey);

// For the sites of its Jit: these arguments were met, and this kernel is wanted.
void survey_call(Survey *survey, const Function *function, const Value *arguments);
void survey_kernel(Survey *survey, Kernel kernel);

// Running Relay text in tests, and comparing what comes of it.
#pragma once

#include "base/error.h"
#include "vm/vm.h"

// The checked @main of `text`.
Definition *checked_main(const char *text);

// A value, or the fault that came instead.
typedef struct Outcome {
    Value value;
    const Error *fault;
} Outcome;

Outcome interpreted(const Definition *entry, const Value *arguments);

Outcome outcome_of_instance(Instance *instance, const Value *arguments);

// On the VM, without native code.
Outcome executed(const Module *module, const Value *arguments);

// Fails, showing `text`, unless they are equal values, with floats close; or faults on one line.
void require_same_outcome(const char *text, Outcome expected, Outcome found);
const char *outcome_string(Outcome outcome);

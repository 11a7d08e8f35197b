// A running kernel's arguments, and the runtime that it calls.
#pragma once

#include "native/loops/launch.h"

// It is on the stack, like its arrays, which keeps what they point to alive.
typedef struct Invocation {
    KernelStatus (*runtime)(struct Invocation *invocation, int64_t call); // first, for CODE_CALL
    const Launch *launch;
    void **buffers;
    int64_t *rows;
    const Tensor **tensors; // for each buffer that is a tensor's own memory
    Value *boxes;
    Progress progress;
    KernelStatus status;
    Journal references;        // what has been written to them
    int64_t journal_iteration; // in this iteration
} Invocation;

// Makes the blueprint's call of that number. A failure is a fault, which the VM will meet again.
KernelStatus serve_call(Invocation *invocation, int64_t call);

// Once the kernel has returned: restores what its last iteration has overwritten.
void undo_writes(Invocation *invocation);

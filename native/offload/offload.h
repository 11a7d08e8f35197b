// Where the VM meets an outside backend: the calls of a partition.
#pragma once

#include "passes/partition/accelerator.h"

// It serves one thread at a time. Making one runs none of the backend's code.
typedef struct OffloadSite OffloadSite;

OffloadSite *offload_site_new(const Accelerator *accelerator, const Function *partition,
                              int threads);

// As `fused_run`. It returns false if the backend refuses, if a tensor is empty, or if an operator
// rejects the shapes, and fails with the backend's name if that fails. The first call sets the
// backend up, and registers its state with `add_resource`.
bool offload_run(OffloadSite *site, const Value *arguments, Value *results);

// For a program that answers requests, and would rather collect garbage between them. It is part of
// base/memory.c.
#pragma once

#include <stddef.h>

// From now on an allocation starts no collection until that many bytes have come since the last.
void memory_be_patient(size_t bytes);

// Collects, unless little has been allocated since the last time.
void memory_collect_now(void);

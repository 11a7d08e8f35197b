// How many cores the process may keep busy.
#pragma once

#include <sched.h>

// Room for as many cores as Linux can have, which one cpu_set_t is not.
typedef struct Affinity {
    cpu_set_t sets[8];
} Affinity;

// Those of this thread's affinity, or fewer if a control group allows less time. At least 1.
int usable_cores(void);

// The tightest CPU quota of the process's control groups (v1 and v2) and their ancestors, in whole
// cores and at least 1; INT_MAX if there is none. `process` is a folder such as "/proc/self".
int control_group_cores(const char *process);

#include "runtime/files/origin.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

static char folder[PATH_MAX];

// A library's name may be relative to a working folder that the host later leaves.
__attribute__((constructor)) static void find_folder(void) {
    Dl_info info;
    struct link_map *map;
    if (!dladdr1(folder, &info, (void **)&map, RTLD_DL_LINKMAP) ||
        !realpath(*map->l_name ? map->l_name : "/proc/self/exe", folder))
        *folder = 0;
    else
        *strrchr(folder, '/') = 0;
}

const char *own_folder(void) { return *folder ? folder : NULL; }

#include "frontend/file/location.h"

#include "base/error.h"
#include "runtime/files/file.h"

#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>

// With its last slash.
static const char *folder_of(const char *path) {
    const char *slash = strrchr(path, '/');
    return slash ? string_copy(path, slash + 1 - path) : "./";
}

// NULL if there is no such file.
static const char *resolved(const char *path) {
    char real[PATH_MAX];
    return realpath(path, real) ? string_copy(real, strlen(real)) : NULL;
}

// CACHE/REPOSITORY/snapshots/ holds links into CACHE/REPOSITORY/blobs/. A blob may in turn link
// into CACHE/blobs/, which the repositories share and which has a marker.
static bool is_hub_blob(const char *folder, const char *data) {
    for (const char *at = folder; (at = strstr(at, "/snapshots/")); at++) {
        const char *repository = string_copy(folder, at - folder);
        const char *shared = string_format("%sblobs/", folder_of(repository));
        if (string_after(data, string_format("%s/blobs/", repository)) ||
            (string_after(data, shared) &&
             resolved(string_format("%s.huggingface-shared-blobs", shared))))
            return true;
    }
    return false;
}

static bool belongs_to_model(const char *model_path, const char *path) {
    const char *folder = resolved(folder_of(model_path)), *data = resolved(path);
    if (!folder || !data)
        fail_to_read(path);
    folder = string_equal(folder, "/") ? folder : string_format("%s/", folder);
    const char *model = resolved(model_path);
    return string_after(data, folder) || is_hub_blob(folder, data) ||
           (model && string_equal(folder_of(model), folder_of(data)));
}

const char *external_data_path(const char *model_path, const char *location, const char *tensor) {
    const char *path = string_format("%s%s", folder_of(model_path), location);
    bool climbs = strstr(string_format("/%s/", location), "/../") != NULL;
    if (*location == '/' || climbs || !belongs_to_model(model_path, path))
        fail(NOWHERE, "the data of tensor '%s' is in %s, which is outside the model's folder",
             tensor, location);
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        fail(NOWHERE, "the data of tensor '%s' is in %s, which is no plain file", tensor, path);
    return path;
}

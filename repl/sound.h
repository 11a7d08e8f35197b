// Sound files as tensors. libsndfile is linked into the `baton` program alone, never the library.
#pragma once

#include "base/report.h"
#include "runtime/files/array_file.h"

// The arrays of an array file, or a sound file's one, which has the empty name. That is float32, of
// shape (samples) for one channel and else (samples, channels). Says its rate on standard error.
ArrayFile input_file_open(const char *path, ReportStyle style);

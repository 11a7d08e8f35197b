// Constants in a file beside the program. Behind `#[constants = "model.npz"]`,
// `meta[relay.Constant][3]` is that file's array named "3".
#pragma once

#include "lang/text/metadata.h"

// Gives each use its value and type. `mention` is where the program names the file.
void constants_file_read(const char *name, Location mention, ConstantUses uses);

void constants_file_write(const char *path, Values constants);

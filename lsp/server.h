// A language server on standard input and output: version 3.17 of the Language Server Protocol.
#pragma once

#include <stdbool.h>

// Until the client says `exit`, or the input ends. Returns whether it asked to shut down first.
bool serve_language(void);

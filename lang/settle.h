// Spares the collector the search of large trees that have stopped changing: base/settled.h.
#pragma once

#include "lang/ir.h"

// It covers their expressions, variables and types, but not the Definitions themselves.
void settle_definitions(Definitions definitions);

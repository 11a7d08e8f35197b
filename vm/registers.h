// Register allocation.
#pragma once

#include "vm/assembler.h"

// Renumbers the registers of a routine whose code is complete, in the code and in its loop sites,
// so that each is used again after its value's last use. The arguments keep their places. Fills in
// the FORMAT_DEAD operands, and returns the number of registers.
Word pack_registers(const Assembler *assembler);

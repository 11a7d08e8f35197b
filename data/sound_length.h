// Whether a sound file is whole. libsndfile reads most formats as far as they go and says nothing,
// so this follows their containers far enough to find the length that they declare.
#pragma once

#include <stddef.h>
#include <stdint.h>

// Fails if the file was cut short. A program that writes to a pipe cannot go back to its header and
// leaves a placeholder for the length; that is overwritten here with the real one.
void sound_settle_length(const char *path, uint8_t *bytes, size_t size);

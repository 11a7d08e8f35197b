// An undo log: what was changed through it can be put back, in time that follows the changes and
// not the size of what was changed. A NULL journal makes the changes and keeps nothing.
#pragma once

#include "base/map.h"

// All zeros is the empty journal.
typedef struct Journal {
    VECTOR(struct Change) changes;
} Journal;

// `map_set` and `map_set_address`.
void journal_set(Journal *journal, Map *map, const char *key, const void *value);
void journal_set_address(Journal *journal, Map *map, const void *key, const void *value);

// Remembers the present content of a variable or a field, which is about to change.
#define JOURNAL_SAVE(journal, place) journal_save((journal), &(place), sizeof(place))
void journal_save(Journal *journal, void *place, size_t bytes);

// Both leave the journal empty.
void journal_undo(Journal *journal);
void journal_commit(Journal *journal);

#include "base/journal.h"

#include <string.h>

typedef enum ChangeKind { CHANGE_BY_STRING, CHANGE_BY_ADDRESS, CHANGE_OF_BYTES } ChangeKind;

typedef struct Change {
    ChangeKind kind;
    void *place; // a Map, or the bytes
    const void *key, *before;
    size_t bytes;
} Change;

void journal_set(Journal *journal, Map *map, const char *key, const void *value) {
    if (journal)
        PUSH(journal->changes, (Change){CHANGE_BY_STRING, map, key, map_get(map, key), 0});
    map_set(map, key, value);
}

void journal_set_address(Journal *journal, Map *map, const void *key, const void *value) {
    if (journal)
        PUSH(journal->changes, (Change){CHANGE_BY_ADDRESS, map, key, map_get_address(map, key), 0});
    map_set_address(map, key, value);
}

void journal_save(Journal *journal, void *place, size_t bytes) {
    if (journal)
        PUSH(journal->changes,
             (Change){CHANGE_OF_BYTES, place, NULL, duplicate(place, bytes), bytes});
}

void journal_undo(Journal *journal) {
    while (journal->changes.count) {
        Change change = POP(journal->changes);
        switch (change.kind) {
        case CHANGE_BY_STRING: map_set(change.place, change.key, change.before); break;
        case CHANGE_BY_ADDRESS: map_set_address(change.place, change.key, change.before); break;
        case CHANGE_OF_BYTES: memcpy(change.place, change.before, change.bytes); break;
        }
    }
    journal_commit(journal);
}

void journal_commit(Journal *journal) { *journal = (Journal){0}; }

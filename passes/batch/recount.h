// Rewriting a loop so that what it reads on each iteration follows from a counter.
#pragma once

#include "lang/ir.h"

typedef struct WalkedList {
    size_t variable; // of the loop, which holds the rest of the list
    Arm cons, nil;
} WalkedList;

// Whether the loop only matches a list, and passes its tail to the next iteration.
bool recognise_walk(Expr *loop, WalkedList *walk);

// Makes a loop that walks down a list count its items instead, and turns the matches that only take
// a value apart into plain steps. Returns the bindings that must come before the loop.
Bindings recount_loop(Expr *loop);

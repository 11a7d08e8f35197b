// Merges the neighbouring vertices of one owner in an acyclic graph, so that it stays acyclic.
#pragma once

#include "base/memory.h"

typedef struct Vertex Vertex;
typedef VECTOR(Vertex *) Vertices;

// A vertex without an owner stays alone.
Vertex *vertex_new(const void *owner);

// `to` needs `from`. Nothing comes of linking a vertex to itself.
void vertex_link(Vertex *from, Vertex *to);

// Each vertex comes after those that it needs. Returns the number of regions, and numbers them in
// such an order too, as near to the given one as they allow.
//
// Afterwards, merging any two neighbours of one owner would make a cycle. That holds unless finding
// out takes more than a million steps and some hundreds for each link, so the time is linear.
size_t find_regions(Vertices vertices);
size_t vertex_region(Vertex *vertex);

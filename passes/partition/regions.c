// Merging two vertices makes a cycle if another path between them leaves their owner. A vertex's
// *level* is the most times that a path to it leaves an owner, so two of one owner and level merge
// safely. For other neighbours, a search from both ends looks for such a path.
#include "passes/partition/regions.h"

enum { BASE_STEPS = 1000000, STEPS_PER_LINK = 256 };

typedef enum Direction { BACKWARDS, FORWARDS } Direction;

struct Vertex {
    const void *owner;
    Vertices neighbours[2]; // by Direction
    size_t level;
    Vertex *leader; // leads to the vertex that stands for its region; NULL in that one
    Vertex *next;   // round its region
    // In a leader:
    size_t seen_by[2]; // the last search that came by, in each Direction
    size_t number;     // from 1; 0 until it is placed
};

Vertex *vertex_new(const void *owner) {
    Vertex *vertex = NEW_WITH(Vertex, .owner = owner);
    vertex->next = vertex;
    return vertex;
}

void vertex_link(Vertex *from, Vertex *to) {
    Vertices *users = &from->neighbours[FORWARDS];
    if (from == to || (users->count && LAST(*users) == to))
        return;
    PUSH(*users, to);
    PUSH(to->neighbours[BACKWARDS], from);
}

static Vertex *leader_of(Vertex *vertex) {
    for (; vertex->leader; vertex = vertex->leader)
        if (vertex->leader->leader)
            vertex->leader = vertex->leader->leader;
    return vertex;
}

static bool may_merge(Vertex *a, Vertex *b) {
    return a->owner && a->owner == b->owner && leader_of(a) != leader_of(b);
}

static void merge(Vertex *a, Vertex *b) {
    Vertex *after_a = a->next, *leader = leader_of(a);
    leader_of(b)->leader = leader;
    a->next = b->next;
    b->next = after_a;
}

static void merge_by_level(Vertex *vertex) {
    Vertices needs = vertex->neighbours[BACKWARDS];
    EACH(i, needs) {
        const Vertex *need = needs.items[i];
        size_t level = need->level + (need->owner && need->owner != vertex->owner);
        vertex->level = level > vertex->level ? level : vertex->level;
    }
    EACH(i, needs)
        if (needs.items[i]->level == vertex->level && may_merge(needs.items[i], vertex))
            merge(needs.items[i], vertex);
}

// ---- Searching

// A place among the links of a region.
typedef struct Cursor {
    Vertex *region, *member; // the member is NULL at the end
    size_t link;
} Cursor;

static Cursor cursor_on(Vertex *region) { return (Cursor){region, region, 0}; }

// Takes one step. Returns the region behind the link, or NULL if the step was to another member.
static Vertex *advance(Cursor *cursor, Direction direction) {
    Vertices neighbours = cursor->member->neighbours[direction];
    if (cursor->link < neighbours.count)
        return leader_of(neighbours.items[cursor->link++]);
    cursor->member = cursor->member->next == cursor->region ? NULL : cursor->member->next;
    cursor->link = 0;
    return NULL;
}

typedef struct Searcher {
    int64_t steps_left;
    size_t searches;
    Vertices found[2]; // by Direction
} Searcher;

// Breadth first, and a step from each end in turn: one end usually has little around it.
static bool may_have_detour(Searcher *self, Vertex *from, Vertex *to) {
    Vertex *starts[] = {[BACKWARDS] = to, [FORWARDS] = from};
    Cursor cursors[2];
    size_t done[2] = {0}, search = ++self->searches;
    for (Direction side = BACKWARDS; side <= FORWARDS; side++) {
        self->found[side].count = 0;
        starts[side]->seen_by[side] = search;
        cursors[side] = cursor_on(starts[side]);
    }
    for (Direction side = BACKWARDS; self->steps_left-- > 0; side = !side) {
        Cursor *cursor = &cursors[side];
        if (!cursor->member && done[side] == self->found[side].count)
            return false;
        if (!cursor->member)
            *cursor = cursor_on(self->found[side].items[done[side]++]);
        Vertex *region = advance(cursor, side);
        bool is_direct = cursor->region == starts[side] && region == starts[!side];
        if (!region || is_direct || region->seen_by[side] == search)
            continue;
        if (region->seen_by[!side] == search)
            return true;
        region->seen_by[side] = search;
        PUSH(self->found[side], region);
    }
    return true;
}

// Returns whether it merged any, which may take a detour away from others.
static bool merge_by_search(Searcher *searcher, Vertices vertices) {
    bool has_merged = false;
    EACH(index, vertices) {
        Vertex *vertex = vertices.items[index];
        EACH(i, vertex->neighbours[BACKWARDS]) {
            Vertex *need = vertex->neighbours[BACKWARDS].items[i];
            searcher->steps_left--;
            if (may_merge(need, vertex) &&
                !may_have_detour(searcher, leader_of(need), leader_of(vertex))) {
                merge(need, vertex);
                has_merged = true;
            }
        }
    }
    return has_merged;
}

// ---- Ordering

// Places each region after those that it needs, depth first but without recursion.
static size_t number_regions(Vertices vertices) {
    VECTOR(Cursor) path = {0};
    size_t count = 0;
    EACH(i, vertices) {
        if (!leader_of(vertices.items[i])->number)
            PUSH(path, cursor_on(leader_of(vertices.items[i])));
        while (path.count) {
            if (!LAST(path).member) {
                POP(path).region->number = ++count;
                continue;
            }
            Vertex *need = advance(&LAST(path), BACKWARDS);
            if (need && need != LAST(path).region && !need->number)
                PUSH(path, cursor_on(need));
        }
    }
    return count;
}

size_t find_regions(Vertices vertices) {
    Searcher searcher = {.steps_left = BASE_STEPS};
    EACH(i, vertices) {
        merge_by_level(vertices.items[i]);
        searcher.steps_left +=
            STEPS_PER_LINK * (int64_t)(vertices.items[i]->neighbours[BACKWARDS].count + 1);
    }
    while (merge_by_search(&searcher, vertices)) {
    }
    return number_regions(vertices);
}

size_t vertex_region(Vertex *vertex) { return leader_of(vertex)->number - 1; }

// Groups of streams. A group is one stream without a state, of its function mapped over rows
// (driver/group.h). The group keeps each member's state. A push gathers those of the members that
// take part, and puts the next ones back.
#include "api/handles.h"
#include "driver/group.h"

#include <limits.h>

typedef enum Standing { FREE, JOINED, PUSHED } Standing;

// One part of the arguments.
typedef struct Column {
    Part part;
    char *states;   // by member; NULL unless it is fed
    char *gathered; // by row of the push
    int64_t shape[RANK_LIMIT + 1];
} Column;

struct baton_group {
    baton_stream *stream;
    Resources *resources;
    Mapped mapped;
    size_t size;
    Column *columns;
    const void **inputs;
    const int64_t **shapes;
    DLTensor *outputs;
    Standing *standings; // by member
};

static size_t row_bytes(const Column *column) { return tensor_bytes(column->part.first); }

// ---- Members

bool baton_group_reset(baton_group *group, size_t member) {
    if (member >= group->size || group->standings[member] == FREE)
        return false;
    EACH(i, group->mapped.parts) {
        const Column *column = &group->columns[i];
        if (column->states && row_bytes(column))
            memcpy(column->states + member * row_bytes(column), column->part.first->data,
                   row_bytes(column));
    }
    return true;
}

bool baton_group_join(baton_group *group, size_t *member) {
    for (*member = 0; *member < group->size; ++*member) {
        if (group->standings[*member] == FREE) {
            group->standings[*member] = JOINED;
            return baton_group_reset(group, *member);
        }
    }
    return false;
}

bool baton_group_leave(baton_group *group, size_t member) {
    if (member >= group->size || group->standings[member] == FREE)
        return false;
    group->standings[member] = FREE;
    return true;
}

// ---- Pushes

typedef struct Stranger {
    size_t member;
    bool is_repeated;
} Stranger;

static void *refuse_stranger(const void *request) {
    const Stranger *stranger = request;
    fail(NOWHERE,
         stranger->is_repeated ? "member %zu is in one push twice" : "the group has no member %zu",
         stranger->member);
}

static bool are_members(baton_group *group, const size_t *members, size_t count,
                        baton_error **error) {
    size_t done = 0;
    for (; done < count && members[done] < group->size && group->standings[members[done]] == JOINED;
         done++)
        group->standings[members[done]] = PUSHED;
    if (done < count && error)
        serve(refuse_stranger,
              &(Stranger){members[done],
                          members[done] < group->size && group->standings[members[done]] == PUSHED},
              NULL, error);
    for (size_t i = 0; i < done; i++)
        group->standings[members[i]] = JOINED;
    return done == count;
}

static void *refuse_growth(const void *request) {
    const baton_group *group = request;
    fail(group->mapped.entry->location,
         "the state of a group must keep the shapes that it started with");
}

static bool fits(const Column *column, const DLTensor *next) {
    const Tensor *first = column->part.first;
    return next->ndim == 1 + first->rank &&
           next->dtype.bits == CHAR_BIT * dtype_size(first->dtype) &&
           (!first->rank ||
            !memcmp(next->shape + 1, first->shape, (size_t)first->rank * sizeof(int64_t)));
}

const DLTensor *baton_group_push(baton_group *group, const size_t *members, size_t count,
                                 const void *const *inputs, baton_error **error) {
    if (!are_members(group, members, count, error))
        return NULL;
    EACH(i, group->mapped.parts) {
        Column *column = &group->columns[i];
        size_t bytes = row_bytes(column);
        column->shape[0] = (int64_t)count;
        group->inputs[i] = column->states ? column->gathered : inputs ? *inputs++ : NULL;
        for (size_t row = 0; column->states && bytes && row < count; row++)
            memcpy(column->gathered + row * bytes, column->states + members[row] * bytes, bytes);
    }
    const DLTensor *results =
        baton_stream_push_shorter(group->stream, group->inputs, group->shapes, error);
    for (size_t i = 0; results && count && i < group->mapped.parts.count; i++)
        if (group->columns[i].states &&
            !fits(&group->columns[i], &results[group->columns[i].part.output]))
            results = serve(refuse_growth, group, NULL, error);
    if (!results)
        return NULL;
    EACH(i, group->mapped.parts) {
        const Column *column = &group->columns[i];
        size_t bytes = row_bytes(column);
        for (size_t row = 0; column->states && bytes && row < count; row++)
            memcpy(column->states + members[row] * bytes,
                   (const char *)results[column->part.output].data + row * bytes, bytes);
    }
    for (size_t i = 0; i < group->mapped.field_count; i++)
        group->outputs[i] = group->mapped.is_tensor[i] ? results[i] : (DLTensor){0};
    return group->outputs;
}

// ---- Making one

static void set_up(void *context) {
    baton_group *group = context;
    size_t count = group->mapped.parts.count;
    group->columns = NEW_ARRAY(Column, count);
    group->inputs = NEW_ARRAY(const void *, count);
    group->shapes = NEW_ARRAY(const int64_t *, count);
    group->outputs = NEW_ARRAY(DLTensor, group->mapped.field_count + 1);
    group->standings = NEW_ARRAY(Standing, group->size);
    EACH(i, group->mapped.parts) {
        Column *column = &group->columns[i];
        column->part = group->mapped.parts.items[i];
        for (int axis = 0; axis < column->part.first->rank; axis++)
            column->shape[1 + axis] = column->part.first->shape[axis];
        group->shapes[i] = column->shape;
        if (column->part.output == NOT_FED)
            continue;
        column->states = allocate_off_heap(group->resources, group->size * row_bytes(column));
        column->gathered = allocate_off_heap(group->resources, group->size * row_bytes(column));
    }
}

typedef struct Mapping {
    const baton_function *function;
    const Value *first;
    const int64_t *feeds;
    Mapped mapped;
} Mapping;

static void map_function(void *context) {
    Mapping *mapping = context;
    const Program *program = program_base(mapping->function->model->loaded.program);
    mapping->mapped =
        map_over_members(program->scope, mapping->function->entry, mapping->first, mapping->feeds);
}

static void *open_group(const void *context) {
    const StreamRequest *request = context;
    if (!request->rows || request->rows > INT32_MAX)
        fail(NOWHERE, "the size of a group is %zu, but must be from 1 to 2^31 - 1", request->rows);
    Value *first = NEW_ARRAY(Value, parameters_of(request->function).count);
    Mapping mapping = {request->function, first, .feeds = read_stream_request(request, first)};
    with_lock(LOCK_SHARED, map_function, &mapping);
    Mapped mapped = mapping.mapped;
    Value *stacked = NEW_ARRAY(Value, mapped.parts.count);
    EACH(i, mapped.parts) {
        Tensor *rows = tensor_for_rows(mapped.parts.items[i].first, (int64_t)request->rows);
        for (size_t row = 0; row < request->rows; row++)
            tensor_set_row(rows, (int64_t)row, mapped.parts.items[i].first);
        stacked[i] = value_tensor(rows);
    }
    baton_stream *stream =
        stream_of_rows(NEW_WITH(baton_function, request->function->model, .entry = mapped.entry),
                       stacked, request->reserve);
    baton_group *group = allocate_root(sizeof *group);
    *group = (baton_group){stream, .mapped = mapped, .size = request->rows};
    Error *error = protect_with_new_resources(&group->resources, set_up, group);
    if (!error)
        return group;
    baton_group_free(group);
    raise_error(error);
}

baton_group *baton_group_new(const baton_function *function, baton_value *const *arguments,
                             size_t count, const baton_feed *feeds, size_t feed_count, size_t size,
                             size_t reserve, baton_error **error) {
    StreamRequest request = {function, arguments, count, feeds, feed_count, reserve, .rows = size};
    return serve(open_group, &request, function->model->resources, error);
}

void baton_group_free(baton_group *group) {
    if (!group)
        return;
    baton_stream *stream = group->stream;
    free_handle(group, group->resources);
    baton_stream_free(stream);
}

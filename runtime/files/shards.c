// Safetensors that are split over several files. An index, such as model.safetensors.index.json,
// says which file beside it has each array: {"weight_map": {"w": "part-1.safetensors"}}
#include "runtime/files/array_formats.h"

#include <jansson.h>

enum { INDEX_BYTE_LIMIT = 100000000 }; // as for the header of one file

typedef struct Index {
    File file;
    json_t *json;
    VECTOR(const char *) names, shards; // each once, in the index's order
    Map shard_of;                       // an array's name -> one of `shards`
} Index;

static void decode_index(void *context) {
    Index *index = context;
    const char *path = index->file.path, *key;
    json_t *map = json_object_get(index->json, "weight_map"), *value;
    if (!json_is_object(map))
        fail(NOWHERE, "%s is JSON, but no index of safetensors shards: it has no weight_map", path);
    Map known = {0};
    json_object_foreach(map, key, value) {
        const char *text = json_string_value(value);
        if (!text || !*text || *text == '/' || strstr(string_format("/%s/", text), "/../"))
            fail(NOWHERE, "%s must give `%s` the name of a file in its own folder", path, key);
        const char *shard = map_get(&known, text);
        if (!shard) {
            shard = string_copy(text, strlen(text));
            map_set(&known, shard, shard);
            PUSH(index->shards, shard);
        }
        PUSH(index->names, string_copy(key, strlen(key)));
        map_set(&index->shard_of, LAST(index->names), shard);
    }
}

static Index read_index(File file) {
    if (file_size(file) > INDEX_BYTE_LIMIT)
        fail(NOWHERE, "%s is past the limit of %d bytes for an index of shards", file.path,
             INDEX_BYTE_LIMIT);
    size_t size;
    const char *text = file_read(file.path, &size), *start = text + strcspn(text, "{");
    json_error_t problem;
    Index index = {file, .json = json_loadb(start, size - (size_t)(start - text),
                                            JSON_REJECT_DUPLICATES, &problem)};
    if (!index.json)
        fail(NOWHERE, "%s is damaged at its line %d: %s", file.path, problem.line, problem.text);
    Error *error = protect(decode_index, &index);
    json_decref(index.json);
    if (error)
        raise_error(error);
    return index;
}

static void read_shard(File file, void *out) { *(ArrayFile *)out = safetensors_read(file); }

// Whether to take this shard's array of that name, which is then noted as found. The index decides
// between shards that have the same name.
static bool claim(const Index *index, const char *shard, const char *name, Map *found) {
    const char *owner = map_get(&index->shard_of, name);
    if (owner && owner != shard)
        return false;
    map_set(found, name, shard);
    return true;
}

ArrayFile shards_read(File file) {
    Index index = read_index(file);
    ArrayFile all = {0};
    Map found = {0};
    EACH(i, index.shards) {
        const char *shard = index.shards.items[i];
        ArrayFile part;
        file_read_with(path_beside(file.path, shard), read_shard, &part);
        EACH(k, part.arrays)
            if (claim(&index, shard, part.arrays.items[k].name, &found))
                PUSH(all.arrays, part.arrays.items[k]);
        EACH(k, part.refused)
            if (claim(&index, shard, part.refused.items[k].name, &found))
                PUSH(all.refused, part.refused.items[k]);
    }
    EACH(i, index.names) {
        const char *name = index.names.items[i];
        if (!map_get(&found, name))
            fail(NOWHERE, "%s says that `%s` is in %s, but it is not", file.path, name,
                 (const char *)map_get(&index.shard_of, name));
    }
    return all;
}

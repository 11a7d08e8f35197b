// The arms are rows of patterns. The first column is split by constructor, again and again, until
// no row is left, which shows a missing pattern, or the first row matches everything.
#include "typecheck/coverage.h"

#include "base/error.h"

// Where no case can be missing, the search serves only warnings, and is given up sooner.
enum { WORK_LIMIT = 20000000, OPTIONAL_WORK_LIMIT = 2000000 };

// A row's remaining patterns. NULL stands for a wildcard.
typedef struct Cell {
    const Pattern *pattern;
    const struct Cell *rest;
} Cell;

typedef struct Row {
    const Cell *cells;
    size_t arm;
    size_t tests; // how many of its cells are not wildcards
} Row;

typedef VECTOR(Row) Rows;

// The text of a missing value for each column.
typedef struct Example {
    const char *text;
    const struct Example *rest;
} Example;

typedef struct Search {
    bool *is_reachable;
    size_t work, work_limit;
    Location location;
    Rows arms;
    const Example *missing;
} Search;

static const Pattern *as_test(const Pattern *pattern) {
    return pattern->kind == PATTERN_CONSTRUCTOR || pattern->kind == PATTERN_TUPLE ? pattern : NULL;
}

// The rows that can match a value made by `constructor`, with its `arity` fields as new columns.
static Rows specialise(Search *search, Rows rows, const Constructor *constructor, size_t arity) {
    search->work += rows.count * (arity + 1);
    if (search->work > search->work_limit)
        fail(search->location, "this match has more cases than the checker's limit; end it with an "
                               "arm for _, or write match?");
    Rows kept = {0};
    EACH(i, rows) {
        const Pattern *first = rows.items[i].cells->pattern;
        if (first && first->constructor != constructor)
            continue;
        Row row = {rows.items[i].cells->rest, rows.items[i].arm,
                   rows.items[i].tests - (first != NULL)};
        for (size_t field = arity; field-- > 0;) {
            row.cells =
                NEW_WITH(Cell, first ? as_test(first->fields.items[field]) : NULL, row.cells);
            row.tests += row.cells->pattern != NULL;
        }
        PUSH(kept, row);
    }
    return kept;
}

// Folds the first `arity` examples into one under `name`.
static const Example *fold(const char *name, size_t arity, const Example *examples) {
    Text text = {0};
    text_add(&text, name);
    for (size_t i = 0; i < arity && examples; i++, examples = examples->rest)
        text_format(&text, "%s%s", i ? ", " : "(", examples->text);
    text_add(&text, arity ? (*name || arity > 1 ? ")" : ",)") : *name ? "" : "()");
    return NEW_WITH(Example, text_string(&text), examples);
}

static const Example *wildcards(size_t count, const Example *rest) {
    while (count--)
        rest = NEW_WITH(Example, "_", rest);
    return rest;
}

// Marks the arms that some value reaches. Returns an example of what none matches, or NULL.
static const Example *explore(Search *search, Rows rows, size_t columns) {
    static const Example end = {"", NULL};
    guard_stack(search->location);
    if (!rows.count)
        return wildcards(columns, &end);
    if (!rows.items[0].tests) {
        search->is_reachable[rows.items[0].arm] = true;
        return NULL;
    }
    const Pattern *test = NULL;
    EACH(i, rows)
        if (!test)
            test = rows.items[i].cells->pattern;
    if (!test || test->kind == PATTERN_TUPLE) {
        size_t arity = test ? test->fields.count : 0;
        const Example *missing =
            explore(search, specialise(search, rows, NULL, arity), columns - 1 + arity);
        return !missing ? NULL : test ? fold("", arity, missing) : wildcards(1, missing);
    }
    const DataType *type = test->constructor->owner;
    bool *is_tested = NEW_ARRAY(bool, type->constructors.count), has_tried_untested = false;
    EACH(i, rows)
        if (rows.items[i].cells->pattern)
            is_tested[rows.items[i].cells->pattern->constructor->tag.index] = true;
    const Example *example = NULL;
    EACH(i, type->constructors) {
        if (!is_tested[i] && has_tried_untested)
            continue; // they all leave the same rows
        has_tried_untested |= !is_tested[i];
        const Constructor *constructor = type->constructors.items[i];
        size_t arity = constructor->fields.count;
        const Example *missing =
            explore(search, specialise(search, rows, constructor, arity), columns - 1 + arity);
        if (missing && !example)
            example = fold(constructor->tag.name, arity, missing);
    }
    return example;
}

static bool matches_everything(const Pattern *pattern) {
    guard_stack(pattern->location);
    if (pattern->kind == PATTERN_CONSTRUCTOR && pattern->constructor->owner->constructors.count > 1)
        return false;
    EACH(i, pattern->fields)
        if (!matches_everything(pattern->fields.items[i]))
            return false;
    return true;
}

static void search_arms(void *context) {
    Search *search = context;
    search->missing = explore(search, search->arms, 1);
}

Coverage match_coverage(const Expr *match) {
    size_t count = match->match.arms.count;
    Search search = {.is_reachable = NEW_ARRAY(bool, count), .location = match->location};
    bool is_optional = match->match.is_partial;
    EACH(i, match->match.arms) {
        const Pattern *pattern = match->match.arms.items[i].pattern, *test = as_test(pattern);
        PUSH(search.arms, (Row){NEW_WITH(Cell, test, NULL), i, test != NULL});
        is_optional |= matches_everything(pattern);
    }
    search.work_limit = is_optional ? OPTIONAL_WORK_LIMIT : WORK_LIMIT;
    Error *error = speculate(search_arms, &search);
    if (error)
        memset(search.is_reachable, true, count * sizeof(bool));
    return (Coverage){search.missing ? search.missing->text : NULL, search.is_reachable,
                      is_optional ? NULL : error};
}

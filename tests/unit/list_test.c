// Lists against plain arrays, and the costs that runtime/list.h promises. A test of cost uses a
// size at which quadratic work would not end.
#include "runtime/list.h"
#include "tests/support/random.h"
#include "tests/support/testing.h"

enum { LARGE = 200000, VERSION_COUNT = 24, LONGEST_MODEL = 700 };

typedef struct Version {
    const List *list;
    int length;
    int32_t items[LONGEST_MODEL];
} Version;

static int64_t item_at(const List *list, int64_t index) {
    return list_get(list, index).scalar.integer;
}

// 0 to count - 1, as cells.
static const List *counting_cells(int count) {
    const List *list = NULL;
    while (count-- > 0)
        list = list_cons(value_int32(count), list);
    return list;
}

// Leaves the list as it is: indexing would give its cells a rope.
static void assert_matches(const Version *version) {
    assert_int_equal(list_length(version->list), version->length);
    const Value *items = list_to_array(version->list);
    const List *rest = version->list;
    for (int i = 0; i < version->length; i++, rest = list_tail(rest)) {
        assert_int_equal(items[i].scalar.integer, version->items[i]);
        assert_int_equal(list_head(rest).scalar.integer, version->items[i]);
        assert_int_equal(list_head(rest).dtype, DTYPE_INT32);
    }
    assert_null(rest);
}

static void model_cons(Version *version, int32_t item) {
    if (version->length == LONGEST_MODEL)
        return;
    memmove(version->items + 1, version->items, version->length++ * sizeof item);
    version->items[0] = item;
    version->list = list_cons(value_int32(item), version->list);
}

static void model_tail(Version *version) {
    if (version->length == 0)
        return;
    memmove(version->items, version->items + 1, --version->length * sizeof(int32_t));
    version->list = list_tail(version->list);
}

static void model_concat(Version *version, const Version *back) {
    if (version->length + back->length > LONGEST_MODEL)
        return;
    memcpy(version->items + version->length, back->items, back->length * sizeof(int32_t));
    version->length += back->length;
    version->list = list_concat(version->list, back->list);
}

static void model_reverse(Version *version) {
    Version old = *version;
    for (int i = 0; i < old.length; i++)
        version->items[i] = old.items[old.length - 1 - i];
    version->list = list_reverse(old.list);
}

static void model_rows(Version *version, int32_t first, int count) {
    static const ValueLayout layout = {
        LAYOUT_TENSOR, {.dtype = DTYPE_INT32, .count = 1}, .tag = NULL};
    version->length = count;
    for (int i = 0; i < count; i++)
        version->items[i] = first + i;
    void *column = duplicate(version->items, count * sizeof first);
    version->list = list_from_rows((Rows){&layout, duplicate(&column, sizeof column), 0, count, 1});
}

static void model_part(Version *version, int dropped, int kept) {
    memmove(version->items, version->items + dropped, kept * sizeof(int32_t));
    version->length = kept;
    version->list = list_take(list_drop(version->list, dropped), kept);
}

static void change(Version *version, const Version *other, uint64_t *state) {
    int32_t item = random_below(state, LARGE);
    int count = random_below(state, 30), index = random_below(state, version->length + 1) - 1;
    switch (random_below(state, 12)) {
    case 0:
        while (count--)
            model_cons(version, item + count);
        break;
    case 1:
        while (count--)
            model_tail(version);
        break;
    case 2: model_concat(version, other); break;
    case 3: model_concat(version, &(Version){list_cons(value_int32(item), NULL), 1, {item}}); break;
    case 4:
        if (index >= 0)
            version->list = list_set(version->list, index, value_int32(item));
        if (index >= 0)
            version->items[index] = item;
        break;
    case 5:
        version->length = count * random_below(state, 5);
        version->list = list_repeat(value_int32(item), version->length);
        for (int i = 0; i < version->length; i++)
            version->items[i] = item;
        break;
    case 6: model_reverse(version); break;
    case 7: model_rows(version, item, count * 3); break;
    case 8: model_part(version, (index + 1) / 4, version->length - (index + 1) / 2); break;
    case 9: version->list = list_from_chunks(list_chunks(version->list, version->length)); break;
    default:
        if (index >= 0)
            assert_int_equal(item_at(version->list, index), version->items[index]);
    }
}

static void random_operations_on_old_and_new_versions_match_arrays(void) {
    for (uint64_t seed = 1; seed <= 10; seed++) {
        uint64_t state = seed;
        Version *versions = NEW_ARRAY(Version, VERSION_COUNT);
        for (int step = 0; step < 4000; step++) {
            Version version = versions[random_below(&state, VERSION_COUNT)];
            change(&version, &versions[random_below(&state, VERSION_COUNT)], &state);
            assert_matches(&version);
            Version *replaced = &versions[random_below(&state, VERSION_COUNT)];
            assert_matches(replaced);
            *replaced = version;
        }
    }
}

static void every_tail_of_a_long_run_of_cells_is_cheap_to_index(void) {
    for (const List *list = counting_cells(LARGE); list; list = list_tail(list))
        assert_int_equal(item_at(list, list_length(list) - 1), LARGE - 1);
}

static void alternating_cons_and_get_is_cheap(void) {
    const List *list = NULL;
    for (int i = 0; i < LARGE; i++) {
        list = list_cons(value_int32(i), list);
        assert_int_equal(item_at(list, i / 2), i - i / 2);
    }
}

static void new_cells_on_one_old_version_are_cheap_to_index(void) {
    const List *shared = counting_cells(LARGE);
    for (int i = 1; i < LARGE; i++)
        assert_int_equal(item_at(list_cons(value_int32(-1), shared), i), i - 1);
}

static void a_queue_keeps_its_order(void) {
    const List *queue = counting_cells(1000);
    for (int i = 0; i < 100000; i++) {
        assert_int_equal(list_head(queue).scalar.integer, i);
        queue = list_concat(list_tail(queue), list_cons(value_int32(i + 1000), NULL));
    }
}

static void appending_one_by_one_is_cheap(void) {
    const List *list = NULL;
    for (int i = 0; i < LARGE; i++)
        list = list_concat(list, list_cons(value_int32(i), NULL));
    for (int i = 0; i < LARGE; i++)
        assert_int_equal(item_at(list, i), i);
}

static void cons_onto(void *list) { list_cons(value_int32(0), list); }
static void concat_with_itself(void *list) { list_concat(list, list); }

static void the_longest_list_works_and_cannot_grow(void) {
    const List *list = list_repeat(value_int32(7), LIST_LENGTH_LIMIT);
    list = list_set(list, LIST_LENGTH_LIMIT - 1, value_int32(8));
    assert_int_equal(item_at(list, LIST_LENGTH_LIMIT - 2), 7);
    assert_int_equal(item_at(list, LIST_LENGTH_LIMIT - 1), 8);
    expect_failure(cons_onto, (void *)list, "2147483648 items is past the limit");
    expect_failure(concat_with_itself, (void *)list, "4294967294 items is past the limit");
}

typedef struct Tally {
    const List *list;
    const void *mark;
    int visits;
} Tally;

static bool is_same_mark(const void *old_mark, const void *mark) { return old_mark == mark; }

static void count_and_refuse_negatives(Value item, void *tally) {
    ((Tally *)tally)->visits++;
    if (item.scalar.integer < 0)
        fail(NOWHERE, "negative");
}

static void visit(void *context) {
    Tally *tally = context;
    list_visit_unmarked(
        tally->list, &(ListVisitor){tally->mark, is_same_mark, count_and_refuse_negatives, tally});
}

static int visits(const List *list, const void *mark) {
    Tally tally = {list, mark, 0};
    visit(&tally);
    return tally.visits;
}

static void marked_parts_are_not_visited_again(void) {
    static const char marks[2];
    const List *cells = counting_cells(1000), *rope = list_reverse(cells);
    assert_int_equal(visits(cells, marks), 1000);
    assert_int_equal(visits(list_cons(value_int32(1), cells), marks), 1);
    assert_int_equal(visits(rope, marks), 1000);
    assert_int_equal(visits(list_tail(rope), marks), 0);
    assert_in_range(visits(list_set(rope, 500, value_int32(1)), marks), 1, 16);
    assert_in_range(visits(list_concat(rope, counting_cells(1)), marks), 1, 16);
    assert_int_equal(visits(rope, marks + 1), 1000);
}

static void a_mark_covers_only_what_passed(void) {
    static const char mark;
    const List *rope = list_set(list_reverse(counting_cells(100)), 0, value_int32(-1));
    assert_int_equal(visits(list_tail(rope), &mark), 99);
    Tally tally = {list_cons(value_int32(1), rope), &mark, 0};
    expect_failure(visit, &tally, "negative");
    expect_failure(visit, &tally, "negative");
}

RUN_TESTS(TEST(random_operations_on_old_and_new_versions_match_arrays),
          TEST(every_tail_of_a_long_run_of_cells_is_cheap_to_index),
          TEST(alternating_cons_and_get_is_cheap),
          TEST(new_cells_on_one_old_version_are_cheap_to_index), TEST(a_queue_keeps_its_order),
          TEST(appending_one_by_one_is_cheap), TEST(the_longest_list_works_and_cannot_grow),
          TEST(marked_parts_are_not_visited_again), TEST(a_mark_covers_only_what_passed))

// Each part of the subject that a pattern tests has one register, whichever path through the tree
// loads it. A pattern's variable is its part's register, so all paths to an arm share its body.
//
// The arms that may still match are rows of tests. The first row's first test is emitted, and the
// rows are divided among its branches. A row with a wildcard there is copied to every branch, which
// can grow exponentially, so copies have a budget. Once it is spent, a test covers only the leading
// rows that need it, and backtracks to the remaining rows if they all fail.
#include "vm/match.h"

// A part of the subject.
typedef struct Part {
    Operand operand;
    struct Part **fields; // of a tuple
    Map fields_by_constructor;
} Part;

// A tuple or constructor pattern that a part has yet to fit. Rows share the tails of their lists.
typedef struct Test {
    Part *part;
    const Pattern *pattern;
    const struct Test *next;
} Test;

typedef struct Row {
    Label arm;
    const Test *tests;
    size_t size; // of its whole pattern
} Row;

typedef VECTOR(Row) Rows;

// Where a test leads: to the fields that its rows need, and then to those rows.
typedef struct Branch {
    const Pattern *pattern; // one that has this constructor; NULL for all the others
    Rows rows;
    bool *needs_field;
    Label label;
    bool has_code;
} Branch;

typedef VECTOR(Branch *) Branches;

typedef struct Matcher {
    Assembler *assembler;
    Locals *locals;
    Location location;
    int64_t budget;
} Matcher;

// How many times the size of its patterns a match may spend on copies of rows.
enum { COPY_FACTOR = 8 };

static bool is_test(const Pattern *pattern) {
    return pattern->kind == PATTERN_CONSTRUCTOR || pattern->kind == PATTERN_TUPLE;
}

static bool is_needed(Matcher *matcher, const Pattern *pattern) {
    return is_test(pattern) || (pattern->kind == PATTERN_VARIABLE &&
                                local_of(matcher->locals, pattern->variable)->use_count);
}

// The parts inside `part` when it fits `pattern`.
static Part **fields_of(Matcher *matcher, Part *part, const Pattern *pattern) {
    bool is_tuple = pattern->kind == PATTERN_TUPLE;
    Part **fields = is_tuple ? part->fields
                             : map_get_address(&part->fields_by_constructor, pattern->constructor);
    if (fields)
        return fields;
    fields = NEW_ARRAY(Part *, pattern->fields.count);
    EACH(i, pattern->fields)
        fields[i] = NEW_WITH(Part, .operand = new_register(matcher->assembler, NULL));
    if (is_tuple)
        part->fields = fields;
    else
        map_set_address(&part->fields_by_constructor, pattern->constructor, fields);
    return fields;
}

// Binds the pattern's variables, and returns its size.
static size_t bind_pattern(Matcher *matcher, Part *part, const Pattern *pattern) {
    guard_stack(pattern->location);
    if (pattern->kind == PATTERN_VARIABLE)
        bind_local(matcher->locals, pattern->variable, part->operand);
    size_t size = 1;
    EACH(i, pattern->fields)
        size +=
            bind_pattern(matcher, fields_of(matcher, part, pattern)[i], pattern->fields.items[i]);
    return size;
}

static const Test *add_test(const Test *tests, Part *part, const Pattern *pattern) {
    return is_test(pattern) ? NEW_WITH(Test, part, pattern, tests) : tests;
}

static const Test *find_test(Row row, const Part *part) {
    const Test *test = row.tests;
    while (test && test->part != part)
        test = test->next;
    return test;
}

static const Test *without_test(const Test *tests, const Test *unwanted) {
    const Test *first, **link = &first;
    for (; tests != unwanted; tests = tests->next) {
        Test *copy = duplicate(tests, sizeof *tests);
        *link = copy;
        link = &copy->next;
    }
    *link = unwanted->next;
    return first;
}

// A row without tests always matches, so later rows are unreachable.
static bool is_decided(const Branch *branch) {
    return branch->rows.count && !LAST(branch->rows).tests;
}

// Adds a row that has passed `test`, with tests of the fields in its place.
static void add_passed_row(Matcher *matcher, Branch *branch, Row row, const Test *test) {
    Part **fields = fields_of(matcher, test->part, test->pattern);
    row.tests = without_test(row.tests, test);
    for (size_t i = test->pattern->fields.count; i-- > 0;) {
        const Pattern *field = test->pattern->fields.items[i];
        row.tests = add_test(row.tests, fields[i], field);
        if (is_needed(matcher, field))
            branch->needs_field[i] = branch->has_code = true;
    }
    PUSH(branch->rows, row);
}

static size_t case_index(const Pattern *pattern) {
    return pattern->kind == PATTERN_TUPLE ? 0 : pattern->constructor->tag.index;
}

static size_t case_count(const Pattern *pattern) {
    return pattern->kind == PATTERN_TUPLE ? 1 : pattern->constructor->owner->constructors.count;
}

// Fills `cases` with the branch for each constructor, and returns each branch once.
static Branches find_branches(Rows rows, const Test *first, Branch **cases) {
    Branches branches = {0};
    EACH(i, rows) {
        const Test *test = find_test(rows.items[i], first->part);
        if (!test || cases[case_index(test->pattern)])
            continue;
        PUSH(branches, NEW_WITH(Branch, .pattern = test->pattern,
                                .needs_field = NEW_ARRAY(bool, test->pattern->fields.count)));
        cases[case_index(test->pattern)] = LAST(branches);
    }
    if (branches.count < case_count(first->pattern))
        PUSH(branches, NEW(Branch));
    for (size_t i = 0; i < case_count(first->pattern); i++)
        if (!cases[i])
            cases[i] = LAST(branches);
    return branches;
}

static void deal_rows(Matcher *matcher, Rows rows, Part *part, Branches branches, Branch **cases) {
    EACH(i, rows) {
        const Test *test = find_test(rows.items[i], part);
        if (!test) {
            EACH(k, branches)
                if (!is_decided(branches.items[k]))
                    PUSH(branches.items[k]->rows, rows.items[i]);
        } else if (!is_decided(cases[case_index(test->pattern)])) {
            add_passed_row(matcher, cases[case_index(test->pattern)], rows.items[i], test);
        }
    }
}

// A branch that has nothing to load or to test leads straight to its arm, or to `failure`.
static void choose_label(Matcher *matcher, Branch *branch, Label failure) {
    branch->has_code |= branch->rows.count && branch->rows.items[0].tests;
    branch->label = branch->has_code     ? new_label(matcher->assembler)
                    : branch->rows.count ? branch->rows.items[0].arm
                                         : failure;
}

static bool is_list_pattern(const Pattern *pattern) {
    return pattern->kind == PATTERN_CONSTRUCTOR && pattern->constructor->owner->is_list;
}

static void emit_branch(Matcher *matcher, const Test *test, Branch **cases) {
    Assembler *assembler = matcher->assembler;
    size_t count = case_count(test->pattern);
    if (is_list_pattern(test->pattern)) {
        EMIT(assembler, matcher->location, OP_JUMP_IF_EMPTY, test->part->operand,
             use_label(assembler, cases[1]->label));
    } else if (count > 1) {
        EMIT(assembler, matcher->location, OP_SWITCH, test->part->operand, count);
        for (size_t i = 0; i < count; i++)
            emit_word(assembler, use_label(assembler, cases[i]->label));
        return;
    }
    emit_jump(assembler, matcher->location, cases[0]->label);
}

static void emit_loads(Matcher *matcher, Part *part, const Branch *branch) {
    const Pattern *pattern = branch->pattern;
    EACH(i, pattern->fields) {
        if (!branch->needs_field[i])
            continue;
        Operand field = fields_of(matcher, part, pattern)[i]->operand;
        if (is_list_pattern(pattern))
            EMIT(matcher->assembler, matcher->location, i ? OP_TAIL : OP_HEAD, field,
                 part->operand);
        else
            EMIT(matcher->assembler, matcher->location,
                 pattern->kind == PATTERN_TUPLE ? OP_TUPLE_FIELD : OP_DATA_FIELD, field,
                 part->operand, i);
    }
}

static void emit_rows(Matcher *matcher, Rows rows, Label failure);

static void emit_outcome(Matcher *matcher, Part *part, Branch *branch, Label failure) {
    if (!branch->has_code)
        return;
    branch->has_code = false;
    place_label(matcher->assembler, branch->label);
    if (branch->pattern)
        emit_loads(matcher, part, branch);
    emit_rows(matcher, branch->rows, failure);
}

// Makes the first test of the first row, for all of `rows`.
static void emit_test(Matcher *matcher, Rows rows, Label failure) {
    const Test *test = rows.items[0].tests;
    Branch **cases = NEW_ARRAY(Branch *, case_count(test->pattern));
    Branches branches = find_branches(rows, test, cases);
    deal_rows(matcher, rows, test->part, branches, cases);
    EACH(i, branches)
        choose_label(matcher, branches.items[i], failure);
    emit_branch(matcher, test, cases);
    for (size_t i = 0; i < case_count(test->pattern); i++)
        emit_outcome(matcher, test->part, cases[i], failure);
}

// How many of the leading rows the next test is to serve. Pays for the copies.
static size_t rows_to_serve(Matcher *matcher, Rows rows) {
    const Test *test = rows.items[0].tests;
    size_t caring = 0;
    while (caring < rows.count && find_test(rows.items[caring], test->part))
        caring++;
    for (size_t i = caring; i < rows.count && matcher->budget >= 0; i++)
        if (rows.items[i].tests && !find_test(rows.items[i], test->part))
            matcher->budget -= rows.items[i].size * (case_count(test->pattern) - 1);
    return matcher->budget >= 0 ? rows.count : caring;
}

static void emit_rows(Matcher *matcher, Rows rows, Label failure) {
    guard_stack(matcher->location);
    while (rows.items[0].tests) {
        size_t served = rows_to_serve(matcher, rows);
        if (served == rows.count) {
            emit_test(matcher, rows, failure);
            return;
        }
        Label rest = new_label(matcher->assembler);
        emit_test(matcher, (Rows){.items = rows.items, .count = served}, rest);
        if (!label_is_used(matcher->assembler, rest))
            return;
        place_label(matcher->assembler, rest);
        rows = (Rows){.items = rows.items + served, .count = rows.count - served};
    }
    emit_jump(matcher->assembler, matcher->location, rows.items[0].arm);
}

Label *emit_decisions(Assembler *assembler, Locals *locals, const Expr *match, Operand subject) {
    Matcher matcher = {assembler, locals, match->location, 0};
    Part *whole = NEW_WITH(Part, .operand = subject);
    Label *arms = NEW_ARRAY(Label, match->match.arms.count);
    Rows rows = {0};
    EACH(i, match->match.arms) {
        const Pattern *pattern = match->match.arms.items[i].pattern;
        size_t size = bind_pattern(&matcher, whole, pattern);
        matcher.budget += COPY_FACTOR * size;
        arms[i] = new_label(assembler);
        PUSH(rows, (Row){arms[i], add_test(NULL, whole, pattern), size});
    }
    Label failure = new_label(assembler);
    if (rows.count)
        emit_rows(&matcher, rows, failure);
    if (!rows.count || label_is_used(assembler, failure)) {
        place_label(assembler, failure);
        EMIT(assembler, match->location, OP_NO_MATCH, subject);
    }
    return arms;
}

// Turns what the solver could not reconcile into messages, with notes on where the sizes came from.
#include "typecheck/solver.h"

#include "base/format.h"
#include "base/map.h"
#include "lang/print/printer.h"
#include "typecheck/advice.h"

#include <ctype.h>

// Such as `grad`, as opposed to a function of the prelude.
static bool is_transform(const char *name) {
    return operator_find(name) && operator_find(name)->definition;
}

Error *site_error(const Site *site, const char *format, ...) {
    Text message = {0};
    if (site->inside)
        text_format(&message, "in %s%s: ", is_transform(site->inside) ? "" : "@", site->inside);
    FORMAT_REST(message, format);
    return error_new(site->location, "%s", text_string(&message));
}

static const char *term_string(Solver *solver, Term *term, const Site *site) {
    return type_string(term_to_type(solver, term, site->location));
}

static void note_origin(Error *error, Dim dim) {
    // The error's own caret needs no second one under the same text.
    bool is_blamed = dim.origin.source == error->location.source &&
                     dim.origin.offset == error->location.offset &&
                     dim.origin.length == error->location.length;
    if (!location_is_users(dim.origin) || is_blamed)
        return;
    EACH(i, error->notes) {
        Location noted = error->notes.items[i].location;
        if (noted.source == dim.origin.source && noted.offset == dim.origin.offset)
            return;
    }
    if (dim.size >= 0)
        error_note(error, dim.origin, "the size %lld comes from here", (long long)dim.size);
    else
        error_note(error, dim.origin, "the size %s comes from here",
                   dim.name ? dim.name->name : "?");
}

// The first axis on which two shapes of one rank disagree, or -1.
static int differing_axis(const Shape *a, const Shape *b, bool is_exact) {
    for (int axis = 0; a->rank == b->rank && axis < a->rank; axis++) {
        Dim left = a->dims[axis], right = b->dims[axis];
        bool are_known = left.size >= 0 && right.size >= 0;
        if (is_exact ? left.size != right.size || !same_dimension(left.name, right.name)
                     : are_known && left.size != right.size)
            return axis;
    }
    return -1;
}

static bool disagree(const Shape *a, const Shape *b, bool is_exact) {
    if (a->rank != b->rank)
        return is_exact || (a->rank >= 0 && b->rank >= 0);
    return differing_axis(a, b, is_exact) >= 0;
}

static void note_origins(Error *error, const Shape *a, const Shape *b, bool is_exact) {
    int axis = differing_axis(a, b, is_exact);
    if (axis < 0)
        return;
    note_origin(error, a->dims[axis]);
    note_origin(error, b->dims[axis]);
}

// Returns NULL if the site already has its error.
static Error *report_site(Solver *solver, Site *site) {
    if (site->is_reported)
        return NULL;
    site->is_reported = true;
    PUSH(solver->errors,
         site_error(site, "%s is %s, but %s is expected", site->subject,
                    term_string(solver, site->from, site), term_string(solver, site->to, site)));
    return LAST(solver->errors);
}

static void report_edge(Solver *solver, const Edge *edge) {
    const Shape *from = edge->from, *to = edge->to;
    if (!to->is_fixed || !from->is_reached || !to->is_reached ||
        !disagree(from, to, edge->is_exact))
        return;
    Error *error = report_site(solver, edge->site);
    if (!error)
        return;
    note_origins(error, from, to, edge->is_exact);
    if (edge->site->to->shape == to)
        advise_on_site(error, edge->site);
    if (!disagree(from, to, false))
        error_note(error, NOWHERE,
                   "the sizes in a reference's type must be the same on both sides, and `?` is no "
                   "exception");
}

static bool takes_clash(const Shape *target, const Shape *clashing) {
    if (target->is_excused || target->rank == RANK_UNKNOWN)
        return true;
    if (!target->is_reached || target->rank != clashing->rank || target->rank < 0)
        return false;
    for (int axis = 0; axis < target->rank; axis++)
        if (clashing->dims[axis].size == SIZE_CLASH && target->dims[axis].size != SIZE_UNKNOWN)
            return false;
    return true;
}

static void excuse_clashes(Solver *solver) {
    VECTOR(const Edge *) pending = {0};
    EACH(i, solver->edges)
        if (shape_has_clash(solver->edges.items[i]->from))
            PUSH(pending, solver->edges.items[i]);
    while (pending.count) {
        const Edge *edge = POP(pending);
        Shape *source = edge->from;
        if (source->is_excused || !shape_has_clash(source) || !takes_clash(edge->to, source))
            continue;
        source->is_excused = true;
        PUSH_ALL(pending, source->in);
    }
}

static const char *shape_text(const Shape *shape) {
    int64_t sizes[RANK_LIMIT];
    for (int axis = 0; axis < shape->rank; axis++)
        sizes[axis] = shape->dims[axis].size;
    return shape_string(shape->rank, sizes);
}

static void report_clash(Solver *solver, const Shape *shape) {
    const Edge *edge = shape->clashing_edge;
    if (!edge || shape->is_excused || !shape_has_clash(shape) || edge->site->is_reported)
        return;
    edge->site->is_reported = true;
    bool is_whole = edge->site->from->shape == edge->from;
    Error *error = site_error(edge->site, "%s %s shape %s, but it is joined with one of shape %s",
                              edge->site->subject, is_whole ? "has" : "holds a tensor of",
                              shape_text(edge->from), shape_text(shape->before_clash));
    note_origins(error, edge->from, shape->before_clash, false);
    error_note(error, NOWHERE,
               "if the sizes are meant to differ, say so with `?` in an annotation");
    PUSH(solver->errors, error);
}

static void report_changed_rank(Solver *solver, const Edge *edge) {
    const Shape *first = edge_changes_rank(edge);
    if (!first || edge->site->is_reported)
        return;
    edge->site->is_reported = true;
    Error *error = site_error(edge->site, "the state starts with shape %s, but a step gives it %s",
                              shape_text(first), shape_text(edge->from));
    for (int axis = 0; axis < edge->from->rank; axis++)
        note_origin(error, edge->from->dims[axis]);
    error_note(error, NOWHERE,
               "if its rank is meant to change, annotate the step's state as Tensor[?, ...]");
    PUSH(solver->errors, error);
}

static bool mentions_number(const char *message, int64_t number) {
    const char *digits = string_format("%lld", (long long)number);
    for (const char *found = strstr(message, digits); found; found = strstr(found + 1, digits))
        if ((found == message || !isalnum((unsigned char)found[-1])) &&
            !isdigit((unsigned char)found[strlen(digits)]))
            return true;
    return false;
}

// A rule's message has the sizes at fault, or whole shapes; in that case only a size that some
// other operand lacks is worth a note.
static void note_operand_sizes(Error *error, Terms operands) {
    EACH(i, operands) {
        const Shape *shape = operands.items[i]->shape;
        for (int axis = 0; shape && shape->is_reached && axis < shape->rank; axis++) {
            Dim dim = shape->dims[axis];
            bool is_shared = operands.count > 1;
            EACH(j, operands) {
                const Shape *other = operands.items[j]->shape;
                int mirror = other && other->is_reached ? axis + other->rank - shape->rank : -1;
                if (mirror >= 0 && other->rank > 0 && other->dims[mirror].size != dim.size)
                    is_shared = false;
            }
            if (dim.size > 1 && !is_shared && mentions_number(error->message, dim.size))
                note_origin(error, dim);
        }
    }
}

enum { MOST_OPERANDS_EXPLAINED = 8 };

static void report_relation(Solver *solver, const Relation *relation) {
    if (!relation->error)
        return;
    Text given = {0};
    bool is_misfit = !relation->is_reading && !term_is_unknown(relation->arguments.items[0]);
    for (size_t i = 0; is_misfit && i < relation->arguments.count; i++)
        text_format(&given, "%s%s", i ? " and " : ", but is given ",
                    term_string(solver, relation->arguments.items[i], relation->site));
    bool is_short_tuple =
        relation->expr->kind == EXPR_FIELD && relation->arguments.items[0]->head.kind == TYPE_TUPLE;
    Error *error = site_error(relation->site, "%s%s", relation->error->message,
                              is_short_tuple ? "" : text_string(&given));
    error->notes = relation->error->notes;
    bool is_packed = relation->is_reading && relation->expr->op.row->style != OPERANDS_TENSORS;
    Terms operands = is_packed ? relation->arguments.items[0]->parts : relation->arguments;
    if (relation->is_reading && operands.count <= MOST_OPERANDS_EXPLAINED)
        note_operand_sizes(error, operands);
    advise_on_relation(error, relation);
    PUSH(solver->errors, error);
}

static const void *place_key(const Site *site) {
    return site->location.source ? site->location.source->text + site->location.offset : "";
}

// A walk over leaves says in the user's terms what the operators of its template also reject.
static void report_relations(Solver *solver) {
    Map explained = {0}; // the mentions of those templates
    EACH(i, solver->relations) {
        const Relation *walk = solver->relations.items[i];
        if (walk->expr->kind != EXPR_BLOCK || !walk->error)
            continue;
        map_set_address(&explained, place_key(walk->site), walk);
        PUSH(solver->errors, site_error(walk->site, "%s, but has %s", walk->error->message,
                                        term_string(solver, walk->arguments.items[0], walk->site)));
    }
    EACH(i, solver->relations) {
        const Relation *relation = solver->relations.items[i];
        if (!relation->site->inside || !map_get_address(&explained, place_key(relation->site)))
            report_relation(solver, relation);
    }
}

// A mismatch stops a flow, so some shapes behind it were never reached. They are shown as their
// uses would have them, and not as being of any rank.
static void guess_expected(Solver *solver, const Term *term, Location location) {
    solver_spend(solver, location);
    if (term->shape && !term->shape->pattern)
        shape_guess(solver, term->shape);
    EACH(i, term->parts)
        guess_expected(solver, term->parts.items[i], location);
}

void solver_report(Solver *solver) {
    release_annotated_states(solver);
    EACH(i, solver->edges)
        report_changed_rank(solver, solver->edges.items[i]);
    EACH(i, solver->mismatches) {
        Site *site = solver->mismatches.items[i];
        guess_expected(solver, site->to, site->location);
        Error *error = report_site(solver, site);
        if (error)
            advise_on_site(error, site);
    }
    report_relations(solver);
    EACH(i, solver->edges)
        report_edge(solver, solver->edges.items[i]);
    excuse_clashes(solver);
    EACH(i, solver->shapes)
        report_clash(solver, solver->shapes.items[i]);
}

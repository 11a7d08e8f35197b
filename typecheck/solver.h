// The constraint solver behind the checker.
//
// A Term is a type that is still being worked out. Terms are never unified: one *flows* into
// another. A flow gives an unknown term the structure of the other side, with unknown parts of its
// own, and so comes down to edges between the Shapes of tensors. A written shape is fixed; any
// other takes the join of what flows into it. Flows, edges and operators' rules are Tasks, which
// run again whenever what they read changes. Shapes only ever widen, so that ends. A mismatch is
// judged only then, because a size that clashes now may yet widen to `?`.
#pragma once

#include "base/error.h"
#include "lang/dimension.h"
#include "ops/operator.h"

typedef struct Solver Solver;

typedef struct Task {
    void (*run)(Solver *solver, struct Task *task);
    bool is_queued;
} Task;

typedef VECTOR(Task *) Tasks;

// Two different known sizes, or ranks, have met. It acts as `?`, and is an error unless it flows on
// to a place that takes a `?`.
enum { SIZE_CLASH = -2, RANK_CLASH = -2 };

// A named dimension of a function, at one use of that function.
typedef struct DimVariable {
    const TypeParameter *name;
    VECTOR(struct Shape *) shapes; // whose patterns mention it
    bool is_known;
    Dim value;
} DimVariable;

typedef VECTOR(DimVariable *) DimVariables;

typedef struct Shape {
    bool is_reached;  // until then nothing has flowed in, and rank and dims mean nothing
    bool is_fixed;    // what flows in is checked against it, and does not change it
    bool is_lenient;  // different sizes join to `?`, not to a clash
    bool is_excused;  // its clash flows to a `?`, and so is no error
    bool is_searched; // `shape_guess` has visited it
    int rank;
    Dim *dims;
    Location rank_origin; // of an unknown rank
    const Dim *pattern;   // of a fixed shape whose named sizes follow `variables`
    DimVariables variables;
    VECTOR(struct Edge *) in, out;
    Tasks readers;
    struct Edge *clashing_edge; // the edge that caused a clash here, and what was here before it
    const struct Shape *before_clash;
} Shape;

typedef struct Term Term;
typedef VECTOR(Term *) Terms;

struct Term {
    // All of the type but its parts and its shape. TYPE_HOLE while it is unknown.
    Type head;
    Terms parts;
    Shape *shape;
    bool is_lenient;           // the shapes that it is given are `Shape.is_lenient`
    int depth;                 // how many unknowns were given a structure on the way to this one
    const struct Site *reason; // the flow that gave it its structure, if one did
    Tasks waiting;             // for it to be known
    const Type *solved;
    size_t solved_size;
};

static inline bool term_is_unknown(const Term *term) { return term->head.kind == TYPE_HOLE; }
static inline bool term_is_list(const Term *term) { return type_is_list(&term->head); }

// A place in the program where a value flows: what a mismatch there is reported with.
typedef struct Site {
    Location location;   // the user's; inside a prelude function, the place that mentions it
    const char *inside;  // the name of that prelude function, or NULL
    const char *subject; // "argument 2 of @f"
    const Expr *value;   // what flows, or NULL
    Term *from, *to;
    bool is_carried; // to the next iteration of a loop of the prelude, as @scan's state is
    bool is_reported;
} Site;

typedef struct Edge {
    Task task;
    Shape *from, *to;
    Site *site;
    bool is_exact;        // inside a reference: both ends must be alike
    bool may_change_rank; // though it is carried, since an annotation says so
} Edge;

typedef VECTOR(SizeSum) SizeSums;

// A task that waits for its arguments to be known: an operator's rule, the choice of a tuple's
// field, or code that is expanded then (leaves.c, transforms.c), whose `expr` is a block.
typedef struct Relation {
    Task task;
    Site *site;
    const Expr *expr;
    Terms arguments;
    const Tensor **constants; // of the arguments, or NULL for each
    SizeSums sizes;           // the elements of the last argument, if they were written as sizes
    Term *result;
    Terms outputs; // the tensors that the rule gives, once it has run
    bool is_reading, has_result;
    Error *error; // of its latest run
} Relation;

struct Solver {
    Tasks queue;
    VECTOR(Shape *) shapes;
    VECTOR(Edge *) edges;
    VECTOR(Relation *) relations;
    VECTOR(Site *) mismatches; // where the structures differ
    Errors errors;
    int64_t budget; // of flows and copies; the checker adds to it for each expression
    bool is_solved; // from then on, a term that is still unknown is ()
};

enum { TYPE_DEPTH_LIMIT = 250, TYPE_SIZE_LIMIT = 100000 };

// term.c

Term *term_unknown(void);
Term *term_compound(TypeKind kind, Terms parts);
Term *term_data(const DataType *declaration, Terms arguments);
Term *term_tensor(DType dtype, Shape *shape);
Terms unknown_terms(size_t count);

// A resolved type, with fixed shapes and an unknown for each hole.
Term *term_from_type(Solver *solver, const Type *type);
Term *term_substitute(Solver *solver, Term *term, TypeParameters parameters, Terms arguments);

// A generic function's term with unknowns for its type parameters and named dimensions.
Term *term_instantiate(Solver *solver, Term *function, Location use);

// The same type, in which the sizes that the prelude wrote have their origin at the user's `use`.
Term *term_placed_at(Solver *solver, Term *term, Location use);

// Only once solving is over.
const Type *term_to_type(Solver *solver, Term *term, Location location);

// flow.c

void solver_enqueue(Solver *solver, Tasks tasks);
void solver_start(Solver *solver, Task *task);
void solver_run(Solver *solver);
void solver_spend(Solver *solver, Location location);

// Gives an unknown term the structure of `model`, with unknown parts.
void term_become_like(Solver *solver, Term *unknown, const Term *model);
void solver_flow(Solver *solver, Site *site);

// shape.c

Shape *shape_new(Solver *solver);
Shape *shape_fixed(Solver *solver, int rank, const Dim *dims);

// A fixed shape like `model`, in which the names of `variables` take the sizes that flow in.
Shape *shape_from_pattern(Solver *solver, const Shape *model, DimVariables variables);
void shape_connect(Solver *solver, Shape *from, Shape *to, Site *site, bool is_exact);

// `location` is the origin of a `?` that the join makes, and that of `rank` if it is unknown.
void shape_join(Solver *solver, Shape *shape, int rank, const Dim *dims, Location location);

// Gives a shape that nothing flows into the sizes that its uses ask for, or else an unknown rank.
void shape_guess(Solver *solver, Shape *shape);
bool shape_has_clash(const Shape *shape);

// A carried state that gains or loses an axis is most likely broadcast by mistake, unless it
// started as a scalar. If `edge` carries such a state, this gives the shape that it started with;
// else NULL. The edge is held back meanwhile, or the rank would widen to `?` and hide the change.
const Shape *edge_changes_rank(const Edge *edge);

// Lets those edges go on whose state flows to a place that is annotated as being of any rank.
void release_annotated_states(Solver *solver);

// relation.c

// Gives it an unknown result, and runs it for the first time. Returns it.
Relation *relation_start(Solver *solver, Relation *relation);
void relation_deliver(Solver *solver, Relation *relation, Term *computed);
Relation *relate_operator(Solver *solver, Site *site, const Expr *call, Terms arguments,
                          const Tensor **constants, SizeSums sizes);
Relation *relate_field(Solver *solver, Site *site, const Expr *field, Term *tuple);

// Picks defaults for the types that nothing in the program decides, until every relation has run or
// failed.
void solver_settle(Solver *solver);

// mismatch.c

Error *site_error(const Site *site, const char *format, ...) PRINTF_LIKE(2);

// Adds an error for each mismatch that is left once solving is over.
void solver_report(Solver *solver);

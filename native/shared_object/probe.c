#include "native/shared_object/probe.h"

#include "base/error.h"
#include "native/jit/stand_in.h"

// One; one after a stride; a few; many; whole panels; and enough for long windows.
static const int64_t USUAL_SIZES[] = {1, 2, 5, 101, 192, 1000};

enum {
    NOVELTY_LIMIT = 10, // each costs a kernel
    TRIAL_LIMIT = 600,
    FEW_UNKNOWNS = 3,
};

// A symbol in the parameters' types. An axis that has none is given one, with a negative number.
typedef struct Unknown {
    int64_t symbol;
    int axis; // where it first appears
} Unknown;

// An axis of an argument whose size follows from an unknown.
typedef struct Place {
    size_t argument, unknown;
    int axis;
    SizeTerms terms;
} Place;

// A size for each unknown.
typedef const int64_t *Guess;
typedef VECTOR(int64_t) Sizes;

typedef struct Prober {
    const Function *function;
    const Value *arguments;
    Judge judge;
    void *context;
    VECTOR(Unknown) unknowns;
    VECTOR(Place) places;
    VECTOR(Guess) tried, fruitful;
    bool has_start; // until then, the judge is only asked what it would accept
} Prober;

static void find_unknowns(Prober *prober) {
    EACH(i, prober->function->parameters) {
        const Type *type = prober->function->parameters.items[i]->type;
        const Value *argument = &prober->arguments[i];
        if (argument->kind != VALUE_TENSOR || argument->tensor->derived)
            continue;
        for (int axis = 0; axis < argument->tensor->rank; axis++) {
            Size size = axis < type->tensor.rank ? type->tensor.dims[axis].size : SIZE_UNKNOWN;
            if (size >= 0)
                continue;
            Place place = {i, 0, axis, size_terms(size)};
            if (size == SIZE_UNKNOWN)
                place.terms = (SizeTerms){1, -1 - (int64_t)prober->places.count, 0};
            while (place.unknown < prober->unknowns.count &&
                   prober->unknowns.items[place.unknown].symbol != place.terms.symbol)
                place.unknown++;
            if (place.unknown == prober->unknowns.count)
                PUSH(prober->unknowns, (Unknown){place.terms.symbol, axis});
            PUSH(prober->places, place);
        }
    }
}

typedef struct Trial {
    const Prober *prober;
    Guess guess;
    bool is_wanted;
    Verdict verdict;
} Trial;

// Fails if a tensor would be too large.
static void run_trial(void *context) {
    Trial *trial = context;
    const Prober *prober = trial->prober;
    Value *arguments =
        duplicate(prober->arguments, prober->function->parameters.count * sizeof(Value));
    EACH(i, prober->places) {
        Place place = prober->places.items[i];
        const Tensor *old = arguments[place.argument].tensor;
        int64_t shape[RANK_LIMIT];
        memcpy(shape, old->shape, old->rank * sizeof *shape);
        shape[place.axis] = place.terms.factor * trial->guess[place.unknown] + place.terms.constant;
        arguments[place.argument] = stand_in_tensor(old->dtype, old->rank, shape, false);
    }
    trial->verdict = prober->judge(arguments, trial->is_wanted, prober->context);
}

static bool is_over(const Prober *prober) {
    return prober->tried.count >= TRIAL_LIMIT || prober->fruitful.count >= NOVELTY_LIMIT;
}

static Verdict verdict_on(const Prober *prober, Guess guess, bool is_wanted) {
    Trial trial = {prober, guess, is_wanted, VERDICT_REJECTED};
    speculate(run_trial, &trial);
    return trial.verdict;
}

// The first guess that is accepted is worth going on from, even if it is nothing new.
static void try_guess(Prober *prober, Guess guess) {
    if (is_over(prober))
        return;
    EACH(i, prober->tried)
        if (memcmp(prober->tried.items[i], guess, prober->unknowns.count * sizeof *guess) == 0)
            return;
    PUSH(prober->tried, guess);
    Verdict verdict = verdict_on(prober, guess, prober->has_start);
    if (verdict == VERDICT_NEW || (verdict == VERDICT_KNOWN && !prober->fruitful.count))
        PUSH(prober->fruitful, guess);
}

// Which of the unknowns that equal one change along with it.
typedef enum Company { COMPANY_ALL, COMPANY_AXIS, COMPANY_NONE } Company;

static Guess changed(const Prober *prober, Guess guess, size_t leader, Company company,
                     int64_t size) {
    int64_t *sizes = duplicate(guess, prober->unknowns.count * sizeof *guess);
    const Unknown *unknowns = prober->unknowns.items;
    EACH(i, prober->unknowns) {
        bool follows = company == COMPANY_ALL ||
                       (company == COMPANY_AXIS && unknowns[i].axis == unknowns[leader].axis);
        if (i == leader || (follows && guess[i] == guess[leader]))
            sizes[i] = size;
    }
    return sizes;
}

// A size that changes alone makes one operand broadcast. Among many, that is too wide a field.
static void try_changes(Prober *prober, Guess guess, const int64_t *sizes, size_t count) {
    Company last = prober->unknowns.count <= FEW_UNKNOWNS ? COMPANY_NONE : COMPANY_AXIS;
    for (Company company = COMPANY_ALL; company <= last; company++)
        for (size_t k = 0; k < count; k++)
            for (size_t i = 0; i < prober->unknowns.count && !is_over(prober); i++)
                try_guess(prober, changed(prober, guess, i, company, sizes[k]));
}

static void add_known_sizes(Expr **slot, void *context) {
    Sizes *sizes = context;
    const Type *type = (*slot)->type;
    for (int axis = 0; type->kind == TYPE_TENSOR && axis < type->tensor.rank; axis++) {
        size_t i = 0;
        while (i < sizes->count && sizes->items[i] != type->tensor.dims[axis].size)
            i++;
        if (i == sizes->count && type->tensor.dims[axis].size > 1)
            PUSH(*sizes, type->tensor.dims[axis].size);
    }
    expr_each_child(*slot, add_known_sizes, sizes);
}

// Looks for sizes that the operators accept, among ever more changes of a guess. NULL if it finds
// none.
static Guess find_foothold(Prober prober, Guess guess) {
    Sizes sizes = {0};
    add_known_sizes((Expr **)&prober.function->body, &sizes);
    for (size_t k = 0; k < COUNT_OF(USUAL_SIZES); k++)
        PUSH(sizes, USUAL_SIZES[k]);
    try_guess(&prober, guess);
    for (size_t i = 0; i < prober.tried.count && !prober.fruitful.count; i++)
        for (size_t k = 0; k < sizes.count && !prober.fruitful.count; k++)
            try_changes(&prober, prober.tried.items[i], &sizes.items[k], 1);
    return prober.fruitful.count ? prober.fruitful.items[0] : NULL;
}

// A batch of one is the likeliest, so as many sizes as can become 1.
static Guess shrunk(const Prober *prober, Guess guess) {
    for (Company company = COMPANY_ALL; company <= COMPANY_AXIS; company++) {
        EACH(i, prober->unknowns) {
            Guess smaller = changed(prober, guess, i, company, 1);
            if (guess[i] != 1 && verdict_on(prober, smaller, false) != VERDICT_REJECTED)
                guess = smaller;
        }
    }
    return guess;
}

bool probe_shapes(const Function *function, const Value *arguments, bool are_real, Judge judge,
                  void *context) {
    Prober prober = {function, arguments, judge, .context = context};
    find_unknowns(&prober);
    if (!prober.unknowns.count)
        return false;
    int64_t *given = NEW_ARRAY(int64_t, prober.unknowns.count);
    EACH(i, prober.places) {
        Place place = prober.places.items[i];
        int64_t size = arguments[place.argument].tensor->shape[place.axis];
        given[place.unknown] = (size - place.terms.constant) / place.terms.factor;
    }
    Guess start = are_real ? given : find_foothold(prober, given);
    if (!start)
        return false;
    prober.has_start = true;
    if (!are_real)
        try_guess(&prober, shrunk(&prober, start));
    try_guess(&prober, start);
    EACH(i, prober.fruitful)
        try_changes(&prober, prober.fruitful.items[i], USUAL_SIZES, COUNT_OF(USUAL_SIZES));
    return true;
}

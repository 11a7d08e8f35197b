// Linear systems, inverses and Cholesky factors of the square matrices in a tensor's last two axes.
// The arithmetic is in float64, whatever the element type.
#include "ops/elements.h"
#include "runtime/limits.h"

#include <float.h>
#include <math.h>

// From this size on, a matrix takes long enough to look for a timeout after each row.
enum { POLLED_SIZE = 128 };

// Copies between `rows` dense rows of a tensor, from its element `start` on, and rows of numbers
// that lie `stride` apart.
typedef struct Block {
    int64_t start, rows, columns, stride;
} Block;

static void load_block(double *to, const Tensor *from, Block block) {
    for (int64_t row = 0; row < block.rows; row++)
        for (int64_t column = 0; column < block.columns; column++)
            to[row * block.stride + column] = real_at(from, block.start++);
}

static void store_block(Tensor *to, const double *from, Block block) {
    for (int64_t row = 0; row < block.rows; row++)
        for (int64_t column = 0; column < block.columns; column++)
            set_real(to, block.start++, from[row * block.stride + column]);
}

static void subtract_multiple(double *restrict row, const double *restrict other, double factor,
                              int64_t count) {
    for (int64_t i = 0; i < count; i++)
        row[i] -= factor * other[i];
}

// Whether a difference is no more than the rounding errors of the `size` terms that were
// subtracted, whose magnitudes add up to `subtracted`. No scaling of the matrix changes the answer.
static bool has_cancelled(double difference, double subtracted, int64_t size) {
    return isfinite(difference) && difference <= subtracted * (double)size * DBL_EPSILON;
}

// The first operand's shape, with its last two sizes made equal.
static Shape square_matrices(const Call *call) {
    require_class(call, 0, ON_FLOATS, "the matrix");
    Shape shape = operand_shape(call, 0);
    if (!has_rank(shape))
        return shape;
    int64_t *last = shape.sizes + shape.rank;
    if (shape.rank < 2 || sizes_differ(last[-2], last[-1]))
        reject(call, "shape %s is not that of a square matrix, or a stack of them",
               shape_text(shape));
    last[-2] = last[-1] = size_merge(last[-2], last[-1]);
    return shape;
}

static void rule_square(Call *call) { give(call, operand_dtype(call, 0), square_matrices(call)); }

// ---- solve, inverse

// Each of `size` rows holds a row of the matrix, then one of the right-hand sides.
typedef struct System {
    double *rows;
    int64_t size, width;
} System;

// Swaps the row with the largest element of this column into its place.
static void choose_pivot(const Call *call, System system, int64_t column) {
    double *row = system.rows + column * system.width, *best = row, subtracted = 0;
    for (int64_t other = column + 1; other < system.size; other++) {
        double *candidate = system.rows + other * system.width;
        if (fabs(candidate[column]) > fabs(best[column]) || isnan(candidate[column]))
            best = candidate;
    }
    for (int64_t i = 0; best != row && i < system.width; i++) {
        double swapped = row[i];
        row[i] = best[i];
        best[i] = swapped;
    }
    for (int64_t i = 0; i < column; i++)
        subtracted += fabs(row[i] * system.rows[i * system.width + column]);
    if (has_cancelled(fabs(row[column]), subtracted, system.size))
        reject(call, "the matrix is singular");
}

// Gaussian elimination with partial pivoting. The solutions replace the right-hand sides.
static void solve_system(const Call *call, System system) {
    int64_t size = system.size, width = system.width;
    for (int64_t k = 0; k < size; k++) {
        if (size >= POLLED_SIZE)
            stop_poll_running();
        choose_pivot(call, system, k);
        const double *pivot = system.rows + k * width;
        for (double *row = system.rows + (k + 1) * width; row < system.rows + size * width;
             row += width) {
            row[k] /= pivot[k];
            subtract_multiple(row + k + 1, pivot + k + 1, row[k], width - k - 1);
        }
    }
    for (int64_t k = size - 1; k >= 0; k--) {
        if (size >= POLLED_SIZE)
            stop_poll_running();
        double *row = system.rows + k * width;
        for (int64_t later = k + 1; later < size; later++)
            subtract_multiple(row + size, system.rows + later * width + size, row[later],
                              width - size);
        for (int64_t i = size; i < width; i++)
            row[i] /= row[k];
    }
}

static void rule_solve(Call *call) {
    Shape matrix = square_matrices(call), sides = operand_shape(call, 1);
    require_same_dtype(call, 0, 1);
    if (sides.rank == 0)
        reject(call, "the right-hand side is a scalar, but must be a vector or a matrix");
    if (!has_rank(matrix) || !has_rank(sides)) {
        give(call, operand_dtype(call, 0), UNKNOWN_SHAPE);
        return;
    }
    int own_axes = sides.rank == 1 ? 1 : 2;
    int64_t size = matrix.sizes[matrix.rank - 1], rows = sides.sizes[sides.rank - own_axes];
    if (sizes_differ(size, rows))
        reject(call, "the matrix has %lld row%s but the right-hand side has %lld", (long long)size,
               plural(size), (long long)rows);
    matrix.rank -= 2;
    sides.rank -= own_axes;
    Shape shape = shape_broadcast(call, matrix, sides);
    shape_push(call, &shape, size_merge(size, rows));
    shape_extend(call, &shape, &sides, sides.rank + 1, sides.rank + own_axes);
    give(call, operand_dtype(call, 0), shape);
}

static void compute_solve(const Call *call, Tensor *result) {
    const Tensor *matrices = call->operands[0], *sides = call->operands[1];
    int leading = result->rank - (sides->rank == 1 ? 1 : 2);
    int64_t size = result->shape[leading];
    int64_t columns = sides->rank == 1 ? 1 : result->shape[leading + 1], width = size + columns;
    Room room;
    double *rows = room_for(&room, size * width * sizeof *rows);
    Walk walk;
    walk_over(&walk, leading, result->shape, 3,
              (Layout[]){layout_of(matrices, leading + 2), layout_of(sides, result->rank),
                         layout_of(result, result->rank)});
    do {
        for (int64_t i = 0; i < walk.run.size; i++) {
            load_block(rows, matrices, (Block){walk_offset(&walk, 0, i), size, size, width});
            load_block(rows + size, sides, (Block){walk_offset(&walk, 1, i), size, columns, width});
            solve_system(call, (System){rows, size, width});
            store_block(result, rows + size,
                        (Block){walk_offset(&walk, 2, i), size, columns, width});
        }
    } while (walk_next(&walk));
}

static void compute_inverse(const Call *call, Tensor *result) {
    int64_t size = result->shape[result->rank - 1], width = 2 * size;
    Room room;
    double *rows = room_for(&room, size * width * sizeof *rows);
    for (int64_t start = 0; start < result->count; start += size * size) {
        load_block(rows, call->operands[0], (Block){start, size, size, width});
        for (int64_t row = 0; row < size; row++)
            for (int64_t column = 0; column < size; column++)
                rows[row * width + size + column] = row == column;
        solve_system(call, (System){rows, size, width});
        store_block(result, rows + size, (Block){start, size, size, width});
    }
}

// ---- cholesky

// Replaces the lower triangle by the factor, row by row, and the rest by zeros.
static void factorise(const Call *call, double *matrix, int64_t size) {
    for (int64_t k = 0; k < size; k++) {
        if (size >= POLLED_SIZE)
            stop_poll_running();
        double *row = matrix + k * size, squares = 0;
        for (int64_t column = 0; column < k; column++) {
            const double *earlier = matrix + column * size;
            double rest = row[column];
            for (int64_t i = 0; i < column; i++)
                rest -= row[i] * earlier[i];
            row[column] = rest / earlier[column];
            squares += row[column] * row[column];
        }
        if (row[k] <= squares || has_cancelled(row[k] - squares, squares, size))
            reject(call, "the matrix is not positive definite");
        row[k] = sqrt(row[k] - squares);
        memset(row + k + 1, 0, (size - k - 1) * sizeof *row);
    }
}

static void compute_cholesky(const Call *call, Tensor *result) {
    int64_t size = result->shape[result->rank - 1];
    Room room;
    double *matrix = room_for(&room, size * size * sizeof *matrix);
    for (int64_t start = 0; start < result->count; start += size * size) {
        load_block(matrix, call->operands[0], (Block){start, size, size, size});
        factorise(call, matrix, size);
        store_block(result, matrix, (Block){start, size, size, size});
    }
}

// ---- What passes ask

static double elimination_terms(const Expr *use) {
    const Type *matrix = use_operand_type(use, 0);
    double size = (double)matrix->tensor.dims[matrix->tensor.rank - 1].size;
    return size + size * size * size / fmax((double)type_known_count(use->type), 1);
}

static Expr *batch_matrices(Batching *batching) { return batch_apply(batching, NO_ATTRIBUTES); }

// Stacked vectors would read as one matrix, so each becomes a column.
static Expr *batch_solve(Batching *batching) {
    Maker maker = batching->maker;
    bool is_vector = item_rank(batching, 1) == 1;
    int rank = batching->use->type->tensor.rank + is_vector;
    Expr *operands[2];
    for (size_t i = 0; i < 2; i++) {
        bool is_stacked = batching->is_stacked[i], is_column = i == 1 && is_vector;
        operands[i] = make_new_axes(maker, batching->operands.items[i], is_stacked + 1, is_column);
        if (is_stacked)
            operands[i] =
                make_new_axes(maker, operands[i], 1, rank - item_rank(batching, i) - is_column);
    }
    Expr *solutions = make_like(maker, batching->use, (Exprs){operands, 2, 0}, NO_ATTRIBUTES);
    return is_vector ? make_without_axis(maker, solutions, rank) : solutions;
}

// The transposes of the matrices in the last two axes.
static const char *turned(const char *matrices) {
    return string_format("einsum((%s,), equation=\"...ij->...ji\")", matrices);
}

static Expr *derive_solve(Derivation *self) {
    if (derivation_call(self)->operands[1]->rank == 1)
        derive(self, "let %%d = %%d[..., None]; let %%y = %%y[..., None]; let %%b = %%b[:, None];");
    return derive(self,
                  "let %%back = solve(%s, %%d);"
                  "(collapse_sum_like(-nn.matmul(%%back, %%y, transpose_b=True), %%a),"
                  " reshape_like(collapse_sum_like(%%back, %%b), %%x))",
                  turned("%a"));
}

// It reads only the lower triangle, so each element below the diagonal counts for its mirror too.
static Expr *derive_cholesky(Derivation *self) {
    derivation_call(self);
    return derive(self,
                  "let %%places = arange(0, shape_of(%%a)[-1], 1, dtype=\"int32\");"
                  "let %%lower = 0.5f + 0.5f * cast_like(sign(%%places[:, None] - %%places), %%a);"
                  "let %%inner = %%lower * nn.matmul(%%y, %%d, transpose_a=True);"
                  "let %%half = solve(%s, %%inner); let %%whole = solve(%s, %s);"
                  "%%lower * (%%whole + %s)",
                  turned("%y"), turned("%y"), turned("%half"), turned("%whole"));
}

static const Operator rows[] = {
    {
        .name = "solve",
        .help = "solve(a, b): the x for which nn.matmul(a, x) is b, a vector or (..., n, k)",
        ARGUMENTS(2),
        .rule = rule_solve,
        .compute = compute_solve,
        .batch = batch_solve,
        .terms = elimination_terms,
        .derive = derive_solve,
    },
    {
        .name = "inverse",
        .help = "inverse(a): the inverse of each matrix of (..., n, n)",
        ARGUMENTS(1),
        .rule = rule_square,
        .compute = compute_inverse,
        .batch = batch_matrices,
        .terms = elimination_terms,
        .derivative = "-nn.matmul(nn.matmul(%y, %d, transpose_a=True), %y, transpose_b=True)",
    },
    {
        .name = "cholesky",
        .help = "cholesky(a): the lower triangle that gives a when multiplied by its transpose",
        ARGUMENTS(1),
        .rule = rule_square,
        .compute = compute_cholesky,
        .batch = batch_matrices,
        .terms = elimination_terms,
        .derive = derive_cholesky,
    },
};

const Family linear_family = {rows, COUNT_OF(rows)};

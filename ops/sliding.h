// What convolutions and pools share: a window that slides over one to three spatial axes, and the
// layouts that say where those axes are.
//
// The *standard order* is NCHW: batch, channel, then the spatial axes. A weight has its two channel
// axes and then its *taps*, which are the positions within a window.
#pragma once

#include "ops/elements.h"

enum { SPATIAL_LIMIT = 3, FIRST_SPATIAL = 2 };

// The first member of the settings of each such operator.
typedef struct Sliding {
    Integers strides, padding, dilation;
    enum { PAD_AS_GIVEN, PAD_SAME_UPPER, PAD_SAME_LOWER } auto_pad;
    bool ceil_mode;
} Sliding;

#define WINDOW_SPECS                                                                               \
    SPEC_OPTIONAL(Sliding, strides), SPEC_OPTIONAL(Sliding, padding),                              \
        SPEC_OPTIONAL(Sliding, dilation)
#define AUTO_PAD_SPEC SPEC_CHOICE(Sliding, auto_pad, "none", "same_upper", "same_lower")

// The window on one axis. Tap t of position p reads element p * stride + t * dilation - before.
// At check time `size`, `taps` and `count` may be unknown.
typedef struct Slide {
    int64_t size, taps, count; // of the data, of the window, and of positions
    int64_t stride, dilation, before, after;
} Slide;

typedef struct Slides {
    int rank;
    Slide along[SPATIAL_LIMIT];
} Slides;

// The digit in the operator's name.
int spatial_rank(const Call *call);

// For each axis in the standard order, its axis in a tensor.
typedef struct Order {
    int rank, axes[FIRST_SPATIAL + SPATIAL_LIMIT];
} Order;

// Reads a layout such as "NHWC". `leading` has the letters of the two axes that are not spatial.
Order read_layout(const Call *call, const char *layout, const char *leading);

// An operand's shape, strides or node in the standard order; and a result, out of it.
Shape ordered_shape(const Call *call, size_t index, Order order, const char *role);
Layout ordered_layout(const Tensor *tensor, Order order);
Node *ordered_node(Node *node, Order order);
void give_ordered(Call *call, DType dtype, Shape shape, Order order);
Node *lower_ordered(Node *node, Order order);
Expr *make_ordered(Maker maker, Expr *tensor, Order order);
Expr *make_unordered(Maker maker, Expr *tensor, Order order);

// An attribute's entry for a spatial axis. One entry serves all axes, and none gives `least`.
int64_t spatial_entry(const Call *call, Integers entries, int axis, int64_t least,
                      const char *name);

// The attributes for one axis, with no `count`.
Slide read_slide(const Call *call, int axis, int64_t size, int64_t taps);

// Sets the `count` of a window that slides over the data.
Slide count_positions(const Call *call, Slide slide);

// How many elements lie from a window's first tap to its last.
int64_t slide_span(const Call *call, Slide slide);

// What the last tap of the last position reads, which may lie past the data.
static inline int64_t last_element_read(const Slide *slide) {
    return (slide->count - 1) * slide->stride + (slide->taps - 1) * slide->dilation - slide->before;
}

// The taps of one position that fall inside the data, and the elements that they read.
typedef struct Reach {
    int64_t count, tap, tap_step, element, element_step;
} Reach;

Reach reach_inside(const Slide *slide, int64_t position);

// Visits the spatial positions of a result, in row-major order. All zeros is the first.
typedef struct Spot {
    int64_t along[SPATIAL_LIMIT];
} Spot;

bool next_spot(Spot *spot, const Slides *slides);
int64_t spot_offset(const Spot *spot, const Slides *slides, const Layout *layout);

// Adds a spatial axis to a walk through two arrays: the data (0) and the weight (1).
void walk_reach(Walk *walk, Reach reach, int64_t element_stride, int64_t tap_stride);

// Pads data in the standard order as far as the windows reach, and makes `slides` describe that.
// `before` is then 0 or negative.
Node *lower_padded(Node *data, Slides *slides, Node *fill);

// Data in the standard order, as a view by batch, channel, taps and positions. `fill` is a scalar.
Node *lower_windows(Node *data, const Slides *slides, Node *fill);

// That view by batch, positions, channel and taps, so that each window's elements are together.
Node *windows_by_position(Node *windows);

// The bits of the first view's axes of taps.
static inline unsigned tap_axes(const Slides *slides) {
    return ((1U << slides->rank) - 1) << FIRST_SPATIAL;
}

// Gives `node` the shape of a result in the standard order.
Node *lower_positions(Node *node, int64_t batches, const Slides *slides);

// The batching rule: the items join the data's own batch axis, if that comes first.
Expr *batch_windows(Batching *batching, const char *layout, const char *out_layout);

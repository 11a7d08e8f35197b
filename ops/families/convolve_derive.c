// The derivative of a convolution. For the data it is the opposite kind of convolution, and for the
// weight one product with the windows. All operands are first put in the standard order.
#include "ops/families/convolve.h"

typedef struct Attributed {
    const char *window; // the strides and the dilation
    const char *padding;
} Attributed;

// The windows over a transposed convolution's cotangent get one more position, so that there is one
// even if the data is empty.
static Attributed attributes_of(const Derivation *self, const Convolution *convolution) {
    const Sliding *sliding = self->use->op.settings;
    int rank = convolution->slides.rank;
    int64_t strides[SPATIAL_LIMIT], dilation[SPATIAL_LIMIT], padding[2 * SPATIAL_LIMIT];
    for (int axis = 0; axis < rank; axis++) {
        Slide slide = convolution->slides.along[axis];
        strides[axis] = slide.stride;
        dilation[axis] = slide.dilation;
        padding[axis] = slide.before;
        padding[rank + axis] = slide.after + convolution->is_transposed * slide.stride;
    }
    return (Attributed){
        string_format("strides=%s, dilation=%s", integers_text(rank, strides),
                      integers_text(rank, dilation)),
        sliding->auto_pad == PAD_AS_GIVEN
            ? string_format("padding=%s", integers_text(2 * rank, padding))
            : string_format("auto_pad=\"same_%s\"",
                            sliding->auto_pad == PAD_SAME_UPPER ? "upper" : "lower")};
}

// The transposed convolution is made without cropping, and long enough to cover the elements that
// no window reached. The padding is then sliced off.
static Expr *derive_plain_data(Derivation *self, const Convolution *convolution) {
    const Sliding *sliding = self->use->op.settings;
    const Slides *slides = &convolution->slides;
    int64_t extra[SPATIAL_LIMIT];
    for (int axis = 0; axis < slides->rank; axis++)
        extra[axis] = slides->along[axis].stride - 1;
    derive(self,
           "let %%whole = nn.conv%dd_transpose(%%d, %%b, %s, groups=%lld, output_padding=%s);",
           slides->rank, attributes_of(self, convolution).window, (long long)convolution->groups,
           integers_text(slides->rank, extra));
    for (int i = 0, axis = FIRST_SPATIAL; i < slides->rank; i++, axis++) {
        derive(self, "let %%size = shape_of(%%a)[%d];", axis);
        if (sliding->auto_pad == PAD_AS_GIVEN)
            derive(self, "let %%before = %lld;", (long long)slides->along[i].before);
        else
            derive(self,
                   "let %%before = (maximum(shape_of(%%whole)[%d] - %lld - %%size, 0) + %d) / 2;",
                   axis, (long long)extra[i], sliding->auto_pad == PAD_SAME_LOWER);
        derive(self, "let %%whole = %%whole[%s%%before:%%before + %%size];", whole_axes_text(axis));
    }
    return derive(self, "%%whole");
}

// Keeps as many positions as the data of a transposed convolution has.
static void cut_to_data(Derivation *self, const char *name, int first_axis, int rank) {
    for (int axis = 0; axis < rank; axis++)
        derive(self, "let %s = %s[%s:shape_of(%%a)[%d]];", name, name,
               whole_axes_text(first_axis + axis), FIRST_SPATIAL + axis);
}

static Expr *derive_transposed_data(Derivation *self, const Convolution *convolution) {
    Attributed attributes = attributes_of(self, convolution);
    derive(self, "let %%whole = nn.conv%dd(%%d, %%b, %s, %s, groups=%lld);",
           convolution->slides.rank, attributes.window, attributes.padding,
           (long long)convolution->groups);
    cut_to_data(self, "%whole", FIRST_SPATIAL, convolution->slides.rank);
    return derive(self, "%%whole");
}

static Expr *derive_weight(Derivation *self, const Convolution *convolution) {
    const Slides *slides = &convolution->slides;
    Attributed attributes = attributes_of(self, convolution);
    int64_t taps[SPATIAL_LIMIT];
    if (!type_is_static(self->operands.items[1]->type))
        refuse_derivative(self, "the shape of its weight is not known; annotate it");
    for (int axis = 0; axis < slides->rank; axis++)
        taps[axis] = slides->along[axis].taps;
    derive(self, "let %%windows = windows_%dd(%s, taps=%s, %s, %s);", slides->rank,
           convolution->is_transposed ? "%d" : "%a", integers_text(slides->rank, taps),
           attributes.window, attributes.padding);
    if (convolution->is_transposed)
        cut_to_data(self, "%windows", 1, slides->rank);
    derivation_name(self, "rows",
                    make_moved_axis(self->maker,
                                    derive(self, "%s", convolution->is_transposed ? "%a" : "%d"), 1,
                                    1 + slides->rank));
    for (int axis = 0; axis < slides->rank; axis++)
        derive(self, "let %%rows = reshape(%%rows, newshape=[-3, -2]);"
                     "let %%windows = reshape(%%windows, newshape=[-3, -2]);");
    return derive(
        self,
        "reshape_like(einsum((reshape(%%rows, newshape=[0, -4, %lld, -1]),"
        " reshape(%%windows, newshape=[0, -4, %lld, -1])), equation=\"pgo,pgk->gok\"), %%b)",
        (long long)convolution->groups, (long long)convolution->groups);
}

Expr *derive_convolution(Derivation *self, const Convolution *convolution) {
    Maker maker = self->maker;
    derivation_name(self, "a", make_ordered(maker, self->operands.items[0], convolution->data));
    derivation_name(self, "b", make_ordered(maker, self->operands.items[1], convolution->weight));
    derivation_name(self, "d",
                    make_ordered(maker, derive(self, "cast_like(%%d, %%x)"), convolution->result));
    if (self->operand)
        return make_unordered(maker, derive_weight(self, convolution), convolution->weight);
    return make_unordered(maker,
                          convolution->is_transposed ? derive_transposed_data(self, convolution)
                                                     : derive_plain_data(self, convolution),
                          convolution->data);
}

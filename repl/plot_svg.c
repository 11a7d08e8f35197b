// Plots as SVG. The size of the file does not grow past what its pixels can show.
#include "lang/parse/lexer.h"
#include "repl/panel.h"
#include "repl/plot.h"
#include "runtime/files/file.h"

// In pixels: one panel, and the frame inside it.
enum { WIDTH = 800, HEIGHT = 360, LEFT = 90, TOP = 40, ACROSS = 600, DOWN = 280 };
enum { MOST_CELLS_ACROSS = 150, MOST_CELLS_DOWN = 70, TICKS = 4, MOST_MARKED_POINTS = 60 };

#define INK "#1f6fb2"

// What XML has no character for becomes a space.
static void add_escaped(Text *out, const char *text) {
    while (*text) {
        size_t length = utf8_character_length(text);
        if (*text == '<' || *text == '>' || *text == '&')
            text_format(out, "&#%d;", *text);
        else if (!length || (unsigned char)*text < ' ')
            text_add(out, " ");
        else
            text_add_bytes(out, text, length);
        text += length ? length : 1;
    }
}

static void add_label(Text *out, double x, double y, const char *anchor, const char *label) {
    text_format(out, "<text x=\"%.1f\" y=\"%.1f\" text-anchor=\"%s\">", x, y, anchor);
    add_escaped(out, label);
    text_add(out, "</text>\n");
}

static void add_rule(Text *out, double x, double y, int across, int down, const char *colour) {
    text_format(out, "<path d=\"M%.1f %.1fl%d %d\" stroke=\"%s\"/>\n", x, y, across, down, colour);
}

static void add_box(Text *out, double x, double y, double width, double height, Colour colour) {
    text_format(out,
                "<rect x=\"%.2f\" y=\"%.2f\" width=\"%.2f\" height=\"%.2f\" fill=\"#%02x%02x%02x\" "
                "shape-rendering=\"crispEdges\"/>\n",
                x, y, width, height, colour.red, colour.green, colour.blue);
}

// Where an index lies along an axis, as a fraction: in the middle of its cell, or on a line from
// edge to edge.
static double index_place(int64_t index, int64_t count, bool has_cells) {
    return has_cells || count == 1 ? ((double)index + 0.5) / (double)count
                                   : (double)index / (double)(count - 1);
}

// 1, 2 or 5 times a power of ten.
static int64_t tick_step(int64_t count) {
    int64_t step = 1;
    for (int round = 0; count > step * 2 * TICKS; round++)
        step = round % 3 == 1 ? step * 5 / 2 : step * 2;
    return step;
}

static void add_index_ticks(Text *out, const Panel *panel) {
    bool is_map = panel->rows > 1;
    for (int64_t i = 0; i < panel->columns; i += tick_step(panel->columns)) {
        double x = ACROSS * index_place(i, panel->columns, is_map);
        add_rule(out, x, DOWN, 0, 5, "black");
        add_label(out, x, DOWN + 19, "middle", string_format("%lld", (long long)i));
    }
    for (int64_t i = 0; is_map && i < panel->rows; i += tick_step(panel->rows)) {
        double y = DOWN * index_place(i, panel->rows, true);
        add_rule(out, 0, y, -5, 0, "black");
        add_label(out, -8, y + 4, "end", string_format("%lld", (long long)i));
    }
}

static void add_value_ticks(Text *out, const Panel *panel, double x, const char *anchor) {
    for (int tick = 0; tick <= TICKS; tick++) {
        double fraction = (double)tick / TICKS, y = DOWN * (1 - fraction);
        if (panel->low == panel->high && tick != TICKS / 2)
            continue;
        if (panel->rows == 1)
            add_rule(out, 0, y, ACROSS, 0, "#dddddd");
        add_label(out, x, y + 4, anchor, panel_label(panel, fraction));
    }
}

static void add_line_chart(Text *out, const Panel *panel) {
    add_value_ticks(out, panel, -8, "end");
    int64_t points = panel->columns < ACROSS ? panel->columns : ACROSS;
    Text line = {0};
    bool is_drawing = false;
    for (int64_t i = 0; i < points; i++) {
        Sample sample = panel_sample(panel, (Part){0, 1}, (Part){i, points});
        double x = ACROSS * index_place(i, points, false), y = DOWN * (1 - sample.first);
        if (!sample.is_whole)
            add_rule(out, x, 0, 0, DOWN, "#f3a0a0");
        if (!sample.is_empty)
            text_format(&line, "%s%.1f %.1f%s", is_drawing ? "L" : "M", x, y,
                        is_drawing ? "" : "h0");
        if (!sample.is_empty && sample.least < sample.most)
            text_format(&line, "V%.1fV%.1fV%.1f", DOWN * (1 - sample.least),
                        DOWN * (1 - sample.most), DOWN * (1 - sample.last));
        if (!sample.is_empty && points <= MOST_MARKED_POINTS)
            text_format(out, "<circle cx=\"%.1f\" cy=\"%.1f\" r=\"2.5\" fill=\"" INK "\"/>\n", x,
                        y);
        is_drawing = !sample.is_empty;
    }
    text_format(out,
                "<path d=\"%s\" fill=\"none\" stroke=\"" INK "\" stroke-width=\"1.5\" "
                "stroke-linejoin=\"round\" stroke-linecap=\"round\"/>\n",
                text_string(&line));
}

static void add_heat_map(Text *out, const Panel *panel) {
    enum { LEGEND_STEPS = 56, LEGEND_GAP = 14, LEGEND_WIDTH = 14 };
    int64_t rows = panel->rows < MOST_CELLS_DOWN ? panel->rows : MOST_CELLS_DOWN;
    int64_t columns = panel->columns < MOST_CELLS_ACROSS ? panel->columns : MOST_CELLS_ACROSS;
    double width = ACROSS / (double)columns, height = DOWN / (double)rows;
    for (int64_t i = 0; i < rows; i++)
        for (int64_t j = 0; j < columns; j++)
            add_box(out, (double)j * width, (double)i * height, width + 0.02, height + 0.02,
                    sample_colour(panel_sample(panel, (Part){i, rows}, (Part){j, columns})));
    height = (double)DOWN / LEGEND_STEPS;
    for (int step = 0; step < LEGEND_STEPS; step++)
        add_box(out, ACROSS + LEGEND_GAP, step * height, LEGEND_WIDTH, height,
                heat_colour(1 - (step + 0.5) / LEGEND_STEPS));
    add_value_ticks(out, panel, ACROSS + LEGEND_GAP + LEGEND_WIDTH + 6, "start");
}

void plot_drawn(Text *out, Value value, const char *title) {
    Panels panels = panels_of(value, title);
    text_format(out,
                "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%zu\" "
                "font-family=\"sans-serif\" font-size=\"12\">\n"
                "<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n",
                WIDTH, HEIGHT * panels.count);
    EACH(i, panels) {
        const Panel *panel = &panels.items[i];
        text_format(out, "<g transform=\"translate(%d %zu)\">\n", LEFT, TOP + i * HEIGHT);
        add_label(out, ACROSS / 2.0, -14, "middle", panel->title);
        if (panel->rows == 1)
            add_line_chart(out, panel);
        else
            add_heat_map(out, panel);
        add_index_ticks(out, panel);
        text_format(out,
                    "<rect width=\"%d\" height=\"%d\" fill=\"none\" stroke=\"black\"/>\n</g>\n",
                    ACROSS, DOWN);
    }
    text_add(out, "</svg>\n");
}

void plot_svg(const char *path, Value value, const char *title) {
    Text out = {0};
    plot_drawn(&out, value, title);
    file_write(path, out.bytes, out.length);
}

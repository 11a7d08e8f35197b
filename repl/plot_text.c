// Plots as Unicode text: a line in Braille dots, and a heat map in coloured or shaded blocks.
#include "base/arithmetic.h"
#include "repl/panel.h"
#include "repl/plot.h"
#include "repl/terminal.h"

#include <math.h>
#include <unistd.h>

// In characters, each of which has 2 by 4 dots.
enum {
    LEAST_WIDTH = 16,
    MOST_WIDTH = 100,
    CHART_HEIGHT = 11,
    MAP_HEIGHT = 24,
    MOST_CELL_WIDTH = 4
};
enum { DOTS_ACROSS = 2, DOTS_DOWN = 4 };

#define PLAIN "\033[0m"

typedef struct Page {
    Text *out;
    int columns;
    bool has_colour;
} Page;

static int width_beside(const Page *page, int margin) {
    int room = page->columns - margin - 3;
    return room < LEAST_WIDTH ? LEAST_WIDTH : (int)smaller(room, MOST_WIDTH);
}

// The line under a panel, with its first and last index.
static void add_axis(const Page *page, int margin, int width, int64_t count) {
    text_format(page->out, "%*s └", margin, "");
    for (int i = 0; i < width; i++)
        text_add(page->out, "─");
    text_format(page->out, "\n%*s  0", margin, "");
    if (count > 1)
        text_format(page->out, " %*lld", width - 2, (long long)count - 1);
    text_add(page->out, "\n");
}

// ---- Line charts

typedef struct Canvas {
    uint8_t cells[CHART_HEIGHT][MOST_WIDTH]; // the bits of Unicode's Braille patterns
} Canvas;

// Sets the dots of one column between two fractions of its height.
static void draw_stroke(Canvas *canvas, int x, double from, double to) {
    static const uint8_t bits[DOTS_ACROSS][DOTS_DOWN] = {{1, 2, 4, 64}, {8, 16, 32, 128}};
    enum { LOWEST = CHART_HEIGHT * DOTS_DOWN - 1 };
    long top = lround((1 - fmax(from, to)) * LOWEST),
         bottom = lround((1 - fmin(from, to)) * LOWEST);
    for (long y = top; y <= bottom; y++)
        canvas->cells[y / DOTS_DOWN][x / DOTS_ACROSS] |= bits[x % DOTS_ACROSS][y % DOTS_DOWN];
}

static void draw_segment(Canvas *canvas, int left, double from, int right, double to) {
    double slope = (to - from) / (right - left);
    for (int x = left; x <= right; x++)
        draw_stroke(canvas, x, from + slope * fmax(x - left - 0.5, 0),
                    from + slope * fmin(x - left + 0.5, right - left));
}

// The line has a gap where an element is not finite.
static void draw_line(Canvas *canvas, const Panel *panel, int dots) {
    int64_t points = smaller(panel->columns, dots);
    Sample before = {.is_empty = true};
    for (int64_t i = 0, left = 0; i < points; i++) {
        Sample sample = panel_sample(panel, (Part){0, 1}, (Part){i, points});
        int x = points > 1 ? (int)(i * (dots - 1) / (points - 1)) : 0;
        if (!sample.is_empty)
            draw_stroke(canvas, x, sample.least, sample.most);
        if (!sample.is_empty && !before.is_empty)
            draw_segment(canvas, (int)left, before.last, x, sample.first);
        before = sample;
        left = x;
    }
}

static void add_dots(const Page *page, const uint8_t *cells, int width) {
    while (width && !cells[width - 1])
        width--;
    text_add(page->out, page->has_colour ? "\033[36m" : "");
    for (int i = 0; i < width; i++)
        if (cells[i])
            text_format(page->out, "\xe2%c%c", 0xa0 | cells[i] >> 6, 0x80 | (cells[i] & 0x3f));
        else
            text_add(page->out, " ");
    text_add(page->out, page->has_colour ? PLAIN "\n" : "\n");
}

static void add_line_chart(const Page *page, const Panel *panel) {
    const char *labels[CHART_HEIGHT] = {[CHART_HEIGHT / 2] = panel_label(panel, 0.5)};
    if (panel->low < panel->high) {
        labels[0] = panel_label(panel, 1);
        labels[CHART_HEIGHT - 1] = panel_label(panel, 0);
    }
    int margin = 0;
    for (int row = 0; row < CHART_HEIGHT; row++)
        if (labels[row] && (int)strlen(labels[row]) > margin)
            margin = (int)strlen(labels[row]);
    int width = width_beside(page, margin);
    Canvas canvas = {0};
    draw_line(&canvas, panel, width * DOTS_ACROSS);
    for (int row = 0; row < CHART_HEIGHT; row++) {
        text_format(page->out, "%*s %s", margin, labels[row] ? labels[row] : "",
                    labels[row] ? "┤" : "│");
        add_dots(page, canvas.cells[row], width);
    }
    add_axis(page, margin, width, panel->columns);
}

// ---- Heat maps

static const char *const SHADES[] = {"·", "░", "▒", "▓", "█"};
enum { SHADE_COUNT = COUNT_OF(SHADES) };

// In colour a character shows two samples, one above the other.
static void add_cell(const Page *page, Sample upper, Sample lower) {
    if (!page->has_colour) {
        size_t shade = (size_t)smaller((int64_t)(upper.mean * SHADE_COUNT), SHADE_COUNT - 1);
        text_add(page->out, upper.is_whole ? SHADES[shade] : "!");
        return;
    }
    Colour a = sample_colour(upper), b = sample_colour(lower);
    text_format(page->out, "\033[38;2;%d;%d;%d;48;2;%d;%d;%dm▀" PLAIN, a.red, a.green, a.blue,
                b.red, b.green, b.blue);
}

static void add_legend(const Page *page, const Panel *panel, int margin) {
    enum { STEPS = 2 * SHADE_COUNT };
    text_format(page->out, "%*s  %s ", margin, "", panel_label(panel, 0));
    for (int i = 0; i < STEPS; i++) {
        Sample sample = {.is_whole = true, .mean = (i + 0.5) / STEPS};
        add_cell(page, sample, sample);
    }
    text_format(page->out, " %s\n", panel_label(panel, 1));
}

static void add_heat_map(const Page *page, const Panel *panel) {
    int margin = (int)strlen(string_format("%lld", (long long)panel->rows - 1));
    int width = width_beside(page, margin), height = (int)smaller(panel->rows, MAP_HEIGHT);
    if (panel->columns < width)
        width = (int)(panel->columns * smaller(width / panel->columns, MOST_CELL_WIDTH));
    int64_t layers = page->has_colour ? 2 : 1;
    for (int row = 0; row < height; row++) {
        if (row == 0 || row == height - 1)
            text_format(page->out, "%*lld ┤", margin, row ? (long long)panel->rows - 1 : 0);
        else
            text_format(page->out, "%*s │", margin, "");
        for (int x = 0; x < width; x++) {
            Part column = {x, width};
            Sample upper = panel_sample(panel, (Part){row * layers, height * layers}, column);
            add_cell(page, upper,
                     page->has_colour
                         ? panel_sample(panel, (Part){row * layers + 1, height * layers}, column)
                         : upper);
        }
        text_add(page->out, "\n");
    }
    add_axis(page, margin, width, panel->columns);
    add_legend(page, panel, margin);
}

void plot_text(Text *out, Value value, const char *title) {
    Page page = {out, terminal_columns(STDOUT_FILENO), terminal_has_colour(STDOUT_FILENO)};
    Panels panels = panels_of(value, title);
    EACH(i, panels) {
        const Panel *panel = &panels.items[i];
        text_format(out, "%s%s\n", i ? "\n" : "", panel->title);
        if (panel->rows == 1)
            add_line_chart(&page, panel);
        else
            add_heat_map(&page, panel);
    }
}

// Where graph nodes end up. The printer shows each as a `let` in its final place.
#include "tests/support/random.h"
#include "tests/support/syntax.h"

static void a_node_rises_to_cover_both_arms(void) {
    assert_body_prints("f(); if (%c) { %0 = exp(%x); %1 = exp(%0); %1 } else { %1 }",
                       "f(); let %0 = exp(%x); let %1 = exp(%0); if (%c) { %1 } else { %1 }");
}

static void a_node_rises_out_of_a_function(void) {
    assert_body_prints("let %f = fn (%a) { %0 = exp(%x); %a + %0 }; %f(%0)",
                       "let %0 = exp(%x); let %f = fn (%a) { %a + %0 }; %f(%0)");
}

static void a_node_sinks_into_the_arm_that_uses_it(void) {
    assert_body_prints("%0 = 1 / %x; %1 = exp(%0); match (%c) { A => 0, B => %1 }",
                       "match (%c) { A => 0, B => { let %0 = 1 / %x; let %1 = exp(%0); %1 }, }");
}

static void a_node_does_not_sink_into_a_function(void) {
    assert_body_prints(
        "%0 = exp(%x); if (%c) { fn () { if (%c) { %0 } else { 0 } } } else { 1 }",
        "if (%c) { let %0 = exp(%x); fn () { if (%c) { %0 } else { 0 } } } else { 1 }");
}

static void an_unused_node_stays(void) {
    assert_body_prints("%0 = exp(%x); if (%c) { %1 = exp(%y); 0 } else { 1 }",
                       "let %0 = exp(%x); if (%c) { let %1 = exp(%y); 0 } else { 1 }");
}

static void effects_keep_their_order(void) {
    assert_body_prints("%0 = ref_read(%x); ref_write(%x, 1); if (%c) { %0 } else { 0 }",
                       "let %0 = ref_read(%x); ref_write(%x, 1); if (%c) { %0 } else { 0 }");
    assert_body_prints("%0 = @f(); if (@g()) { %0 } else { 0 }",
                       "let %0 = @f(); if (@g()) { %0 } else { 0 }");
    assert_body_prints("%0 = @f(); %1 = @g(); if (%c) { %0 } else { %1 }",
                       "if (%c) { let %0 = @f(); %0 } else { let %1 = @g(); %1 }");
    assert_body_prints("%0 = @f(); %1 = @g(%0); if (%c) { @h() } else { %1 }",
                       "if (%c) { @h() } else { let %0 = @f(); let %1 = @g(%0); %1 }");
}

static void a_number_may_be_bound_again(void) {
    assert_body_prints("%0 = exp(%x); %0 = tanh(%0); ((%0 = 1; %0), %0)",
                       "let %0 = exp(%x); let %0_1 = tanh(%0); (( let %0_2 = 1; %0_2 ), %0_1)");
}

static void a_node_is_copied_into_another_definition(void) {
    assert_prints("def @f(%i: int32) { %0 = fn (%a) { %a + %i }; %1 = %0(1); %1 }"
                  "def @g(%i-malformed-ir) { %1 * %1 }",
                  "def @f(%i: int32) { let %0 = fn (%a) { %a + %i }; let %1 = %0(1); %1 } "
                  "def @g(%i: int32) { let %0 = fn (%a) { %a + %i }; let %1 = %0(1); %1 * %1 }");
}

static void a_copy_does_not_capture_a_namesake(void) {
    assert_rejected("def @f(%i) { %0 = exp(%i); %0 } def @g(%i) { %0 + 1 }",
                    "%0 cannot be used here: it needs %i", "%0 +");
}

static void a_node_cannot_leave_the_scope_of_its_variables(void) {
    assert_rejected("match (1) { A(%a) => { %0 = exp(%a); %1 = %0; 2 }, B => %1 + 1 }",
                    "%1 cannot be used here: it needs %a", "%1 +");
    assert_rejected("def @f() { %one = 1; 2 } def @g() { %one + 1 }", "unknown variable", "%one +");
}

enum { CHAIN_LENGTH = 20000 };

static void long_chains_take_no_stack(void) {
    Text text = {0};
    text_add(&text, "def @f(%c) { %0 = 1;");
    for (int i = 0; i < CHAIN_LENGTH; i++)
        text_format(&text, "%%%d = if (%%c) { %%%d } else { 0 };", i + 1, i);
    text_format(&text, "%%%d } def @g(%%c-malformed-ir) { %%%d }", CHAIN_LENGTH, CHAIN_LENGTH);
    const char *second = strstr(printed(text_string(&text)), "def @g");
    assert_non_null(strstr(second, "let %0 = 1;"));
}

// Writes programs that use any earlier node anywhere, as TVM's dumps may.
typedef struct Writer {
    Text text;
    uint64_t state;
    unsigned nodes;
} Writer;

static unsigned choose(Writer *writer, unsigned count) {
    return (unsigned)random_below(&writer->state, count);
}

static void write_sequence(Writer *writer, int depth);

static void write_expression(Writer *writer, int depth) {
    static const char *const templates[] = {
        "if (E) { S } else { S }", "fn () { S }", "(S)", "@f(E, E)", "add(E, E)", "N"};
    for (const char *at = depth ? templates[choose(writer, COUNT_OF(templates))] : "N"; *at; at++) {
        if (*at == 'E')
            write_expression(writer, depth - 1);
        else if (*at == 'S')
            write_sequence(writer, depth - 1);
        else if (*at == 'N')
            text_format(&writer->text, "%%%u", choose(writer, writer->nodes));
        else
            text_add_bytes(&writer->text, at, 1);
    }
}

static void write_sequence(Writer *writer, int depth) {
    for (unsigned left = choose(writer, 3); left > 0; left--) {
        Text before = writer->text;
        writer->text = (Text){0};
        write_expression(writer, depth);
        if (choose(writer, 4))
            text_format(&before, "%%%u = ", writer->nodes++);
        text_format(&before, "%s; ", text_string(&writer->text));
        writer->text = before;
    }
    write_expression(writer, depth);
}

// The printed text has only `let`s, so it reads back only if each node covers its uses.
static void random_graphs_are_placed_in_scope(void) {
    for (uint64_t seed = 0; seed < 300; seed++) {
        Writer writer = {.state = seed, .nodes = 1};
        text_add(&writer.text, "%0 = 1; ");
        write_sequence(&writer, 3);
        const char *text = printed(text_string(&writer.text));
        for (unsigned node = 0; node < writer.nodes; node++) {
            assert_non_null(strstr(text, string_format("let %%%u =", node)));
            assert_null(strstr(text, string_format("let %%%u_1 =", node)));
        }
    }
}

RUN_TESTS(TEST(a_node_rises_to_cover_both_arms), TEST(a_node_rises_out_of_a_function),
          TEST(a_node_sinks_into_the_arm_that_uses_it), TEST(a_node_does_not_sink_into_a_function),
          TEST(an_unused_node_stays), TEST(effects_keep_their_order),
          TEST(a_number_may_be_bound_again), TEST(a_node_is_copied_into_another_definition),
          TEST(a_copy_does_not_capture_a_namesake),
          TEST(a_node_cannot_leave_the_scope_of_its_variables), TEST(long_chains_take_no_stack),
          TEST(random_graphs_are_placed_in_scope))

// The grammar, seen through the printer, and the parser's errors.
#include "lang/parse/parser.h"
#include "lang/print/printer.h"
#include "tests/support/syntax.h"

static const Expr *main_body(const char *text) {
    return module_find(parsed(text), "main")->function->function.body;
}

static void operators_bind_by_precedence_and_from_the_left(void) {
    const Expr *body = main_body("1 - 2 - 3 * 4");
    assert_string_equal(body->operands.items[0]->name, "subtract");
    assert_int_equal(body->location.offset, 6);
    assert_string_equal(body->operands.items[1]->operands.items[0]->name, "subtract");
    assert_string_equal(body->operands.items[2]->operands.items[0]->name, "multiply");
    assert_body_prints("(((%x + 1) < (2 * (-%y))) == %c) || ((!%c) && %c)",
                       "%x + 1 < 2 * -%y == %c || !%c && %c");
}

static void a_use_takes_the_longest_bound_prefix(void) {
    assert_body_prints("%x/2 + %x.0.1 + %x/2.5f", "%x / 2 + %x.0.1 + %x / 2.5f");
    const Expr *field = main_body("fn (%s, %s.6) { %s.6.0 }");
    assert_int_equal(field->field, 0);
    assert_string_equal(field->operands.items[0]->variable->name, "s.6");
    assert_rejected("fn (%x) { %xy }", "unknown variable %xy", "%xy");
}

static void indexing_lists_its_bounds(void) {
    const Expr *call = main_body("fn (%x, %a) { %x[%a:3, :, %a::2, ::-1, 0, :%a, 1:] }");
    assert_string_equal(call->operands.items[0]->name, "index");
    assert_int_equal(call->operands.count, 10);
    assert_string_equal(call->attributes.items[0].value.string, "_:_,:,_::_,::_,_,:_,_:");
    assert_rejected("@x[]", "an index or a slice", "]");
}

static void brackets_make_tensors(void) {
    const Expr *literal = main_body("[[1f, -2f, 3f], [4f, 5f, 6f],]");
    assert_string_equal(type_string(literal->type), "Tensor[(2, 3), float32]");
    assert_non_null(literal->constant.tensor->derived);
    assert_true(tensor_element(literal->constant.tensor, 1).float32 == -2);
    assert_body_prints("[%x, 1f]", "stack((%x, 1f))");
    assert_rejected("[[1, 2], [3]]", "ragged", "[3]");
    assert_rejected("[1, 2f]", "one element type", "2f");
    assert_rejected("[]", "empty", "[");
    assert_rejected(string_format("%s1%s", repeated("[", 17), repeated("]", 17)), "limit", "[");
}

static void attributes_keep_their_kinds(void) {
    assert_body_prints(
        "f(%x, a=None, b=True, c=-1i64, d=0.2f, e=-inff, f=\"\\t\", g=[[1], (2, 3)], h=meta[M][0], "
        "i=1e+300f, j=int8,)",
        "f(%x, a=None, b=True, c=-1, d=0.2f, e=-inff, f=\"\\x09\", g=[[1], [2, 3]], h=None, "
        "i=1e+300f, j=\"int8\")");
    assert_rejected("f(a=1, 2)", "arguments come before attributes", "2");
    assert_rejected("f(a=1, a=2)", "attribute a appears twice", "a=2");
    assert_rejected("f(a=b)", "attribute's value", "b");
}

static void statements_and_patterns_become_bindings(void) {
    assert_body_prints("f(); let _ = g(); %x", "f(); g(); %x");
    assert_body_prints("let (%x, (_, %b)) = (%y, %x); %b",
                       "let %0: (_, _) = (%y, %x); let %x_1 = %0.0; let %1: (_, _) = %0.1; "
                       "let %b = %1.1; %b");
    assert_body_prints("let %a = let %b = 1; %b; %a", "let %a = ( let %b = 1; %b ); %a");
    assert_rejected("let Some(%x) = 1; 2", "use match", "Some");
}

static void only_a_function_sees_its_own_variable(void) {
    assert_body_prints("let %x = fn () { %x }; %x", "let %x_1 = fn () { %x_1 }; %x_1");
    assert_body_prints("let %x = %x; %x", "let %x_1 = %x; %x_1");
    assert_rejected("let %f = fn () { %f }(); 1", "its own value", "%f");
}

static void matches_have_several_spellings(void) {
    const char *expected = "match? (%x) { A(%a: int32, (_,)) => %a, B => %y, }";
    assert_body_prints("match? %x { A(%a: int32, (_,)) => %a, B() => %y }", expected);
    assert_body_prints("match? (%x) { A(%a: int32, (_,),) => { %a } (B) => { %y }, }", expected);
}

static void a_constructor_value_drops_its_field_types(void) {
    assert_body_prints("@f(Box(Tensor[(2, ?), float32]), Cons(A, List[A]), P((int32, bool)), S(Z))",
                       "@f(Box, Cons, P, S(Z))");
    assert_prints("type O[A] { Some(A) } @f(Some(A))",
                  "type O[A] { Some(A), } def @main() { @f(Some) }");
    assert_prints("type O[A] { Some(A), A } Some(A)",
                  "type O[A] { Some(A), A, } def @main() { Some(A) }");
}

static void device_attributes_are_skipped(void) {
    assert_prints("def @f(%x {virtual_device=VirtualDevice(target=Target(keys={'cpu'}))}: int32, "
                  "Primitive=1, hash=\"ab\") { %x }",
                  "def @f(%x: int32) { %x }");
}

static void a_bare_expression_is_main(void) {
    assert_prints("free_var %x: int32; if (%x) { free_var %y; %y } else { %y }",
                  "def @main(%x: int32, %y) { if (%x) { %y } else { %y } }");
    assert_prints("fn (%x) { free_var %w; %x * %w }", "def @main(%x, %w) { %x * %w }");
    assert_prints("def @f() { 1 } @f()", "def @f() { 1 } def @main() { @f() }");
    assert_int_equal(parsed("// nothing")->definitions.count, 0);
    assert_rejected("def @f() { free_var %x; %x }", "bare expression", "free_var");
    assert_rejected("def @main() { 1 } 2", "'def' or 'type'", "2");
}

static void assert_type(const char *text, const char *expected) {
    assert_string_equal(type_string(parse_type(source_of(text))), expected);
}

static void types_have_several_spellings(void) {
    assert_type(
        "(Tensor[(), bool], Tensor[(3,), int8], Tensor[?, float16], Tensor[(?, 4i64), bool])",
        "(bool, Tensor[(3), int8], Tensor[?, float16], Tensor[(?, 4), bool])");
    assert_type("fn [A](List[nat[]], ref(A), Ref[(A)]) -> (A,)",
                "fn [A](List[nat], Ref[A], Ref[A]) -> (A,)");
    assert_type("List[meta[IncompleteType][0]]", "List[_]");
    assert_rejected("fn (%x: Tensor[(2), flaot32]) { %x }", "did you mean float32", "flaot32");
    assert_rejected("fn (%x: Tensor[(-1), bool]) { %x }", "a size", "-");
}

static void a_parameter_used_as_a_size_is_a_dimension(void) {
    const Type *type = parse_type(source_of("fn [A, n](A) -> Tensor[(2, n), bool]"));
    assert_false(type->generics.items[0]->is_dimension);
    assert_true(type->generics.items[1]->is_dimension);
    const Dim *dims = function_type_result(type)->tensor.dims;
    assert_ptr_equal(dims[1].name, type->generics.items[1]);
    assert_int_equal(dims[0].origin.offset, 24);
    assert_rejected("fn [n](%x: Tensor[(n), bool]) -> n { %x }", "both as a type", "n {");
    assert_rejected("fn (%x: Tensor[(k), bool]) { %x }", "unknown dimension k", "k");
}

static void constructors_know_their_place(void) {
    const Module *module = parsed("extern type X type T[A] { Leaf, Node(A, T[A]), }");
    assert_true(module->types.items[0]->is_extern);
    const Constructor *node = module->types.items[1]->constructors.items[1];
    assert_ptr_equal(node->owner, module->types.items[1]);
    assert_int_equal(node->tag.index, 1);
    assert_int_equal(node->tag.field_count, 2);
}

static void names_are_declared_once(void) {
    assert_rejected("fn (%a, %a ) { 1 }", "parameter %a appears twice", "%a )");
    assert_rejected("def @f() { 1 } def @f () { 2 }", "@f appears twice", "@f ()");
    assert_rejected("type T { A } type U { A, }", "constructor A appears twice", "A,");
    assert_rejected("match 1 { (%a, %a) => 1 }", "%a appears twice", "%a)");
    assert_rejected("type int32 { A }", "built-in", "int32");
}

static void mistakes_are_explained(void) {
    assert_rejected("fn (%weight) { %wieght }", "did you mean %weight?", "%wieght");
    assert_int_equal(assert_rejected("(let %a = 1; 2) + %a + 3", "unknown", "%a +")->notes.count,
                     1);
    assert_rejected("let %a = 17\n%a", "expected ';'", "17");
    assert_rejected("fn () { 1; }", "ends with its value", ";");
    assert_rejected("ref_write(1)", "takes 2 arguments", "ref_write");
    assert_rejected("#[version = \"0.0.4\"] 1", "version 0.0.4", "\"");
    assert_rejected("# note", "a comment starts with //", "#");
}

static void text_that_ends_early_is_incomplete(void) {
    assert_true(assert_rejected("def @f() { (1,", "end of the text", "")->is_incomplete);
    assert_true(assert_rejected("if (True) { 1 }", "'else'", "")->is_incomplete);
    assert_false(assert_rejected("(1, ]", "an expression", "]")->is_incomplete);
}

static void parse_text(void *text) { parsed(text); }

static void nesting_is_limited(void) {
    const char *const nests[][2] = {
        {"", "("},       {"", "!"},         {"", "1 + "},         {"@f", "()"},
        {"f(a=", "["},   {"fn (%x: ", "("}, {"match 1 { ", "S("}, {"", "if (1) { 1 } else "},
        {"", "fn () {"}, {"", "let %x = "}};
    for (size_t i = 0; i < COUNT_OF(nests); i++)
        expect_failure(parse_text,
                       (void *)string_format("%s%s", nests[i][0], repeated(nests[i][1], 2001)),
                       "limit of 2000");
    // Chains add up where one stands on another, and not where they stand side by side.
    const char *chain = repeated(" + 1", NESTING_LIMIT * 2 / 3);
    expect_failure(parse_text, (void *)string_format("(1%s)%s", chain, chain), "limit of 2000");
    assert_int_equal(main_body(string_format("(1%s, 1%s)", chain, chain))->operands.count, 2);
}

RUN_TESTS(TEST(operators_bind_by_precedence_and_from_the_left),
          TEST(a_use_takes_the_longest_bound_prefix), TEST(indexing_lists_its_bounds),
          TEST(brackets_make_tensors), TEST(attributes_keep_their_kinds),
          TEST(statements_and_patterns_become_bindings),
          TEST(only_a_function_sees_its_own_variable), TEST(matches_have_several_spellings),
          TEST(a_constructor_value_drops_its_field_types), TEST(device_attributes_are_skipped),
          TEST(a_bare_expression_is_main), TEST(types_have_several_spellings),
          TEST(a_parameter_used_as_a_size_is_a_dimension), TEST(constructors_know_their_place),
          TEST(names_are_declared_once), TEST(mistakes_are_explained),
          TEST(text_that_ends_early_is_incomplete), TEST(nesting_is_limited))

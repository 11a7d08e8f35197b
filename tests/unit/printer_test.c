// Printed text reads back to the same program; the metadata section carries what literals cannot.
#include "lang/parse/parser.h"
#include "lang/print/printer.h"
#include "runtime/list.h"
#include "tests/support/random.h"
#include "tests/support/syntax.h"

static void the_layout_is_indented(void) {
    assert_string_equal(
        printed("type T { A, B(int32) } def @f(%x) { if (%x) { let %y = 1; %y } else { if (%x) "
                "{ 2 } else { 3 } } }"),
        "#[version = \"0.0.5\"]\n\ntype T {\n  A,\n  B(int32),\n}\n\ndef @f(%x) {\n  if (%x) {\n"
        "    let %y = 1;\n    %y\n  } else if (%x) {\n    2\n  } else {\n    3\n  }\n}\n");
}

static void parentheses_stand_where_they_are_needed(void) {
    assert_body_prints("multiply(add(%x, 1), subtract(%x, subtract(%y, -1)))",
                       "(%x + 1) * (%x - (%y - -1))");
    assert_body_prints("((-%x).0, -(1), (1).0, (%x,), (fn () { 1 })(), f((Nil)[0]))",
                       "((-%x).0, negative(1), (1).0, (%x,), (fn () { 1 })(), f((Nil)[0]))");
    assert_body_prints("(add(%x), add(%x, %y, k=1))", "(add(%x), add(%x, %y, k=1))");
}

static void a_deep_nest_of_calls_stays_within_the_limit(void) {
    size_t depth = NESTING_LIMIT * 3 / 4;
    const char *text =
        printed(string_format("%s1%s", repeated("add(1, ", depth), repeated(")", depth)));
    assert_non_null(strstr(text, "1 + add(1, add(1, "));
}

static void only_sound_subscripts_print_as_brackets(void) {
    assert_body_prints("index(%x, 1, %y, subscripts=\"_:,::_\")", "%x[1:, ::%y]");
    const char *const faulty[] = {"_,_", "", "_,", ",_", "__", "_:::", "x"};
    for (size_t i = 0; i < COUNT_OF(faulty); i++) {
        const char *call = string_format("index(%%x, 1, subscripts=\"%s\")", faulty[i]);
        assert_body_prints(call, call);
    }
}

static void names_stay_apart(void) {
    assert_body_prints("let %x = 1; let %x_1 = %x; let %x = %x_1; %x",
                       "let %x_1 = 1; let %x_1_1 = %x_1; let %x_2 = %x_1_1; %x_2");
    assert_body_prints("let %x.0 = 1; let %y:2 = 1; (%\"x\".0, %c[1 + %y :2])",
                       "let %x.0 = 1; let %y:2 = 1; ((%x).0, %c[(1 + %y):2])");
    assert_prints("def @\"a b\"(%\"\", %\"x.\", %\"\xc3\xa9\\xff\") { %\"x.\" }",
                  "def @\"a b\"(%\"\", %\"x.\", %\"\xc3\xa9\\xff\") { %\"x.\" }");
}

static Module *module_of(Expr *body) {
    Expr *function = expr_new(EXPR_FUNCTION, NOWHERE, NULL);
    function->function.body = body;
    Module *module = NEW(Module);
    PUSH(module->definitions, NEW_WITH(Definition, .name = "main", .function = function));
    return module;
}

static const char *text_of(const Module *module) {
    Text text = {0};
    print_module(&text, module);
    return text_string(&text);
}

static void assert_reads_back(const Tensor *tensor) {
    const char *text = text_of(module_of(expr_constant(value_tensor(tensor), NOWHERE)));
    assert_string_equal(printed(text), text);
    const Expr *read = module_find(parsed(text), "main")->function->function.body;
    assert_true(type_equal(read->type, type_of_value(value_tensor(tensor))));
    assert_memory_equal(value_to_tensor(read->constant)->data, tensor->data, tensor_bytes(tensor));
}

// Random bits hold subnormal numbers and NaNs with payloads.
static void constants_read_back_bit_for_bit(void) {
    const int64_t shapes[][2] = {{1, 1}, {2, 3}, {0, 4}, {9, 11}};
    uint64_t state = 1;
    for (int round = 0; round < 100 * DTYPE_COUNT; round++) {
        DType dtype = (DType)(round % DTYPE_COUNT);
        int variant = round / DTYPE_COUNT;
        Tensor *tensor = tensor_new(dtype, variant % 3, shapes[variant % COUNT_OF(shapes)]);
        for (size_t i = 0; i < tensor_bytes(tensor); i++) {
            uint8_t byte = random_one_in(&state, 4) ? 0xff : (uint8_t)random_below(&state, 256);
            ((uint8_t *)tensor->data)[i] = dtype == DTYPE_BOOL ? byte & 1 : byte;
        }
        assert_reads_back(tensor);
    }
    assert_body_prints("[-0f, inff, -inff, nanf, 1e-45f]", "[-0f, inff, -inff, nanf, 1e-45f]");
}

// A program whose one constant is the int32 vector [3, 4], with `from` replaced by `to`.
static const char *with_metadata(const char *from, const char *to) {
    const char *text =
        "meta[relay.Constant][0]\n#[metadata]\n{\"root\": 1, \"nodes\": [{\"type_key\": \"\"},"
        "{\"type_key\": \"Map\", \"keys\": [\"relay.Constant\"], \"data\": [2]},"
        "{\"type_key\": \"Array\", \"data\": [3]},"
        "{\"type_key\": \"relay.Constant\", \"attrs\": {\"data\": \"0\"}}], \"b64ndarrays\": ["
        "\"P6G0lvBAXt0AAAAAAAAAAAEAAAAAAAAAAQAAAAAgAQACAAAAAAAAAAgAAAAAAAAAAwAAAAQAAAA=\"]}";
    const char *place = strstr(text, from);
    assert_non_null(place);
    return string_format("%.*s%s%s", (int)(place - text), text, to, place + strlen(from));
}

static void faulty_metadata_is_refused(void) {
    assert_prints(with_metadata("", ""), "def @main() { [3, 4] }");
    const char *const faults[][3] = {
        {"[0]", "[1]", "holds 1 constant"},
        {"\"root\": 1", "\"root\": 9", "lacks the Map node"},
        {"[3]", "[-3]", "lacks the relay.Constant node"},
        {"\"0\"", "\"1\"", "not among"},
        {"P6G0", "P6G!", "base64"},
        {"P6G0", "Q6G0", "not a TVM array"},
        {"AQAAAAAg", "fwAAAAAg", "rank 127"},
        {"AAAgAQAC", "AAAgBAAC", "4 lanes"},
        {"AQACAAAA", "AQADAAAA", "needs 12 bytes"},
        {"AQACAAAAAAAA", "AQACAAAAAAEA", "limit"},
        {"AAAAAAgAAAAAAAAAAwAAAAQAAAA=", "", "cut short"},
    };
    for (size_t i = 0; i < COUNT_OF(faults); i++)
        assert_rejected(with_metadata(faults[i][0], faults[i][1]), faults[i][2], "meta");
    assert_rejected(with_metadata("1,", "1;"), "not valid JSON", ";");
    assert_rejected("1 + meta[relay.Constant][0]", "no #[metadata] section", "meta");
}

static void checked_trees_print_for_people(void) {
    const Type *int32 = type_tensor(DTYPE_INT32, 0, NULL);
    Variable *counter = variable_new("i", NOWHERE, int32);
    Expr *use = expr_variable(counter, NOWHERE);
    Expr *check = expr_with(EXPR_CHECK, NOWHERE, int32, 1, &use);
    Expr *first = expr_constant(value_list(list_cons(value_int32(7), NULL)), NOWHERE);
    Expr *loop = expr_with(EXPR_LOOP, NOWHERE, int32, 1, &first);
    PUSH(loop->loop.variables, counter);
    loop->loop.body = expr_with(EXPR_CONTINUE, NOWHERE, int32, 1, &check);
    Module *module = module_of(loop);
    module->definitions.items[0]->function->type = type_function((Types){0}, int32);
    PUSH(module->definitions, duplicate(module->definitions.items[0], sizeof(Definition)));

    const char *text = text_of(module);
    assert_non_null(strstr(text, "loop (%i = Cons(7, Nil)) {\n    continue(check(%i: int32))"));
    assert_non_null(strstr(text, "def @main_1()"));
}

static void a_shared_type_is_abridged_in_messages(void) {
    const Type *type = type_tensor(DTYPE_BOOL, 0, NULL);
    for (int i = 0; i < 200; i++)
        type = type_tuple((Types){duplicate((const Type *[]){type, type}, 2 * sizeof type), 2, 2});
    assert_true(string_ends_with(type_string(type), ", ...)"));
}

RUN_TESTS(TEST(the_layout_is_indented), TEST(parentheses_stand_where_they_are_needed),
          TEST(only_sound_subscripts_print_as_brackets),
          TEST(a_deep_nest_of_calls_stays_within_the_limit), TEST(names_stay_apart),
          TEST(constants_read_back_bit_for_bit), TEST(faulty_metadata_is_refused),
          TEST(checked_trees_print_for_people), TEST(a_shared_type_is_abridged_in_messages))

// The grammar of an import, and where its file lies.
#include "lang/parse/parsing.h"
#include "runtime/files/file.h"

// import = "import" STRING ["as" GLOBAL] [";"]
Import parse_import(Parser *parser) {
    parser_take(parser);
    Token path = parser_expect_kind(parser, TOKEN_STRING, "a file name in quotes");
    if (!*path.text)
        fail(path.location, "the file's name is empty");
    Import import = {.path = path.text, .location = path.location};
    if (parser->token.kind == TOKEN_NAME && string_equal(parser->token.text, "as")) {
        parser_take(parser);
        Token name = parser_expect_kind(parser, TOKEN_GLOBAL, "a name such as @model");
        import.name = name.text;
        import.name_location = name.location;
    }
    parser_accept(parser, ";");
    return import;
}

const char *import_path(const Import *import) {
    const char *path = *import->path == '/'
                           ? import->path
                           : path_beside(import->location.source->name, import->path);
    return string_equal(path, "-") ? "./-" : path; // not standard input
}

#include "lang/text/transcript.h"

#include "lang/parse/parser.h"
#include "lang/print/printer.h"

Transcript transcript_of(const Module *parsed) {
    Text text = {0};
    Values constants = print_declarations(&text, parsed);
    return (Transcript){text_string(&text), text.length, constants};
}

Module *transcript_parse(Transcript transcript, const char *name) {
    const char *text = string_copy(transcript.text, transcript.length);
    return parse_module_with(source_new(name, text, transcript.length), &transcript.constants);
}

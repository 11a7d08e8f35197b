#include "driver/survey.h"

#include "typecheck/typecheck.h"

typedef struct Surveying {
    const Source *source;
    const Map *unsaved;
    Survey *survey;
    Error *problems;
} Surveying;

static void survey(void *context) {
    Surveying *self = context;
    Errors errors = {0};
    ParsedFile file = parse_file(self->source, &errors);
    const Joined *joined = join_imports(self->source, &file, self->unsaved, &errors);
    self->survey->joined = joined;
    Scope *scope = scope_new();
    Definitions roots = declare_joined(scope, joined, &errors)->definitions;
    const Module *checked = check_leniently(errors, scope, roots, &self->problems);
    EACH(i, checked->definitions)
        if (checked->definitions.items[i]->function &&
            location_is_users(checked->definitions.items[i]->location))
            PUSH(self->survey->checked.definitions, checked->definitions.items[i]);
}

Survey *survey_program(const Source *source, const Map *unsaved) {
    Surveying self = {source, unsaved, .survey = NEW(Survey)};
    Error *fatal = protect(survey, &self);
    Error *problems = fatal ? fatal : self.problems;
    if (self.survey->joined)
        explain_imports(self.survey->joined, problems);
    self.survey->problems = problems;
    return self.survey;
}

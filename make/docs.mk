# make docs          builds the book and the manual as a site in build/site; it needs python3-venv
# make serve-docs    shows the site at http://127.0.0.1:8000, and follows changes

MKDOCS := $(BUILD)/mkdocs/bin/mkdocs

.PHONY: docs serve-docs

$(MKDOCS): make/docs.mk
	$(PYTHON) -m venv $(BUILD)/mkdocs
	$(BUILD)/mkdocs/bin/pip install --quiet --no-compile mkdocs==1.6.1 mkdocs-material==9.8.3
	touch $@

docs serve-docs: export NO_MKDOCS_2_WARNING = 1

docs: $(MKDOCS)
	$(MKDOCS) build --site-dir $(abspath $(BUILD))/site

serve-docs: $(MKDOCS)
	$(MKDOCS) serve --watch README.md

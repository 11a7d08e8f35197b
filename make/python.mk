# make python        builds the extension in place, so that PYTHONPATH=python finds the package
# make python-test   runs those of its tests that need only numpy
# PYTHON may be any Python from 3.11 on; what one builds, the others can import.

C_FOLDERS += python/native
PYTHON_HEADERS = $(shell $(PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')
EXTENSION := $(BUILD)/_native.abi3.so
# Each of these finds the others beside itself.
PACKAGE_FILES := $(EXTENSION) $(BUILD)/$(SONAME) $(CODEGEN) $(BUILD)/baton

.PHONY: python python-test python-wheel-files

$(BUILD)/python/native/%.o: COMPILE += -isystem $(PYTHON_HEADERS)
$(BUILD)/tidy/python/%.ok: ANALYSER += -isystem $(PYTHON_HEADERS)

$(EXTENSION): $(call objects,python/native) $(BUILD)/$(SONAME)
	$(LINK) -shared $^ -Wl,-rpath,'$$ORIGIN' -lm -lpthread -o $@

python: $(PACKAGE_FILES)
	ln -sf $(abspath $^) python/baton/

# For setup.py, which sets PACKAGE.
python-wheel-files: $(PACKAGE_FILES)
	install -D --strip --target-directory='$(PACKAGE)' $^

python-test: python
	BATON_CACHE= PYTHONPATH=$(abspath python) $(IN_TIME) $(PYTHON) -m unittest discover --start-directory tests/python

# Python cannot load a library that is built with the sanitizers.
test: $(if $(SANITIZE),,python-test)

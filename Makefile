# make            builds build/baton and its code generator
# make test       runs the unit, script and command-line tests
# make bench      times Baton beside the peers that PYTHON has; BENCH_FLAGS go to bench/run.py
# make lint       checks format and runs the linters
# Options: BUILD=folder, CC=clang, WERROR=1, SANITIZE=1, LLVM_CONFIG=llvm-config-19

BUILD ?= build
LLVM_CONFIG ?= llvm-config
# Debian's own Python is the one that sees its python3-numpy.
PYTHON ?= /usr/bin/python3
CFLAGS ?= -O2 -g

LANGUAGE := -std=c11 -D_GNU_SOURCE -I. -I$(BUILD)
WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes $(if $(WERROR),-Werror)
SANITIZERS := $(if $(SANITIZE),-fsanitize=address -fsanitize=undefined -fno-sanitize-recover=all \
	-DBATON_USE_MALLOC)
# Reference kernels round after every operation, so that they give the same bits on every CPU.
COMPILE = $(CC) $(LANGUAGE) $(WARNINGS) $(SANITIZERS) -ffp-contract=off -fPIC -fvisibility=hidden \
	$(CFLAGS) -MMD -MP
LINK = $(CC) $(SANITIZERS) $(LDFLAGS)
LIBRARIES := -lgc -lzip -lz -ljansson -lprotobuf-c -lresolv -lm -ldl -lpthread

LIBRARY_FOLDERS := base runtime lang kernel stock ops prelude typecheck interp frontend passes native vm \
	migration driver inspect api
# The files that match a pattern in some folders, and in their subfolders.
files = $(wildcard $(addsuffix /$(2),$(1)) $(addsuffix /*/$(2),$(1)))
sources = $(call files,$(1),*.c)
objects = $(patsubst %.c,$(BUILD)/%.o,$(call sources,$(1)))

LIBRARY_OBJECTS := $(call objects,$(LIBRARY_FOLDERS)) $(BUILD)/frontend/onnx.pb-c.o \
	$(BUILD)/driver/bvm/bvm.pb-c.o
LIBRARY := $(BUILD)/libbaton.a
SONAME := libbaton.so.0
CODEGEN := $(BUILD)/baton-llvm.so
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(call sources,tests/unit tests/host))
# This one tests the generator of random programs, and takes 5 GB where nothing is freed.
UNIT_TESTS := $(filter-out $(if $(SANITIZE),%/random_coverage_test),$(UNIT_TESTS))
TEST_SUPPORT := $(call objects,tests/support)

.PHONY: all bench test test-programs unit-test script-test cli-test lint format clean
.PHONY: $(UNIT_TESTS:%=%.run)
.SECONDARY:
.DELETE_ON_ERROR:

all: $(BUILD)/baton $(BUILD)/libbaton.so $(CODEGEN)

$(BUILD)/%.o: %.c
	@mkdir -p $(@D)
	$(COMPILE) -c $< -o $@

# The default model of thread-local variables would allocate at a thread's first use of one.
$(patsubst %,$(BUILD)/%.o,base/error base/resources base/memory base/safepoint runtime/files/file \
	runtime/limits): COMPILE += -ftls-model=initial-exec

$(BUILD)/prelude/prelude.o: $(wildcard prelude/*.relay)

$(BUILD)/codegen/%.o: COMPILE += -isystem $(shell $(LLVM_CONFIG) --includedir)

$(BUILD)/%.pb-c.c $(BUILD)/%.pb-c.h: %.proto
	@mkdir -p $(@D)
	protoc-c --c_out=$(BUILD) $<

$(BUILD)/%.pb-c.o: $(BUILD)/%.pb-c.c
	$(COMPILE) -c $< -o $@

$(call objects,frontend): $(BUILD)/frontend/onnx.pb-c.h
$(call objects,driver/bvm): $(BUILD)/driver/bvm/bvm.pb-c.h

# A row of converters names only the members that it needs.
$(BUILD)/frontend/%.o: WARNINGS += -Wno-missing-field-initializers

$(LIBRARY): $(LIBRARY_OBJECTS)
	rm -f $@
	$(AR) rcs $@ $^

# It is never unloaded, as its threads run for good. Calls are bound at once, so that a stream's
# first push has none to look up.
$(BUILD)/$(SONAME): $(filter-out %/start.o,$(LIBRARY_OBJECTS)) api/baton.map
	$(LINK) -shared -Wl,-soname,$(SONAME),--version-script=api/baton.map,--gc-sections \
		-Wl,-z,nodelete,-z,now,-Bsymbolic $(filter %.o,$^) $(LIBRARIES) -o $@

$(BUILD)/libbaton.so: $(BUILD)/$(SONAME)
	ln -sf $(SONAME) $@

# readline is under the GPL and libsndfile brings seven codecs, so these stay out of the library.
PROGRAM_FOLDERS := data lsp repl cli
PROGRAM_PARTS = $(call objects,$(PROGRAM_FOLDERS)) $(LIBRARY)
PROGRAM_LIBRARIES = $(LIBRARIES) -lreadline -lsndfile -lsoxr -lcsv

$(BUILD)/baton: $(PROGRAM_PARTS)
	$(LINK) $^ $(PROGRAM_LIBRARIES) -o $@

$(BUILD)/baton-llvm.so: $(call objects,codegen)
	$(LINK) -shared $^ $(shell $(LLVM_CONFIG) --ldflags --libs) -lm -o $@

$(BUILD)/tests/unit/%: $(BUILD)/tests/unit/%.o $(TEST_SUPPORT) $(LIBRARY) | $(CODEGEN)
	$(LINK) $^ $(LIBRARIES) -lcmocka -o $@

$(BUILD)/tests/host/%: $(BUILD)/tests/host/%.o $(BUILD)/libbaton.so | $(CODEGEN)
	$(LINK) $< -L$(BUILD) -Wl,-rpath,'$$ORIGIN/../..' -lbaton -lcmocka -lpthread -o $@

# Tests neither read nor fill the user's cache of kernels.
unit-test script-test cli-test: export BATON_CACHE =

test-programs: $(UNIT_TESTS)

# One target for each, so that `make -j` runs them side by side.
unit-test: $(UNIT_TESTS:%=%.run)
unit-test: export BATON_CODEGEN = $(abspath $(CODEGEN))
unit-test: export ASAN_OPTIONS = detect_leaks=0:allocator_may_return_null=1

# A deadlock is a failure, and not a test run that never ends.
IN_TIME := timeout --foreground --verbose --kill-after=10 900

$(UNIT_TESTS:%=%.run): %.run: %
	$(IN_TIME) $<

script-test: all
	$(PYTHON) tests/run_scripts.py --baton $(BUILD)/baton

cli-test: all
	BATON=$(BUILD)/baton $(IN_TIME) $(PYTHON) -m unittest discover --start-directory tests/cli

# The one that keeps only one core busy starts first.
test: cli-test unit-test script-test

C_FOLDERS := $(LIBRARY_FOLDERS) codegen $(PROGRAM_FOLDERS) tests/unit tests/host tests/support bench
C_FILES = $(call files,$(C_FOLDERS),*.[ch])

bench: all
	$(PYTHON) bench/run.py --baton $(BUILD)/baton $(BENCH_FLAGS)

include $(wildcard make/*.mk)

format:
	clang-format -i $(C_FILES)

# The analyser's default budget for one function makes a whole run take a quarter of an hour.
ANALYSER := -Xclang -analyzer-config -Xclang max-nodes=20000

# One stamp per file, so that `make -j lint` runs clang-tidy side by side.
$(BUILD)/tidy/%.c.ok: %.c $(BUILD)/%.o .clang-tidy
	clang-tidy --quiet $< -- $(LANGUAGE) $(ANALYSER) -isystem $(shell $(LLVM_CONFIG) --includedir)
	@mkdir -p $(@D) && touch $@

lint: $(patsubst %,$(BUILD)/tidy/%.ok,$(call sources,$(C_FOLDERS)))
	clang-format --dry-run --Werror $(C_FILES)

clean:
	rm -rf $(BUILD)

-include $(patsubst %.o,%.d,$(call objects,$(C_FOLDERS)))

# make fuzz           fuzzes each reader for FUZZ_SECONDS; it needs clang and libclang-rt-dev
# make fuzz-TARGET    one of FUZZ_TARGETS; FUZZ_FLAGS go to libFuzzer

FUZZ_SECONDS ?= 60
FUZZ_TARGETS := relay metadata npy safetensors onnx bvm
FUZZ := $(BUILD)/fuzz

C_FOLDERS += tests/fuzz
FUZZ_OBJECTS := $(filter-out %/libfuzzer.o %/replay.o,$(call objects,tests/fuzz))

.PHONY: fuzz fuzzer $(FUZZ_TARGETS:%=fuzz-%)

$(BUILD)/tests/fuzz/mutate_onnx.o: $(BUILD)/frontend/onnx.pb-c.h

$(BUILD)/tests/fuzz/replay: %: %.o $(FUZZ_OBJECTS) $(TEST_SUPPORT) $(LIBRARY)
	$(LINK) $^ $(LIBRARIES) -lcmocka -o $@

test-programs unit-test: $(BUILD)/tests/fuzz/replay

# Only the library's coverage guides the search.
$(BUILD)/tests/%.o: COMPILE += $(if $(findstring fuzzer,$(CFLAGS)),-fno-sanitize=fuzzer-no-link \
	-Wno-unused-command-line-argument)

$(BUILD)/fuzzer: $(BUILD)/tests/fuzz/libfuzzer.o $(FUZZ_OBJECTS) $(BUILD)/tests/support/random.o \
		$(LIBRARY)
	$(LINK) -fsanitize=fuzzer -Wl,--wrap=collector_block,--wrap=collector_bytes_in_use \
		$^ $(LIBRARIES) -o $@

$(BUILD)/tests/fuzz/libfuzzer.o: COMPILE += -fvisibility=default

# Tracing comparisons, and libFuzzer's entropic schedule, would each take as long as Baton does.
FUZZ_CFLAGS := -O1 -gline-tables-only -fsanitize=fuzzer-no-link -fno-sanitize-coverage=trace-cmp

fuzzer:
	$(MAKE) CC=clang SANITIZE=1 CFLAGS='$(FUZZ_CFLAGS)' BUILD=$(FUZZ) $(FUZZ)/fuzzer

$(FUZZ)/seeds/done: tests/fuzz/seeds.py $(BUILD)/baton $(BUILD)/differential | all
	rm -rf $(@D)
	BATON=$(BUILD)/baton BATON_CACHE= $(PYTHON) $< $(@D)
	touch $@

fuzz: $(FUZZ_TARGETS:%=fuzz-%)

$(FUZZ_TARGETS:%=fuzz-%): fuzz-%: fuzzer $(FUZZ)/seeds/done
	@mkdir -p $(FUZZ)/corpus/$*
	$(FUZZ)/fuzzer --target=$* -max_total_time=$(FUZZ_SECONDS) -max_len=8192 -entropic=0 \
		-rss_limit_mb=4096 \
		-dict=$(FUZZ)/seeds/$*.dict -artifact_prefix=$(FUZZ)/$*- $(FUZZ_FLAGS) \
		$(FUZZ)/corpus/$* $(FUZZ)/seeds/$*

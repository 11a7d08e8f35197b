# baton-stress is the program with allocations that go wrong on purpose: tests/stress/stress.c.
C_FOLDERS += tests/stress
WRAPPED := allocate allocate_data allocate_root allocate_array duplicate vector_grow

$(BUILD)/baton-stress: $(call objects,tests/stress) $(PROGRAM_PARTS) | $(CODEGEN)
	$(LINK) $^ $(WRAPPED:%=-Wl,--wrap=%) $(PROGRAM_LIBRARIES) -o $@

test-programs cli-test: $(BUILD)/baton-stress

# The scripts, with a collection at every allocation, up to a number for each place that allocates.
COLLECTIONS ?= 100
SCRIPTS ?= $(shell grep -rL --include='*.relay' -e --timeout tests/scripts)
.PHONY: stress-test
stress-test: all $(BUILD)/baton-stress
	BATON_CACHE= BATON_STRESS='collect $(COLLECTIONS)' $(PYTHON) tests/run_scripts.py \
		--baton $(BUILD)/baton-stress $(SCRIPTS)

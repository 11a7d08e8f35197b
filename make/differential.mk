# make differential   compares all executors on COUNT random programs, from the seed FIRST on

FIRST ?= 0
COUNT ?= 20000

C_FOLDERS += tests/differential

.PHONY: differential

$(BUILD)/differential: $(call objects,tests/differential) $(TEST_SUPPORT) $(LIBRARY) | $(CODEGEN)
	$(LINK) $^ $(LIBRARIES) -lcmocka -o $@

test-programs: $(BUILD)/differential

# The routes meet many kernels twice, so they share a cache of their own.
differential: $(BUILD)/differential
	BATON_CACHE=$(BUILD)/differential-cache $< $(FIRST) $(COUNT)

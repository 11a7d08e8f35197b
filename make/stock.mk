# The stock kernels are compiled by Baton's own code generator, once for each level of CPU. A cross
# build names in STOCKGEN a build of that program which runs here. STOCK_BUILD names another build whose kernels
# will do.

C_FOLDERS += stockgen
STOCKGEN ?= $(BUILD)/stock-generator
STOCK_BUILD ?= $(BUILD)
STOCK_ARCHITECTURE := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
STOCK_CPUS := $(if $(filter x86_64,$(STOCK_ARCHITECTURE)),x86-64 x86-64-v3 x86-64-v4,generic)
STOCK_OBJECTS := $(foreach cpu,$(STOCK_CPUS),$(addprefix $(STOCK_BUILD)/stock/level/$(cpu),.table.o .code.o))

$(LIBRARY) $(BUILD)/$(SONAME): $(STOCK_OBJECTS)

$(BUILD)/stock-generator: $(call objects,stockgen codegen base kernel) $(BUILD)/stockgen/support.a
	$(LINK) $^ $(shell $(LLVM_CONFIG) --ldflags --libs) $(LIBRARIES) -o $@

$(BUILD)/stockgen/support.a: $(call objects,runtime lang)
	rm -f $@
	$(AR) rcs $@ $^

$(BUILD)/stock/level/%.c $(BUILD)/stock/level/%.code.o: $(STOCKGEN)
	@mkdir -p $(@D)
	ASAN_OPTIONS=detect_leaks=0 $< $(STOCK_ARCHITECTURE)-linux-gnu $* $(@D)/$*

$(BUILD)/stock/level/%.table.o: $(BUILD)/stock/level/%.c
	$(COMPILE) -c $< -o $@

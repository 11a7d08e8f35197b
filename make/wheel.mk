# make wheel   builds, in build/dist, a manylinux wheel that needs nothing but Python and numpy
# It needs these beyond tools/install: g++ liblld-dev python3-dev python3-venv
#
# `pip install .` builds a plain wheel, which uses the system's libraries. This one has LLVM, its
# linker and libgc linked in, and auditwheel adds the other libraries.

CARRIED := $(BUILD)/carried
WHEEL_TOOLS := $(BUILD)/wheel-tools/bin
CARRIED_FILES := $(EXTENSION) $(BUILD)/baton $(addprefix $(CARRIED)/,$(SONAME) baton-llvm.so ld.lld)

.PHONY: wheel carried-files

# Their symbols are hidden, so another LLVM or libgc in the process meets none of them.
PRIVATELY := -Wl,--exclude-libs,ALL,--gc-sections,--as-needed,--strip-all
static_llvm = -L$(shell $(LLVM_CONFIG) --libdir) \
	$(filter-out -lPolly%,$(shell $(LLVM_CONFIG) --link-static --libs $(1))) -lz -ltinfo -lm

$(CARRIED)/$(SONAME): $(filter-out %/start.o,$(LIBRARY_OBJECTS)) api/baton.map
	@mkdir -p $(@D)
	$(LINK_LIBRARY) $(filter %.o,$^) $(LIBRARIES:-lgc=-l:libgc.a) $(PRIVATELY) -o $@

$(CARRIED)/baton-llvm.so: $(call objects,codegen)
	@mkdir -p $(@D)
	$(CXX) -shared $^ $(call static_llvm,orcjit passes x86codegen aarch64codegen) $(PRIVATELY) \
		-Wl,--no-undefined -o $@

LLD_LIBRARIES = $(addprefix $(shell $(LLVM_CONFIG) --libdir)/,liblldELF.a liblldCommon.a)
left_out = $(shell nm --undefined-only $(LLD_LIBRARIES) | grep -o 'LLVMInitialize\w*' | sort -u) \
	_Z18getPollyPluginInfov

$(CARRIED)/ld.lld: packaging/linker.cpp
	@mkdir -p $(@D)
	$(CXX) -O1 $(shell $(LLVM_CONFIG) --cxxflags) $< $(left_out:%=-Wl,--defsym=%=leave_out) \
		$(LLD_LIBRARIES) $(call static_llvm,lto option debuginfodwarf) $(PRIVATELY) -o $@

# For setup.py, which sets PACKAGE.
carried-files: $(CARRIED_FILES)
	install -D --strip --target-directory='$(PACKAGE)' $^
	packaging/licences '$(PACKAGE)/licenses' $^

$(WHEEL_TOOLS)/auditwheel:
	$(PYTHON) -m venv $(BUILD)/wheel-tools
	$(WHEEL_TOOLS)/pip install --quiet auditwheel patchelf

wheel: $(CARRIED_FILES) $(WHEEL_TOOLS)/auditwheel
	rm -rf $(BUILD)/wheel $(BUILD)/dist
	BATON_CARRIES_LIBRARIES=1 $(WHEEL_TOOLS)/pip wheel --quiet --no-deps --wheel-dir $(BUILD)/wheel/plain .
	PATH="$(abspath $(WHEEL_TOOLS)):$$PATH" auditwheel repair --wheel-dir $(BUILD)/dist \
		$(BUILD)/wheel/plain/*.whl

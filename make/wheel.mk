# make wheel   builds, in build/dist, a manylinux wheel that needs nothing but Python and numpy
# It needs these beyond tools/install: g++ liblld-dev python3-dev python3-venv
#
# `pip install .` builds a plain wheel, which uses the system's libraries. This one has LLVM and
# its linker linked in, and auditwheel adds the other libraries.

CARRIED := $(BUILD)/carried
WHEEL_TOOLS := $(BUILD)/wheel-tools/bin
OWN_GC := libbaton-gc.so
CARRIED_FILES := $(EXTENSION) $(BUILD)/baton $(addprefix $(CARRIED)/,$(SONAME) $(OWN_GC) baton-llvm.so ld.lld)

.PHONY: wheel carried-files

# Their symbols are hidden, so another LLVM in the process meets none of them.
PRIVATELY := -Wl,--exclude-libs,ALL,--gc-sections,--as-needed,--strip-all
static_llvm = -L$(shell $(LLVM_CONFIG) --libdir) \
	$(filter-out -lPolly%,$(shell $(LLVM_CONFIG) --link-static --libs $(1))) -lz -ltinfo -lm

# A process can have only one libgc under its usual names. The library gets a copy with others, so
# that its host may use libgc too.
SYSTEM_GC = $(shell $(CC) -print-file-name=libgc.so.1)
RENAME = $(WHEEL_TOOLS)/patchelf --rename-dynamic-symbols $(CARRIED)/gc-names --output $@

$(CARRIED)/gc-names: | $(WHEEL_TOOLS)/auditwheel
	@mkdir -p $(@D)
	nm --dynamic --defined-only $(SYSTEM_GC) | awk '$$3 ~ /^GC_/ { print $$3, "baton_" $$3 }' > $@

$(CARRIED)/$(OWN_GC): $(CARRIED)/gc-names
	$(RENAME) $(SYSTEM_GC)
	$(WHEEL_TOOLS)/patchelf --set-soname $(OWN_GC) $@

$(CARRIED)/$(SONAME): $(BUILD)/$(SONAME) $(CARRIED)/gc-names
	strip $< -o $@.stripped
	$(RENAME) $@.stripped
	$(WHEEL_TOOLS)/patchelf --replace-needed libgc.so.1 $(OWN_GC) $@
	$(WHEEL_TOOLS)/patchelf --set-rpath '$$ORIGIN' $@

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
	install -D --target-directory='$(PACKAGE)' $^
	strip '$(PACKAGE)/baton' '$(PACKAGE)/$(notdir $(EXTENSION))'
	packaging/licences '$(PACKAGE)/licenses' $^

$(WHEEL_TOOLS)/auditwheel:
	$(PYTHON) -m venv $(BUILD)/wheel-tools
	$(WHEEL_TOOLS)/pip install --quiet auditwheel 'patchelf>=0.19'

wheel: $(CARRIED_FILES) $(WHEEL_TOOLS)/auditwheel
	rm -rf $(BUILD)/wheel $(BUILD)/dist
	BATON_CARRIES_LIBRARIES=1 $(WHEEL_TOOLS)/pip wheel --quiet --no-deps --wheel-dir $(BUILD)/wheel/plain .
	PATH="$(abspath $(WHEEL_TOOLS)):$$PATH" auditwheel repair --wheel-dir $(BUILD)/dist \
		$(BUILD)/wheel/plain/*.whl

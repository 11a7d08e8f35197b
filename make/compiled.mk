# A .bvm file names the build that made its bytecode by a checksum of the library's sources.
$(BUILD)/vm/stamp.h: $(sort $(call files,$(LIBRARY_FOLDERS),*.[ch]))
	@mkdir -p $(@D)
	@echo "#define SOURCES_CHECKSUM \"$$(cat $^ | cksum)\"" > $@

$(BUILD)/vm/format.o: $(BUILD)/vm/stamp.h

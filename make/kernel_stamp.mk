# A .so names each kernel by a hash of its loop IR and of this checksum, which covers all that gives
# the IR its meaning: the instruction set, the calling convention and the code generator.
KERNEL_MEANING := kernel/kernel.h kernel/scalar.h runtime/dtype.h $(sort $(call files,codegen,*.[ch]))

$(BUILD)/native/shared_object/stamp.h: $(KERNEL_MEANING)
	@mkdir -p $(@D)
	@echo "#define KERNEL_STAMP \"$$(cat $^ | cksum)\"" > $@

$(BUILD)/native/shared_object/catalogue.o: $(BUILD)/native/shared_object/stamp.h

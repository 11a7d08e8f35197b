# make onednn     builds build/baton-onednn.so, which needs libdnnl-dev

PLUGIN_FOLDERS := plugins/onednn examples/backend
C_FOLDERS += $(PLUGIN_FOLDERS)

.PHONY: onednn
onednn: $(BUILD)/baton-onednn.so

# A plug-in finds its header as it does once that is installed.
$(addprefix $(BUILD)/,plugins/% examples/backend/% tidy/plugins/% tidy/examples/backend/%): \
	private LANGUAGE += -idirafter runtime

$(BUILD)/plugins/onednn/%.o: COMPILE += -fopenmp-simd

$(BUILD)/baton-onednn.so: $(call objects,plugins/onednn)
	$(LINK) -shared $^ -ldnnl -lgomp -ljansson -o $@

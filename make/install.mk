# make install    installs under PREFIX; LIBDIR and DESTDIR are heeded too
# make uninstall  removes that, given the same variables
# make deb        builds a Debian package in build/

PREFIX ?= /usr/local
LIBDIR ?= $(PREFIX)/lib

VERSION := $(shell sed -n 's/^.define BATON_VERSION "\(.*\)"/\1/p' api/baton.h)
HEADERS := api/baton.h runtime/baton_backend.h
C_FOLDERS += examples/stream

.PHONY: install install-onednn uninstall deb

$(addprefix $(BUILD)/,examples/stream/% tidy/examples/stream/%): private LANGUAGE += -idirafter api

$(BUILD)/baton.1: packaging/manual $(BUILD)/baton
	$^ > $@

# A relative LIBDIR, such as lib64, is inside PREFIX.
library_folder = $(if $(filter /%,$(firstword $(LIBDIR))),,$(PREFIX)/)$(LIBDIR)
to_prefix = $(DESTDIR)$(PREFIX)
to_libraries = $(DESTDIR)$(library_folder)

# The program lies beside the code generator, so that it finds that wherever LIBDIR is.
install: all $(BUILD)/baton.1
	install -D -t "$(to_libraries)/baton" $(BUILD)/baton
	install -m 644 -t "$(to_libraries)/baton" $(CODEGEN)
	install -m 644 $(BUILD)/libbaton.so "$(to_libraries)/libbaton.so.$(VERSION)"
	ln -sf libbaton.so.$(VERSION) "$(to_libraries)/$(SONAME)"
	ln -sf $(SONAME) "$(to_libraries)/libbaton.so"
	install -D -m 644 -t "$(to_prefix)/include" $(HEADERS)
	install -D -m 644 -t "$(to_prefix)/share/man/man1" $(BUILD)/baton.1
	install -D -m 644 packaging/completion.bash "$(to_prefix)/share/bash-completion/completions/baton"
	umask 022 && mkdir -p "$(to_prefix)/bin" "$(to_libraries)/pkgconfig"
	rm -f "$(to_prefix)/bin/baton"
	ln -sr "$(to_libraries)/baton/baton" "$(to_prefix)/bin/baton"
	umask 022 && packaging/pkg-config "$(PREFIX)" "$(library_folder)" $(VERSION) \
		> "$(to_libraries)/pkgconfig/baton.pc"
	$(refresh_loader)

uninstall:
	rm -f "$(to_prefix)/bin/baton" $(foreach file,$(notdir $(HEADERS)),"$(to_prefix)/include/$(file)") \
		"$(to_prefix)/share/man/man1/baton.1" "$(to_prefix)/share/bash-completion/completions/baton" \
		$(foreach file,libbaton.so $(SONAME) libbaton.so.$(VERSION) pkgconfig/baton.pc \
			baton/baton baton/$(notdir $(CODEGEN)) baton/baton-onednn.so,"$(to_libraries)/$(file)")
	[ ! -d "$(to_libraries)/baton" ] || rmdir --ignore-fail-on-non-empty "$(to_libraries)/baton"
	$(refresh_loader)

refresh_loader = [ -n "$(DESTDIR)" ] || [ ! -w /etc/ld.so.cache ] || /sbin/ldconfig

deb: all $(BUILD)/baton.1
	rm -rf $(BUILD)/deb
	$(MAKE) install DESTDIR="$(abspath $(BUILD))/deb/debian/baton" PREFIX=/usr \
		LIBDIR=lib/$$(dpkg-architecture --query DEB_HOST_MULTIARCH)
	packaging/deb $(BUILD)/deb $(VERSION)

install-onednn: $(BUILD)/baton-onednn.so
	install -D -m 644 -t "$(to_libraries)/baton" $<

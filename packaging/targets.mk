# The targets that install and package. The top Makefile includes this.

.PHONY: install uninstall deb wheel wheels

ZSH_FOLDER ?= site-functions
TO := "$(patsubst ~/%,$(HOME)/%,$(DESTDIR)$(PREFIX))"

install: $(BUILD)/jitscope
	install -D -m 755 $< $(TO)/bin/jitscope
	@$(if $(HAS_HELPER),install -D -m 644 $(BUILD)/$(HELPER) $(TO)/lib/$(HELPER))
	@install -D -m 644 -t $(TO)/lib/systemd/system packaging/jitscope-agent.service
	@install -D -m 644 packaging/completions/jitscope.bash $(TO)/share/bash-completion/completions/jitscope
	@install -D -m 644 packaging/completions/jitscope.zsh $(TO)/share/zsh/$(ZSH_FOLDER)/_jitscope
	@install -D -m 644 -t $(TO)/share/doc/jitscope README.md packaging/jitscope-agent-gpu.conf
	@install -D -m 644 -t $(TO)/share/doc/jitscope/docs docs/*
	@packaging/manual $< | install -D -m 644 /dev/stdin $(TO)/share/man/man1/jitscope.1

INSTALLED := bin/jitscope lib/$(HELPER) lib/systemd/system/jitscope-agent.service \
	share/bash-completion/completions/jitscope share/zsh/$(ZSH_FOLDER)/_jitscope share/man/man1/jitscope.1

uninstall:
	rm -f $(foreach file,$(INSTALLED),$(TO)/$(file))
	rm -rf $(TO)/share/doc/jitscope

deb: $(BUILD)/jitscope
	@rm -rf $(BUILD)/deb
	@umask 022 && $(MAKE) -s install DESTDIR=$(BUILD)/deb PREFIX=/usr ZSH_FOLDER=vendor-completions
	@packaging/deb/pack $(BUILD)/deb $(BUILD)

WHEEL_FOLDER ?= $(BUILD)
wheel: $(BUILD)/static/jitscope
	@python3 -B packaging/wheel/backend.py $(BUILD) $(MACHINE) $(WHEEL_FOLDER)

# The other one is cross-built, against the libraries that test-kernels uses.
wheels: wheel
	$(require_root)
	@scripts/setup cross
	@$(MAKE) --no-print-directory wheel/arm64

wheel/%:
	@tests/kernels/fetch $* sysroot
	@$(CROSS) $(MAKE) --no-print-directory wheel WHEEL_FOLDER=$(BUILD)

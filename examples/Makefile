# Builds gemm.c through polygen. `make tune` searches for a config, which later builds then use.
POLYGEN ?= polygen
CFLAGS ?= -O3 -march=native
# polygen needs the same -I and -D flags as the compiler.
CPPFLAGS ?= -DREAL=double
POLYGENFLAGS ?= --assume 'n >= 16'
CONFIG = $(wildcard gemm_tuned.json)

gemm: gemm.opt.c
	$(CC) $(CPPFLAGS) $(CFLAGS) -fopenmp $< -o $@ -lm

gemm.opt.c: gemm.c $(CONFIG)
	$(POLYGEN) $< -o $@ $(CPPFLAGS) $(POLYGENFLAGS) $(addprefix --config ,$(CONFIG))

# For a device: `make gemm-cuda`, `make gemm-sw26010pro BUILDFLAGS=--simulate`. `polygen build` finds the device's files.
gemm-cuda gemm-sw26010pro gemm-sw26010: gemm-%: gemm.c
	$(POLYGEN) $< -o $@.c --target $* $(CPPFLAGS) $(POLYGENFLAGS)
	$(POLYGEN) build $@.c -o $@ --target $* $(BUILDFLAGS) -- $(CPPFLAGS)

check:
	$(POLYGEN) verify gemm.c $(CPPFLAGS) $(POLYGENFLAGS) $(addprefix --config ,$(CONFIG))

tune:
	$(POLYGEN) tune gemm.c $(CPPFLAGS) $(POLYGENFLAGS) --args "1000 1000 1000"

.PHONY: check tune

#include "image.h"

#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

Variables static_variables, thread_variables;
size_t thread_storage_bytes;

extern const char __etext[];
static struct dl_phdr_info executable;

static int keep_first(struct dl_phdr_info *info, size_t size, void *unused) {
  (void)size, (void)unused;
  executable = *info;
  return 1;
}

static void *read_part(FILE *file, size_t offset, size_t size) {
  void *part = allocate(size);
  if (!file || fseek(file, offset, SEEK_SET) || fread(part, 1, size, file) != size)
    stop("simulator: error: cannot read /proc/self/exe");
  return part;
}

static int by_start(const void *left, const void *right) {
  const Variable *a = left, *b = right;
  if (a->start != b->start) return a->start < b->start ? -1 : 1;
  return (a->size > b->size) - (a->size < b->size);
}

static void read_symbols(FILE *file, const Elf64_Shdr *table, const Elf64_Shdr *strings) {
  Elf64_Sym *symbols = read_part(file, table->sh_offset, table->sh_size);
  const char *names = read_part(file, strings->sh_offset, strings->sh_size);
  for (Elf64_Sym *symbol = symbols; symbol < symbols + table->sh_size / sizeof *symbol; symbol++) {
    if (!symbol->st_size || symbol->st_shndx == SHN_UNDEF) continue;
    Variable variable = {symbol->st_value, symbol->st_size, names + symbol->st_name};
    if (ELF64_ST_TYPE(symbol->st_info) == STT_TLS) {
      APPEND(thread_variables) = variable;
    } else if (ELF64_ST_TYPE(symbol->st_info) == STT_OBJECT) {
      variable.start += executable.dlpi_addr;
      APPEND(static_variables) = variable;
    }
  }
  release(symbols);
  qsort(static_variables.items, static_variables.count, sizeof(Variable), by_start);
  qsort(thread_variables.items, thread_variables.count, sizeof(Variable), by_start);
}

void image_load(void) {
  dl_iterate_phdr(keep_first, NULL);
  for (int i = 0; i < executable.dlpi_phnum; i++)
    if (executable.dlpi_phdr[i].p_type == PT_TLS) thread_storage_bytes = executable.dlpi_phdr[i].p_memsz;

  FILE *file = fopen("/proc/self/exe", "rb");
  Elf64_Ehdr *header = read_part(file, 0, sizeof *header);
  Elf64_Shdr *sections = read_part(file, header->e_shoff, header->e_shnum * sizeof *sections);
  for (int i = 0; i < header->e_shnum; i++)
    if (sections[i].sh_type == SHT_SYMTAB) read_symbols(file, &sections[i], &sections[sections[i].sh_link]);
  release(sections);
  release(header);
  fclose(file);
}

const Variable *image_thread_variable(const char *name) {
  for (size_t i = 0; i < thread_variables.count; i++)
    if (!strcmp(thread_variables.items[i].name, name)) return &thread_variables.items[i];
  stop("simulator: error: the program has lost its symbols; link it without -s, and do not strip it");
}

const Variable *variable_before(const Variables *variables, uintptr_t address) {
  size_t low = 0, high = variables->count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (variables->items[middle].start <= address) low = middle + 1;
    else high = middle;
  }
  return low ? &variables->items[low - 1] : NULL;
}

static bool segment_holds(const Elf64_Phdr *segment, uintptr_t address, size_t size) {
  uintptr_t offset = address - executable.dlpi_addr - segment->p_vaddr;
  return offset < segment->p_memsz && size <= segment->p_memsz - offset;
}

bool image_contains(uintptr_t address) {
  for (int i = 0; i < executable.dlpi_phnum; i++)
    if (executable.dlpi_phdr[i].p_type == PT_LOAD && segment_holds(&executable.dlpi_phdr[i], address, 1)) return true;
  return false;
}

bool image_is_constant(uintptr_t address, size_t size) {
  for (int i = 0; i < executable.dlpi_phnum; i++) {
    const Elf64_Phdr *segment = &executable.dlpi_phdr[i];
    bool read_only = segment->p_type == PT_GNU_RELRO || (segment->p_type == PT_LOAD && !(segment->p_flags & PF_W));
    if (read_only && segment_holds(segment, address, size)) return true;
  }
  return false;
}

const char *site_text(Site site) {
  uintptr_t address = (uintptr_t)__executable_start + site;
  if (address >= (uintptr_t)__etext) return (const char *)address;

  /* One byte before the return address lies within the call. */
  unsigned long call = address - 1 - executable.dlpi_addr;
  char line[4096] = "?";
  /* The child inherits the open file, so the shell never sees its name. */
  FILE *program = fopen("/proc/self/exe", "rb");
  FILE *answer =
      program ? popen(text("addr2line -i -e /proc/self/fd/%d %#lx 2>/dev/null", fileno(program), call), "r") : NULL;
  if (answer) {
    /* Code that was inlined from the CUDA emulator's headers counts as its caller's. */
    while (fgets(line, sizeof line, answer) && strstr(line, "/include/cusim")) continue;
    pclose(answer);
  }
  if (program) fclose(program);
  if (line[0] == '?') return text("%#lx", call);
  char *suffix = strstr(line, " (discriminator");
  return text("%.*s", (int)(suffix ? (size_t)(suffix - line) : strcspn(line, "\n")), line);
}

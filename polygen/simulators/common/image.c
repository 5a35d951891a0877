/* The running executable's variables, segments and source lines, read from its own file. */
#include <elf.h>

#include "common.h"

Variables static_variables, thread_variables;
size_t thread_storage_bytes;

static const Elf64_Phdr *segments, *segments_end;
static uintptr_t load_bias; /* from an address in the file to the same one in memory */

static int by_start(const void *left, const void *right) {
  const Variable *a = left, *b = right;
  if (a->start != b->start) return a->start < b->start ? -1 : 1;
  return (a->size > b->size) - (a->size < b->size);
}

static void read_symbols(const void *file, const Elf64_Shdr *table, const Elf64_Shdr *strings) {
  const Elf64_Sym *symbol = file + table->sh_offset, *end = file + table->sh_offset + table->sh_size;
  for (; symbol < end; symbol++) {
    if (!symbol->st_size || symbol->st_shndx == SHN_UNDEF) continue;
    const char *name = file + strings->sh_offset + symbol->st_name;
    int type = ELF64_ST_TYPE(symbol->st_info);
    if (type == STT_TLS) APPEND(thread_variables) = (Variable){symbol->st_value, symbol->st_size, name};
    if (type == STT_OBJECT) APPEND(static_variables) = (Variable){symbol->st_value + load_bias, symbol->st_size, name};
  }
  qsort(static_variables.items, static_variables.count, sizeof(Variable), by_start);
  qsort(thread_variables.items, thread_variables.count, sizeof(Variable), by_start);
}

void image_load(void) {
  /* Not open and close, which a program may have as variables. */
  FILE *stream = fopen("/proc/self/exe", "rb");
  if (!stream || fseek(stream, 0, SEEK_END)) FAIL("cannot read /proc/self/exe");
  const void *file = mmap(NULL, ftell(stream), PROT_READ, MAP_PRIVATE, fileno(stream), 0);
  if (file == MAP_FAILED) FAIL("out of memory");
  fclose(stream);

  const Elf64_Ehdr *header = file;
  segments = file + header->e_phoff, segments_end = segments + header->e_phnum;
  for (const Elf64_Phdr *segment = segments_end; segment-- > segments;) { /* so that the first of a type counts */
    if (segment->p_type == PT_LOAD) load_bias = (uintptr_t)__executable_start - segment->p_vaddr;
    if (segment->p_type == PT_TLS) thread_storage_bytes = segment->p_memsz;
  }
  const Elf64_Shdr *sections = file + header->e_shoff;
  for (int i = 0; i < header->e_shnum; i++)
    if (sections[i].sh_type == SHT_SYMTAB) read_symbols(file, &sections[i], &sections[sections[i].sh_link]);
}

const Variable *image_thread_variable(const char *name) {
  FOR_EACH(variable, thread_variables)
    if (!strcmp(variable->name, name)) return variable;
  FAIL("the program has lost its symbols; link it without -s, and do not strip it");
}

const Variable *variable_before(uintptr_t address) {
  size_t low = 0, high = static_variables.count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (static_variables.items[middle].start <= address) low = middle + 1;
    else high = middle;
  }
  return low ? &static_variables.items[low - 1] : NULL;
}

const Variable *variable_at(uintptr_t address) {
  const Variable *variable = variable_before(address);
  return variable && address - variable->start < variable->size ? variable : NULL;
}

static bool is_in_segment(uintptr_t address, size_t size, uint32_t type, uint32_t without_flags) {
  for (const Elf64_Phdr *segment = segments; segment < segments_end; segment++) {
    bool is_wanted = segment->p_type == type && !(segment->p_flags & without_flags);
    if (is_wanted && lies_in(address, size, load_bias + segment->p_vaddr, segment->p_memsz)) return true;
  }
  return false;
}

bool image_contains(uintptr_t address) { return is_in_segment(address, 1, PT_LOAD, 0); }

bool image_is_constant(uintptr_t address, size_t size) {
  return is_in_segment(address, size, PT_LOAD, PF_W) || is_in_segment(address, size, PT_GNU_RELRO, 0);
}

const char *site_text(Site site) {
  uintptr_t address = (uintptr_t)__executable_start + site;
  if (address >= (uintptr_t)__etext) return (const char *)address;

  /* One byte before the return address lies within the call. */
  unsigned long call = address - 1 - load_bias;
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

/* Reports of broken rules, and the rules that the user may relax. */
#include "runtime.h"

unsigned leniencies;

void read_leniencies(void) {
  static const char *const names[] = {
      [LENIENT_DIRECT_ACCESS] = "direct-access", [LENIENT_MEMORY_HANDOFF] = "memory-handoff",
      [LENIENT_UNORDERED_DMA] = "unordered-dma", [LENIENT_STALE_LDM] = "stale-ldm",
      [LENIENT_STACK_IN_LDM] = "stack-in-ldm",
  };
  for (char *list = strdupa(getenv("POLYGEN_SIM_ALLOW") ?: ""); list && *list;) {
    const char *name = strsep(&list, ",");
    size_t i = 0;
    while (i < COUNT_OF(names) && strcmp(names[i], name)) i++;
    if (i == COUNT_OF(names))
      FAIL("POLYGEN_SIM_ALLOW names '%s', but takes only %s, %s, %s, %s and %s", name, names[0], names[1], names[2],
           names[3], names[4]);
    leniencies |= 1u << i;
  }
}

const char *cpe_name(const Cpe *cpe) {
  return core_group ? text("CPE %d of core group %d", cpe->id, core_group) : text("CPE %d", cpe->id);
}

const char *begin_report(void) {
  trace_close();
  return self ? cpe_name(self) : "MPE";
}

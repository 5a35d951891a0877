/* What a simulated program tells its user: the rule that it broke, or its totals. */
#ifndef SIM_OUTPUT_H
#define SIM_OUTPUT_H

#include <stdarg.h>

#include "image.h"

/* Stops the program with "file:line: error: culprit: message [rule]". Further lines of the message follow as they are.
 */
_Noreturn void stop_for_rule(const char *rule, Site site, const char *culprit, const char *format, va_list arguments);

/* Whether POLYGEN_SIM_STATS was set when this was first called. Call it before main. */
bool totals_wanted(void);
/* Writes that file, if it is wanted. */
void totals_write(const char *format, ...) PRINTF_LIKE(1);

#endif

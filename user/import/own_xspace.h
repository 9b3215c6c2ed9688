/* What jitscope's XSpace exporter and its importer agree on, beyond the format. */
#pragma once

#define SUMMARY_PLANE_NAME "/device:CUSTOM:Summary"

/* It has an event for each module whose count is exact, with that as the stat "launches". */
#define LAUNCH_TOTALS_LINE "counters_launch totals"

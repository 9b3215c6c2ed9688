/* libnvidia-ml. Whatever else XLA asks of it fails, and XLA does without. */
#include <stdio.h>

#include "../succeeds.h"

SUCCEEDS(nvmlInit_v2);
SUCCEEDS(nvmlShutdown);

const char *nvmlErrorString(int error)
{
    return "not in the stand-in";
}

int nvmlSystemGetDriverVersion(char *version, unsigned size)
{
    snprintf(version, size, "580.95.05");
    return 0;
}

/* libcudnn. It starts, and runs nothing: convolutions do not compile on the stand-in. */
#include "../succeeds.h"

SUCCEEDS(cudnnCreate);
SUCCEEDS(cudnnDestroy);
SUCCEEDS(cudnnSetStream);
SUCCEEDS(cudnnAdvVersionCheck);
SUCCEEDS(cudnnGraphVersionCheck);
SUCCEEDS(cudnnOpsVersionCheck);

unsigned long cudnnGetVersion(void)
{
    return 99900;
}

/* The major version, the minor one, or the patch. */
int cudnnGetProperty(int property, int *value)
{
    *value = property == 0 ? 9 : property == 1 ? 99 : 0;
    return 0;
}

#include "helper/embedded.h"

#include "base/embed.h"

EMBED("helper_image", HELPER_FILE_NAME);
EMBED("stub_image", "stub.bin");

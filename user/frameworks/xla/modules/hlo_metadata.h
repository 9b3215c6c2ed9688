/* Reads the scope and the Python stack that JAX attached to an instruction. */
#pragma once

#include "frameworks/xla/xla_view.h"
#include "hlo/instruction.h"

struct hlo_metadata_reader;

/* Strings go into `strings` and frames into `frames`, which must free them with g_free(). */
struct hlo_metadata_reader *hlo_metadata_reader_new(const struct xla_view *view, uint64_t module,
                                                    GStringChunk *strings, GPtrArray *frames,
                                                    GError **error);

void hlo_metadata_reader_free(struct hlo_metadata_reader *reader);

typedef struct hlo_metadata_reader HloMetadataReader;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(HloMetadataReader, hlo_metadata_reader_free)

/* `metadata` is the address of an OpMetadata. Fails if anything there is not as it should be. */
bool hlo_read_origin(struct hlo_metadata_reader *reader, uint64_t metadata,
                     struct hlo_origin *origin);

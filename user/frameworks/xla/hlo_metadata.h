/* Reads the scope and the Python stack that JAX attached to an instruction. */
#pragma once

#include "frameworks/xla/xla_view.h"

/* A Python frame at the time that JAX traced the function. */
struct hlo_frame {
    struct hlo_frame *caller; /* or NULL */
    const char *function;
    const char *file;
    uint32_t line;
    uint32_t capture_id; /* for the recorder's use, and 0 at first */
};

struct hlo_origin {
    const char *op_name;     /* "jit(step)/layer0/dot_general", or "" */
    struct hlo_frame *frame; /* the innermost, or NULL; an old jaxlib keeps no callers */
};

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

/* libcublas and libcublasLt. Every matrix product is one kernel, of one name. */
#include <string.h>

#include "../standin.h"
#include "../succeeds.h"

#define HEURISTIC_BYTES 96

/* Any handle or descriptor. */
#define CREATES(function)                                                                          \
    int function(struct handle **handle)                                                           \
    {                                                                                              \
        *handle = calloc(1, sizeof(**handle));                                                     \
        return 0;                                                                                  \
    }                                                                                              \
    int function(struct handle **handle)

#define DESTROYS(function)                                                                         \
    int function(struct handle *handle)                                                            \
    {                                                                                              \
        free(handle);                                                                              \
        return 0;                                                                                  \
    }                                                                                              \
    int function(struct handle *handle)

struct handle {
    CUstream stream;
};

static CUfunction product;
static size_t cleared_words;

__attribute__((constructor)) static void load(void)
{
    product = standin_function("_ZN7cutlass6KernelI4gemmEEvT_");
    cleared_words = standin_setting("STANDIN_PRODUCT_CLEARS", 0) / 4;
}

/* A product that is split among blocks first clears the memory in which they meet. */
static int multiply(CUstream stream)
{
    static uint32_t workspace[1 << 18];

    REQUIRE(cleared_words <= sizeof(workspace) / 4, "STANDIN_PRODUCT_CLEARS is at most 1 MB");
    if (cleared_words)
        cuMemsetD32Async((CUdeviceptr)workspace, 0, cleared_words, stream);
    return (int)standin_launch(product, stream);
}

CREATES(cublasCreate_v2);
CREATES(cublasLtCreate);
CREATES(cublasLtMatmulDescCreate);
CREATES(cublasLtMatmulPreferenceCreate);
CREATES(cublasLtMatrixLayoutCreate);
DESTROYS(cublasDestroy_v2);
DESTROYS(cublasLtDestroy);
DESTROYS(cublasLtMatmulDescDestroy);
DESTROYS(cublasLtMatmulPreferenceDestroy);
DESTROYS(cublasLtMatrixLayoutDestroy);
SUCCEEDS(cublasGetMathMode);
SUCCEEDS(cublasGetPointerMode_v2);
SUCCEEDS(cublasSetMathMode);
SUCCEEDS(cublasSetPointerMode_v2);
SUCCEEDS(cublasSetWorkspace_v2);
SUCCEEDS(cublasLtMatmulAlgoCheck);
SUCCEEDS(cublasLtMatmulAlgoConfigSetAttribute);
SUCCEEDS(cublasLtMatmulAlgoInit);
SUCCEEDS(cublasLtMatmulDescGetAttribute);
SUCCEEDS(cublasLtMatmulDescSetAttribute);
SUCCEEDS(cublasLtMatmulPreferenceSetAttribute);
SUCCEEDS(cublasLtMatrixLayoutSetAttribute);
SUCCEEDS(cublasLtMatrixLayoutGetAttribute);

int cublasGetVersion_v2(struct handle *handle, int *version)
{
    *version = 130000;
    return 0;
}

size_t cublasLtGetVersion(void)
{
    return 130000;
}

int cublasSetStream_v2(struct handle *handle, CUstream stream)
{
    handle->stream = stream;
    return 0;
}

int cublasGetStream_v2(struct handle *handle, CUstream *stream)
{
    *stream = handle->stream;
    return 0;
}

const char *cublasGetStatusString(int status)
{
    return "not in the stand-in";
}

/* Every attribute of the one algorithm is 0. */
int cublasLtMatmulAlgoConfigGetAttribute(void *algorithm, int attribute, void *value, size_t size,
                                         size_t *written)
{
    memset(value, 0, size);
    if (written)
        *written = size;
    return 0;
}

int cublasGemmEx(struct handle *handle)
{
    return multiply(handle->stream);
}

int cublasGemmStridedBatchedEx(struct handle *handle)
{
    return cublasGemmEx(handle);
}

int cublasSgemm_v2(struct handle *handle)
{
    return cublasGemmEx(handle);
}

int cublasLtMatmulAlgoGetHeuristic(void *handle, void *operation, void *a, void *b, void *c,
                                   void *d, void *preference, int room, void *results, int *count)
{
    memset(results, 0, HEURISTIC_BYTES);
    *count = 1;
    return 0;
}

int cublasLtMatmul(void *handle, void *operation, void *alpha, void *a, void *a_layout, void *b,
                   void *b_layout, void *beta, void *c, void *c_layout, void *d, void *d_layout,
                   void *algorithm, void *workspace, size_t workspace_bytes, CUstream stream)
{
    return multiply(stream);
}

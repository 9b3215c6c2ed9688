/* libnccl. Each collective is a kernel on its stream, which waits for no other rank. */
#include <string.h>

#include "../standin.h"
#include "../succeeds.h"

struct communicator {
    int ranks;
};

struct unique_id {
    char bytes[128];
};

static CUfunction all_reduce, all_gather, reduce_scatter, send_receive;

__attribute__((constructor)) static void load(void)
{
    all_reduce = standin_function("ncclDevKernel_AllReduce_Sum_f32_RING_LL");
    all_gather = standin_function("ncclDevKernel_AllGather_RING_LL");
    reduce_scatter = standin_function("ncclDevKernel_ReduceScatter_Sum_f32_RING_LL");
    send_receive = standin_function("ncclDevKernel_SendRecv");
}

SUCCEEDS(ncclCommAbort);
SUCCEEDS(ncclCommDeregister);
SUCCEEDS(ncclCommDestroy);
SUCCEEDS(ncclCommQueryProperties);
SUCCEEDS(ncclCommRegister);
SUCCEEDS(ncclGroupEnd);
SUCCEEDS(ncclGroupStart);
SUCCEEDS(ncclRecv);

int ncclGetVersion(int *version)
{
    *version = 22900;
    return 0;
}

const char *ncclGetErrorString(int error)
{
    return "not in the stand-in";
}

const char *ncclGetLastError(struct communicator *communicator)
{
    return "";
}

int ncclGetUniqueId(struct unique_id *id)
{
    static atomic_int last;

    memset(id, ++last, sizeof(*id));
    return 0;
}

int ncclCommInitRankConfig(struct communicator **made, int ranks, struct unique_id id, int rank,
                           void *config)
{
    *made = malloc(sizeof(**made));
    (*made)->ranks = ranks;
    return 0;
}

int ncclCommInitRankScalable(struct communicator **made, int ranks)
{
    return ncclCommInitRankConfig(made, ranks, (struct unique_id){0}, 0, NULL);
}

int ncclCommCount(struct communicator *communicator, int *ranks)
{
    *ranks = communicator->ranks;
    return 0;
}

int ncclCommGetAsyncError(struct communicator *communicator, int *error)
{
    return *error = 0;
}

int ncclAllReduce(void *from, void *to, size_t count, int type, int operation, void *communicator,
                  CUstream stream)
{
    return (int)standin_launch(all_reduce, stream);
}

int ncclReduceScatter(void *from, void *to, size_t count, int type, int operation,
                      void *communicator, CUstream stream)
{
    return (int)standin_launch(reduce_scatter, stream);
}

int ncclAllGather(void *from, void *to, size_t count, int type, void *communicator, CUstream stream)
{
    return (int)standin_launch(all_gather, stream);
}

int ncclAlltoAll(void *from, void *to, size_t count, int type, void *communicator, CUstream stream)
{
    return (int)standin_launch(send_receive, stream);
}

int ncclSend(void *from, size_t count, int type, int peer, void *communicator, CUstream stream)
{
    return (int)standin_launch(send_receive, stream);
}

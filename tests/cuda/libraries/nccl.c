/* libnccl, with NCCL's own names for all that jitscope reads, at other offsets.
 *
 * The ranks of a communicator meet in shared memory. A collective's kernel lasts until the last has
 * come, and for ever if they have called different things. Sends and receives, captured graphs, and
 * ranks that are all in one process wait for nobody. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/random.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "../standin.h"
#include "../succeeds.h"

#define MAX_RANKS 64
#define MAX_COMMUNICATORS 256
#define NCCL_NUM_FUNCTIONS 5

typedef enum {
    ncclFuncBroadcast = 0,
    ncclFuncAllGather = 2,
    ncclFuncReduceScatter = 3,
    ncclFuncAllReduce = 4,
    ncclFuncSend = 6,
    ncclFuncAlltoAll = 8,
    ncclNumFuncs,
} ncclFunc_t;

/* No rank can be more than one meeting ahead of another. */
struct seat {
    atomic_uint pid;
    atomic_uint meetings;
    struct arrival {
        uint64_t time;
        uint64_t count;
        ncclFunc_t function;
    } arrivals[2];
};

struct ncclComm {
    struct seat *seats;
    uint64_t commHash;
    int rank;
    int nRanks;
    uint64_t seqNumber[NCCL_NUM_FUNCTIONS];
};

struct ncclInfo {
    struct ncclComm *comm;
    CUstream stream;
    ncclFunc_t coll;
    const char *opName;
    size_t count;
    int datatype;
};

struct unique_id {
    uint64_t words[16];
};

static struct ncclComm *communicators[MAX_COMMUNICATORS];
__attribute__((used)) static struct ncclComm **ncclComms = communicators;
static atomic_int nNcclComms;
static CUfunction kernels[ncclNumFuncs];

__attribute__((constructor)) static void load(void)
{
    kernels[ncclFuncBroadcast] = standin_function("ncclDevKernel_Broadcast_RING_LL");
    kernels[ncclFuncAllReduce] = standin_function("ncclDevKernel_AllReduce_Sum_f32_RING_LL");
    kernels[ncclFuncAllGather] = standin_function("ncclDevKernel_AllGather_RING_LL");
    kernels[ncclFuncReduceScatter] =
        standin_function("ncclDevKernel_ReduceScatter_Sum_f32_RING_LL");
    kernels[ncclFuncSend] = kernels[ncclFuncAlltoAll] = standin_function("ncclDevKernel_SendRecv");
}

SUCCEEDS(ncclCommDeregister);
SUCCEEDS(ncclCommFinalize);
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

const char *ncclGetLastError(struct ncclComm *comm)
{
    return "";
}

int ncclGetUniqueId(struct unique_id *id)
{
    return getrandom(id, sizeof(*id), 0) != sizeof(*id);
}

static void announce(atomic_uint *word, unsigned value)
{
    *word = value;
    syscall(SYS_futex, word, FUTEX_WAKE, INT_MAX);
}

static void await(const atomic_uint *word, unsigned least)
{
    for (unsigned seen; (seen = *word) < least;)
        syscall(SYS_futex, word, FUTEX_WAIT, seen, NULL);
}

static struct seat *take_seat(uint64_t hash, int rank, int ranks)
{
    size_t size = MAX_RANKS * sizeof(struct seat);
    char name[64];
    int seated = 0;

    snprintf(name, sizeof(name), "/standin-nccl-%" PRIx64, hash);

    int fd = shm_open(name, O_RDWR | O_CREAT, 0600);
    REQUIRE(ranks <= MAX_RANKS && fd >= 0 && ftruncate(fd, (off_t)size) == 0,
            "the stand-in needs shared memory, and has room for 64 ranks");

    struct seat *seats = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
    close(fd);
    announce(&seats[rank].pid, (unsigned)getpid());
    for (int i = 0; i < ranks; i++)
        seated += seats[i].pid != 0;
    if (seated == ranks)
        shm_unlink(name);
    return seats;
}

int ncclCommInitRankConfig(struct ncclComm **made, int ranks, struct unique_id id, int rank,
                           void *config)
{
    int index = nNcclComms++;

    REQUIRE(index < MAX_COMMUNICATORS, "the stand-in has room for 256 communicators");
    *made = malloc(sizeof(**made));
    **made = (struct ncclComm){take_seat(id.words[0], rank, ranks), id.words[0], rank, ranks};
    communicators[index] = *made;
    return 0;
}

int ncclCommInitRankScalable(struct ncclComm **made, int ranks, int rank, int id_count,
                             struct unique_id *ids, void *config)
{
    return ncclCommInitRankConfig(made, ranks, ids[0], rank, config);
}

int ncclCommDestroy(struct ncclComm *comm)
{
    for (int i = 0; i < nNcclComms; i++)
        if (communicators[i] == comm)
            communicators[i] = NULL;
    return 0;
}

int ncclCommAbort(struct ncclComm *comm)
{
    return ncclCommDestroy(comm);
}

int ncclCommCount(struct ncclComm *comm, int *ranks)
{
    *ranks = comm->nRanks;
    return 0;
}

int ncclCommUserRank(struct ncclComm *comm, int *rank)
{
    *rank = comm->rank;
    return 0;
}

int ncclCommGetAsyncError(struct ncclComm *comm, int *error)
{
    return *error = 0;
}

static bool spans_processes(const struct ncclComm *comm)
{
    for (int i = 0; i < comm->nRanks; i++) {
        await(&comm->seats[i].pid, 1);
        if (comm->seats[i].pid != comm->seats[comm->rank].pid)
            return true;
    }
    return false;
}

static uint64_t meet(void *context, uint64_t time)
{
    const struct ncclInfo *info = context;
    struct seat *seats = info->comm->seats;
    struct seat *own = &seats[info->comm->rank];
    unsigned meeting = own->meetings;

    own->arrivals[meeting % 2] = (struct arrival){time, info->count, info->coll};
    announce(&own->meetings, meeting + 1);
    for (int i = 0; i < info->comm->nRanks; i++) {
        const struct arrival *other = &seats[i].arrivals[meeting % 2];

        await(&seats[i].meetings, meeting + 1);
        while (other->function != info->coll || other->count != info->count)
            pause();
        time = other->time > time ? other->time : time;
    }
    return time;
}

/* The real one's name is mangled, and it begins with a push. */
int ncclEnqueueCheck(struct ncclInfo *info) __asm__("_Z16ncclEnqueueCheckP8ncclInfo");

__attribute__((noinline)) int ncclEnqueueCheck(struct ncclInfo *info)
{
    CUstreamCaptureStatus capture;

    cuStreamIsCapturing(info->stream, &capture);
    if (!capture && info->coll < NCCL_NUM_FUNCTIONS)
        info->comm->seqNumber[info->coll]++;
    if (!capture && info->coll != ncclFuncSend && spans_processes(info->comm))
        standin_hold_next(meet, info);
    return (int)standin_launch(kernels[info->coll], info->stream);
}

#define ENQUEUE(name)                                                                              \
    ncclEnqueueCheck(&(struct ncclInfo){comm, stream, ncclFunc##name, #name, count, type})

int ncclAllReduce(void *from, void *to, size_t count, int type, int operation, void *comm,
                  CUstream stream)
{
    return ENQUEUE(AllReduce);
}

int ncclReduceScatter(void *from, void *to, size_t count, int type, int operation, void *comm,
                      CUstream stream)
{
    return ENQUEUE(ReduceScatter);
}

int ncclAllGather(void *from, void *to, size_t count, int type, void *comm, CUstream stream)
{
    return ENQUEUE(AllGather);
}

int ncclBroadcast(void *from, void *to, size_t count, int type, int root, void *comm,
                  CUstream stream)
{
    return ENQUEUE(Broadcast);
}

int ncclBcast(void *buffer, size_t count, int type, int root, void *comm, CUstream stream)
{
    return ENQUEUE(Broadcast);
}

int ncclAlltoAll(void *from, void *to, size_t count, int type, void *comm, CUstream stream)
{
    return ENQUEUE(AlltoAll);
}

int ncclSend(void *from, size_t count, int type, int peer, void *comm, CUstream stream)
{
    return ENQUEUE(Send);
}

/* Newer releases have these. The options come last, and are not needed. */
__typeof__(ncclAllReduce) ncclAllReduceConfig __attribute__((alias("ncclAllReduce")));
__typeof__(ncclAllGather) ncclAllGatherConfig __attribute__((alias("ncclAllGather")));
__typeof__(ncclBroadcast) ncclBroadcastConfig __attribute__((alias("ncclBroadcast")));
__typeof__(ncclReduceScatter) ncclReduceScatterConfig __attribute__((alias("ncclReduceScatter")));

/* The rest of libnccl that PyTorch links to. Each says that it was used wrongly. */
#define INVALID_USAGE 5

#define REFUSES(function)                                                                          \
    int function(void);                                                                            \
    int function(void)                                                                             \
    {                                                                                              \
        return INVALID_USAGE;                                                                      \
    }                                                                                              \
    int function(void)

REFUSES(ncclAlltoAllConfig);
REFUSES(ncclCommGetUniqueId);
REFUSES(ncclCommGrow);
REFUSES(ncclCommInitAll);
REFUSES(ncclCommInitRank);
REFUSES(ncclCommMemStats);
REFUSES(ncclCommResume);
REFUSES(ncclCommRevoke);
REFUSES(ncclCommShrink);
REFUSES(ncclCommSplit);
REFUSES(ncclCommSuspend);
REFUSES(ncclCommWindowDeregister);
REFUSES(ncclCommWindowRegister);
REFUSES(ncclDevCommCreate);
REFUSES(ncclDevCommDestroy);
REFUSES(ncclGather);
REFUSES(ncclGatherConfig);
REFUSES(ncclGetLsaMultimemDevicePointer);
REFUSES(ncclGetMultimemDeviceLeInfo);
REFUSES(ncclGetPeerDeviceLeInfo);
REFUSES(ncclGetPeerDevicePointer);
REFUSES(ncclGroupSimulateEnd);
REFUSES(ncclMemAlloc);
REFUSES(ncclMemFree);
REFUSES(ncclPutSignal);
REFUSES(ncclRedOpCreatePreMulSum);
REFUSES(ncclRedOpDestroy);
REFUSES(ncclReduce);
REFUSES(ncclReduceConfig);
REFUSES(ncclSetEncryption);
REFUSES(ncclSignal);
REFUSES(ncclWaitSignal);
REFUSES(ncclWinGetUserPtr);

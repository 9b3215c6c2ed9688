#include "frameworks/xla/probing/jaxlib_symbols.h"

#include <fnmatch.h>
#include <string.h>

/* From jaxlib 0.11, each of YNNPACK's statements is wrapped in this. */
#define IN_ARENA "_ZTVN6slinky12_GLOBAL__N_110arena_nodeINS_"

/* Python calls a C++ method through a trampoline that nanobind generates. */
#define TRAMPOLINE "_ZZN8nanobind6detail11func_createI"
#define TRAMPOLINE_END "*8__invoke*"
#define GLOO "??Gloo*Communicator"
#define EXECUTOR "_ZN3xla3cpu13ThunkExecutor"

/* A symbol matches a row if its mangled name starts with `prefix` and the rest matches the glob.
 * When a new jaxlib renames something, add a row. */
static const struct pattern {
    enum jaxlib_symbol which;
    const char *prefix;
    const char *rest;
} patterns[] = {
    {JAXLIB_DISPATCH, "PjitFunction_tp_vectorcall", ""},
    {JAXLIB_DISPATCH_LABEL, "_ZZ26PjitFunction_tp_vectorcallEN", "K*cl*"},
    {JAXLIB_TRACEME_STOP, "_ZN3tsl8profiler7TraceMe4StopEv", ""},
    {JAXLIB_LAUNCH, "_ZN3xla4ifrt20PjRtLoadedExecutable7ExecuteE", "*"},

    /* 0.9 and later */
    {JAXLIB_CPU_LAUNCH, "_ZZNO3xla26CpuPjRtRawLoadedExecutable7ExecuteE", "*"},
    /* 0.6 to 0.8, where the asynchronous lambda is inlined into Abseil's invoker */
    {JAXLIB_CPU_LAUNCH, "_ZN3xla17PjRtCpuExecutable13ExecuteHelperE", "*"},
    {JAXLIB_CPU_LAUNCH, "_ZNK3xla17PjRtCpuExecutable13ExecuteHelperE", "*"},
    {JAXLIB_CPU_LAUNCH, "_ZN4absl", "*RemoteInvoker*CpuExecutable13ExecuteHelperE*"},
    /* 0.4 and 0.5 */
    {JAXLIB_CPU_LAUNCH, "_ZN3xla17TfrtCpuExecutable13ExecuteHelperE", "*"},
    {JAXLIB_OLD_CPU_LAUNCH, "_ZN3xla17TfrtCpuExecutable13ExecuteHelperE", "*"},

    {JAXLIB_SET_RUN_ID, "_ZN3xla20ExecutableRunOptions10set_run_idE", "*"},
    {JAXLIB_RUN_THUNKS, "_ZN3xla3cpu13ThunkExecutor7ExecuteERK", "*"},
    {JAXLIB_RESTORE_ROUNDING, "_ZN3tsl4port14ScopedSetRoundD", "[12]Ev"},
    {JAXLIB_RUN_DONE, "_ZN3xla23CpuScopedAsyncExecution16SetStateConcreteEv", ""},
    {JAXLIB_RUN_FAILED, "_ZN3xla24CpuAsyncExecutionTracker8SetErrorEiPKv", "*"},

    {JAXLIB_COMPILE, "_ZN3jax8PyClient25CompileAndLoadIfrtProgramE", "*"}, /* 0.7 and later */
    {JAXLIB_COMPILE, "_ZN3xla8PyClient25CompileAndLoadIfrtProgramE", "*"}, /* 0.6 */
    {JAXLIB_COMPILE, "_ZN3xla8PyClient18CompileIfrtProgramE", "*"},        /* 0.4 and 0.5 */
    {JAXLIB_LOAD_FROM_CACHE, "_ZN3jax8PyClient21DeserializeExecutableE", "*"},
    {JAXLIB_LOAD_FROM_CACHE, "_ZN3xla8PyClient21DeserializeExecutableE", "*"},

    {JAXLIB_ANNOTATION_INIT, TRAMPOLINE,
     "*4initIJNS_3strENS_6kwargsEEE*TraceMeWrapper" TRAMPOLINE_END},
    {JAXLIB_ANNOTATION_METADATA, TRAMPOLINE,
     "*cpp_function_def*TraceMeWrapper*6kwargs" TRAMPOLINE_END},
    /* __exit__ is a numbered lambda: the profiler module's only method of four plain objects. */
    {JAXLIB_ANNOTATION_EXIT, TRAMPOLINE,
     "*EZN3xla*rofiler*RKS?_S?_S?_EJLm0ELm1ELm2ELm3EE*9is_method" TRAMPOLINE_END},
    {JAXLIB_ANNOTATION_FREE, "_ZN8nanobind6detail13wrap_destructI", "*14TraceMeWrapperE*"},

    {JAXLIB_EXECUTABLE_VTABLE, "_ZTVN3xla3cpu13CpuExecutableE", ""},
    {JAXLIB_MODULE_VTABLE, "_ZTVN3xla9HloModuleE", ""},
    {JAXLIB_GET_MODULE, "_ZNK3xla19HloModuleExecutable10module_ptrEv", ""},
    {JAXLIB_LIBCXX, "_ZN3xla9HloModuleC", "*St3__112basic_string*"},

    {JAXLIB_CLIENT_VTABLE, "_ZTVN3jax8PyClientE", ""},
    {JAXLIB_CLIENT_VTABLE, "_ZTVN3xla8PyClientE", ""}, /* up to 0.6 */
    {JAXLIB_IFRT_VTABLE, "_ZTVN3xla4ifrt20PjRtLoadedExecutableE", ""},
    {JAXLIB_HOLDER_VTABLES, "_ZTVN3xla", "[0-9]*[Rr]tC*ExecutableE"},
    {JAXLIB_HOLDER_VTABLES, "_ZTVN3xla26CommonPjRtLoadedExecutableE", ""},
    {JAXLIB_BOXING_HOLDER_VTABLE, "_ZTVN3xla26CommonPjRtLoadedExecutableE", ""},
    {JAXLIB_PLUGIN_HOLDER_VTABLE, "_ZTVN3xla24PjRtCApiLoadedExecutableE", ""},
    {JAXLIB_LAUNCH_COUNTERS, "_ZN3jax18PyLoadedExecutable15next_launch_id_E", ""},

    {JAXLIB_ALL_REDUCE, "_ZN3xla3cpu", GLOO "9AllReduceE*"},
    {JAXLIB_ALL_REDUCE, "_ZN3xla3cpu", GLOO "13AllReduceManyE*"},
    {JAXLIB_ALL_GATHER, "_ZN3xla3cpu", GLOO "9AllGatherE*"},
    {JAXLIB_ALL_GATHER, "_ZN3xla3cpu", GLOO "13AllGatherManyE*"},
    {JAXLIB_ALL_TO_ALL, "_ZN3xla3cpu", GLOO "8AllToAllE*"},
    {JAXLIB_REDUCE_SCATTER, "_ZN3xla3cpu", GLOO "13ReduceScatterE*"},
    {JAXLIB_PERMUTE, "_ZN3xla3cpu", GLOO "17CollectivePermuteE*"},

    {JAXLIB_RUN_OP, EXECUTOR "13TracedExecuteE", "*"},
    {JAXLIB_EXECUTOR, EXECUTOR "7Execute", "*"},
    {JAXLIB_EXECUTOR, EXECUTOR "17ExecuteSequentialE", "*"},
    {JAXLIB_EXECUTOR, EXECUTOR "23ResumeExecuteSequentialE", "*"},
    {JAXLIB_OP_AWAIT, "_ZN3tsl10AsyncValue21EnqueueWaiterListNodeE", "*"},
    /* What runs when an asynchronous op ends, in a graph of ops and in a sequence. */
    {JAXLIB_OP_READY, EXECUTOR "24ProcessCompletedOutEdgesILb0E", "*"},
    {JAXLIB_OP_READY, EXECUTOR "15ProcessOutEdgesILb0E", "*"}, /* 0.6 */
    {JAXLIB_OP_RESUME, "_ZZN3xla3cpu13ThunkExecutor",
     "*ExecuteSequentialE*ENK3$_0clEN4absl*6StatusE"},
    {JAXLIB_SCHEDULE_TASK, "_ZN5Eigen15ThreadPoolTemplIN3tsl", "*16ScheduleWithHintE*"},
    {JAXLIB_THUNK_VTABLES, "_ZTVN3xla3cpu", "*Thunk[EI]*"},
    {JAXLIB_CONTROL_FLOW_VTABLES, "_ZTVN3xla3cpu10WhileThunkE", ""},
    {JAXLIB_CONTROL_FLOW_VTABLES, "_ZTVN3xla3cpu9CallThunkE", ""},
    {JAXLIB_CONTROL_FLOW_VTABLES, "_ZTVN3xla3cpu16ConditionalThunkE", ""},
    {JAXLIB_WHILE_VTABLE, "_ZTVN3xla3cpu10WhileThunkE", ""},
    {JAXLIB_CONDITIONAL_VTABLE, "_ZTVN3xla3cpu16ConditionalThunkE", ""},
    {JAXLIB_KERNEL_THUNK_VTABLES, "_ZTVN3xla3cpu", "*KernelThunk[EI]*"},
    {JAXLIB_COPY_THUNK_VTABLE, "_ZTVN3xla3cpu9CopyThunkE", ""},
    {JAXLIB_STATEMENT_VTABLES, "_ZTVN6slinky", "[0-9]*_stmtE"},
    {JAXLIB_STATEMENT_VTABLES, "_ZTVN6slinky", "[0-9]*_dimE"},
    {JAXLIB_STATEMENT_VTABLES, "_ZTVN6slinky11crop_bufferE", ""},
    {JAXLIB_STATEMENT_VTABLES, "_ZTVN6slinky11make_bufferE", ""},
    {JAXLIB_STATEMENT_VTABLES, "_ZTVN6slinky12clone_bufferE", ""},
    {JAXLIB_STATEMENT_VTABLES, "_ZTVN6slinky8allocateE", ""},
    {JAXLIB_STATEMENT_VTABLES, "_ZTVN6slinky9transposeE", ""},
    {JAXLIB_STATEMENT_VTABLES, "_ZTVN6slinky5blockE", ""},
    {JAXLIB_STATEMENT_VTABLES, "_ZTVN6slinky4loopE", ""},
    {JAXLIB_STATEMENT_VTABLES, IN_ARENA, "[0-9]*_stmtEEE"},
    {JAXLIB_STATEMENT_VTABLES, IN_ARENA, "[0-9]*_dimEEE"},
    {JAXLIB_STATEMENT_VTABLES, IN_ARENA, "11crop_bufferEEE"},
    {JAXLIB_STATEMENT_VTABLES, IN_ARENA, "11make_bufferEEE"},
    {JAXLIB_STATEMENT_VTABLES, IN_ARENA, "12clone_bufferEEE"},
    {JAXLIB_STATEMENT_VTABLES, IN_ARENA, "8allocateEEE"},
    {JAXLIB_STATEMENT_VTABLES, IN_ARENA, "9transposeEEE"},
    {JAXLIB_STATEMENT_VTABLES, IN_ARENA, "5blockEEE"},
    {JAXLIB_STATEMENT_VTABLES, IN_ARENA, "4loopEEE"},
    {JAXLIB_JIT_DESCRIPTOR, "__jit_debug_descriptor", ""},
    {JAXLIB_JIT_CHANGE, "__jit_debug_register_code", ""},
    {JAXLIB_ONEDNN_TABLES, "_ZZZN4dnnl4impl3cpu3x6411gemm_info_tI", "*8jit_initEvENKUlvE_clEvE*"},
    {JAXLIB_ONEDNN_TABLES, "_ZZN4dnnl4impl3cpu3x64", "*gemm*E12kernel_table"},
    {JAXLIB_ONEDNN_TABLES, "_ZZN4dnnl4impl3cpu3x64", "*gemm*E7kernels"},
    {JAXLIB_MODULE_FREE, "_ZN3xla19XlaDebugInfoManager16UnregisterModuleEi", ""},
    {JAXLIB_EXHAUSTED, "_ZN4absl", "*22ResourceExhaustedErrorE*string_view*"},
    {JAXLIB_EXHAUSTED, "_ZN4absl", "*13MakeErrorImplILi8EEE*string_view*"}, /* 0.11 and later */
    {JAXLIB_MODULE_REGISTRY, "_ZZN3xla19XlaDebugInfoManager3GetEvE9singleton", ""},
    {JAXLIB_PROFILER_LOCK, "_ZN3tsl8profiler12_GLOBAL__N_116g_session_activeE", ""},

    {JAXLIB_INSTRUCTION_VTABLES, "_ZTVN3xla", "*[0-9]Hlo*InstructionE"},
    {JAXLIB_CALLING_VTABLES, "_ZTVN3xla20HloFusionInstructionE", ""},
    {JAXLIB_CALLING_VTABLES, "_ZTVN3xla18HloCallInstructionE", ""},
    {JAXLIB_APPLYING_VTABLES, "_ZTVN3xla", "*[0-9]Hlo*Reduce*InstructionE"},
    {JAXLIB_APPLYING_VTABLES, "_ZTVN3xla", "*[0-9]Hlo*ScatterInstructionE"},
    {JAXLIB_APPLYING_VTABLES, "_ZTVN3xla18HloSortInstructionE", ""},
    {JAXLIB_PLUMBING_VTABLES, "_ZTVN3xla23HloParameterInstructionE", ""},
    {JAXLIB_PLUMBING_VTABLES, "_ZTVN3xla22HloConstantInstructionE", ""},
    {JAXLIB_PLUMBING_VTABLES, "_ZTVN3xla23HloBroadcastInstructionE", ""},
    {JAXLIB_PLUMBING_VTABLES, "_ZTVN3xla29HloGetTupleElementInstructionE", ""},
    {JAXLIB_METADATA_VTABLE, "_ZTVN3xla10OpMetadataE", ""},
    {JAXLIB_METADATA_TABLE, "_ZN3xla10OpMetadata7_table_E", ""},
    {JAXLIB_FRAME_INDEX_VTABLE, "_ZTVN3xla20StackFrameIndexProtoE", ""},
    {JAXLIB_FRAME_INDEX_TABLE, "_ZN3xla20StackFrameIndexProto7_table_E", ""},
    {JAXLIB_LOCATION_VTABLE, "_ZTVN3xla33StackFrameIndexProto_FileLocationE", ""},
    {JAXLIB_LOCATION_TABLE, "_ZN3xla33StackFrameIndexProto_FileLocation7_table_E", ""},
    {JAXLIB_FRAME_VTABLE, "_ZTVN3xla31StackFrameIndexProto_StackFrameE", ""},
    {JAXLIB_FRAME_TABLE, "_ZN3xla31StackFrameIndexProto_StackFrame7_table_E", ""},

    {JAXLIB_START_TRACING, "_ZN3xla19XlaDebugInfoManager12StartTracingEv", ""},
    {JAXLIB_STOP_TRACING, "_ZN3xla19XlaDebugInfoManager11StopTracingEP",
     "*vector*unique_ptr*8HloProtoE*"},
    {JAXLIB_SERIALIZE, "_ZNK6google8protobuf11MessageLite17SerializeAsString", "*Ev"},
    {JAXLIB_DELETE_PROTO, "_ZN3xla8HloProtoD0Ev", ""},

    {JAXLIB_PLUGIN_LAUNCH, "_ZN4pjrt29PJRT_LoadedExecutable_ExecuteE", "*"},
    {JAXLIB_GPU_EXECUTE, "_ZN3xla3gpu13GpuExecutable13ExecuteThunksE", "*"},
    {JAXLIB_GPU_EXECUTABLE_VTABLE, "_ZTVN3xla3gpu13GpuExecutableE", ""},
    {JAXLIB_GPU_HOLDER_VTABLES, "_ZTVN3xla34PjRtStreamExecutorLoadedExecutableE", ""},
    {JAXLIB_GPU_HOLDER_VTABLES, "_ZTVN3xla26CommonPjRtLoadedExecutableE", ""}, /* 0.11 and later */
    {JAXLIB_GPU_HOLDER_VTABLES, "_ZTVN3xla24StreamExecutorExecutableE", ""},
    {JAXLIB_RESERVATION_MOVE, "_ZN3xla9Semaphore17ScopedReservationC", "[12]EOS1_"},
    {JAXLIB_RESERVATION_END, "_ZN3xla9Semaphore17ScopedReservationD", "[12]Ev"},
    {JAXLIB_EVICT_GRAPHS, "_ZN3xla3gpu18CommandBufferThunk19EvictCommandBuffersEv", ""},
    {JAXLIB_ANNOTATION_ENABLE, "_ZN3tsl8profiler15AnnotationStack6EnableEb", ""},
    {JAXLIB_ANNOTATION_GET, "_ZN3tsl8profiler15AnnotationStack3GetB5cxx11Ev", ""},
    {JAXLIB_ANNOTATION_GET, "_ZN3tsl8profiler15AnnotationStack3GetEv", ""},
    {JAXLIB_GPU_OP, "_ZN3xla3gpu19GetKernelAnnotationE", "*string_view*"},
    {JAXLIB_GPU_OP, "_ZN3xla3gpu24GetInstructionAnnotationE", "*string_view*"}, /* 0.12 */
    {JAXLIB_ANNOTATION_PUSH, "_ZN3tsl8profiler15AnnotationStack14PushAnnotationE", "*string_view*"},
    {JAXLIB_ANNOTATION_POP, "_ZN3tsl8profiler15AnnotationStack13PopAnnotationEv", ""},
    {JAXLIB_RANGE_PUSH, "_ZN3tsl8profiler9RangePushEPNS0_14ProfilerDomainEPKc", ""},
    {JAXLIB_RANGE_PUSH_HANDLE, "_ZN3tsl8profiler6detail9RangePushE", "*"},
    {JAXLIB_RANGE_POP, "_ZN3tsl8profiler8RangePopE", "*"},
};

static const char *const labels[JAXLIB_SYMBOL_COUNT] = {
    [JAXLIB_DISPATCH] = "PjitFunction_tp_vectorcall",
    [JAXLIB_DISPATCH_LABEL] = "the label of PjitFunction_tp_vectorcall",
    [JAXLIB_LAUNCH] = "ifrt::PjRtLoadedExecutable::Execute",
    [JAXLIB_CPU_LAUNCH] = "the CPU client's launch function",
    [JAXLIB_SET_RUN_ID] = "ExecutableRunOptions::set_run_id",
    [JAXLIB_RUN_THUNKS] = "ThunkExecutor::Execute",
    [JAXLIB_RESTORE_ROUNDING] = "~ScopedSetRound",
    [JAXLIB_COMPILE] = "PyClient::CompileAndLoadIfrtProgram",
    [JAXLIB_ANNOTATION_INIT] = "TraceMe.__init__",
    [JAXLIB_ANNOTATION_METADATA] = "TraceMe.set_metadata",
    [JAXLIB_ANNOTATION_EXIT] = "TraceMe.__exit__",
    [JAXLIB_ANNOTATION_FREE] = "TraceMe's destructor",
    [JAXLIB_EXECUTABLE_VTABLE] = "the vtable of CpuExecutable",
    [JAXLIB_MODULE_VTABLE] = "the vtable of HloModule",
    [JAXLIB_GET_MODULE] = "HloModuleExecutable::module_ptr",
    [JAXLIB_RUN_OP] = "ThunkExecutor::TracedExecute",
    [JAXLIB_OP_AWAIT] = "AsyncValue::EnqueueWaiterListNode",
    [JAXLIB_OP_READY] = "ThunkExecutor::ProcessCompletedOutEdges",
    [JAXLIB_OP_RESUME] = "the continuation of ThunkExecutor::ExecuteSequential",
    [JAXLIB_SCHEDULE_TASK] = "ThreadPoolTempl::ScheduleWithHint",
    [JAXLIB_PLUGIN_LAUNCH] = "PJRT_LoadedExecutable_Execute",
    [JAXLIB_GPU_EXECUTE] = "GpuExecutable::ExecuteThunks",
    [JAXLIB_RESERVATION_MOVE] = "ScopedReservation's move constructor",
    [JAXLIB_RESERVATION_END] = "~ScopedReservation",
    [JAXLIB_GPU_OP] = "GetKernelAnnotation",
    [JAXLIB_ANNOTATION_PUSH] = "AnnotationStack::PushAnnotation",
    [JAXLIB_ANNOTATION_POP] = "AnnotationStack::PopAnnotation",
    [JAXLIB_RANGE_PUSH] = "RangePush",
    [JAXLIB_RANGE_PUSH_HANDLE] = "detail::RangePush",
    [JAXLIB_RANGE_POP] = "RangePop",
    [JAXLIB_JIT_DESCRIPTOR] = "__jit_debug_descriptor",
    [JAXLIB_JIT_CHANGE] = "__jit_debug_register_code",
    [JAXLIB_EXHAUSTED] = "absl::ResourceExhaustedError",
    [JAXLIB_MODULE_FREE] = "XlaDebugInfoManager::UnregisterModule",
};

/* A compiler's split-off parts and clones of a function are not called as the function is. */
static bool is_fragment(const char *name)
{
    const char *dot = strchr(name, '.');

    return dot && (strncmp(dot, ".llvm.", strlen(".llvm.")) != 0 || strstr(dot, ".cold"));
}

static void add_match(struct jaxlib_matches *matches, const struct elf_symbol *symbol)
{
    for (size_t i = 0; i < matches->count; i++)
        if (matches->symbols[i].address == symbol->address)
            return;
    if (matches->count < JAXLIB_MAX_MATCHES)
        matches->symbols[matches->count++] = *symbol;
}

#define HEAD_BITS 12

struct search {
    struct jaxlib_symbols *symbols;
    /* The patterns are chained by a hash of their first eight bytes. No prefix is shorter. These
     * hold indexes, plus 1. */
    uint16_t first[1U << HEAD_BITS];
    uint16_t next[G_N_ELEMENTS(patterns)];
    char *words[G_N_ELEMENTS(patterns)]; /* the longest plain text in each glob */
};

static size_t hash_head(const char *name)
{
    uint64_t head = 0;

    if (strnlen(name, sizeof(head)) == sizeof(head))
        memcpy(&head, name, sizeof(head));
    return head * UINT64_C(0x9e3779b97f4a7c15) >> (64 - HEAD_BITS);
}

static char *find_longest_word(const char *glob)
{
    const char *longest = "";
    size_t most = 0;

    for (size_t length; *glob && *glob != '['; glob += MAX(length, 1)) {
        length = strcspn(glob, "*?[");
        longest = length > most ? glob : longest;
        most = MAX(most, length);
    }
    return g_strndup(longest, most);
}

/* This runs for 700,000 symbols, and fnmatch() is slow. */
static void match_symbol(void *context, const char *name, const struct elf_symbol *symbol)
{
    const struct search *search = context;

    for (size_t link = search->first[hash_head(name)]; link; link = search->next[link - 1]) {
        const struct pattern *pattern = &patterns[link - 1];
        size_t length = strlen(pattern->prefix);

        if (strncmp(name, pattern->prefix, length) == 0 &&
            strstr(name + length, search->words[link - 1]) &&
            fnmatch(pattern->rest, name + length, 0) == 0 && !is_fragment(name))
            add_match(&search->symbols->matches[pattern->which], symbol);
    }
}

struct jaxlib_symbols *jaxlib_symbols_find(const struct elf_file *file)
{
    struct search search = {.symbols = g_new0(struct jaxlib_symbols, 1)};

    for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++) {
        uint16_t *first = &search.first[hash_head(patterns[i].prefix)];

        g_assert(strlen(patterns[i].prefix) >= sizeof(uint64_t));
        search.words[i] = find_longest_word(patterns[i].rest);
        search.next[i] = *first;
        *first = (uint16_t)(i + 1);
    }
    elf_file_visit_symbols(file, match_symbol, &search);
    for (size_t i = 0; i < G_N_ELEMENTS(patterns); i++)
        g_free(search.words[i]);
    return search.symbols;
}

const struct elf_symbol *jaxlib_symbol(const struct jaxlib_symbols *symbols,
                                       enum jaxlib_symbol which, GError **error)
{
    const struct jaxlib_matches *matches = &symbols->matches[which];

    if (matches->count == 1)
        return &matches->symbols[0];
    fail(error, "%s %s", jaxlib_symbol_label(which),
         matches->count ? "has several candidates" : "was not found");
    return NULL;
}

const char *jaxlib_symbol_label(enum jaxlib_symbol which)
{
    return labels[which] ? labels[which] : "a symbol";
}

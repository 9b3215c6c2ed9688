/* CUDA graphs. Nodes run in the order that they were added. No kernel sets a condition, so a
 * conditional node takes its first branch, once. */
#include <string.h>

#include "driver.h"

struct CUgraphNode_st {
    uint64_t id;
    CUgraphNodeType type;
    struct standin_work work; /* of no kind if it has none */
    CUgraph child;
};

/* A CUgraphExec is one of these too. */
struct CUgraph_st {
    uint32_t id;
    size_t count;
    CUgraphNode *nodes;
};

atomic_bool standin_has_graphs;

uint32_t standin_graph_id(CUgraph graph)
{
    return graph->id;
}

uint64_t standin_node_id(CUgraphNode node)
{
    return node->id;
}

static void tell(CUpti_CallbackId id, CUpti_GraphData data)
{
    tell_cupti(CUPTI_CB_DOMAIN_RESOURCE, id,
               &(CUpti_ResourceData){.context = current_context(), .resourceDescriptor = &data});
}

static CUgraph new_graph(void)
{
    static atomic_uint last_id;
    CUgraph graph = calloc(1, sizeof(*graph));

    standin_has_graphs = true;
    graph->id = ++last_id;
    tell(CUPTI_CBID_RESOURCE_GRAPH_CREATED, (CUpti_GraphData){.graph = graph});
    return graph;
}

static CUgraphNode add(CUgraph graph, struct CUgraphNode_st contents)
{
    CUgraphNode node = malloc(sizeof(*node));

    *node = contents;
    node->id = (uint64_t)graph->id << 32 | graph->count;
    graph->nodes = realloc(graph->nodes, (graph->count + 1) * sizeof(CUgraphNode));
    graph->nodes[graph->count++] = node;
    tell(CUPTI_CBID_RESOURCE_GRAPHNODE_CREATED,
         (CUpti_GraphData){.graph = graph, .node = node, .nodeType = node->type});
    return node;
}

/* A copy's nodes have ids of their own, and are announced as created and then as cloned. */
// NOLINTNEXTLINE(misc-no-recursion): graphs nest only as deep as XLA makes them
static CUgraph clone_graph(CUgraph original)
{
    CUgraph graph = new_graph();

    for (size_t i = 0; i < original->count; i++) {
        CUgraphNode node = add(graph, *original->nodes[i]);

        node->child = node->child ? clone_graph(node->child) : NULL;
        tell(CUPTI_CBID_RESOURCE_GRAPHNODE_CLONED,
             (CUpti_GraphData){graph, original, node, original->nodes[i], node->type});
    }
    return graph;
}

/* The driver runs a graph's memset as a kernel of its own. */
static struct standin_work as_run(struct standin_work work)
{
    return work.kind == CUPTI_ACTIVITY_KIND_MEMSET
               ? kernel_work(&(struct CUfunc_st){.name = "memset32", .duration = work.duration})
               : work;
}

static CUgraphNode add_work(CUgraph graph, struct standin_work work)
{
    CUgraphNodeType type = work.kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL
                               ? CU_GRAPH_NODE_TYPE_KERNEL
                           : work.kind == CUPTI_ACTIVITY_KIND_MEMSET ? CU_GRAPH_NODE_TYPE_MEMSET
                                                                     : CU_GRAPH_NODE_TYPE_MEMCPY;

    return add(graph, (struct CUgraphNode_st){.type = type, .work = as_run(work)});
}

void graph_capture(CUgraph graph, struct standin_work work)
{
    add_work(graph, work);
}

CUresult cuGraphCreate(CUgraph *graph, unsigned flags)
{
    CALL(cuGraphCreate, NULL, graph, flags);
    *graph = new_graph();
    return CUDA_SUCCESS;
}

// NOLINTNEXTLINE(misc-no-recursion): graphs nest only as deep as XLA makes them
CUresult cuGraphDestroy(CUgraph graph)
{
    for (size_t i = 0; i < graph->count; i++) {
        if (graph->nodes[i]->child)
            cuGraphDestroy(graph->nodes[i]->child);
        free(graph->nodes[i]);
    }
    free(graph->nodes);
    free(graph);
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec instance)
{
    return cuGraphDestroy((CUgraph)instance);
}

static CUgraphNode add_child(CUgraph graph, CUgraphNodeType type, CUgraph child)
{
    return add(graph, (struct CUgraphNode_st){.type = type, .child = child});
}

static struct standin_work copy_work(const CUDA_MEMCPY3D *copy)
{
    return transfer_work(CUPTI_ACTIVITY_KIND_MEMCPY, CUPTI_ACTIVITY_MEMCPY_KIND_DTOD,
                         copy->WidthInBytes);
}

CUresult cuGraphAddKernelNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                              size_t count, const CUDA_KERNEL_NODE_PARAMS *kernel)
{
    CALL(cuGraphAddKernelNode_v2, NULL, node, graph, after, count, kernel);
    *node = add_work(graph, kernel_work(kernel->func));
    return CUDA_SUCCESS;
}

CUresult cuGraphAddMemcpyNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                              size_t count, const CUDA_MEMCPY3D *copy, CUcontext context)
{
    CALL(cuGraphAddMemcpyNode, NULL, node, graph, after, count, copy, context);
    *node = add_work(graph, copy_work(copy));
    return CUDA_SUCCESS;
}

CUresult cuGraphAddMemsetNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                              size_t count, const CUDA_MEMSET_NODE_PARAMS *set, CUcontext context)
{
    CALL(cuGraphAddMemsetNode, NULL, node, graph, after, count, set, context);
    *node = add_work(graph,
                     transfer_work(CUPTI_ACTIVITY_KIND_MEMSET, 0, set->width * set->elementSize));
    return CUDA_SUCCESS;
}

CUresult cuGraphAddEmptyNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                             size_t count)
{
    *node = add_child(graph, CU_GRAPH_NODE_TYPE_EMPTY, NULL);
    return CUDA_SUCCESS;
}

CUresult cuGraphAddChildGraphNode(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                                  size_t count, CUgraph child)
{
    CALL(cuGraphAddChildGraphNode, NULL, node, graph, after, count, child);
    *node = add_child(graph, CU_GRAPH_NODE_TYPE_GRAPH, clone_graph(child));
    return CUDA_SUCCESS;
}

/* The other branches are never run, and never freed. */
static CUgraph make_branches(CUDA_CONDITIONAL_NODE_PARAMS *conditional)
{
    conditional->phGraph_out = calloc(conditional->size, sizeof(CUgraph));
    for (unsigned i = 0; i < conditional->size; i++)
        conditional->phGraph_out[i] = new_graph();
    return conditional->phGraph_out[0];
}

CUresult cuGraphAddNode_v2(CUgraphNode *node, CUgraph graph, const CUgraphNode *after,
                           const CUgraphEdgeData *edges, size_t count, CUgraphNodeParams *added)
{
    CALL(cuGraphAddNode_v2, NULL, node, graph, after, edges, count, added);
    if (added->type == CU_GRAPH_NODE_TYPE_KERNEL)
        *node = add_work(graph, kernel_work(added->kernel.func));
    else if (added->type == CU_GRAPH_NODE_TYPE_MEMCPY)
        *node = add_work(graph, copy_work(&added->memcpy.copyParams));
    else if (added->type == CU_GRAPH_NODE_TYPE_MEMSET)
        *node = add_work(graph, transfer_work(CUPTI_ACTIVITY_KIND_MEMSET, 0,
                                              added->memset.width * added->memset.elementSize));
    else if (added->type == CU_GRAPH_NODE_TYPE_EMPTY)
        *node = add_child(graph, added->type, NULL);
    else if (added->type == CU_GRAPH_NODE_TYPE_CONDITIONAL)
        *node = add_child(graph, added->type, make_branches(&added->conditional));
    else if (added->type == CU_GRAPH_NODE_TYPE_GRAPH)
        *node = add_child(graph, added->type,
                          added->graph.ownership == CU_GRAPH_CHILD_GRAPH_OWNERSHIP_MOVE
                              ? added->graph.graph
                              : clone_graph(added->graph.graph));
    else
        return CUDA_ERROR_NOT_SUPPORTED;
    return CUDA_SUCCESS;
}

CUresult cuGraphChildGraphNodeGetGraph(CUgraphNode node, CUgraph *graph)
{
    *graph = node->child;
    return CUDA_SUCCESS;
}

CUresult cuGraphGetId(CUgraph graph, unsigned *id)
{
    *id = graph->id;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecGetId(CUgraphExec instance, unsigned *id)
{
    return cuGraphGetId((CUgraph)instance, id);
}

CUresult cuGraphNodeGetToolsId(CUgraphNode node, unsigned long long *id)
{
    *id = node->id;
    return CUDA_SUCCESS;
}

CUresult cuGraphNodeGetType(CUgraphNode node, CUgraphNodeType *type)
{
    *type = node->type;
    return CUDA_SUCCESS;
}

static CUresult list_nodes(CUgraph graph, size_t most, CUgraphNode *nodes, size_t *count)
{
    *count = nodes && *count < most ? *count : most;
    if (nodes && *count)
        memcpy(nodes, graph->nodes, *count * sizeof(CUgraphNode));
    return CUDA_SUCCESS;
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count)
{
    return list_nodes(graph, graph->count, nodes, count);
}

CUresult cuGraphGetRootNodes(CUgraph graph, CUgraphNode *nodes, size_t *count)
{
    return list_nodes(graph, graph->count > 0, nodes, count);
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *instance, CUgraph graph, unsigned long long flags)
{
    CALL(cuGraphInstantiateWithFlags, NULL, instance, graph, flags);
    *instance = (CUgraphExec)clone_graph(graph);
    return CUDA_SUCCESS;
}

// NOLINTNEXTLINE(misc-no-recursion): graphs nest only as deep as XLA makes them
static void queue_nodes(CUgraph graph, CUstream stream, const struct call *call)
{
    for (size_t i = 0; i < graph->count; i++) {
        struct standin_work work = graph->nodes[i]->work;

        work.node = graph->nodes[i]->id;
        if (graph->nodes[i]->child)
            queue_nodes(graph->nodes[i]->child, stream, call);
        else if (work.kind)
            stream_queue(stream, work, call);
    }
}

CUresult cuGraphLaunch(CUgraphExec instance, CUstream stream)
{
    CALL(cuGraphLaunch, NULL, instance, stream);
    stream_wait_for_room(stream);
    queue_nodes((CUgraph)instance, stream, &call);
    return CUDA_SUCCESS;
}

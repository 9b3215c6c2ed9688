int nvtxRangePushA(const char *text);
int nvtxRangePop(void);

static _Thread_local int depth;

int nvtxRangePushA(const char *text)
{
    return depth++;
}

int nvtxRangePop(void)
{
    return --depth;
}

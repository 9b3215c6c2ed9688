/* What changes nothing that a stand-in has. */
#include "../succeeds.h"

SUCCEEDS(cuCtxEnablePeerAccess);
SUCCEEDS(cuCtxSetLimit);
SUCCEEDS(cuDeviceGraphMemTrim);
SUCCEEDS(cuDevicePrimaryCtxRelease_v2);
SUCCEEDS(cuDevicePrimaryCtxSetFlags_v2);
SUCCEEDS(cuFuncSetAttribute);
SUCCEEDS(cuFuncSetCacheConfig);
SUCCEEDS(cuGraphConditionalHandleCreate);
SUCCEEDS(cuGraphExecChildGraphNodeSetParams);
SUCCEEDS(cuGraphExecKernelNodeSetParams_v2);
SUCCEEDS(cuGraphExecMemcpyNodeSetParams);
SUCCEEDS(cuGraphExecMemsetNodeSetParams);
SUCCEEDS(cuGraphExecNodeSetParams);
SUCCEEDS(cuGraphKernelNodeSetAttribute);
SUCCEEDS(cuGraphRetainUserObject);
SUCCEEDS(cuMemHostRegister_v2);
SUCCEEDS(cuMemHostUnregister);
SUCCEEDS(cuMemMap);
SUCCEEDS(cuMemSetAccess);
SUCCEEDS(cuMemUnmap);
SUCCEEDS(cuModuleUnload);
SUCCEEDS(cuStreamDestroy_v2);
SUCCEEDS(cuTensorMapEncodeTiled);
SUCCEEDS(cuUserObjectCreate);
SUCCEEDS(cuUserObjectRelease);

// A mock of libcuda that lets numba-cuda run without a GPU. It allocates host memory, and its kernels do nothing.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int launch_status, memory_status;
void (*on_launch)(void *function, unsigned *shape, void **parameters);
static __thread void *current;

static int succeed(void) { return 0; }
static int new_handle(void **handle) { *handle = malloc(1); return 0; }
static int launch(void *function, unsigned *shape, void **parameters) {
    if (on_launch) on_launch(function, shape, parameters);
    return current ? launch_status : 201;  // 201 is CUDA_ERROR_INVALID_CONTEXT.
}

int cuInit(void) { return 0; }
int cuDriverGetVersion(int *version) { *version = 12090; return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGet(int *device) { *device = 0; return 0; }
int cuDeviceGetName(char *name) { strcpy(name, "stand-in"); return 0; }
int cuDeviceGetAttribute(int *value, int which) { *value = which == 75 ? 8 : which == 16 ? 80 : 0; return 0; }
int cuDevicePrimaryCtxRetain(void **context) { *context = (void *)16; return 0; }
int cuCtxGetCurrent(void **context) { *context = current; return 0; }
int cuCtxSetCurrent(void *context) { current = context; return 0; }
int cuCtxPushCurrent(void *context) { current = context; return 0; }
int cuCtxGetDevice(int *device) { *device = 0; return 0; }
int cuMemGetInfo(size_t *free, size_t *total) { *free = *total = 1ul << 32; return 0; }
int cuMemAlloc(void **memory, size_t size) { *memory = calloc(size, 1); return memory_status; }
int cuMemcpyHtoD(void *to, void *from, size_t size) { memcpy(to, from, size); return 0; }
int cuMemcpyDtoH(void *to, void *from, size_t size) { memcpy(to, from, size); return 0; }
int cuLibraryLoadData(void **library) { return new_handle(library); }
int cuLibraryGetKernel(void **kernel) { return new_handle(kernel); }
int cuKernelGetAttribute(int *value) { *value = 0; return 0; }
int cuGetErrorName(int code, const char **name) { *name = code == 2 ? "CUDA_ERROR_OUT_OF_MEMORY" : "CUDA_ERROR"; return 0; }
int cuGetErrorString(int code, const char **text) { return cuGetErrorName(code, text); }
int cuLaunchKernelEx(unsigned *shape, void *function, void **parameters) { return launch(function, shape, parameters); }
int cuLaunchKernel(void *function, unsigned a, unsigned b, unsigned c, unsigned d, unsigned e, unsigned f,
                   unsigned shared, void *stream, void **parameters) {
    return launch(function, (unsigned[]){a, b, c, d, e, f}, parameters);
}

int cuGetProcAddress_v2(const char *name, void **function) {
    *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name) ?: (void *)succeed;
    return 0;
}

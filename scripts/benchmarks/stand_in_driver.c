// A mock of libcuda that lets numba-cuda run without a GPU. It allocates host memory, and its kernels do nothing
// unless `on_launch` is set.
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int launch_status, memory_status;
int (*on_launch)(void *function, unsigned *shape, void **parameters);
static __thread void *current;

static int succeed(void) { return 0; }
static int new_handle(void **handle) { *handle = malloc(1); return 0; }
static int launch(void *function, unsigned *shape, void **parameters) {
    if (!current) return 201;  // CUDA_ERROR_INVALID_CONTEXT
    return on_launch ? on_launch(function, shape, parameters) : launch_status;
}

static struct allocation { size_t start, size; struct allocation *next; } *allocations;

int find_allocation(size_t address, size_t *start, size_t *stop) {
    for (struct allocation *each = allocations; each; each = each->next)
        if (address - each->start < each->size) { *start = each->start; *stop = *start + each->size; return 1; }
    return 0;
}

// New memory is full of NaN, so that a kernel cannot depend on its contents.
int cuMemAlloc(void **memory, size_t size) {
    struct allocation *added = malloc(sizeof *added);
    *memory = memset(aligned_alloc(256, (size + 255) / 256 * 256), 0xff, size);
    *added = (struct allocation){(size_t)*memory, size, allocations};
    allocations = added;
    return memory_status;
}

int cuMemFree(void *memory) {
    for (struct allocation *each = allocations; each; each = each->next)
        if (each->start == (size_t)memory) each->size = 0;
    free(memory);
    return 0;
}

int cuInit(void) { return 0; }
int cuDriverGetVersion(int *version) { *version = CUDA_VERSION; return 0; }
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

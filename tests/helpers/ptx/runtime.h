// What a kernel that was translated from PTX needs in order to run on the CPU. It must define SHARED_BYTES and
// REGISTERS before this header, and `resume` after it.
#include <math.h>
#include <stdint.h>
#include <string.h>

typedef uint8_t u8, b8, pred;
typedef uint16_t u16, b16;
typedef uint32_t u32, b32;
typedef uint64_t u64, b64;
typedef int8_t s8;
typedef int16_t s16;
typedef int32_t s32;
typedef int64_t s64;
typedef float f32;

// Every register holds 64 raw bits, and each instruction says how to read them.
static inline f32 as_float(u32 bits) { f32 value; memcpy(&value, &bits, 4); return value; }
static inline u64 as_bits(f32 value) { u32 bits; memcpy(&bits, &value, 4); return bits; }

static f32 fma_rounded_down(f32 a, f32 b, f32 c) {
    long double exact = (long double)a * b + c;
    return (f32)exact > exact ? nextafterf(exact, -INFINITY) : (f32)exact;
}

enum { FINISHED = -1, MOST_THREADS = 1024 };
static u32 tid[3], ntid[3], ctaid[3], nctaid[3];
static void **parameters;
static int faults;
static _Alignas(16) u8 shared[SHARED_BYTES + 1], nowhere[16];

extern int find_allocation(u64 address, u64 *start, u64 *stop);  // in the stand-in driver
static u64 recent_start, recent_stop;

static void *global_memory(u64 address, u64 size) {
    if (address < recent_start || address >= recent_stop) find_allocation(address, &recent_start, &recent_stop);
    if (address % size == 0 && address >= recent_start && address + size <= recent_stop) return (void *)address;
    faults++;
    return nowhere;
}

static inline void *shared_memory(u32 address, u64 size) {
    if (address % size == 0 && address + size <= SHARED_BYTES) return shared + address;
    faults++;
    return nowhere;
}

// Run the current thread from one barrier, or from its start, and return the number of the next barrier.
static int resume(u64 *restrict registers, int barrier);

// Each thread runs alone until its next barrier. So if a barrier is missing, a thread reads a NaN or a stale value.
static void run_block(int is_reversed) {
    static u64 registers[MOST_THREADS][REGISTERS];
    memset(shared, 0xff, sizeof shared);
    for (int barrier = 0, next = 0; barrier != FINISHED; barrier = next) {
        for (u32 turn = 0; turn < ntid[0]; turn++) {
            tid[0] = is_reversed ? ntid[0] - 1 - turn : turn;
            int reached = resume(registers[tid[0]], barrier);
            if (turn && reached != next) faults++;
            next = reached;
        }
    }
}

// Return the number of bad memory accesses, plus the number of threads that did not meet the others at a barrier.
int launch(u32 *shape, void **given) {
    memcpy(nctaid, shape, sizeof nctaid);
    memcpy(ntid, shape + 3, sizeof ntid);
    parameters = given;
    faults = recent_start = recent_stop = 0;
    for (ctaid[2] = 0; ctaid[2] < nctaid[2]; ctaid[2]++)
        for (ctaid[1] = 0; ctaid[1] < nctaid[1]; ctaid[1]++)
            for (ctaid[0] = 0; ctaid[0] < nctaid[0]; ctaid[0]++) run_block((ctaid[0] + ctaid[1]) % 2);
    return faults;
}

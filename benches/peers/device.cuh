// Memory, launches and a clock. Under a plain C++ compiler the host stands in for the card, so that
// the arithmetic and the indices of a kernel can be checked anywhere.
//
// A kernel is a struct with `phases()` and `run(phase, block, thread, shared)`. The threads of a
// block meet between phases.
#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;

constexpr u32 MOST_THREADS = 512;

[[noreturn]] inline void fail(const std::string &message) {
    fprintf(stderr, "peer: %s\n", message.c_str());
    exit(1);
}

template <class Work> double wall_seconds(u64 runs, Work work) {
    auto start = std::chrono::steady_clock::now();
    for (u64 run = 0; run < runs; run++) work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

#ifdef __CUDACC__

#define ANYWHERE __host__ __device__ __forceinline__

inline void check(cudaError_t status) {
    if (status != cudaSuccess) fail(cudaGetErrorString(status));
}

// Takes the card of this name, or else the only one. Returns why it cannot, or nothing.
inline std::string choose_card(const std::string &name) {
    int count = 0;
    if (cudaError_t status = cudaGetDeviceCount(&count)) return cudaGetErrorString(status);
    for (int card = 0; card < count; card++) {
        cudaDeviceProp properties;
        check(cudaGetDeviceProperties(&properties, card));
        if (count == 1 || name == properties.name) {
            check(cudaSetDevice(card));
            return "";
        }
    }
    return "CUDA has no card named " + name;
}

inline void *allocate(size_t bytes) {
    void *memory;
    check(cudaMalloc(&memory, bytes));
    return memory;
}

inline void release(void *memory) { cudaFree(memory); }

inline void transfer(void *to, const void *from, size_t bytes) {
    check(cudaGetLastError());
    check(cudaMemcpy(to, from, bytes, cudaMemcpyDefault));
}

template <class Kernel> __global__ __launch_bounds__(MOST_THREADS) void run_phases(Kernel kernel) {
    extern __shared__ u64 shared[];
    for (u32 phase = 0; phase < kernel.phases(); phase++) {
        if (phase > 0) __syncthreads();
        kernel.run(phase, blockIdx.x, threadIdx.x, shared);
    }
}

template <class Kernel> void launch(const Kernel &kernel, u32 blocks, u32 threads, size_t shared_bytes) {
    run_phases<<<blocks, threads, shared_bytes>>>(kernel);
}

static __global__ void spin(long long cycles) {
    for (long long start = clock64(); clock64() - start < cycles;) {
    }
}

// The card spins while the host queues every run, so the cost of a launch to the host is left out.
template <class Work> double device_seconds(u64 runs, Work work) {
    cudaEvent_t start, end;
    check(cudaEventCreate(&start));
    check(cudaEventCreate(&end));
    spin<<<1, 1>>>(10000000);
    work();
    check(cudaEventRecord(start));
    for (u64 run = 0; run < runs; run++) work();
    check(cudaEventRecord(end));
    check(cudaEventSynchronize(end));
    check(cudaGetLastError());
    float milliseconds;
    check(cudaEventElapsedTime(&milliseconds, start, end));
    check(cudaEventDestroy(start));
    check(cudaEventDestroy(end));
    return milliseconds / 1e3;
}

#else

#include <cstring>

#define ANYWHERE inline

inline std::string choose_card(const std::string &) { return ""; }
inline void *allocate(size_t bytes) { return malloc(bytes); }
inline void release(void *memory) { free(memory); }
inline void transfer(void *to, const void *from, size_t bytes) { memcpy(to, from, bytes); }

template <class Kernel> void launch(const Kernel &kernel, u32 blocks, u32 threads, size_t shared_bytes) {
    std::vector<u64> shared(shared_bytes / sizeof(u64));
    for (u32 block = 0; block < blocks; block++)
        for (u32 phase = 0; phase < kernel.phases(); phase++)
            for (u32 thread = 0; thread < threads; thread++) kernel.run(phase, block, thread, shared.data());
}

template <class Work> double device_seconds(u64, Work) { return 0; }

#endif

// An array on the card.
template <class T> struct Buffer {
    const size_t len;
    T *const data;

    explicit Buffer(size_t len)
        : len(len), data(len ? static_cast<T *>(allocate(len * sizeof(T))) : nullptr) {}
    explicit Buffer(const std::vector<T> &elements) : Buffer(elements.size()) { write(elements); }
    Buffer(const Buffer &) = delete;
    ~Buffer() { release(data); }

    void write(const std::vector<T> &elements) {
        if (len) transfer(data, elements.data(), len * sizeof(T));
    }

    std::vector<T> read() const {
        std::vector<T> elements(len);
        if (len) transfer(elements.data(), data, len * sizeof(T));
        return elements;
    }
};

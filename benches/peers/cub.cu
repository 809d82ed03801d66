// Sum, scan, histogram and sort, with scratch space that is allocated once.

#include <cub/device/device_histogram.cuh>
#include <cub/device/device_radix_sort.cuh>
#include <cub/device/device_reduce.cuh>
#include <cub/device/device_scan.cuh>

#include "protocol.cuh"

// A call without scratch space only says how much it needs.
template <class T, class Call> void serve_call(size_t results, Call call) {
    Buffer<T> in(receive<T>());
    Buffer<u32> out(results);
    size_t bytes = 0;
    check(call(nullptr, bytes, in.data, out.data, int(in.len)));
    Buffer<u8> scratch(bytes + 1);
    serve(out, [&] { check(call(scratch.data, bytes, in.data, out.data, int(in.len))); });
}

template <class T> void histogram(int bins) {
    serve_call<T>(bins, [=](void *scratch, size_t &bytes, const T *in, u32 *out, int len) {
        return cub::DeviceHistogram::HistogramEven(scratch, bytes, in, out, bins + 1, 0, bins, len);
    });
}

// The size is that of the result.
int main(int count, char **arguments) {
    Request request = greet(count, arguments);
    if (request.job == "histogram" && request.type == "u8") histogram<u8>(request.size);
    if (request.job == "histogram") histogram<u32>(request.size);
    if (request.job == "sum") {
        serve_call<u32>(request.size, [](void *scratch, size_t &bytes, const u32 *in, u32 *out, int len) {
            return cub::DeviceReduce::Sum(scratch, bytes, in, out, len);
        });
    }
    if (request.job == "scan") {
        serve_call<u32>(request.size, [](void *scratch, size_t &bytes, const u32 *in, u32 *out, int len) {
            return cub::DeviceScan::InclusiveSum(scratch, bytes, in, out, len);
        });
    }
    if (request.job == "sort") {
        serve_call<u32>(request.size, [](void *scratch, size_t &bytes, const u32 *in, u32 *out, int len) {
            return cub::DeviceRadixSort::SortKeys(scratch, bytes, in, out, len);
        });
    }
    fail("unknown job " + request.job);
}

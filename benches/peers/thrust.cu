// `sequence` and `seg_size`. The integers are unsigned: they wrap, and have the bits of signed ones.

#include <thrust/execution_policy.h>
#include <thrust/sequence.h>
#include <thrust/transform.h>

#include "protocol.cuh"

template <class T> struct Difference {
    ANYWHERE T operator()(T end, T start) const { return end - start; }
};

// The usual policy would wait for the card after every call.
template <class T> void tabulate(const Request &request) {
    Buffer<T> out(request.size);
    if (request.job == "sequence") {
        serve(out, [&] { thrust::sequence(thrust::cuda::par_nosync, out.data, out.data + out.len); });
    }
    Buffer<T> offsets(receive<T>());
    serve(out, [&] {
        const T *starts = offsets.data, *ends = offsets.data + 1;
        thrust::transform(thrust::cuda::par_nosync, ends, ends + out.len, starts, out.data, Difference<T>());
    });
}

int main(int count, char **arguments) {
    Request request = greet(count, arguments);
    if (request.type == "i8") tabulate<u8>(request);
    if (request.type == "i16") tabulate<u16>(request);
    if (request.type == "i32") tabulate<u32>(request);
    if (request.type == "i64") tabulate<u64>(request);
    fail("unknown type " + request.type);
}

// Batches of complex transforms and convolutions, with one plan. The size is the length of a row.

#include <cufft.h>

#include "protocol.cuh"

void check(cufftResult status) {
    if (status != CUFFT_SUCCESS) fail("cuFFT gave error " + std::to_string(status));
}

// Two numbers a thread. It also divides by the length, which cuFFT's inverse does not.
__global__ void multiply(float4 *xs, const float4 *__restrict__ ys, u32 pairs, float scale) {
    u32 k = blockIdx.x * blockDim.x + threadIdx.x;
    if (k >= pairs) return;
    float4 a = xs[k], b = ys[k];
    xs[k] = make_float4((a.x * b.x - a.y * b.y) * scale, (a.x * b.y + a.y * b.x) * scale,
                        (a.z * b.z - a.w * b.w) * scale, (a.z * b.w + a.w * b.z) * scale);
}

int main(int count, char **arguments) {
    Request request = greet(count, arguments);
    Buffer<cufftComplex> x(receive<cufftComplex>()), out(x.len);
    int len = request.size;
    cufftHandle plan;
    check(cufftPlanMany(&plan, 1, &len, nullptr, 1, len, nullptr, 1, len, CUFFT_C2C, x.len / len));
    if (request.job == "forward")
        serve(out, [&] { check(cufftExecC2C(plan, x.data, out.data, CUFFT_FORWARD)); });

    if (request.job != "convolution" || x.len % 2) fail("unknown job, or an odd number of points");
    Buffer<cufftComplex> y(receive<cufftComplex>()), spectrum(y.len);
    u32 pairs = x.len / 2;
    serve(out, [&] {
        check(cufftExecC2C(plan, x.data, out.data, CUFFT_FORWARD));
        check(cufftExecC2C(plan, y.data, spectrum.data, CUFFT_FORWARD));
        multiply<<<(pairs + 255) / 256, 256>>>(reinterpret_cast<float4 *>(out.data),
                                               reinterpret_cast<float4 *>(spectrum.data), pairs, 1.0f / len);
        check(cufftExecC2C(plan, out.data, out.data, CUFFT_INVERSE));
    });
}

// What the CUDA runtime itself costs: a copy of SIZE bytes, and a launch with a wait.

#include "protocol.cuh"

__global__ void saxpy(float a, const float *x, const float *y, float *out) {
    out[threadIdx.x] = a * x[threadIdx.x] + y[threadIdx.x];
}

int main(int count, char **arguments) {
    Request request = greet(count, arguments);
    if (request.job == "copy") {
        Buffer<u8> from(request.size), to(request.size), nothing(0);
        check(cudaMemset(from.data, 0x5a, from.len));
        serve(nothing,
              [&] { check(cudaMemcpyAsync(to.data, from.data, from.len, cudaMemcpyDeviceToDevice)); });
    }
    if (request.job != "saxpy") fail("unknown job " + request.job);
    float a = receive<float>().at(0);
    Buffer<float> x(receive<float>());
    Buffer<float> y(receive<float>()), out(request.size);
    auto launch_and_wait = [&] {
        saxpy<<<1, out.len>>>(a, x.data, y.data, out.data);
        check(cudaStreamSynchronize(0));
    };
    serve(out, launch_and_wait, true);
}

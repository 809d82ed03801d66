// Field multiplication and single transforms, written by hand. It also builds as C++ for the host.

#include <cstring>

#include "protocol.cuh"
#include "transform.cuh"

constexpr u32 THREADS = 256, MOST_PASSES = 3, MOST_WIDTH_BITS = 5, TRIAL_RUNS = 32;

// Each product feeds the next, so nothing can be hoisted out of the loop.
template <class F> struct Products {
    const F *xs, *ys;
    F *out;
    u32 len, rounds;

    ANYWHERE u32 phases() const { return 1; }

    ANYWHERE void run(u32, u32 block, u32 thread, u64 *) const {
        u32 k = block * THREADS + thread;
        if (k >= len) return;
        F x = xs[k], y = ys[k];
#ifdef __CUDA_ARCH__
#pragma unroll(sizeof(F) > 8 ? 1 : 8)
#endif
        for (u32 round = 0; round < rounds; round++) {
            x = x * y;
            y = y * x;
        }
        out[k] = y;
    }
};

template <class F> void multiply(u32 products) {
    Buffer<F> x(receive<F>());
    Buffer<F> y(receive<F>()), out(x.len);
    Products<F> kernel{x.data, y.data, out.data, u32(x.len), products / 2};
    serve(out, [&] { launch(kernel, (x.len + THREADS - 1) / THREADS, THREADS, 0); });
}

// Tries every number of passes, width of tile and depth of stage. All must agree, and the fastest is served.
template <class F> void transform(size_t len) {
    Buffer<F> in(receive<F>()), spare(len), out(len);
    Definition<F> definition = receive<Definition<F>>().at(0);
    u32 len_bits = 0;
    while (size_t(1) << len_bits < len) len_bits++;

    std::deque<Plan<F>> plans;
    std::vector<Pass<F>> fastest;
    std::vector<F> expected, zeros(len);
    double least = 0;
    for (u32 count = 1; count <= std::min(MOST_PASSES, len_bits); count++) {
        const Plan<F> &plan = plans.emplace_back(definition, len_bits, count, in.data, spare.data, out.data);
        for (u32 width_bits = 0; width_bits <= MOST_WIDTH_BITS; width_bits++) {
            for (u32 stage_bits = 1; stage_bits <= MOST_STAGE_BITS<F>; stage_bits++) {
                std::vector<Pass<F>> passes = plan.shaped(width_bits, stage_bits);
                if (passes.empty()) continue;
                spare.write(zeros), out.write(zeros);
                launch_all(passes);
                if (expected.empty()) expected = out.read();
                if (memcmp(expected.data(), out.read().data(), len * sizeof(F))) fail("two plans disagree");
                double seconds = device_seconds(TRIAL_RUNS, [&] { launch_all(passes); });
                if (fastest.empty() || seconds < least) fastest = passes, least = seconds;
            }
        }
    }
    if (fastest.empty()) fail("no plan has the length " + std::to_string(len));
    serve(out, [&] { launch_all(fastest); });
}

// The size is the number of products for each element, or the length of the transform.
int main(int count, char **arguments) {
    Request request = greet(count, arguments);
    std::string row = request.job + "/" + request.type;
    if (row == "multiply/BabyBear") multiply<BabyBear>(request.size);
    if (row == "multiply/Goldilocks") multiply<Goldilocks>(request.size);
    if (row == "multiply/Stark252") multiply<Stark252>(request.size);
    if (row == "transform/Goldilocks") transform<Goldilocks>(request.size);
    if (row == "transform/Stark252") transform<Stark252>(request.size);
    fail("unknown job " + row);
}

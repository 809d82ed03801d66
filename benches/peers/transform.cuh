// One transform over a field, as passes in Stockham's order. A pass cuts the array into columns, and a
// block takes a tile of neighbouring ones through a short transform in shared memory, several levels at a
// time in registers. The first stage reads the array and the last writes it.
#pragma once

#include <algorithm>
#include <deque>

#include "arithmetic.cuh"

constexpr u32 MOST_TILE_BYTES = 32768;

template <class F> constexpr u32 MOST_STAGE_BITS = sizeof(F) > 8 ? 2 : 3;

ANYWHERE u32 low_bits(u32 value, u32 bits) { return value & ((1u << bits) - 1); }

// For a constant, of which the compiler leaves nothing.
ANYWHERE u32 reversed_by_steps(u32 value, u32 bits) {
    u32 result = 0;
    UNROLL for (u32 k = 0; k < bits; k++)
        result |= (value >> k & 1) << (bits - 1 - k);
    return result;
}

ANYWHERE u32 reversed(u32 value, u32 bits) {
#ifdef __CUDA_ARCH__
    return __brev(value) >> 1 >> (31 - bits);
#else
    return reversed_by_steps(value, bits);
#endif
}

// Every size is a power of two, given by its bits.
template <class F> struct Pass {
    const F *in;
    F *out;
    // The powers of the root of order 2h begin at h.
    const F *roots;
    // Optional factors: by height and the low `before_bits` of the column, and by place in `out`.
    const F *before, *after;
    u32 before_bits, len_bits, done_bits, height_bits, width_bits, stage_bits, stages, threads;

    ANYWHERE u32 phases() const { return stages; }

    ANYWHERE void run(u32 phase, u32 block, u32 thread, u64 *tile) const {
        u32 span_bits = height_bits - phase * stage_bits;
        if (span_bits > stage_bits)
            run_stage<MOST_STAGE_BITS<F>, false>(stage_bits, span_bits, block, thread, tile);
        else run_stage<MOST_STAGE_BITS<F>, true>(span_bits, span_bits, block, thread, tile);
    }

    template <u32 BITS, bool IS_LAST>
    ANYWHERE void run_stage(u32 bits, u32 span_bits, u32 block, u32 thread, u64 *tile) const {
        if constexpr (BITS > 1) {
            if (bits < BITS) return run_stage<BITS - 1, IS_LAST>(bits, span_bits, block, thread, tile);
        }
        for (u32 item = thread; item < 1u << (height_bits + width_bits - BITS); item += threads) {
            butterfly<BITS, IS_LAST>(span_bits, block, item, tile);
        }
    }

    // Each word of the elements has a plane of its own, in which any stride spreads over the banks.
    ANYWHERE u32 slot(u32 height, u32 column, u32 word) const {
        u32 place = height << width_bits | column;
        return word << (height_bits + width_bits) | (place ^ ((place >> 4 ^ place >> 8) & 15));
    }

    // BITS levels of decimation in frequency, in place, so the last stage finds the heights reversed.
    template <u32 BITS, bool IS_LAST>
    ANYWHERE void butterfly(u32 span_bits, u32 block, u32 item, u64 *tile) const {
        constexpr u32 RADIX = 1 << BITS;
        u32 group_bits = height_bits - BITS, stride_bits = IS_LAST ? 0 : span_bits - BITS;
        // The first pass writes each column as a run, so there the threads go down a column.
        bool goes_down = IS_LAST && done_bits == 0;
        u32 column = goes_down ? item >> group_bits : low_bits(item, width_bits);
        u32 rank = goes_down ? low_bits(item, group_bits) : item >> width_bits;
        u32 group = IS_LAST ? reversed(rank, group_bits) : rank;
        u32 offset = low_bits(group, stride_bits), base = group >> stride_bits << span_bits | offset;
        u32 j = block << width_bits | column;

        F x[RADIX];
        if (span_bits == height_bits) {
            UNROLL for (u32 i = 0; i < RADIX; i++)
                x[i] = in[(base | i << stride_bits) << (len_bits - height_bits) | j];
            if (before) {
                UNROLL for (u32 i = 0; i < RADIX; i++) {
                    x[i] =
                        x[i] * F(before[(base | i << stride_bits) << before_bits | low_bits(j, before_bits)]);
                }
            }
        } else {
            UNROLL for (u32 i = 0; i < RADIX; i++) {
                UNROLL for (u32 w = 0; w < F::WORDS; w++)
                    x[i].set_word(w, tile[slot(base | i << stride_bits, column, w)]);
            }
        }

        UNROLL for (u32 level = 1; level <= BITS; level++) {
            u32 half = RADIX >> level;
            UNROLL for (u32 i = 0; i < RADIX; i++) {
                if (i & half) continue;
                F difference = x[i] - x[i + half];
                x[i] = x[i] + x[i + half];
                bool is_one = IS_LAST && i % half == 0;
                x[i + half] =
                    is_one ? difference : difference * F(roots[(half + i % half) << stride_bits | offset]);
            }
        }

        UNROLL for (u32 i = 0; i < RADIX; i++) {
            if constexpr (IS_LAST) {
                u32 height = reversed_by_steps(i, BITS) << group_bits | rank;
                u32 place = (j >> done_bits << height_bits | height) << done_bits | low_bits(j, done_bits);
                out[place] = after ? x[i] * F(after[place]) : x[i];
            } else {
                UNROLL for (u32 w = 0; w < F::WORDS; w++)
                    tile[slot(base | i << stride_bits, column, w)] = x[i].word(w);
            }
        }
    }
};

// Input k is multiplied by `before`^k, and output k by `scale` * `after`^k.
template <class F> struct Definition {
    F one, root, before, after, scale;

    bool is_one(const F &x) const {
        for (u32 w = 0; w < F::WORDS; w++)
            if (x.word(w) != one.word(w)) return false;
        return true;
    }
};

template <class F> void append_powers(std::vector<F> &table, F first, const F &ratio, size_t count) {
    for (; count > 0; count--, first = first * ratio) table.push_back(first);
}

// A transform in a given number of passes, with its tables on the card.
template <class F> struct Plan {
    std::deque<Buffer<F>> tables;
    std::vector<Pass<F>> passes;

    Plan(const Definition<F> &of, u32 len_bits, u32 count, const F *in, F *spare, F *out) {
        std::vector<F> root_of_order(len_bits + 1, of.root), roots{of.one};
        for (u32 bits = len_bits; bits > 0; bits--)
            root_of_order[bits - 1] = root_of_order[bits] * root_of_order[bits];
        for (u32 bits = 0; bits < (len_bits + count - 1) / count; bits++) {
            append_powers(roots, of.one, root_of_order[bits + 1], 1 << bits);
        }
        Pass<F> pass{};
        pass.roots = keep(roots), pass.len_bits = len_bits;
        for (u32 left = count; left > 0; left--, pass.done_bits += pass.height_bits, in = pass.out) {
            pass.in = in, pass.out = left % 2 ? out : spare;
            pass.height_bits = (len_bits - pass.done_bits + left - 1) / left;
            // The scale costs nothing among factors that are there anyway.
            bool scales_before = left == 1 && count > 1 && of.is_one(of.after);
            std::vector<F> before, after;
            if (left < count) {
                std::vector<F> ratios;
                append_powers(ratios, of.one, root_of_order[pass.done_bits + pass.height_bits],
                              1 << pass.height_bits);
                for (F ratio : ratios)
                    append_powers(before, scales_before ? of.scale : of.one, ratio, 1 << pass.done_bits);
            } else if (!of.is_one(of.before)) {
                append_powers(before, of.one, of.before, 1 << len_bits);
            }
            if (left == 1 && !scales_before && !(of.is_one(of.scale) && of.is_one(of.after))) {
                append_powers(after, of.scale, of.after, 1 << len_bits);
            }
            pass.before_bits = left < count ? pass.done_bits : len_bits - pass.height_bits;
            pass.before = keep(before), pass.after = keep(after);
            passes.push_back(pass);
        }
    }

    const F *keep(const std::vector<F> &table) { return tables.emplace_back(table).data; }

    // The passes with tiles this wide and stages this deep, or none if a tile does not fit.
    std::vector<Pass<F>> shaped(u32 width_bits, u32 stage_bits) const {
        std::vector<Pass<F>> result = passes;
        for (Pass<F> &pass : result) {
            u32 tile_bits = pass.height_bits + width_bits;
            if (tile_bits > pass.len_bits || sizeof(F) << tile_bits > MOST_TILE_BYTES) return {};
            pass.width_bits = width_bits, pass.stage_bits = std::min(stage_bits, pass.height_bits);
            pass.stages = (pass.height_bits + pass.stage_bits - 1) / pass.stage_bits;
            pass.threads = std::min(1u << (tile_bits - pass.stage_bits), MOST_THREADS);
        }
        return result;
    }
};

template <class F> void launch_all(const std::vector<Pass<F>> &passes) {
    for (const Pass<F> &pass : passes) {
        u32 tile_bits = pass.height_bits + pass.width_bits;
        launch(pass, 1 << (pass.len_bits - tile_bits), pass.threads, sizeof(F) << tile_bits);
    }
}

// BabyBear, Goldilocks and Stark252, stored as accfuse stores them, and always below the modulus.
#pragma once

#include "device.cuh"

#ifdef __CUDA_ARCH__
#define UNROLL _Pragma("unroll")
ANYWHERE u32 least(u32 a, u32 b) { return min(a, b); }
ANYWHERE u32 high_product(u32 a, u32 b) { return __umulhi(a, b); }
ANYWHERE u64 high_product(u64 a, u64 b) { return __umul64hi(a, b); }
#else
#define UNROLL
ANYWHERE u32 least(u32 a, u32 b) { return a < b ? a : b; }
ANYWHERE u32 high_product(u32 a, u32 b) { return u64(a) * b >> 32; }

ANYWHERE u64 high_product(u64 a, u64 b) {
    u64 left = (a >> 32) * u32(b) + high_product(u32(a), u32(b)), right = u32(a) * (b >> 32) + u32(left);
    return (a >> 32) * (b >> 32) + (left >> 32) + (right >> 32);
}
#endif

// Montgomery's form with R = 2^32.
struct BabyBear {
    static constexpr u32 P = 0x78000001, INVERSE = 0x88000001;
    u32 value;

    ANYWHERE BabyBear operator*(BabyBear other) const {
        u64 product = u64(value) * other.value;
        u32 difference = u32(product >> 32) - high_product(u32(product) * INVERSE, P);
        return {least(difference, difference + P)};
    }
};

// The integer itself. 2^64 is EPSILON, and 2^96 is -1.
struct Goldilocks {
    static constexpr u64 P = 0xffffffff00000001, EPSILON = 0xffffffff;
    static constexpr u32 WORDS = 1;
    u64 value;

    ANYWHERE u64 word(u32) const { return value; }
    ANYWHERE void set_word(u32, u64 word) { value = word; }

    ANYWHERE Goldilocks operator-(Goldilocks other) const {
        return {value - other.value - (value < other.value ? EPSILON : 0)};
    }

    ANYWHERE Goldilocks operator+(Goldilocks other) const { return *this - Goldilocks{P - other.value}; }

    ANYWHERE Goldilocks operator*(Goldilocks other) const {
        u64 high = high_product(value, other.value);
        u64 rest = (Goldilocks{value * other.value} - Goldilocks{high >> 32}).value;
        u64 sum = rest + u32(high) * EPSILON;
        // After a carry the sum is below P - EPSILON, so one correction serves both cases.
        return {sum + (sum < rest || sum >= P ? EPSILON : 0)};
    }
};

// One chain of carries or borrows, which `is_first` starts. On the card it is the carry flag.
struct Chain {
#ifdef __CUDA_ARCH__
    ANYWHERE u32 add(u32 a, u32 b, bool is_first) {
        if (is_first) asm volatile("add.cc.u32 %0, %0, %1;" : "+r"(a) : "r"(b));
        else asm volatile("addc.cc.u32 %0, %0, %1;" : "+r"(a) : "r"(b));
        return a;
    }

    ANYWHERE u32 subtract(u32 a, u32 b, bool is_first) {
        if (is_first) asm volatile("sub.cc.u32 %0, %0, %1;" : "+r"(a) : "r"(b));
        else asm volatile("subc.cc.u32 %0, %0, %1;" : "+r"(a) : "r"(b));
        return a;
    }

    // The assembler makes one wide multiply-add of each pair.
    ANYWHERE void add_product(u32 &low, u32 &high, u32 a, u32 b, bool is_first) {
        if (is_first) asm volatile("mad.lo.cc.u32 %0, %1, %2, %0;" : "+r"(low) : "r"(a), "r"(b));
        else asm volatile("madc.lo.cc.u32 %0, %1, %2, %0;" : "+r"(low) : "r"(a), "r"(b));
        asm volatile("madc.hi.cc.u32 %0, %1, %2, %0;" : "+r"(high) : "r"(a), "r"(b));
    }
#else
    u32 carry = 0;

    ANYWHERE u32 add(u32 a, u32 b, bool is_first) {
        u64 sum = u64(a) + b + (is_first ? 0 : carry);
        carry = sum >> 32;
        return sum;
    }

    ANYWHERE u32 subtract(u32 a, u32 b, bool is_first) {
        u64 difference = u64(a) - b - (is_first ? 0 : carry);
        carry = difference >> 63;
        return difference;
    }

    ANYWHERE void add_product(u32 &low, u32 &high, u32 a, u32 b, bool is_first) {
        low = add(low, a * b, is_first);
        high = add(high, u64(a) * b >> 32, false);
    }
#endif
};

// Products at even and at odd limbs are summed apart, so that those of one chain never overlap.
template <u32 LEN>
ANYWHERE void long_product(u32 (&product)[8 + LEN], const u32 (&a)[8], const u32 (&b)[LEN]) {
    u32 sums[2][9 + LEN] = {};
    Chain chain;
    UNROLL for (u32 i = 0; i < LEN; i++) {
        UNROLL for (u32 first = 0; first < 2; first++) {
            u32(&sum)[9 + LEN] = sums[(i + first) % 2];
            UNROLL for (u32 j = first; j < 8; j += 2) {
                chain.add_product(sum[i + j], sum[i + j + 1], a[j], b[i], j == first);
            }
            // No earlier chain put more than a carry in this limb.
            sum[i + first + 8] = chain.add(sum[i + first + 8], 0, false);
        }
    }
    product[0] = sums[0][0];
    UNROLL for (u32 k = 1; k < 8 + LEN; k++)
        product[k] = chain.add(sums[0][k], sums[1][k], k == 1);
}

// Montgomery's form with R = 2^256. The modulus is 1 + TOP * 2^192.
struct alignas(16) Stark252 {
    static constexpr u64 TOP = 0x0800000000000011;
    static constexpr u32 WORDS = 4;
    u32 limbs[8];

    ANYWHERE u64 word(u32 k) const { return u64(limbs[2 * k + 1]) << 32 | limbs[2 * k]; }

    ANYWHERE void set_word(u32 k, u64 word) {
        limbs[2 * k] = word;
        limbs[2 * k + 1] = word >> 32;
    }

    static ANYWHERE u32 modulus(u32 k) {
        return k == 0 ? 1 : k == 6 ? u32(TOP) : k == 7 ? u32(TOP >> 32) : 0;
    }

    // Of a number from -P to below P, whose top bit is therefore its sign.
    ANYWHERE Stark252 lifted() const {
        u32 mask = 0 - (limbs[7] >> 31);
        Stark252 result;
        Chain chain;
        UNROLL for (u32 k = 0; k < 8; k++)
            result.limbs[k] = chain.add(limbs[k], modulus(k) & mask, k == 0);
        return result;
    }

    ANYWHERE Stark252 operator-(const Stark252 &other) const {
        Stark252 result;
        Chain chain;
        UNROLL for (u32 k = 0; k < 8; k++)
            result.limbs[k] = chain.subtract(limbs[k], other.limbs[k], k == 0);
        return result.lifted();
    }

    ANYWHERE Stark252 operator+(const Stark252 &other) const {
        Stark252 result;
        Chain chain;
        UNROLL for (u32 k = 0; k < 8; k++)
            result.limbs[k] = chain.add(limbs[k], other.limbs[k], k == 0);
        UNROLL for (u32 k = 0; k < 8; k++)
            result.limbs[k] = chain.subtract(result.limbs[k], modulus(k), k == 0);
        return result.lifted();
    }

    // 1 / P is 1 - TOP * 2^192 modulo R, so the factor m that clears the low half of the product
    // differs from that half only in its top word. Taking m * P away is then taking m * TOP from limb 6 on.
    ANYWHERE Stark252 operator*(const Stark252 &other) const {
        const u32 top[2] = {u32(TOP), u32(TOP >> 32)};
        u32 product[16], multiple[10];
        long_product<8>(product, limbs, other.limbs);
        Stark252 m, result;
        UNROLL for (u32 k = 0; k < 8; k++)
            m.limbs[k] = product[k];
        m.set_word(3, m.word(3) - m.word(0) * TOP);
        long_product<2>(multiple, m.limbs, top);
        Chain chain;
        UNROLL for (u32 k = 0; k < 10; k++)
            product[6 + k] = chain.subtract(product[6 + k], multiple[k], k == 0);
        UNROLL for (u32 k = 0; k < 8; k++)
            result.limbs[k] = product[8 + k];
        return result.lifted();
    }
};

// Values of more than 64 bits, for the C++ that cpp.py writes. Bits above a value's width are always 0.
#pragma once
#include <cstdint>
#include <cstring>
#ifdef __PCLMUL__
#include <wmmintrin.h>
#endif

#define QUICK [[gnu::always_inline]] inline
#define EACH(i, count) _Pragma("GCC unroll 64") for (int i = 0; i < (count); ++i)

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;

constexpr int CACHE_LINE = 64;

constexpr u64 ones(int width) { return width >= 64 ? ~u64{0} : (u64{1} << width) - 1; }

template <int N>
struct Wide {
    static constexpr int WORDS = (N + 63) / 64;
    u64 w[WORDS];
};

template <int N>
QUICK Wide<N> trimmed(Wide<N> a) {
    return a.w[a.WORDS - 1] &= ones((N - 1) % 64 + 1), a;
}

// A memory of wide rows is a buffer. It is walked in order, but too slowly for the processor to see that.
template <class Row>
QUICK Row& row_at(Row* row) {
    if constexpr (sizeof(Row) >= CACHE_LINE) {
        const char* end = reinterpret_cast<const char*>(row + 2);
        EACH(i, int(sizeof(Row) + CACHE_LINE - 1) / CACHE_LINE) __builtin_prefetch(end - 1 - CACHE_LINE * i);
    }
    return *row;
}

QUICK u64 word(u64 a, int index) { return index ? 0 : a; }

template <int N>
QUICK u64 word(const Wide<N>& a, int index) {
    return 0 <= index && index < a.WORDS ? a.w[index] : 0;
}

// The 64 bits from `low` up, which may be negative.
template <class T>
QUICK u64 window(const T& a, int low) {
    const int index = low >> 6, shift = low & 63;
    return shift ? word(a, index) >> shift | word(a, index + 1) << (64 - shift) : word(a, index);
}

template <int LOW, int WIDTH, int N>
QUICK auto slice(const Wide<N>& a) {
    if constexpr (WIDTH <= 64) {
        return (LOW % 64 + WIDTH <= 64 ? a.w[LOW / 64] >> LOW % 64 : window(a, LOW)) & ones(WIDTH);
    } else {
        Wide<WIDTH> r;
        if constexpr (LOW % 8 == 0 && LOW / 8 + sizeof r <= sizeof a) {
            std::memcpy(&r, reinterpret_cast<const char*>(&a) + LOW / 8, sizeof r);
        } else {
            EACH(i, r.WORDS) r.w[i] = window(a, LOW + 64 * i);
        }
        return trimmed(r);
    }
}

// Replaces those bits.
template <int LOW, int WIDTH, int N, class T>
QUICK void put(Wide<N>& to, const T& a) {
    constexpr int FIRST = LOW / 64, LAST = (LOW + WIDTH - 1) / 64;
    constexpr u64 BELOW = ones(LOW % 64), ABOVE = ~ones((LOW + WIDTH - 1) % 64 + 1);
    const u64 first = to.w[FIRST] & BELOW, last = to.w[LAST] & ABOVE;
    EACH(i, LAST + 1 - FIRST) to.w[FIRST + i] = window(a, 64 * i - LOW % 64);
    to.w[FIRST] |= first, to.w[LAST] |= last;
}

#define BITWISE(OP)                                                 \
    template <int N>                                                \
    QUICK Wide<N> operator OP(const Wide<N>& a, const Wide<N>& b) { \
        Wide<N> r;                                                  \
        EACH(i, r.WORDS) r.w[i] = a.w[i] OP b.w[i];                 \
        return r;                                                   \
    }
BITWISE(&)
BITWISE(|)
BITWISE(^)

template <int N>
QUICK Wide<N> repeat(u64 bit) {
    Wide<N> r;
    EACH(i, r.WORDS) r.w[i] = -bit;
    return trimmed(r);
}

template <int N>
QUICK Wide<N> operator~(const Wide<N>& a) {
    return a ^ repeat<N>(1);
}

template <int N>
QUICK bool operator==(const Wide<N>& a, const Wide<N>& b) {
    u64 difference = 0;
    for (int i = 0; i < a.WORDS; ++i) difference |= a.w[i] ^ b.w[i];
    return !difference;
}

template <int N>
bool operator<(const Wide<N>& a, const Wide<N>& b) {
    int i = a.WORDS - 1;
    while (i && a.w[i] == b.w[i]) --i;
    return a.w[i] < b.w[i];
}

template <int N>
Wide<N> sum(const Wide<N>& a, const Wide<N>& b, unsigned __int128 carry) {
    Wide<N> r;
    for (int i = 0; i < r.WORDS; ++i, carry >>= 64) r.w[i] = carry = carry + a.w[i] + b.w[i];
    return trimmed(r);
}

template <int N>
Wide<N> operator+(const Wide<N>& a, const Wide<N>& b) {
    return sum(a, b, 0);
}

template <int N>
Wide<N> operator-(const Wide<N>& a, const Wide<N>& b) {
    return sum(a, ~b, 1);
}

template <int N>
Wide<N> operator*(const Wide<N>& a, const Wide<N>& b) {
    Wide<N> r{};
    for (int i = 0; i < r.WORDS; ++i) {
        unsigned __int128 carry = 0;
        for (int j = 0; i + j < r.WORDS; ++j, carry >>= 64)
            r.w[i + j] = carry += static_cast<unsigned __int128>(a.w[i]) * b.w[j] + r.w[i + j];
    }
    return trimmed(r);
}

QUICK u64 parity(u64 a) { return __builtin_parityll(a); }

template <int N>
QUICK u64 parity(const Wide<N>& a) {
    u64 folded = 0;
    EACH(i, a.WORDS) folded ^= a.w[i];
    return parity(folded);
}

QUICK Wide<128> carryless(u64 a, u64 b) {
#ifdef __PCLMUL__
    const auto product = _mm_clmulepi64_si128(_mm_cvtsi64_si128(a), _mm_cvtsi64_si128(b), 0);
#else
    unsigned __int128 product = 0;
    for (; b; b &= b - 1) product ^= static_cast<unsigned __int128>(a) << __builtin_ctzll(b);
#endif
    Wide<128> r;
    std::memcpy(&r, &product, sizeof r);
    return r;
}

QUICK u64 left(u64 a, u64 by) { return by < 64 ? a << by : 0; }
QUICK u64 right(u64 a, u64 by) { return by < 64 ? a >> by : 0; }

// A datapath shifts by whole bytes, which is only another address.
template <int N>
QUICK Wide<N> shifted(const Wide<N>& a, int low) {
    Wide<N> r;
    if (low % 8) {
        for (int i = 0; i < r.WORDS; ++i) r.w[i] = window(a, low + 64 * i);
    } else {
        const Wide<N> padded[] = {{}, a, {}};
        std::memcpy(&r, reinterpret_cast<const char*>(padded) + sizeof a + low / 8, sizeof r);
    }
    return r;
}

template <int N>
QUICK Wide<N> left(const Wide<N>& a, u64 by) {
    return by < N ? trimmed(shifted(a, -int(by))) : Wide<N>{};
}

template <int N>
QUICK Wide<N> right(const Wide<N>& a, u64 by) {
    return by < N ? shifted(a, int(by)) : Wide<N>{};
}

template <int N>
u64 saturated(const Wide<N>& a) {
    return a < Wide<N>{{0, 1}} ? a.w[0] : ~u64{0};
}
// Time, hashing and errors. The kernel is one translation unit (api.cpp), so that the per-cycle path inlines.
#pragma once
#include <cstdint>
#include <cstdio>
#include <limits>
#include <stdexcept>
#include <string>

static_assert(__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__, "bus beats are copied to and from memory as bytes");

namespace mrclab {

using Time = int64_t;  // picoseconds
constexpr Time NEVER = std::numeric_limits<Time>::max();
constexpr Time NANOSECOND = 1000;
constexpr Time SECOND = 1'000'000'000'000;
constexpr size_t PAGE = 4096, CACHE_LINE = 64;

// The scenario asks for more than the simulated machine has. Any other exception is a fault in the lab.
struct InputError : std::runtime_error {
    using std::runtime_error::runtime_error;
};

inline void require(bool condition, const char* complaint) {
    if (!condition) throw std::runtime_error(complaint);
}

// The address need not be valid.
inline void prefetch(const void* from, size_t size) {
    for (size_t at = 0; at < size; at += CACHE_LINE) __builtin_prefetch(static_cast<const char*>(from) + at);
}

inline std::string hex(uint64_t value) {
    char text[19];
    std::snprintf(text, sizeof text, "0x%llx", static_cast<unsigned long long>(value));
    return text;
}

// SplitMix64's output function: a bijection in which every input bit reaches every output bit.
constexpr uint64_t mix(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

// The distributions of <random> differ between standard libraries, and results must not.
class Random {
public:
    Random(uint64_t seed, uint64_t stream) : state_(mix(mix(seed) + stream)) {}

    uint64_t next() { return mix(state_ += 0x9e3779b97f4a7c15); }
    bool chance(double probability) { return static_cast<double>(next() >> 11) * 0x1p-53 < probability; }

private:
    uint64_t state_;
};

}  // namespace mrclab

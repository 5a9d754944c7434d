// What generated code needs besides tables and hashes: integers, bytes on the wire, stacks, externs.
#pragma once
#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <vector>

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using u128 = unsigned __int128;

constexpr u32 kDropPort = 511;

constexpr u128 wide(u64 high, u64 low) { return u128(high) << 64 | low; }

// P4 defines a shift by any amount; C++ does not.
constexpr u128 shift_left(u128 value, u128 by) { return by < 128 ? value << u32(by) : 0; }
constexpr u128 shift_right(u128 value, u128 by) { return by < 128 ? value >> u32(by) : 0; }

static_assert(std::endian::native == std::endian::little);

// A big-endian number of up to 16 bytes. It is read in pieces that the machine has loads for.
template <int Bytes>
u128 load(const u8* from) {
    constexpr int head = std::min(8u, std::bit_floor(unsigned(Bytes)));
    if constexpr (head < Bytes) {
        return load<head>(from) << 8 * (Bytes - head) | load<Bytes - head>(from + head);
    } else {
        u64 word = 0;
        std::memcpy(&word, from, Bytes);
        return __builtin_bswap64(word) >> (64 - 8 * Bytes);
    }
}

template <int Bytes>
void store(u8* to, u128 value) {
    constexpr int head = std::min(8u, std::bit_floor(unsigned(Bytes)));
    if constexpr (head < Bytes) {
        store<head>(to, value >> 8 * (Bytes - head));
        store<Bytes - head>(to + head, value);
    } else {
        u64 word = __builtin_bswap64(u64(value) << (64 - 8 * Bytes));
        std::memcpy(to, &word, Bytes);
    }
}

// P4 leaves open what an index out of range gives, and BMv2 stops. Here it is the last header.
template <class Header, u32 Size>
struct Stack {
    std::array<Header, Size> headers;
    u32 next;

    Header& at(u128 index) { return headers[index < Size ? u32(index) : Size - 1]; }
    Header& last() { return at(next - 1); }

    void push_front(u32 count) {
        count = std::min(count, Size);
        std::rotate(headers.begin(), headers.end() - count, headers.end());
        for (u32 i = 0; i < count; ++i) headers[i].valid = false;
        next = std::min(next + count, Size);
    }

    void pop_front(u32 count) {
        count = std::min(count, Size);
        for (u32 i = 0; i < count; ++i) headers[i].valid = false;
        std::rotate(headers.begin(), headers.begin() + count, headers.end());
        next -= std::min(next, count);
    }
};

// What BMv2 keeps about a packet outside its headers.
struct FrameState {
    u32 arrived;    // its length at ingress, which is what counters add
    u32 parsed;     // bytes that the parser took
    u32 length;     // follows added and removed headers, but not truncation
    u32 truncated;  // the most bytes that will be sent
    bool exited;
};

// A counter or register array. It grows to the highest index in use, because a program is sized for the
// largest switch and most are small.
template <class Cell>
class Cells {
public:
    explicit Cells(u64 size) : size_(size) {}

    // Null beyond the declared size. Valid until the next call.
    Cell* at(u64 index) {
        if (index >= cells_.size()) [[unlikely]] {
            if (index >= size_) return nullptr;
            cells_.resize(index + 1);
        }
        return &cells_[index];
    }

    Cell peek(u64 index) const { return index < cells_.size() ? cells_[index] : Cell{}; }

private:
    std::vector<Cell> cells_;
    u64 size_;
};

struct Count {
    u64 packets;
    u64 bytes;
};

// All counter arrays of a switch. Few of their cells count between two samples, so those are listed.
template <size_t ARRAYS>
struct Counters {
    struct Cell {
        Count total, taken;
    };
    struct Place {
        u64 array, index;
    };

    std::array<Cells<Cell>, ARRAYS> arrays;
    std::vector<Place> changed = {};

    void count(u64 array, u64 index, u32 length) {
        Cell* cell = arrays[array].at(index);
        if (!cell) return;
        if (cell->total.packets++ == cell->taken.packets) changed.push_back({array, index});
        cell->total.bytes += length;
    }

    // Writes a row for each cell that has counted since the last time, and returns their end.
    u64* take_changes(u64 label, u64* rows) {
        for (const auto [array, index] : changed) {
            auto& [total, taken] = *arrays[array].at(index);
            const u64 row[] = {label, array, index, total.packets - taken.packets, total.bytes - taken.bytes};
            rows = std::ranges::copy(row, rows).out;
            taken = total;
        }
        changed.clear();
        return rows;
    }
};

// SplitMix64. The standard distributions would not give the same numbers with every C++ library.
struct Random {
    u64 state = 0;

    u64 between(u64 low, u64 high) {
        u64 z = state += 0x9e3779b97f4a7c15;
        z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
        z = (z ^ z >> 27) * 0x94d049bb133111eb;
        return low + u64((z ^ z >> 31) * (u128(high - low) + 1) >> 64);
    }
};

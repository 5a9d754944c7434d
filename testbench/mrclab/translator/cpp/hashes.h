// v1model's hash algorithms. Each takes bytes one by one, and has its result after any of them.
#pragma once
#include <span>

#include "runtime.h"

// A CRC that takes each byte from its lowest bit on, and ends by inverting the bits that it began with.
template <class Word, Word ReflectedPolynomial, Word Inversion>
struct Crc {
    static constexpr auto kTable = [] {
        std::array<Word, 256> table{};
        for (u32 byte = 0; byte < 256; ++byte) {
            Word rest = byte;
            for (int bit = 0; bit < 8; ++bit) rest = rest >> 1 ^ (rest & 1 ? ReflectedPolynomial : 0);
            table[byte] = rest;
        }
        return table;
    }();

    Word rest = Inversion;

    void add(u8 byte) { rest = kTable[u8(rest ^ byte)] ^ rest >> 8; }
    u64 result() const { return Word(rest ^ Inversion); }
};

using Crc16 = Crc<u16, 0xa001, 0>;               // CRC-16/ARC
using Crc32 = Crc<u32, 0xedb88320, 0xffffffff>;  // Ethernet's

// RFC 1071.
struct Csum16 {
    u64 sum = 0;
    u32 shift = 0;

    void add(u8 byte) { sum += u64(byte) << (shift ^= 8); }
    u64 result() const { return sum ? 0xfffe - (sum - 1) % 0xffff : 0xffff; }
};

struct Xor16 {
    u64 sum = 0;
    u32 shift = 0;

    void add(u8 byte) { sum ^= u64(byte) << (shift ^= 8); }
    u64 result() const { return sum; }
};

// The first eight bytes, as a number.
struct Identity {
    u64 number = 0;
    u32 bytes = 0;

    void add(u8 byte) { number = bytes++ < 8 ? number << 8 | byte : number; }
    u64 result() const { return number; }
};

// Feeds an algorithm with fields that lie side by side. Zeros fill the last byte.
template <class Algorithm>
class Digest {
public:
    template <int Bits>
    void add(u128 value) {
        if constexpr (Bits > 32) {
            add<Bits - 32>(value >> 32);
            add<32>(u32(value));
        } else {
            pending_ = pending_ << Bits | u64(value);
            for (pending_bits_ += Bits; pending_bits_ >= 8;) algorithm_.add(pending_ >> (pending_bits_ -= 8));
        }
    }

    u64 result(std::span<const u8> payload = {}) {
        if (pending_bits_) algorithm_.add(pending_ << (8 - pending_bits_));
        for (u8 byte : payload) algorithm_.add(byte);
        return algorithm_.result();
    }

private:
    Algorithm algorithm_;
    u64 pending_ = 0;
    u32 pending_bits_ = 0;
};

// One piece of host memory. Patterned ones store no bytes, so a run's size does not grow with what it moves.
#pragma once
#include <cstdlib>
#include <cstring>
#include <memory>

#include "basics.h"
#include "intervals.h"
#include "process_memory.h"

namespace mrclab {

// Byte n of a pattern depends only on the key and on n.
class Pattern {
public:
    explicit Pattern(uint64_t key) : base_(mix(key)) {}

    // Makes at most a page, from `offset` on. The result points into `scratch`.
    using Scratch = uint64_t[PAGE / 8 + 1];
    const uint8_t* make(uint64_t offset, size_t size, Scratch& scratch) const {
        const size_t skip = offset % 8, words = (skip + size + 7) / 8;
        for (size_t i = 0; i < words; ++i) scratch[i] = mix(base_ + offset / 8 + i);
        return reinterpret_cast<const uint8_t*>(scratch) + skip;
    }

private:
    uint64_t base_;
};

struct SinkReport {
    int64_t placed, placed_twice, wrong;  // bytes; `placed` counts each once
    int64_t first_wrong;                  // the lowest such offset, or -1
    int64_t holes, first_hole;            // runs of bytes never placed, and the offset of the first, or -1
    Time last_placed;                     // NEVER if nothing was
};

class Region {
public:
    enum Kind : int64_t { STORED, SOURCE, SINK, MAPPED };

    Region(Kind kind, uint64_t address, uint64_t size, uint64_t key)
        : kind(kind), address(address), size(size), pattern_(key) {
        if (kind != STORED) return;
        // Unlike `new`, calloc leaves large blocks to the system's zero pages until they are written.
        bytes_.reset(static_cast<uint8_t*>(std::calloc(size + 1, 1)));
        if (!bytes_) throw std::bad_alloc();
    }

    const Kind kind;
    const uint64_t address, size;

    bool holds_payload = false;  // of a STORED one: what the NIC writes there counts as delivered

    // Of a MAPPED one: as through an IOMMU, it is that process's memory from there on.
    ProcessMemory* process = nullptr;
    uint64_t process_address = 0;

    uint64_t end() const { return address + size; }

    void read(uint64_t offset, uint8_t* to, size_t count) const {
        if (kind == STORED) {
            std::memcpy(to, bytes_.get() + offset, count);
        } else if (kind != SOURCE) {
            std::memset(to, 0, count);
        } else {
            Pattern::Scratch scratch;
            for (size_t done = 0; done < count; done += PAGE) {
                const size_t part = std::min(PAGE, count - done);
                std::memcpy(to + done, pattern_.make(offset + done, part, scratch), part);
            }
        }
    }

    void store(uint64_t offset, const uint8_t* from, size_t count) {
        std::memcpy(bytes_.get() + offset, from, count);
    }

    // Checks at most a page of bytes into a sink, and returns how many had not been placed before.
    int64_t place(uint64_t offset, const uint8_t* from, size_t count, Time now) {
        Pattern::Scratch scratch;
        const uint8_t* expected = pattern_.make(offset, count, scratch);
        if (std::memcmp(from, expected, count) != 0) {
            for (size_t i = 0; i < count; ++i) {
                if (from[i] == expected[i]) continue;
                const auto at = static_cast<int64_t>(offset + i);
                if (!sink_.wrong++ || at < sink_.first_wrong) sink_.first_wrong = at;
            }
        }
        const int64_t twice = placed_.add(offset, offset + count), fresh = count - twice;
        sink_.placed += fresh;
        sink_.placed_twice += twice;
        sink_.last_placed = now;
        return fresh;
    }

    SinkReport report() const {
        SinkReport report = sink_;
        int64_t covered = 0;
        auto reach = [&](int64_t offset) {
            if (offset > covered && !report.holes++) report.first_hole = covered;
        };
        for (auto [begin, end] : placed_.runs()) {
            reach(begin);
            covered = end;
        }
        reach(size);
        return report;
    }

private:
    struct Free {
        void operator()(uint8_t* bytes) const { std::free(bytes); }
    };

    const Pattern pattern_;
    std::unique_ptr<uint8_t, Free> bytes_;
    Intervals placed_;
    SinkReport sink_{0, 0, 0, -1, 0, -1, NEVER};
};

}  // namespace mrclab

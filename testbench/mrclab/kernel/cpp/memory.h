// One host's address space: regions with unmapped pages between them, so that an overrun lands nowhere.
#pragma once
#include <algorithm>
#include <deque>
#include <utility>
#include <vector>

#include "region.h"

namespace mrclab {

struct Strays {
    int64_t count;
    uint64_t first_address;

    void add(uint64_t address) {
        if (!count++) first_address = address;
    }
};

class Memory {
public:
    explicit Memory(uint32_t address_bits)
        : address_bits_(address_bits),
          limit_(uint64_t{1} << std::min(address_bits, 62u)),
          // Where the bus allows it, start above 4 GiB: an address cut to 32 bits then misses.
          unused_(address_bits > 36 ? uint64_t{1} << 32 : PAGE) {}

    // The region starts `offset` bytes after a page boundary.
    uint64_t allocate(Region::Kind kind, uint64_t size, uint64_t offset, uint64_t key) {
        const uint64_t address = first_page(kind, offset + size) + offset;
        if (address > limit_ || size > limit_ - address)
            throw InputError("no room for a buffer of " + std::to_string(size) +
                             " bytes in what is left of a " + std::to_string(address_bits_) +
                             "-bit address space");
        regions_.push_back(std::make_unique<Region>(kind, address, size, key));
        unused_ = (address + size + PAGE - 1) / PAGE * PAGE + PAGE;
        return address;
    }

    size_t attach(int file) { return processes_.emplace_back(file), processes_.size() - 1; }
    ProcessMemory& process(size_t number) { return processes_.at(number); }

    uint64_t map(size_t number, uint64_t process_address, uint64_t size) {
        const uint64_t address = allocate(Region::MAPPED, size, process_address % PAGE, 0);
        regions_.back()->process = &process(number);
        regions_.back()->process_address = process_address;
        return address;
    }

    // Whether the NIC has written to a watched process since the last call.
    bool take_stirred() { return std::exchange(stirred_, false); }

    // For the host's own accesses, which must lie within one region.
    Region& holding(uint64_t address, uint64_t size) const {
        Region* region = last_starting_by(address);
        if (!region || address > region->end() || size > region->end() - address)
            throw std::runtime_error(std::to_string(size) + " bytes at " + hex(address) +
                                     " are not in one buffer");
        return *region;
    }

    // One read by the NIC, of at most a page. Bytes beside a region read as zero. False: it touched none.
    bool bus_read(uint64_t address, uint8_t* to, size_t size) {
        const auto [region, begin, end] = overlap(address, size, last_read_);
        if (end - begin < size) std::memset(to, 0, size);
        if (!region) return stray_reads_.add(address), false;
        if (region->process) [[unlikely]]
            return region->process->read(region->process_address + begin - region->address,
                                         to + (begin - address), end - begin);
        region->read(begin - region->address, to + (begin - address), end - begin);
        return true;
    }

    // One run of strobed bytes, at most a page. False: some were outside every region that can be written.
    bool bus_write(uint64_t address, const uint8_t* from, size_t size, Time now) {
        const auto [region, begin, end] = overlap(address, size, last_written_);
        if (!region || region->kind == Region::SOURCE) return stray_writes_.add(address), false;
        from += begin - address;
        if (region->kind == Region::SINK) {
            placed_ += region->place(begin - region->address, from, end - begin, now);
        } else if (region->process) {
            region->process->write(region->process_address + begin - region->address, from, end - begin);
            placed_ += end - begin;
            stirred_ |= region->process->watched;
        } else {
            region->store(begin - region->address, from, end - begin);
            if (region->holds_payload) stored_ += end - begin;
        }
        if (end - begin < size) return stray_writes_.add(begin > address ? address : end), false;
        return true;
    }

    int64_t placed() const { return placed_; }
    int64_t stored() const { return stored_; }
    const Strays& stray_reads() const { return stray_reads_; }
    const Strays& stray_writes() const { return stray_writes_; }

private:
    // Where the bus has room, a pattern of several pages lies across a multiple of 4 GiB. A NIC that loses
    // the carry out of an address's low 32 bits then misses.
    uint64_t first_page(Region::Kind kind, uint64_t span) const {
        const bool is_pattern = kind == Region::SOURCE || kind == Region::SINK;
        if (address_bits_ < 64 || !is_pattern || span <= PAGE) return unused_;
        const uint64_t below = (span + PAGE) / (2 * PAGE) * PAGE;
        return ((((unused_ + below) >> 32) + 1) << 32) - below;
    }

    struct Overlap {
        Region* region;
        uint64_t begin, end;
    };

    // The guard pages keep an access of at most a page from touching two regions.
    Overlap overlap(uint64_t address, size_t size, Region*& recent) const {
        if (address >= limit_) return {};
        if (!recent || address < recent->address || address >= recent->end())
            recent = last_starting_by(address + size - 1);
        if (!recent) return {};
        const uint64_t begin = std::max(address, recent->address),
                       end = std::min(address + size, recent->end());
        return begin < end ? Overlap{recent, begin, end} : Overlap{};
    }

    Region* last_starting_by(uint64_t address) const {
        auto after =
            std::upper_bound(regions_.begin(), regions_.end(), address,
                             [](uint64_t value, const auto& region) { return value < region->address; });
        return after == regions_.begin() ? nullptr : std::prev(after)->get();
    }

    const uint32_t address_bits_;
    const uint64_t limit_;
    uint64_t unused_;
    std::vector<std::unique_ptr<Region>> regions_;  // in address order
    std::deque<ProcessMemory> processes_;
    bool stirred_ = false;
    Region *last_read_ = nullptr, *last_written_ = nullptr;
    int64_t placed_ = 0, stored_ = 0;
    Strays stray_reads_{}, stray_writes_{};
};

}  // namespace mrclab

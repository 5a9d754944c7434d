// The memory of a Linux process that runs only while its host's NIC stands still.
#pragma once
#include <unistd.h>

#include <cstring>
#include <vector>

#include "basics.h"

namespace mrclab {

// A system call for each beat would cost more than the NIC does, so both directions go by pages.
class ProcessMemory {
public:
    // `file` is the process's /proc/PID/mem, and stays its owner's.
    explicit ProcessMemory(int file) : file_(file) {}

    bool watched = false;  // a write wakes the host

    // Within one page. False: the process does not have it any more.
    bool read(uint64_t address, uint8_t* to, size_t size) {
        const uint64_t page = address / PAGE * PAGE;
        if (page != cached_page_) {
            flush();
            if (pread(file_, cache_, PAGE, static_cast<off_t>(page)) != PAGE)
                return cached_page_ = NO_PAGE, false;
            cached_page_ = page;
        }
        std::memcpy(to, cache_ + address % PAGE, size);
        return true;
    }

    // Within one page.
    void write(uint64_t address, const uint8_t* from, size_t size) {
        if (address != pending_address_ + pending_.size() || pending_.size() >= MOST_PENDING) {
            flush();
            pending_address_ = address;
        }
        pending_.insert(pending_.end(), from, from + size);
        if (address / PAGE * PAGE == cached_page_) std::memcpy(cache_ + address % PAGE, from, size);
        ++writes_;
    }

    // Before the process runs. Returns the number of writes so far.
    int64_t settle() {
        flush();
        cached_page_ = NO_PAGE;
        return writes_;
    }

    void close() { settle(), file_ = -1, watched = false; }

private:
    static constexpr uint64_t NO_PAGE = 1, MOST_PENDING = 16 * PAGE;

    // A real NIC would write to pinned pages that nobody sees, if the process has unmapped them.
    void flush() {
        if (pending_.empty()) return;
        [[maybe_unused]] const ssize_t written =
            pwrite(file_, pending_.data(), pending_.size(), static_cast<off_t>(pending_address_));
        pending_.clear();
    }

    int file_;
    uint64_t cached_page_ = NO_PAGE, pending_address_ = 0;
    uint8_t cache_[PAGE];
    std::vector<uint8_t> pending_;
    int64_t writes_ = 0;
};

}  // namespace mrclab

// Reads a NIC's records of telemetry for the driver, as a timer's handler would beside the application.
#pragma once
#include <algorithm>
#include <cstdint>
#include <vector>

namespace mrclab {

// A pass reads a record after another from the same registers, until one starts with a word of zero.
// A first word of `pending` asks to be read again.
struct SampleConfig {
    int64_t address, words, pending;
};

class Sampler {
public:
    // The NIC has had something to do. The second pass finds what was still in its pipelines at the first.
    void stir() { worthwhile_ = 2; }

    // Asks for a pass, unless nothing can have changed. One that is under way is followed by another.
    bool begin(const SampleConfig& config) {
        if (!worthwhile_) return false;
        --worthwhile_;
        config_ = config;
        passes_ = std::min(passes_ + 1, 2);
        return true;
    }

    bool busy() const { return passes_; }
    uint32_t address() const { return static_cast<uint32_t>(config_.address + 4 * word_); }

    void answered(uint32_t value) {
        if (!word_ && !value) return void(--passes_);
        if (!word_ && value == config_.pending) return;
        words_.push_back(value);
        word_ = (word_ + 1) % config_.words;
    }

    // Moves out the records that are complete, each as a row that starts with `host`.
    void take(int64_t host, std::vector<int64_t>& rows) {
        const auto end = words_.end() - word_;
        for (auto record = words_.begin(); record != end; record += config_.words) {
            rows.push_back(host);
            rows.insert(rows.end(), record, record + config_.words);
        }
        words_.erase(words_.begin(), end);
    }

private:
    SampleConfig config_{};
    int worthwhile_ = 0, passes_ = 0;
    int64_t word_ = 0;
    std::vector<uint32_t> words_;
};

}  // namespace mrclab

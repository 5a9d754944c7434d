// When host memory holds up each of its five AXI channels.
#pragma once
#include <array>

#include "basics.h"

namespace mrclab {

struct StallConfig {
    double share;
    Time slot;
    uint64_t seed, stream;
};

// Time is cut into slots, and each channel stalls in a share of them. Which ones is a hash of the slot's
// number, so that it does not matter in which cycles a NIC's clock was stopped.
class Stalls {
public:
    enum Channel { AR, R, AW, W, B, CHANNELS };
    using Counts = std::array<int64_t, CHANNELS>;

    explicit Stalls(const StallConfig& config)
        : config_(config), key_(Random(config.seed, config.stream).next()), enabled_(config.share > 0) {}

    bool enabled() const { return enabled_; }
    bool operator[](Channel channel) const { return stalled_[channel]; }

    void advance(Time now) {
        if (now < slot_end_) return;
        const Time slot = now / config_.slot;
        Random random(key_, slot);
        for (bool& stalled : stalled_) stalled = random.chance(config_.share);
        slot_end_ = (slot + 1) * config_.slot;
    }

    // For a channel that has something to move in this cycle.
    bool holds(Channel channel) { return stalled_[channel] && ++held_[channel]; }
    const Counts& held() const { return held_; }

private:
    const StallConfig config_;
    const uint64_t key_;
    const bool enabled_;
    Time slot_end_ = 0;
    std::array<bool, CHANNELS> stalled_{};
    Counts held_{};
};

}  // namespace mrclab

// Nodes in order of (time, node). One that sleeps costs nothing until its time comes.
#pragma once
#include <set>
#include <vector>

#include "basics.h"

namespace mrclab {

class Agenda {
public:
    Time next() const { return order_.empty() ? NEVER : order_.begin()->first; }

    void set(uint32_t node, Time time) {
        if (node >= times_.size()) times_.resize(node + 1, NEVER);
        if (times_[node] == time) return;
        if (times_[node] != NEVER) order_.erase({times_[node], node});
        if (time != NEVER) order_.emplace(time, node);
        times_[node] = time;
    }

    uint32_t pop() {
        const uint32_t node = order_.begin()->second;
        set(node, NEVER);
        return node;
    }

private:
    std::set<std::pair<Time, uint32_t>> order_;
    std::vector<Time> times_;
};

}  // namespace mrclab

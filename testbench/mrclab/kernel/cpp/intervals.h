// A set of integers kept as runs, so that its size follows the number of holes and not of members.
#pragma once
#include <algorithm>
#include <cstdint>
#include <iterator>
#include <map>

namespace mrclab {

class Intervals {
public:
    Intervals() = default;
    Intervals(const Intervals&) = delete;  // `recent_` points into `runs_`

    // Adds [begin, end), and returns how many of those were members already.
    int64_t add(int64_t begin, int64_t end) {
        // The beats of a packet continue one run, so most calls end here.
        if (recent_ && *recent_ == begin && end < following_) {
            *recent_ = end;
            return 0;
        }
        auto run = runs_.upper_bound(begin);
        if (run != runs_.begin() && std::prev(run)->second >= begin) --run;
        int64_t low = begin, high = end, known = 0;
        for (; run != runs_.end() && run->first <= end; run = runs_.erase(run)) {
            known += std::min(end, run->second) - std::max(begin, run->first);
            low = std::min(low, run->first);
            high = std::max(high, run->second);
        }
        following_ = run == runs_.end() ? INT64_MAX : run->first;
        recent_ = &runs_.emplace_hint(run, low, high)->second;
        return known;
    }

    bool contains(int64_t value) const {
        auto run = runs_.upper_bound(value);
        return run != runs_.begin() && value < std::prev(run)->second;
    }

    // Begin to end, in order. Runs never touch.
    const std::map<int64_t, int64_t>& runs() const { return runs_; }

private:
    std::map<int64_t, int64_t> runs_;
    int64_t* recent_ = nullptr;  // the end of the run that grew last
    int64_t following_ = 0;      // the begin of the run after that one
};

}  // namespace mrclab

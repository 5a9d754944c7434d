// What a host's software is waiting for, and so when Python must resume it.
#pragma once
#include <algorithm>
#include <vector>

#include "basics.h"

namespace mrclab {

class Program {
public:
    explicit Program(Time reaction) : reaction_(reaction) {}

    Time resume_at() const { return resume_at_; }

    void start(Time now) { await(NOTHING, now); }
    void stop() { await(NOTHING, NEVER); }
    void await_register() { await(REGISTER, NEVER); }

    void await_interrupt(Time now, Time deadline) {
        await(INTERRUPT, std::max(now, std::min({deadline, interrupt_noticed(), roused_at_})));
    }

    void register_answered(uint32_t value, Time now) {
        if (waiting_ != REGISTER) return;
        value_ = value;
        resume_at_ = now + reaction_;
    }

    void interrupt(Time now) {
        interrupts_.push_back(now);
        if (waiting_ == INTERRUPT) resume_at_ = std::min(resume_at_, now + reaction_);
    }

    // The wait for an interrupt ends by then, as if that were its deadline; or else the next such wait does.
    void rouse(Time time) {
        roused_at_ = std::min(roused_at_, time);
        if (waiting_ == INTERRUPT) resume_at_ = std::min(resume_at_, time);
    }

    void notice(Time now) { rouse(now + reaction_); }

    // Ends the wait. Returns the register's value, or the number of interrupts in `woken_by`, which are all
    // that have come so far: software that runs now sees all their completions.
    int64_t resume() {
        int64_t result = waiting_ == REGISTER ? value_ : 0;
        if (waiting_ == INTERRUPT && interrupt_noticed() <= resume_at_) {
            woken_by_.swap(interrupts_);
            interrupts_.clear();
            result = woken_by_.size();
        }
        if (waiting_ == INTERRUPT && roused_at_ <= resume_at_) roused_at_ = NEVER;
        stop();
        return result;
    }

    const std::vector<Time>& woken_by() const { return woken_by_; }

private:
    enum Waiting { NOTHING, REGISTER, INTERRUPT };

    void await(Waiting what, Time until) {
        waiting_ = what;
        resume_at_ = until;
    }

    Time interrupt_noticed() const { return interrupts_.empty() ? NEVER : interrupts_.front() + reaction_; }

    const Time reaction_;
    Waiting waiting_ = NOTHING;
    Time resume_at_ = NEVER, roused_at_ = NEVER;
    uint32_t value_ = 0;
    std::vector<Time> interrupts_, woken_by_;
};

}  // namespace mrclab

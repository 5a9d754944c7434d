// What the parts of the runtime share. It starts before the C library, and runs in signal handlers, so it
// allocates nothing.
#pragma once
#include <signal.h>
#include <ucontext.h>

#include "gate.h"
#include "runtime.h"

namespace mrclab {

// Results of a call, besides a number or -errno.
constexpr int64_t INTERRUPTED = -512;  // by a signal, after which the call may be restarted

// The lab sends it to a program that has been silent for a while. Nobody dies of it.
constexpr int NUDGE = SIGURG;

// clock.cpp

extern int64_t now;  // nanoseconds from the scenario's time 0
bool has_begun();
int64_t read_clock();
int64_t read_clock(clockid_t clock);

// spin.cpp

void on_nudge(ucontext_t& context);
void on_step(ucontext_t& context);
bool on_fault(const siginfo_t& info, ucontext_t& context);

}  // namespace mrclab

// What the runtime, which is preloaded into every program, offers to the libraries of verbs.
//
// A program runs only while simulated time stands still. It keeps a clock of its own, and each call to the lab
// returns when the simulation has got there.
#pragma once
#include <cerrno>
#include <cstdint>

// Weak, so that a program which is linked to lib_mrc.so still starts outside the lab.
extern "C" {
// The lab's method of that name. Returns its result, or -errno.
[[gnu::weak]] int64_t mrclab_call(const char* name, const int64_t* arguments, int count);
// Lets that much of the program's time pass.
[[gnu::weak]] void mrclab_spend(int64_t nanoseconds);
// The program has looked at a completion queue in vain.
[[gnu::weak]] void mrclab_poll_failed();
// Tells of memory that a peer may write from now on, or no longer.
[[gnu::weak]] void mrclab_expose(const void* address, uint64_t size, bool exposed);
}

namespace mrclab {

constexpr int MOST_ARGUMENTS = 28;

template <class... Arguments>
int64_t call(const char* name, Arguments... arguments) {
    static_assert(sizeof...(arguments) <= MOST_ARGUMENTS);
    const int64_t all[] = {(int64_t)arguments..., 0};
    return mrclab_call ? mrclab_call(name, all, sizeof...(arguments)) : -ENODEV;
}

// Sets `errno` and returns it, or 0: the way in which most verbs fail.
inline int error_of(int64_t result) { return result < 0 ? errno = static_cast<int>(-result) : 0; }

// Sets `errno` and returns -1, or 0.
inline int status_of(int64_t result) { return error_of(result) ? -1 : 0; }

// Has the lab write one line that names it.
inline int64_t unsupported(const char* what, int error = EOPNOTSUPP) { return call("unsupported", what, error); }

}  // namespace mrclab

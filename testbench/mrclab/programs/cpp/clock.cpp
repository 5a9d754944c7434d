// A program's time, and its calls to the lab.
#include <sys/time.h>
#include <time.h>

#include <algorithm>
#include <cstring>

#include "process.h"

// A PyTorch rank's clocks show the time of its default stream, which differs from its calls' by so much.
extern "C" {
int64_t mrclab_lead = 0;
}

namespace mrclab {

int64_t now = 0;

namespace {

constexpr int64_t SECOND = 1'000'000'000, LOOK = 20, LEAST_LEAD = 200, LEAST_DOZE = 2000;
// Programs seed themselves from the date. It is 1 January 2026, and the machine has just booted.
constexpr int64_t EPOCH = 1'767'225'600 * SECOND, UPTIME = 1000 * SECOND;

struct Request {
    char name[24];
    int64_t now, count, arguments[MOST_ARGUMENTS];
};

struct Reply {
    int64_t result, now, alarm, signal, fruitless;
};

int64_t settled = INT64_MAX;  // the simulation has got so far; there is no hurry before the first call
int64_t alarm_at = INT64_MAX;
int64_t idle_since = 0;  // it has only looked at clocks and at empty queues from then on
int64_t clock_read_at = 0;

void transfer(long number, void* data, size_t size) {
    long done;
    do done = real(number, CHANNEL, data, size);
    while (done == -EINTR);
    if (done != static_cast<long>(size)) real(SYS_exit_group, 127);  // the lab has gone
}

Reply ask(const char* name, const int64_t* arguments, int count) {
    Request request{{}, now, count, {}};
    std::strncpy(request.name, name, sizeof request.name - 1);
    std::copy_n(arguments, count, request.arguments);
    Reply reply;
    transfer(SYS_write, &request, sizeof request);
    transfer(SYS_read, &reply, sizeof reply);
    settled = reply.now, alarm_at = reply.alarm;
    return reply;
}

// Only now, for a handler may call the lab itself.
void deliver(const Reply& reply) {
    if (reply.signal) real(SYS_kill, real(SYS_getpid), reply.signal);
}

// The longer a program has been idle, the coarser its steps, so that seconds of waiting cost little.
void step() {
    now += std::max(LOOK, (now - idle_since) >> 22);
    if (now >= alarm_at) deliver(ask("catch_up", nullptr, 0));
}

// How far its clock and the simulation may part.
int64_t leeway(int64_t least) { return std::max(least, (now - idle_since) >> 6); }

// One that only polls waits for the NIC, so the simulation leads. If nothing happens, the program polls its way
// there, and what it does on the way is late. So the lead is short for one that keeps an eye on the clock.
void fail_to_poll() {
    step();
    const int64_t polling = now - std::max(idle_since, clock_read_at);
    if (now <= settled || polling <= LEAST_LEAD) return;
    const int64_t until = now + std::max(leeway(LEAST_DOZE), polling >> 2);
    const Reply reply = ask("doze", &until, 1);
    if (reply.result || reply.signal) now = std::max(now, reply.now);
    deliver(reply);
}

}  // namespace

bool has_begun() { return settled != INT64_MAX; }

// It may be waiting for a time, so it leads and the simulation catches up.
int64_t read_clock() {
    step();
    if (now - settled > leeway(LEAST_LEAD)) deliver(ask("catch_up", nullptr, 0));
    clock_read_at = now;
    return now + mrclab_lead;
}

int64_t read_clock(clockid_t clock) {
    const bool is_date = clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE || clock == CLOCK_TAI;
    return read_clock() + (is_date ? EPOCH : UPTIME);
}

}  // namespace mrclab

using namespace mrclab;

extern "C" {

int64_t mrclab_call(const char* name, const int64_t* arguments, int count) {
    const Reply reply = ask(name, arguments, count);
    now = reply.now;
    if (reply.fruitless) {
        now += std::max(LEAST_LEAD, (now - idle_since) >> 10);
    } else {
        idle_since = now;
    }
    deliver(reply);
    return reply.result;
}

void mrclab_spend(int64_t nanoseconds) { now += nanoseconds; }
void mrclab_poll_failed() { fail_to_poll(); }
int64_t mrclab_now() { return now; }

// The C library answers these without a system call.

int clock_gettime(clockid_t clock, timespec* to) {
    const int64_t time = read_clock(clock);
    return *to = {time / SECOND, time % SECOND}, 0;
}

int timespec_get(timespec* to, int base) { return clock_gettime(CLOCK_REALTIME, to), base; }
clock_t clock() { return read_clock() / (SECOND / CLOCKS_PER_SEC); }

time_t time(time_t* to) {
    const time_t seconds = read_clock(CLOCK_REALTIME) / SECOND;
    return to ? *to = seconds : seconds;
}

// Its declaration differs between releases of the C library.
int time_of_day(timeval* to, void*) asm("gettimeofday");
int time_of_day(timeval* to, void*) {
    const int64_t time = read_clock(CLOCK_REALTIME);
    if (to) *to = {time / SECOND, time % SECOND / 1000};
    return 0;
}

int sched_getcpu() { return 0; }
int sched_yield() { return read_clock(), 0; }
}

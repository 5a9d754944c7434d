// The ports and queues of an embedded switch on the wall clock, around a pipeline that makes every decision.
// The queues are those of the kernel's switches: unbounded, in strict priority, and drained in bytes.
#include <poll.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstring>
#include <deque>
#include <memory>
#include <mutex>
#include <vector>

#include "switch_abi.h"

namespace {

using Clock = std::chrono::steady_clock;
using Nanoseconds = std::chrono::nanoseconds;
using Seconds = std::chrono::duration<double>;

constexpr uint32_t PRIORITIES = 8;
constexpr uint32_t HEADROOM = 512;       // for headers that the program adds, as in BMv2
constexpr uint32_t OVERHEAD_BYTES = 24;  // FCS, preamble and gap
constexpr int BURST = 64;                // frames from one port before the others have their turn

// A packet between ingress and egress.
struct Transit {
    std::unique_ptr<uint8_t[]> memory;  // the pipeline's state, headroom, and the frame
    SwitchPacket view;
    uint32_t enq_depth;
};

struct Port {
    double rate_bps = 0;  // 0 is no limit
    Clock::time_point free;
    size_t waiting = 0;
    std::array<std::deque<Transit>, PRIORITIES> queues;
};

class Forwarder {
public:
    Forwarder(const int* sockets, uint32_t count) : ports_(count) {
        for (uint32_t port = 0; port < count; ++port) sockets_.push_back({sockets[port], POLLIN, 0});
    }

    std::mutex mutex;  // whoever touches the pipeline or the ports holds it

    void load(const SwitchOps* ops, void* program) {
        ops_ = ops;
        program_ = program;
        // Their state means nothing to another program.
        for (Port& port : ports_) port.queues = {}, port.waiting = 0;
    }

    void set_rate(uint32_t port, double rate_bps) { ports_.at(port).rate_bps = rate_bps; }

    [[noreturn]] void run() {
        for (Clock::time_point due = Clock::time_point::max();;) {
            const int64_t wait_ns = std::max<int64_t>(0, Nanoseconds(due - Clock::now()).count());
            const timespec timeout{wait_ns / 1'000'000'000, wait_ns % 1'000'000'000};
            ppoll(sockets_.data(), sockets_.size(), &timeout, nullptr);

            std::lock_guard lock(mutex);
            for (uint32_t port = 0; port < ports_.size(); ++port)
                for (int i = 0; sockets_[port].revents && i < BURST && receive(port);) ++i;
            due = Clock::time_point::max();
            for (uint32_t port = 0; port < ports_.size(); ++port) {
                transmit(port, Clock::now());
                if (ports_[port].waiting) due = std::min(due, ports_[port].free);
            }
        }
    }

private:
    uint64_t uptime_ns(Clock::time_point now) const { return Nanoseconds(now - started_).count(); }

    bool receive(uint32_t from) {
        const ssize_t length = recv(sockets_[from].fd, frame_.data(), frame_.size(), MSG_DONTWAIT);
        if (length <= 0 || !ops_) return length > 0;
        const Clock::time_point now = Clock::now();

        const size_t offset = ops_->state_bytes + HEADROOM;
        Transit transit{std::make_unique_for_overwrite<uint8_t[]>(offset + length), {}, 0};
        uint8_t* data = transit.memory.get() + offset;
        std::memcpy(data, frame_.data(), length);
        transit.view = {data, static_cast<uint32_t>(length), HEADROOM, transit.memory.get()};
        const SwitchVerdict verdict = ops_->ingress(program_, &transit.view, from, uptime_ns(now));
        if (verdict.port < 0 || verdict.priority >= PRIORITIES) return true;
        if (static_cast<size_t>(verdict.port) >= ports_.size()) {
            // Egress runs even without a cable, or a program that counts bytes in and out would lose step.
            ops_->egress(program_, &transit.view, 0, 0, uptime_ns(now));
            return true;
        }

        Port& port = ports_[verdict.port];
        transit.enq_depth = static_cast<uint32_t>(port.queues[verdict.priority].size());
        port.queues[verdict.priority].push_back(std::move(transit));
        if (port.waiting++ == 0) port.free = std::max(port.free, now);
        transmit(verdict.port, now);
        return true;
    }

    void transmit(uint32_t number, Clock::time_point now) {
        for (Port& port = ports_[number]; port.waiting && port.free <= now; --port.waiting) {
            auto& queue =
                *std::find_if(port.queues.rbegin(), port.queues.rend(), [](auto& q) { return !q.empty(); });
            Transit transit = std::move(queue.front());
            queue.pop_front();
            if (!ops_->egress(program_, &transit.view, transit.enq_depth, queue.size(), uptime_ns(now)))
                continue;
            // A frame that the veth refuses, as too long or too short, is lost as it would be by BMv2.
            send(sockets_[number].fd, transit.view.data, transit.view.length, 0);
            // From when the wire was free and not from now, so that waking late costs no bandwidth.
            if (port.rate_bps)
                port.free += std::chrono::duration_cast<Clock::duration>(
                    Seconds(8 * (transit.view.length + OVERHEAD_BYTES) / port.rate_bps));
        }
    }

    const Clock::time_point started_ = Clock::now();
    const SwitchOps* ops_ = nullptr;
    void* program_ = nullptr;
    std::vector<pollfd> sockets_;
    std::vector<Port> ports_;
    std::array<uint8_t, 65536> frame_;
};

static_assert(__STDCPP_DEFAULT_NEW_ALIGNMENT__ >= 16, "a pipeline's state needs that alignment");

}  // namespace

// forwarder.py mirrors these. A forwarder lasts as long as its process.
extern "C" {

void* fwd_create(const int* sockets, uint32_t count) { return new Forwarder(sockets, count); }
void fwd_run(void* self) { static_cast<Forwarder*>(self)->run(); }
void fwd_lock(void* self) { static_cast<Forwarder*>(self)->mutex.lock(); }
void fwd_unlock(void* self) { static_cast<Forwarder*>(self)->mutex.unlock(); }

void fwd_load(void* self, const SwitchOps* ops, void* program) {
    static_cast<Forwarder*>(self)->load(ops, program);
}

void fwd_set_rate(void* self, uint32_t port, double rate_bps) {
    static_cast<Forwarder*>(self)->set_rate(port, rate_bps);
}
}

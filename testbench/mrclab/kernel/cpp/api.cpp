// The kernel's C interface, which native.py mirrors. Structures hold only 8-byte members.
//
// Each function returns a value that is not negative, or FAULT or BAD_INPUT with a message in
// `mrck_error`. Python has checked the range of each number; what depends on state is checked here.
#include <malloc.h>

#include "kernel.h"

using namespace mrclab;

namespace {

constexpr int64_t FAULT = -1, BAD_INPUT = -2;
thread_local std::string last_error;

template <class Body>
int64_t guarded(Body body) noexcept {
    try {
        if constexpr (std::is_void_v<decltype(body())>) {
            return body(), 0;
        } else {
            return static_cast<int64_t>(body());
        }
    } catch (const InputError& error) {
        return last_error = error.what(), BAD_INPUT;
    } catch (const std::bad_alloc&) {
        return last_error = "out of memory", FAULT;
    } catch (const std::exception& error) {
        return last_error = error.what(), FAULT;
    }
}

}  // namespace

struct HostReport {
    int64_t cycles;
    PortCounters ports;
    Strays stray_reads, stray_writes;
    Stalls::Counts stalled;
};

struct ReceivedFrame {
    Time time;
    int64_t port;
};

// Copies out the frame that is first in `queue`, if there is one, and releases it.
static uint32_t take(auto& queue, const auto* first, uint8_t* to, uint32_t capacity, ReceivedFrame* frame) {
    if (!first) return 0;
    const uint32_t length = first->packet->length;
    require(length <= capacity, "a received frame is too long");
    std::memcpy(to, first->packet->data, length);
    *frame = {first->time, first->port};
    queue.release();
    return length;
}

extern "C" {

const char* mrck_error() { return last_error.c_str(); }

int64_t mrck_create(const KernelConfig* config, Kernel** kernel) {
    return guarded([&] { *kernel = new Kernel(*config); });
}

// Python and NumPy map their memory afresh, so they can reuse only what has gone back to the system.
int64_t mrck_destroy(Kernel* kernel) { return delete kernel, malloc_trim(0), 0; }

// Building the fabric.

int64_t mrck_add_nic_host(Kernel* kernel, const HostConfig* config, const NicOps* ops,
                          const NicTiming* timing) {
    return guarded([&] { return kernel->add_nic_host(*config, *ops, *timing); });
}

int64_t mrck_add_external_host(Kernel* kernel, const HostConfig* config) {
    return guarded([&] { return kernel->add(std::make_unique<ExternalHost>(*config)); });
}

int64_t mrck_add_switch(Kernel* kernel, const SwitchOps* ops, void* program, Time latency) {
    return guarded([&] { return kernel->add(std::make_unique<SwitchNode>(*ops, program, latency)); });
}

int64_t mrck_add_external_switch(Kernel* kernel, Time latency) {
    return guarded([&] { return kernel->add(std::make_unique<ExternalSwitch>(latency)); });
}

int64_t mrck_add_link(Kernel* kernel, uint32_t a, uint32_t port_a, uint32_t b, uint32_t port_b,
                      int64_t rate_bps, Time delay) {
    return guarded([&] { return kernel->add_link({a, port_a}, {b, port_b}, rate_bps, delay); });
}

int64_t mrck_share_links(Kernel* kernel, uint32_t id, uint32_t priorities) {
    return guarded([&] { kernel->node<SwitchNode>(id).share(priorities); });
}

int64_t mrck_enable_pfc(Kernel* kernel, uint32_t id, uint32_t port, const pfc::Config* config) {
    return guarded([&] { kernel->node<SwitchNode>(id).enable_pfc(port, *config); });
}

int64_t mrck_add_fault(Kernel* kernel, const Fault* fault, const uint32_t* links, int64_t count) {
    return guarded([&] { return kernel->add_fault(*fault, links, count); });
}

// Time and host programs.

int64_t mrck_now(Kernel* kernel) { return kernel->now(); }

int64_t mrck_run(Kernel* kernel, Time limit, bool until_done, int64_t slice_ns, Pause* pause) {
    return guarded([&] { *pause = kernel->run(limit, until_done, std::chrono::nanoseconds(slice_ns)); });
}

int64_t mrck_start_program(Kernel* kernel, uint32_t host) {
    return guarded([&] { kernel->start_program(host); });
}

int64_t mrck_end_program(Kernel* kernel, uint32_t host) {
    return guarded([&] { kernel->end_program(host); });
}

int64_t mrck_write_registers(Kernel* kernel, uint32_t id, const uint32_t* pairs, int64_t count) {
    return guarded([&] {
        kernel->change<NicHost>(id, [&](NicHost& host, Time now) {
            for (int64_t i = 0; i < count; ++i) host.registers.write(pairs[2 * i], pairs[2 * i + 1]);
            host.wake(now);
        });
    });
}

int64_t mrck_await_register(Kernel* kernel, uint32_t id, uint32_t address) {
    return guarded([&] {
        kernel->change<NicHost>(id, [&](NicHost& host, Time now) {
            host.registers.read(address);
            host.wake(now);
            host.program.await_register();
        });
    });
}

int64_t mrck_await_interrupt(Kernel* kernel, uint32_t id, Time deadline) {
    return guarded([&] {
        kernel->change<NicHost>(
            id, [&](NicHost& host, Time now) { host.program.await_interrupt(now, deadline); });
    });
}

int64_t mrck_rouse(Kernel* kernel, uint32_t host, Time time) {
    return guarded([&] { kernel->rouse(host, time); });
}

int64_t mrck_woken_by(Kernel* kernel, uint32_t host, Time* times) {
    return guarded([&] {
        const auto& woken_by = kernel->node<NicHost>(host).program.woken_by();
        std::copy(woken_by.begin(), woken_by.end(), times);
    });
}

// Memory.

int64_t mrck_allocate(Kernel* kernel, uint32_t host, Region::Kind kind, uint64_t size, uint64_t offset,
                      uint64_t key) {
    return guarded([&] { return kernel->node<Host>(host).memory.allocate(kind, size, offset, key); });
}

int64_t mrck_count_payload(Kernel* kernel, uint32_t host, uint64_t address) {
    return guarded([&] { kernel->node<Host>(host).memory.holding(address, 0).holds_payload = true; });
}

int64_t mrck_load(Kernel* kernel, uint32_t host, uint64_t address, uint8_t* to, uint64_t size) {
    return guarded([&] { kernel->node<Host>(host).load(address, to, size); });
}

int64_t mrck_store(Kernel* kernel, uint32_t id, uint64_t address, const uint8_t* from, uint64_t size) {
    return guarded(
        [&] { kernel->change<Host>(id, [&](Host& host, Time) { host.store(address, from, size); }); });
}

// The memory of processes.

int64_t mrck_attach_process(Kernel* kernel, uint32_t host, int64_t file) {
    return guarded([&] { return kernel->node<Host>(host).memory.attach(static_cast<int>(file)); });
}

int64_t mrck_map_process(Kernel* kernel, uint32_t host, uint64_t process, uint64_t address, uint64_t size) {
    return guarded([&] { return kernel->node<Host>(host).memory.map(process, address, size); });
}

int64_t mrck_settle_process(Kernel* kernel, uint32_t host, uint64_t process) {
    return guarded([&] { return kernel->node<Host>(host).memory.process(process).settle(); });
}

int64_t mrck_watch_process(Kernel* kernel, uint32_t host, uint64_t process, bool watched) {
    return guarded([&] { kernel->node<Host>(host).memory.process(process).watched = watched; });
}

int64_t mrck_detach_process(Kernel* kernel, uint32_t host, uint64_t process) {
    return guarded([&] { kernel->node<Host>(host).memory.process(process).close(); });
}

// External hosts.

int64_t mrck_inject(Kernel* kernel, uint32_t id, const uint8_t* frame, uint32_t length, uint32_t port,
                    bool control, Time time) {
    return guarded([&] {
        kernel->change<ExternalHost>(id, [&](ExternalHost& host, Time now) {
            require(time >= now, "a frame cannot be sent in the past");
            host.inject(std::make_unique<Packet>(frame, length), port, control, time);
        });
    });
}

// Returns the frame's length, or 0 if none waits.
int64_t mrck_take(Kernel* kernel, uint32_t host, uint8_t* to, uint32_t capacity, ReceivedFrame* frame) {
    return guarded([&] {
        Ports& ports = kernel->node<ExternalHost>(host).ports;
        return take(ports, ports.received(), to, capacity, frame);
    });
}

int64_t mrck_port_up(Kernel* kernel, uint32_t host) {
    return guarded([&] { return kernel->node<Host>(host).ports.up(); });
}

int64_t mrck_port_room(Kernel* kernel, uint32_t host) {
    return guarded([&] { return kernel->node<Host>(host).ports.room(); });
}

int64_t mrck_bus_read(Kernel* kernel, uint32_t host, uint64_t address, uint8_t* to, uint64_t size) {
    return guarded([&] { return kernel->node<ExternalHost>(host).memory.bus_read(address, to, size); });
}

int64_t mrck_bus_write(Kernel* kernel, uint32_t host, uint64_t address, const uint8_t* from, uint64_t size,
                       Time time) {
    return guarded(
        [&] { return kernel->node<ExternalHost>(host).memory.bus_write(address, from, size, time); });
}

// External switches.

int64_t mrck_switch_inject(Kernel* kernel, uint32_t id, const uint8_t* frame, uint32_t length,
                           uint32_t port) {
    return guarded([&] {
        kernel->change<ExternalSwitch>(
            id, [&](ExternalSwitch& node, Time now) { node.inject(frame, length, port, now); });
    });
}

// As `mrck_take`.
int64_t mrck_switch_take(Kernel* kernel, uint32_t id, uint8_t* to, uint32_t capacity, ReceivedFrame* frame) {
    return guarded([&] {
        ExternalSwitch& node = kernel->node<ExternalSwitch>(id);
        return take(node, node.received(kernel->now()), to, capacity, frame);
    });
}

int64_t mrck_switch_rate(Kernel* kernel, uint32_t id, uint32_t port) {
    return guarded([&] { return kernel->node<ExternalSwitch>(id).rate_bps(port, kernel->now()); });
}

// Reports.

int64_t mrck_sink_report(Kernel* kernel, uint32_t host, uint64_t address, SinkReport* report) {
    return guarded([&] {
        const Region& region = kernel->node<Host>(host).memory.holding(address, 0);
        require(region.kind == Region::SINK, "that buffer is not a sink");
        *report = region.report();
    });
}

int64_t mrck_host_report(Kernel* kernel, uint32_t id, HostReport* report) {
    return guarded([&] {
        const Host& host = kernel->node<Host>(id);
        *report = {host.cycles(), host.ports.counters(), host.memory.stray_reads(),
                   host.memory.stray_writes(), host.stalled()};
    });
}

int64_t mrck_pause_report(Kernel* kernel, uint32_t id, uint32_t port, pfc::Counters* report) {
    return guarded([&] { *report = kernel->node<SwitchNode>(id).pauses(port, kernel->now()); });
}

int64_t mrck_fault_report(Kernel* kernel, uint32_t fault, FaultReport* report) {
    return guarded([&] { *report = kernel->ledger().report(fault); });
}

int64_t mrck_fault_hits(Kernel* kernel, uint32_t fault, Hits* hits) {
    return *hits = kernel->director().hits(fault), 0;
}

int64_t mrck_totals(Kernel* kernel, Totals* totals) { return *totals = kernel->totals(), 0; }

int64_t mrck_bytes_placed(Kernel* kernel) {
    int64_t sum = 0;
    for (const Host* host : kernel->hosts()) sum += host->memory.placed();
    return sum;
}

int64_t mrck_bytes_stored(Kernel* kernel) {
    int64_t sum = 0;
    for (const Host* host : kernel->hosts()) sum += host->memory.stored();
    return sum;
}

int64_t mrck_nic_cycles(Kernel* kernel) {
    int64_t sum = 0;
    for (const Host* host : kernel->hosts()) sum += host->cycles();
    return sum;
}

// Telemetry. A `list` function returns how many numbers `mrck_take_rows` will give.

int64_t mrck_next_due(Kernel* kernel) { return kernel->next_due(); }

int64_t mrck_sample(Kernel* kernel, int64_t address, int64_t words, int64_t pending) {
    return guarded([&] { kernel->sample({address, words, pending}); });
}

int64_t mrck_sampling(Kernel* kernel) { return kernel->sampling(); }

int64_t mrck_list_records(Kernel* kernel) {
    return guarded([&] { return kernel->list_records(), kernel->rows.size(); });
}

int64_t mrck_list_queues(Kernel* kernel) {
    return guarded([&] { return kernel->list_queues(), kernel->rows.size(); });
}

int64_t mrck_list_mishaps(Kernel* kernel) {
    return guarded([&] { return kernel->ledger().list_mishaps(kernel->rows), kernel->rows.size(); });
}

int64_t mrck_list_cut_packets(Kernel* kernel) {
    return guarded([&] { return kernel->ledger().list_cut_packets(kernel->rows), kernel->rows.size(); });
}

int64_t mrck_list_resends(Kernel* kernel) {
    return guarded([&] { return kernel->ledger().list_resends(kernel->rows), kernel->rows.size(); });
}

int64_t mrck_take_rows(Kernel* kernel, int64_t* to) {
    std::copy(kernel->rows.begin(), kernel->rows.end(), to);
    return kernel->rows.clear(), 0;
}

int64_t mrck_flush_captures(Kernel* kernel) {
    return guarded([&] {
        for (Host* host : kernel->hosts()) host->ports.flush_capture();
    });
}

}  // extern "C"

// What the kernel needs from a Verilated NIC. The two are built and cached apart.
// The names follow docs/nic-interface.md. Only host memory can be other than ready.
#pragma once
#include <cstdint>

constexpr uint32_t NIC_MAX_BEAT_BYTES = 256;

// A bit for each byte of a beat.
struct NicByteMask {
    uint64_t words[NIC_MAX_BEAT_BYTES / 64];
};

struct NicInputs {
    uint64_t now;
    uint32_t port_up, port_room;
    bool rst;
    struct {
        bool awvalid, wvalid, arvalid;
        uint32_t awaddr, araddr, wdata;
    } registers;
    struct {
        bool rvalid, rlast, rerror, bvalid, berror;
        bool arstall, awstall, wstall;  // the inverse of each channel's `ready`
        const uint8_t* rdata;
    } memory;
    struct {
        bool tvalid, tlast;
        uint32_t tid, bytes;
        const uint8_t* tdata;  // `bytes` of them
    } rx;
};

// Fields other than flags are set only with their `valid`, and pointers hold until the next cycle.
struct NicOutputs {
    bool irq, idle, alarm_set;
    uint64_t alarm;
    struct {
        bool awready, wready, arready, bvalid, rvalid, error;
        uint32_t rdata;
    } registers;
    struct {
        bool arvalid, awvalid, wvalid, wlast, rready, bready;
        uint32_t arlen, awlen;
        uint64_t araddr, awaddr;
        const uint8_t* wdata;
        NicByteMask wstrb;
    } memory;
    struct {
        bool tvalid, tlast, tuser;
        uint32_t tdest;
        const uint8_t* tdata;
        NicByteMask tkeep;
    } tx;
    bool rx_tready;
};

// No exception crosses this interface, because each side has its own C++ runtime.
struct NicOps {
    uint32_t beat_bytes;
    void* (*create)();  // null if memory ran out
    void (*destroy)(void* self);
    // Ends the previous cycle with a clock edge, then gives the outputs of a cycle with these inputs.
    // Returns null, or the message of a fatal error.
    const char* (*cycle)(void* self, const NicInputs* in, NicOutputs* out);
};

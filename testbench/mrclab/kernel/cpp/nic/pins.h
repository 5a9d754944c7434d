// Between the kernel's view of a cycle and the ports of harness.sv.
#pragma once
#include <algorithm>
#include <cstring>

#include "nic_abi.h"

// A port is an integer or an array of words, depending on its width. Either way it is little-endian bytes.
template <class Port>
uint8_t* bytes(Port& port) {
    return reinterpret_cast<uint8_t*>(&port);
}

template <class Harness>
void drive(Harness& top, const NicInputs& in) {
    constexpr uint32_t BEAT_BYTES = sizeof top.rx_tdata;
    static_assert(BEAT_BYTES <= NIC_MAX_BEAT_BYTES);
    top.rst = in.rst;
    top.now = in.now;
    top.port_up = in.port_up;
    top.port_room = in.port_room;

    top.reg_awvalid = in.registers.awvalid;
    top.reg_wvalid = in.registers.wvalid;
    top.reg_arvalid = in.registers.arvalid;
    top.reg_awaddr = in.registers.awaddr;
    top.reg_araddr = in.registers.araddr;
    top.reg_wdata = in.registers.wdata;

    top.mem_arready = !in.memory.arstall;
    top.mem_awready = !in.memory.awstall;
    top.mem_wready = !in.memory.wstall;
    top.mem_bvalid = in.memory.bvalid;
    top.mem_berror = in.memory.berror;
    if ((top.mem_rvalid = in.memory.rvalid)) {
        top.mem_rlast = in.memory.rlast;
        top.mem_rerror = in.memory.rerror;
        std::memcpy(bytes(top.mem_rdata), in.memory.rdata, BEAT_BYTES);
    }

    if ((top.rx_tvalid = in.rx.tvalid)) {
        top.rx_tlast = in.rx.tlast;
        top.rx_tid = in.rx.tid;
        uint8_t *data = bytes(top.rx_tdata), *keep = bytes(top.rx_tkeep);
        if (in.rx.bytes == BEAT_BYTES) {
            std::memcpy(data, in.rx.tdata, BEAT_BYTES);
            std::memset(keep, 0xFF, BEAT_BYTES / 8);
        } else {
            // Not zeros: a MAC promises nothing about these bytes, and the core must not rely on them.
            std::fill(std::copy_n(in.rx.tdata, in.rx.bytes, data), data + BEAT_BYTES, 0xA5);
            std::memset(keep, 0, BEAT_BYTES / 8);
            std::memset(keep, 0xFF, in.rx.bytes / 8);
            keep[in.rx.bytes / 8] = (1 << in.rx.bytes % 8) - 1;
        }
    }
}

template <class Harness>
void sample(Harness& top, NicOutputs& out) {
    constexpr uint32_t BEAT_BYTES = sizeof top.rx_tdata;
    out.irq = top.irq;
    out.idle = top.idle;
    out.alarm_set = top.alarm_set;
    out.alarm = top.alarm;
    out.rx_tready = top.rx_tready;

    out.registers.awready = top.reg_awready;
    out.registers.wready = top.reg_wready;
    out.registers.arready = top.reg_arready;
    out.registers.bvalid = top.reg_bvalid;
    out.registers.rvalid = top.reg_rvalid;
    out.registers.error = (top.reg_bvalid && top.reg_bresp) || (top.reg_rvalid && top.reg_rresp);
    out.registers.rdata = top.reg_rdata;

    out.memory.rready = top.mem_rready;
    out.memory.bready = top.mem_bready;
    if ((out.memory.arvalid = top.mem_arvalid)) {
        out.memory.araddr = top.mem_araddr;
        out.memory.arlen = top.mem_arlen;
    }
    if ((out.memory.awvalid = top.mem_awvalid)) {
        out.memory.awaddr = top.mem_awaddr;
        out.memory.awlen = top.mem_awlen;
    }
    if ((out.memory.wvalid = top.mem_wvalid)) {
        out.memory.wlast = top.mem_wlast;
        out.memory.wdata = bytes(top.mem_wdata);
        std::memcpy(out.memory.wstrb.words, bytes(top.mem_wstrb), BEAT_BYTES / 8);
    }

    if ((out.tx.tvalid = top.tx_tvalid)) {
        out.tx.tlast = top.tx_tlast;
        out.tx.tuser = top.tx_tuser;
        out.tx.tdest = top.tx_tdest;
        out.tx.tdata = bytes(top.tx_tdata);
        std::memcpy(out.tx.tkeep.words, bytes(top.tx_tkeep), BEAT_BYTES / 8);
    }
}

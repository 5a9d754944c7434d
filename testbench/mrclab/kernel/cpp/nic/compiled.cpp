// NicOps for the NIC in C++. `Harness` is to it what harness.sv is to the Verilog.
#include <cstdlib>

#include "core.h"
#include "nic/pins.h"

namespace {

#define INPUTS(WIRE)                                                                                   \
    WIRE(rst, rst) WIRE(now, now) WIRE(port_up, port_up) WIRE(port_room, port_room)                    \
    WIRE(reg_awvalid, s_axil_awvalid) WIRE(reg_awaddr, s_axil_awaddr) WIRE(reg_wvalid, s_axil_wvalid)  \
    WIRE(reg_wdata, s_axil_wdata) WIRE(reg_arvalid, s_axil_arvalid) WIRE(reg_araddr, s_axil_araddr)    \
    WIRE(mem_arready, m_axi_arready) WIRE(mem_awready, m_axi_awready) WIRE(mem_wready, m_axi_wready)   \
    WIRE(mem_rvalid, m_axi_rvalid) WIRE(mem_rlast, m_axi_rlast) WIRE(mem_rdata, m_axi_rdata)           \
    WIRE(mem_bvalid, m_axi_bvalid) WIRE(rx_tvalid, s_axis_tvalid) WIRE(rx_tlast, s_axis_tlast)         \
    WIRE(rx_tid, s_axis_tid) WIRE(rx_tdata, s_axis_tdata) WIRE(rx_tkeep, s_axis_tkeep)

#define OUTPUTS(WIRE)                                                                                  \
    WIRE(irq, irq) WIRE(idle, idle) WIRE(alarm_set, alarm_set) WIRE(alarm, alarm)                      \
    WIRE(reg_awready, s_axil_awready) WIRE(reg_wready, s_axil_wready) WIRE(reg_bresp, s_axil_bresp)    \
    WIRE(reg_bvalid, s_axil_bvalid) WIRE(reg_arready, s_axil_arready) WIRE(reg_rdata, s_axil_rdata)    \
    WIRE(reg_rresp, s_axil_rresp) WIRE(reg_rvalid, s_axil_rvalid) WIRE(mem_awaddr, m_axi_awaddr)       \
    WIRE(mem_awlen, m_axi_awlen) WIRE(mem_awvalid, m_axi_awvalid) WIRE(mem_wdata, m_axi_wdata)         \
    WIRE(mem_wstrb, m_axi_wstrb) WIRE(mem_wlast, m_axi_wlast) WIRE(mem_wvalid, m_axi_wvalid)           \
    WIRE(mem_bready, m_axi_bready) WIRE(mem_araddr, m_axi_araddr) WIRE(mem_arlen, m_axi_arlen)         \
    WIRE(mem_arvalid, m_axi_arvalid) WIRE(mem_rready, m_axi_rready) WIRE(rx_tready, s_axis_tready)     \
    WIRE(tx_tdata, m_axis_tdata) WIRE(tx_tkeep, m_axis_tkeep) WIRE(tx_tlast, m_axis_tlast)             \
    WIRE(tx_tdest, m_axis_tdest) WIRE(tx_tuser, m_axis_tuser) WIRE(tx_tvalid, m_axis_tvalid)

// The core's own ports, under the harness's names.
struct Harness {
    Core& core;
#define WIRE(OUTER, INNER) decltype(Core::INNER)& OUTER = core.INNER;
    INPUTS(WIRE) OUTPUTS(WIRE)
    u8 &mem_rerror = core.m_axi_rresp, &mem_berror = core.m_axi_bresp;
};

void* create() noexcept {
    auto* core = static_cast<Core*>(std::calloc(1, sizeof(Core)));  // a table's pages cost nothing until used
    if (!core) return nullptr;
    core->start();
    core->rst = core->s_axil_bready = core->s_axil_rready = core->m_axis_tready = 1;
    core->s_axil_wstrb = 0xF;
    return core;
}

void destroy(void* self) noexcept { std::free(self); }

// The edge still sees the inputs of the cycle that it ends.
const char* cycle(void* self, const NicInputs* in, NicOutputs* out) noexcept {
    Harness top{*static_cast<Core*>(self)};
    top.core.tick();
    drive(top, *in);
    for (u8* response : {&top.mem_rerror, &top.mem_berror}) *response = *response ? 3 : 0;  // DECERR
    top.core.settle();
    sample(top, *out);
    return nullptr;
}

}  // namespace

extern "C" __attribute__((visibility("default"))) const NicOps* mrcnic_ops() {
    static constexpr NicOps ops{sizeof(Core::s_axis_tdata), create, destroy, cycle};
    return &ops;
}

#ifdef MRCNIC_COUNTS
extern "C" void __gcov_dump();
extern "C" __attribute__((visibility("default"))) void mrcnic_write_counts() { __gcov_dump(); }
#endif

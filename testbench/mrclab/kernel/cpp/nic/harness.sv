// The NIC as the kernel clocks it, behind ports whose C++ types do not depend on the build parameters.
//
// Every input passes through a register, which stands for the shell's own output register and so adds no
// latency: the kernel supplies a cycle's inputs at the edge that starts that cycle. No logic then hangs on a
// top-level input, and Verilator settles the core once per cycle, not once more for each call of `eval`.
module harness #(parameter int W = 512) (
    input  logic           clk, rst,
    input  logic [39:0]    now,
    input  logic [15:0]    port_up, port_room,
    output logic           irq, idle, alarm_set,
    output logic [39:0]    alarm,

    input  logic           reg_awvalid, reg_wvalid, reg_arvalid,
    input  logic [11:0]    reg_awaddr, reg_araddr,
    input  logic [31:0]    reg_wdata,
    output logic           reg_awready, reg_wready, reg_arready, reg_bvalid, reg_rvalid,
    output logic [1:0]     reg_bresp, reg_rresp,
    output logic [31:0]    reg_rdata,

    input  logic           mem_rvalid, mem_rlast, mem_rerror, mem_bvalid, mem_berror,
    input  logic           mem_arready, mem_awready, mem_wready,
    input  logic [W-1:0]   mem_rdata,
    output logic           mem_arvalid, mem_awvalid, mem_wvalid, mem_wlast, mem_rready, mem_bready,
    output logic [63:0]    mem_araddr, mem_awaddr,
    output logic [7:0]     mem_arlen, mem_awlen,
    output logic [W-1:0]   mem_wdata,
    output logic [W/8-1:0] mem_wstrb,

    input  logic           rx_tvalid, rx_tlast,
    input  logic [3:0]     rx_tid,
    input  logic [W-1:0]   rx_tdata,
    input  logic [W/8-1:0] rx_tkeep,
    output logic           rx_tready,

    output logic           tx_tvalid, tx_tlast, tx_tuser,
    output logic [3:0]     tx_tdest,
    output logic [W-1:0]   tx_tdata,
    output logic [W/8-1:0] tx_tkeep
);
    logic           rst_q = 1;
    logic [39:0]    now_q;
    logic [15:0]    port_up_q, port_room_q;
    logic           reg_awvalid_q, reg_wvalid_q, reg_arvalid_q;
    logic [11:0]    reg_awaddr_q, reg_araddr_q;
    logic [31:0]    reg_wdata_q;
    logic           mem_rvalid_q, mem_rlast_q, mem_rerror_q, mem_bvalid_q, mem_berror_q;
    logic           mem_arready_q, mem_awready_q, mem_wready_q;
    logic [W-1:0]   mem_rdata_q, rx_tdata_q;
    logic           rx_tvalid_q, rx_tlast_q;
    logic [3:0]     rx_tid_q;
    logic [W/8-1:0] rx_tkeep_q;

    always_ff @(posedge clk) begin
        rst_q <= rst;
        now_q <= now;
        port_up_q <= port_up;
        port_room_q <= port_room;
        reg_awvalid_q <= reg_awvalid;
        reg_wvalid_q <= reg_wvalid;
        reg_arvalid_q <= reg_arvalid;
        reg_awaddr_q <= reg_awaddr;
        reg_araddr_q <= reg_araddr;
        reg_wdata_q <= reg_wdata;
        mem_arready_q <= mem_arready;
        mem_awready_q <= mem_awready;
        mem_wready_q <= mem_wready;
        mem_rvalid_q <= mem_rvalid;
        mem_rlast_q <= mem_rlast;
        mem_rerror_q <= mem_rerror;
        mem_rdata_q <= mem_rdata;
        mem_bvalid_q <= mem_bvalid;
        mem_berror_q <= mem_berror;
        rx_tvalid_q <= rx_tvalid;
        rx_tlast_q <= rx_tlast;
        rx_tid_q <= rx_tid;
        rx_tdata_q <= rx_tdata;
        rx_tkeep_q <= rx_tkeep;
    end

    // Addresses and port numbers are as wide as any build's; Verilog cuts or extends them. An error is DECERR.
    mrc_nic core (
        .clk, .rst(rst_q), .now(now_q), .port_up(port_up_q), .port_room(port_room_q),
        .irq, .idle, .alarm_set, .alarm,

        .s_axil_awaddr(reg_awaddr_q), .s_axil_awvalid(reg_awvalid_q), .s_axil_awready(reg_awready),
        .s_axil_wdata(reg_wdata_q), .s_axil_wstrb(4'hf), .s_axil_wvalid(reg_wvalid_q), .s_axil_wready(reg_wready),
        .s_axil_bresp(reg_bresp), .s_axil_bvalid(reg_bvalid), .s_axil_bready(1'b1),
        .s_axil_araddr(reg_araddr_q), .s_axil_arvalid(reg_arvalid_q), .s_axil_arready(reg_arready),
        .s_axil_rdata(reg_rdata), .s_axil_rresp(reg_rresp), .s_axil_rvalid(reg_rvalid), .s_axil_rready(1'b1),

        .m_axi_awid(), .m_axi_awaddr(mem_awaddr), .m_axi_awlen(mem_awlen), .m_axi_awsize(), .m_axi_awburst(),
        .m_axi_awvalid(mem_awvalid), .m_axi_awready(mem_awready_q),
        .m_axi_wdata(mem_wdata), .m_axi_wstrb(mem_wstrb), .m_axi_wlast(mem_wlast),
        .m_axi_wvalid(mem_wvalid), .m_axi_wready(mem_wready_q),
        .m_axi_bid('0), .m_axi_bresp({2{mem_berror_q}}), .m_axi_bvalid(mem_bvalid_q), .m_axi_bready(mem_bready),
        .m_axi_arid(), .m_axi_araddr(mem_araddr), .m_axi_arlen(mem_arlen), .m_axi_arsize(), .m_axi_arburst(),
        .m_axi_arvalid(mem_arvalid), .m_axi_arready(mem_arready_q),
        .m_axi_rid('0), .m_axi_rdata(mem_rdata_q), .m_axi_rresp({2{mem_rerror_q}}), .m_axi_rlast(mem_rlast_q),
        .m_axi_rvalid(mem_rvalid_q), .m_axi_rready(mem_rready),

        .m_axis_tdata(tx_tdata), .m_axis_tkeep(tx_tkeep), .m_axis_tlast(tx_tlast), .m_axis_tdest(tx_tdest),
        .m_axis_tuser(tx_tuser), .m_axis_tvalid(tx_tvalid), .m_axis_tready(1'b1),
        .s_axis_tdata(rx_tdata_q), .s_axis_tkeep(rx_tkeep_q), .s_axis_tlast(rx_tlast_q), .s_axis_tid(rx_tid_q),
        .s_axis_tvalid(rx_tvalid_q), .s_axis_tready(rx_tready)
    );
endmodule

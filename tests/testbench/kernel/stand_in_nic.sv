// The least that has the NIC's ports: it copies beats between memory and the wire when told to.
//
//   0x00, 0x04  source address, low and high      0x10  write: send {control[20], port[19:16], bytes[15:0]}
//   0x08, 0x0c  where the next frame is written   0x14  write: interrupt in this many ns; read: `now`
//   0x18        read: {port_room, port_up}        0x1c  read: bus errors; write: $fatal
//   0x20        read: the last frame's port       0x24  write: 1 stops reception
//
// Each received frame goes to the next page, a beat per burst with the data before the address, and
// interrupts when memory has answered.
module mrc_nic #(parameter int W = `WIDTH, parameter int B = W / 8) (
    input logic clk, rst,
    input logic [39:0] now,
    input logic [1:0] port_up, port_room,
    output logic irq, idle, alarm_set,
    output logic [39:0] alarm,
    input logic [11:0] s_axil_awaddr, s_axil_araddr,
    input logic [31:0] s_axil_wdata,
    input logic [3:0] s_axil_wstrb,
    input logic s_axil_awvalid, s_axil_wvalid, s_axil_bready, s_axil_arvalid, s_axil_rready,
    output logic s_axil_awready, s_axil_wready, s_axil_bvalid, s_axil_arready, s_axil_rvalid,
    output logic [1:0] s_axil_bresp, s_axil_rresp,
    output logic [31:0] s_axil_rdata,
    output logic m_axi_awid, m_axi_arid,
    output logic [`ADDRESS_BITS-1:0] m_axi_awaddr, m_axi_araddr,
    output logic [7:0] m_axi_awlen, m_axi_arlen,
    output logic [2:0] m_axi_awsize, m_axi_arsize,
    output logic [1:0] m_axi_awburst, m_axi_arburst,
    output logic m_axi_awvalid, m_axi_wvalid, m_axi_wlast, m_axi_bready, m_axi_arvalid, m_axi_rready,
    output logic [W-1:0] m_axi_wdata,
    output logic [B-1:0] m_axi_wstrb,
    input logic m_axi_awready, m_axi_wready, m_axi_bid, m_axi_bvalid, m_axi_arready,
    input logic m_axi_rid, m_axi_rlast, m_axi_rvalid,
    input logic [1:0] m_axi_bresp, m_axi_rresp,
    input logic [W-1:0] m_axi_rdata,
    output logic [W-1:0] m_axis_tdata,
    output logic [B-1:0] m_axis_tkeep,
    output logic m_axis_tlast, m_axis_tdest, m_axis_tuser, m_axis_tvalid,
    input logic m_axis_tready,
    input logic [W-1:0] s_axis_tdata,
    input logic [B-1:0] s_axis_tkeep,
    input logic s_axis_tlast, s_axis_tid, s_axis_tvalid,
    output logic s_axis_tready
);
    localparam int STRIDE = B == 8 ? 2048 : 4096;  // a burst has at most 256 beats

    logic [63:0] source, page;
    logic [11:0] offset;
    logic [15:0] left;
    logic [31:0] errors;
    logic [3:0] clearing;
    logic last_port, stopped;
    logic [9:0] issued, answered;
    logic ends_frame[1024];

    // A send holds up the next register write until its frame has gone.
    wire write = s_axil_awvalid && s_axil_wvalid && left == 0 && clearing == 0;
    wire due = alarm_set && 40'(now - alarm) < 40'h80_0000_0000;
    assign {s_axil_awready, s_axil_wready} = {2{write}};
    assign {s_axil_arready, m_axi_rready, m_axi_bready, m_axi_wlast} = '1;
    assign s_axis_tready = !stopped;
    assign {m_axi_wvalid, m_axi_wdata, m_axi_wstrb} = {s_axis_tvalid && !stopped, s_axis_tdata, s_axis_tkeep};
    assign idle = clearing == 0 && !(irq || s_axil_bvalid || s_axil_rvalid || m_axi_arvalid || m_axi_awvalid
                                     || m_axis_tvalid);

    always_ff @(posedge clk) begin
        {irq, m_axi_arvalid} <= 0;
        if (clearing != 0) clearing <= clearing - 1;
        if (due) {irq, alarm_set} <= 2'b10;

        s_axil_bvalid <= write;
        if (write) begin
            s_axil_bresp <= s_axil_awaddr > 'h24 ? 2 : 0;
            case (s_axil_awaddr)
                'h00: source[31:0] <= s_axil_wdata;
                'h04: source[63:32] <= s_axil_wdata;
                'h08: page[31:0] <= s_axil_wdata;
                'h0c: page[63:32] <= s_axil_wdata;
                'h10: begin
                    {m_axis_tuser, m_axis_tdest, left} <= {s_axil_wdata[20], s_axil_wdata[16:0]};
                    {m_axi_arvalid, m_axi_araddr} <= {1'b1, source[`ADDRESS_BITS-1:0]};
                    m_axi_arlen <= (s_axil_wdata[15:0] - 1) / B;
                    source <= source + STRIDE;
                end
                'h14: {alarm_set, alarm} <= {1'b1, 40'(now + s_axil_wdata)};
                'h1c: $fatal(1, "told to");
                'h24: stopped <= s_axil_wdata[0];
            endcase
        end

        s_axil_rvalid <= s_axil_arvalid;
        if (s_axil_arvalid)
            case (s_axil_araddr)
                'h14: s_axil_rdata <= now[31:0];
                'h18: s_axil_rdata <= {port_room, port_up};
                'h1c: s_axil_rdata <= errors;
                'h20: s_axil_rdata <= last_port;
            endcase

        m_axis_tvalid <= m_axi_rvalid;
        if (m_axi_rvalid) begin
            {m_axis_tdata, m_axis_tlast} <= {m_axi_rdata, m_axi_rlast};
            m_axis_tkeep <= left < B ? ~({B{1'b1}} << left) : '1;
            left <= m_axi_rlast ? 0 : left - B;
        end

        m_axi_awvalid <= m_axi_wvalid;
        if (m_axi_wvalid) begin
            m_axi_awaddr <= page + offset;
            offset <= s_axis_tlast ? 0 : offset + B;
            if (s_axis_tlast) page <= page + STRIDE;
            last_port <= s_axis_tid;
            ends_frame[issued] <= s_axis_tlast;
            issued <= issued + 1;
        end
        if (m_axi_bvalid) begin
            answered <= answered + 1;
            if (ends_frame[answered]) irq <= 1;
        end
        errors <= errors + (m_axi_rvalid && m_axi_rresp != 0) + (m_axi_bvalid && m_axi_bresp != 0);
        if (rst) clearing <= '1;
    end
endmodule

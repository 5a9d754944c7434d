// Takes three cycles over each signal, and never changes its mind.
module slow #(parameter int QPS = 0) (
    input  logic clk, rst, opening_valid, signal_valid,
    input  logic [31:0] max_window,
    input  logic [QPS*20-1:0] state,
    output logic [QPS*20-1:0] next_state,
    output logic opening_ready, signal_ready,
    output logic [31:0] allowance_window
);
    logic [1:0] waited;
    always_ff @(posedge clk) waited <= rst ? 0 : waited + signal_valid;
    assign opening_ready = 1, signal_ready = waited == 3;
    assign next_state = opening_valid ? {max_window, 48'd0} : state;
    assign allowance_window = next_state[48+:32];
endmodule

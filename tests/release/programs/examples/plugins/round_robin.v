// A path selector: each port in turn, and after each round the next of the first PATHS paths.
module round_robin #(parameter PATHS = 256) (
    input  wire [4:0]  ports,
    input  wire [8:0]  paths,
    input  wire [11:0] state,       // {path, port}
    output wire [11:0] next_state,
    input  wire        opening_valid, pick_valid, report_valid,
    output wire        opening_ready, pick_ready, report_ready,
    output wire [3:0]  proposal_port,
    output wire [7:0]  proposal_path
);
    assign {opening_ready, pick_ready, report_ready} = 3'b111;
    assign {proposal_path, proposal_port} = state;

    wire last_port = proposal_port + 1 >= ports;
    wire last_path = proposal_path + 1 >= paths || proposal_path + 1 >= PATHS;
    assign next_state = !pick_valid ? state
                      : !last_port  ? state + 12'd1
                      : !last_path  ? {proposal_path + 8'd1, 4'd0}
                      : 12'd0;
endmodule

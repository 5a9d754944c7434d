// A rule for Yosys's techmap. Where only the low end of a right shift is kept, taking the longest step first
// leaves fewer bits for each later step to move. Yosys's own rule takes the shortest first.

(* techmap_celltype = "$shr" *)
module longest_step_first (A, B, Y);
    parameter A_SIGNED = 0, B_SIGNED = 0, A_WIDTH = 1, B_WIDTH = 1, Y_WIDTH = 1;
    input [A_WIDTH-1:0] A;
    input [B_WIDTH-1:0] B;
    output [Y_WIDTH-1:0] Y;

    wire _TECHMAP_FAIL_ = A_SIGNED || Y_WIDTH >= A_WIDTH || B_WIDTH > 16;

    wire [(B_WIDTH+1)*A_WIDTH-1:0] steps;
    assign steps[B_WIDTH*A_WIDTH +: A_WIDTH] = A;
    genvar i;
    for (i = 0; i < B_WIDTH; i = i + 1) begin : step
        wire [A_WIDTH-1:0] earlier = steps[(i+1)*A_WIDTH +: A_WIDTH];
        assign steps[i*A_WIDTH +: A_WIDTH] = B[i] ? earlier >> 2**i : earlier;
    end
    assign Y = steps[Y_WIDTH-1:0];
endmodule

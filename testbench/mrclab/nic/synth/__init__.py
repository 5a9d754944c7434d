"""From a design to an ECP5's bitstream, with Yosys, nextpnr and Project Trellis; or to a timing estimate."""

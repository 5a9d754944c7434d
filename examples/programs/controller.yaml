# A controller in C denies an EV under a running ib_write_bw. Build deny.c first, as its first lines say.
fabric: {planes: 1, leaves: 2, spines: 4, hosts_per_leaf: 1}
traffic:
  - id: bw
    programs:
      h1: ib_write_bw -s 65536 -n 200 -F --report_gbits
      h0: ib_write_bw -s 65536 -n 200 -F --report_gbits {h1}
  - {id: controller, at: 1s, programs: {h0: ./deny 700 2}}

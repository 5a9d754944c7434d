# perftest's ib_write_bw and ib_write_lat, unmodified, with a link that dies under the first. They need Debian's
# package perftest. What they print is in programs/ of the run's directory.
fabric: {planes: 1, leaves: 2, spines: 4, hosts_per_leaf: 1}
traffic:
  - id: bw
    programs:
      h1: ib_write_bw -s 65536 -n 500 -F --report_gbits
      h0: ib_write_bw -s 65536 -n 500 -F --report_gbits {h1}
  - id: lat
    after: bw
    programs:
      h1: ib_write_lat -n 200 -F
      h0: ib_write_lat -n 200 -F {h1}
faults:
  # ib_write_bw sleeps for a second before it starts.
  - {id: cut, link: [p0.leaf0, p0.spine1], kind: down, at: 1001ms, until: 1002ms}

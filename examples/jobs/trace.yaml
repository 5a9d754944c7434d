# Replays a trace. This one is GOAL's text; for Chakra, name what comes before .0.et in its files.
fabric: {leaves: 2, spines: 4, hosts_per_leaf: 2}
traffic:
  - {id: step, trace: server.goal, ranks: [h0, h2, h3]}

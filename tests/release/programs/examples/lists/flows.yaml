# A scenario that takes its traffic from flows.csv.
fabric: {leaves: 2, hosts_per_leaf: 4}
traffic: flows.csv

# Random arrivals whose sizes follow sizes.txt.
fabric: {leaves: 2, hosts_per_leaf: 4}
traffic:
  - {pattern: poisson, load: 30%, duration: 50us, sizes: sizes.txt}

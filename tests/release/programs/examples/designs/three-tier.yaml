# With one 800G link for each NIC, a 51.2 Tb/s switch has 64 ports, and three tiers join 65,536 NICs. It is
# too large to run: plan it with `mrclab topo`, beside two-tier.yaml.
version: 1
fabric: {pods: 64, leaves: 2048, spines: 2048, cores: 1024, hosts_per_leaf: 32, link_rate: 800Gbps}

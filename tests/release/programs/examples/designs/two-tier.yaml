# Each 800G NIC is split into eight planes, so a 51.2 Tb/s switch has 512 ports, and two tiers join 131,072
# NICs. It is too large to run: plan it with `mrclab topo`, beside three-tier.yaml.
version: 1
fabric: {planes: 8, leaves: 512, spines: 256, hosts_per_leaf: 256, link_rate: 100Gbps}

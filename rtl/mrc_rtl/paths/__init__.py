"""Which way each packet goes (9.3). All QPs of a peer context share what is known of its EVs, in both halves.

reports -> Health -> Balancer -> Spray -> the EV of each data packet
            ^  |
            |  +---> Dispatcher -> control packets, each with its EV
            |  |         ^
            +- Prober ---+
"""

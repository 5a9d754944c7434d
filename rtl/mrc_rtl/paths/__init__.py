"""Which way each packet goes (9.3). Both halves of a QP share its EVs, and what is known of them.

reports -> Health -> Spray -> the EV of each data packet
            ^  |
            |  +---> Dispatcher -> control packets, each with its EV
            |  |         ^
            +- Prober ---+
"""

"""The sending half of the transport.

doorbell -> Fetcher -> Intake -> Sender -> Stager -> packets
               ^                   ^       |    ^
               |                   |       v    |
           Completer <-------- Scoreboard -> Spray
                                 ^     ^
                             Timers   ACKs, SACKs, NACKs
"""

"""The receiving half of the transport.

packets -> Checker -> Tracker ---> Placer ---> Receiver -> completions of Writes with Immediate
                         |           |            |
                  SACKs, NACKs   host memory   ACKs, NAKs
"""

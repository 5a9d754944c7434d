"""The receiving half of the transport.

packets -> Checker -> Tracker -> Placer -> host memory
                         |          |
              SACKs, NACKs          ACKs, once memory has answered
                         +> Replier <+
"""

"""The sending half of the transport.

doorbell -> Fetcher -> Intake -> Sender ---> Stager -> packets, on the EVs that `paths` gives
               ^                  ^  ^         |
               |         congestion  | resends | departures
               |                  ^  |         v
completions <- Completer <------- Scoreboard <--- ACKs, SACKs, NACKs, timers
                                      +--> reports and tail probes, to `paths`
"""

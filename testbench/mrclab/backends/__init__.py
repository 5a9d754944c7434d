"""Where the NICs run. Each backend gives an experiment its `Engine`."""

import gc
import os
import signal

# A shell's background job inherits deafness to Ctrl-C, and would hand it on to the runs that tests interrupt.
signal.signal(signal.SIGINT, signal.default_int_handler)

# Tests that interrupt a long run would wait for a build that cannot repay itself.
os.environ["MRCLAB_TUNE"] = "0"

# Elaborating and simulating make millions of objects that live on, and the default would scan them often.
gc.set_threshold(100_000)

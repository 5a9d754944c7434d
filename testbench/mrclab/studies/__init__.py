"""Many runs, or a run with a purpose of its own: sweeps, soaks, benchmarks, diagnosis and planning."""

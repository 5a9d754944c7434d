"""What the ranks of a job do, as a graph of computations, sends, receives and collectives."""

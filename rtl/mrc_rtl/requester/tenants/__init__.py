"""Sharing the NIC: whose turn it is (`queues`), and who has sent enough for now (`limiter`)."""

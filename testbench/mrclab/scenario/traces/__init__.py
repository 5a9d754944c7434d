"""Replays of recorded jobs: MLCommons Chakra, and GOAL."""

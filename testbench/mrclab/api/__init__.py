"""From a scenario to its results, for the commands and for Python."""

"""One run of a scenario, whatever the backend: wire it up, drive the traffic, judge the outcome."""

"""`mrclab diagnose`: the fault finding of `mrc_host.diagnosis`, on a scenario's fabric."""

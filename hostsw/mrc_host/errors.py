"""What the driver and the verbs raise. A bad argument is a plain `ValueError`."""


class MrcError(Exception):
    pass


class DeviceError(MrcError):
    """The device is not a NIC that this driver knows, or did not do as it was told."""


class ResourceError(MrcError):
    """A table of the NIC, or a queue, is full."""


class StateError(MrcError):
    """The object is not in a state that allows this."""

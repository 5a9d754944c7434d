"""What the driver, the verbs and the controller raise. A bad argument is a plain `ValueError`."""


class MrcError(Exception):
    pass


class DeviceError(MrcError):
    """The device is not a NIC that this driver knows, or did not do as it was told."""


class UnsupportedError(MrcError):
    """The NIC was built without this, or the object is not of a kind that has it."""


class ResourceError(MrcError):
    """A table of the NIC, or a queue, is full."""


class UnknownEvError(MrcError, LookupError):
    """The profile has no such EV."""


class StateError(MrcError):
    """The object is not in a state that allows this."""


class TransitionError(StateError):
    """A QP cannot go from its state to that one, or cannot change that attribute on the way."""


class BusyError(StateError):
    """QPs still use what was to be destroyed."""

"""What the driver, the verbs and the controller raise. A bad argument is a plain `ValueError`."""


class MrcError(Exception):
    pass


class DeviceError(MrcError):
    """The device is not a NIC that this driver knows, or did not do as it was told. In C: `EIO`."""


class UnsupportedError(MrcError):
    """The NIC was built without this, such as explicit EVs, or the object is not of a kind that has it, as
    when a generated EV is to be replaced. In C: `ENOTSUP`.
    """


class ResourceError(MrcError):
    """A table of the NIC, or a queue, is full. In C: `ENOMEM`."""


class UnknownEvError(MrcError, LookupError):
    """The profile has no such EV. In C: `ENOENT`."""


class StateError(MrcError):
    """The object is destroyed, or not in a state that allows this. In C: `EINVAL`."""


class TransitionError(StateError):
    """A QP cannot go from its state to that one, or cannot change that attribute on the way."""


class BusyError(StateError):
    """QPs still use the completion queue or the profile that was to be destroyed. In C: `EBUSY`."""

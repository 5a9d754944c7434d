import random

import pytest
from amaranth.lib import data

from mrc_rtl.layouts import queues, registers, wire
from mrc_rtl.layouts.codec import Codec


def fill(layout, rng, prefix=""):
    """Random values for every field, nested as Amaranth wants them and flat as the codec does."""
    nested, flat = {}, {}
    for name, field in layout:
        if isinstance(field.shape, data.Layout):
            nested[name], inner = fill(field.shape, rng, f"{prefix}{name}_")
            flat |= inner
        else:
            nested[name] = flat[prefix + name] = rng.getrandbits(field.width)
    return nested, flat


@pytest.mark.parametrize(
    "layout", [queues.WQE, queues.CQE, registers.QP_SETTINGS, registers.ENDPOINT, wire.WRITE, wire.SETH]
)
def test_the_codec_agrees_with_amaranth(layout):
    nested, flat = fill(layout, random.Random(layout.size))
    packed = layout.const(nested).as_bits()
    assert Codec(layout).pack(**flat) == packed
    assert Codec(layout).unpack(packed) == flat


def test_fields_that_are_left_out_are_zero():
    assert Codec(registers.DOORBELL).pack(qp=3) == 3 << 16


@pytest.mark.parametrize("value", [-1, 1 << 16])
def test_a_value_that_does_not_fit_is_refused(value):
    with pytest.raises(ValueError, match=f"qp must be from 0 to 65535, not {value}"):
        Codec(registers.DOORBELL).pack(qp=value)

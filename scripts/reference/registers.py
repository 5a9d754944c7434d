"""The reference of registers, which is the page that `mrclab rtl` exports."""

from mrclab.nic.export import page as exported
from mrclab.nic.export.register_map import register_map
from scripts.reference.markdown import banner


def page() -> str:
    return exported.page(register_map(), banner("`rtl/mrc_rtl/layouts`"))

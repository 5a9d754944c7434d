"""The memory region check, alone and where the responder uses it."""

from itertools import product

from mrc_rtl.layouts import wire
from mrc_rtl.layouts.wire import Syndrome
from mrc_rtl.lib.bits import index_bits
from mrc_rtl.regions import RegionCheck
from mrc_rtl.responder.checker import Checker
from mrc_rtl.responder.state import ResponderTables
from mrc_rtl.tables import HostTables
from tests.formal.harness import Harness


def opens(region, key, pd, address, *, remote):
    """One byte. Amaranth's sums grow as they need to, so an address past 2^64 stays past it."""
    rights = region.remote_write if remote else 1
    is_ours = region.valid & (region.key == key) & (region.pd == pd) & rights
    return is_ours & (region.start <= address) & (address < region.end)


class Regions(Harness):
    """`RegionCheck` of the responder and of the requester, on both bus widths. Nothing is assumed."""

    cover_depth = 1

    def build(self, m):
        offset = self.witness("offset", 32)
        for remote, bits in product((True, False), (32, 64)):
            side = f"{'remote' if remote else 'local'}_{bits}"
            check = RegionCheck(bits, remote=remote)
            self.add(side, check)
            self.free(check.region, check.key, check.pd, check.address, check.length)
            start, length, bus = check.address, check.length, 1 << bits

            first, some, last = (
                opens(check.region, check.key, check.pd, byte, remote=remote)
                for byte in (start, start + offset, start + length - 1)
            )
            self.check(f"{side}_every_byte_is_open", check.allowed & (offset < length), some)
            is_open = (length == 0) | (first & last & (start < bus))
            self.check(f"{side}_open_range_is_allowed", is_open, check.allowed)
            # Below 64 bits a region's end has a bit more than the bus, so the host could set it past the bus.
            wraps = (length != 0) & (start + length > bus) & (check.region.end <= bus)
            self.check(f"{side}_wrap_is_refused", wraps, ~check.allowed)


class Writes(Harness):
    """`Checker` with the real tables, which the host rewrites at any time."""

    cover_depth = 8

    def build(self, m):
        config = self.config
        host, tables = HostTables(config), ResponderTables(config)
        checker = Checker(host, tables)
        packet, out = checker.i.payload, checker.o.payload
        reth = wire.decode(wire.WRITE, packet.extension).reth
        region_now = self.peek(host.regions, reth.rkey[: index_bits(config.regions)])
        pd_now = self.peek(host.settings, packet.qp).pd
        inside = self.add("checker", checker)
        fetched = ~inside.at("IDLE")
        for table in (host.regions, host.settings, host.routes, tables.receiver):
            self.scribble(table)
        self.offer("packet", checker.i)
        self.free(checker.o.ready)

        # The tables as they stood in the packet's first cycle here.
        is_new = checker.i.valid & ~self.past(checker.i.valid & ~checker.i.ready)
        region, pd = self.kept(region_now, is_new), self.kept(pd_now, is_new)
        self.lemma("offer_stands", fetched, inside.at(), checker.i.valid, ~is_new)
        self.lemma("waiting_is_fetched", checker.i.valid & ~is_new, fetched)
        self.lemma("rows", fetched, checker._region.row == region, checker._settings.row.pd == pd)

        is_checked = (inside[name] == inside.child("check")[name] for name in ("allowed", "bus_address"))
        self.lemma("checked", inside.at("OFFER"), *is_checked)

        key, address, length = reth.rkey, reth.address, packet.length
        offset = self.witness("offset", len(length))
        first, some, last = (
            opens(region, key, pd, byte, remote=True)
            for byte in (address, address + offset, address + length - 1)
        )
        accepted = checker.o.valid & (out.syndrome == Syndrome.ACK) & (length != 0)
        refused = checker.o.valid & (out.syndrome == Syndrome.REMOTE_ACCESS)
        self.check("accepted_bytes_are_open", accepted & (offset < length), some)
        translated = (address + region.offset)[: config.address_bits]
        self.check(
            "accepted_range_is_passed_on", accepted, out.bus_address == translated, out.length == length
        )
        on_bus = address < 1 << config.address_bits
        self.check("refused_range_is_not_open", refused, length != 0, ~(first & last & on_bus))

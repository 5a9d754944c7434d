"""The last link from an ACK to the application: when a work request is reported to have succeeded."""

from mrc_rtl.layouts.queues import Status
from mrc_rtl.requester.completer import Completer
from mrc_rtl.requester.state import RequesterTables
from mrc_rtl.tables import HostTables
from tests.formal.harness import Harness, is_after


class Completions(Harness):
    """`Completer` with the real tables, in which the other blocks write anything at any time."""

    cover_depth = 10

    def build(self, m):
        host, tables = HostTables(self.config), RequesterTables(self.config)
        dut = Completer(host, tables)
        completion = dut.completion.payload
        inside = self.add("completer", dut)
        at, read = inside.at, lambda table: table.readers[0]
        for table in (
            host.numbers,
            host.settings,
            tables.validator,
            tables.tails,
            tables.requests,
            tables.scheduler,
            tables.acked,
            tables.scoreboard,
        ):
            self.scribble(table)
        self.offer("turn", dut.turn)
        self.offer("opening", dut.opening)
        self.free(
            *(
                port.ready
                for port in (dut.completion, dut.abort, dut.freed, dut.wake_fetcher, dut.wake_scheduler)
            )
        )

        request, acked = read(tables.requests).row, read(tables.acked).row
        self.check(
            "the_oldest_is_fetched",
            read(tables.requests).fetching,
            read(tables.requests).index == read(tables.completer).row.slot,
        )
        self.lemma("no_resend", at("JUDGE", "END"), ~acked.is_resending)
        self.check(
            "success_only_if_acked",
            at("END") & (completion.status == Status.SUCCESS),
            ~is_after(request.last_psn, acked.acked),
            request.status == Status.SUCCESS,
        )
        self.check("no_resend_is_reading", dut.completion.valid, at("END"), ~acked.is_resending)

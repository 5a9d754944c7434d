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
        completion, qp = dut.completion.payload, dut.abort.payload
        request_now = self.peek(tables.requests, tables.request_row(qp, completion.index))
        at = self.add("completer", dut).at
        self.add("host", host)
        self.add("tables", tables)
        for table in (host.numbers, host.settings, tables.intake, tables.requests, tables.sender):
            self.scribble(table)
        self.scribble(tables.scoreboard)
        self.offer("turn", dut.turn)
        self.offer("opening", dut.opening)
        self.free(dut.completion.ready, dut.abort.ready, dut.freed.ready, dut.wake_sender.ready)

        request, board = self.kept(request_now, at("OLDEST")), dut._board.row
        self.lemma("request", at("JUDGE", "END"), dut._request.row == request, board.staged == 0)
        self.check(
            "success_only_if_acked",
            at("END") & (completion.status == Status.SUCCESS),
            ~is_after(request.last_psn, board.acked),
            request.status == Status.SUCCESS,
        )
        self.check("no_resend_is_reading", dut.completion.valid, at("END"), board.staged == 0)

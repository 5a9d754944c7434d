// What became of the data packets. Nodes write notes, and the ledger reads them between windows.
#pragma once
#include <algorithm>
#include <map>
#include <vector>

#include "intervals.h"
#include "packet.h"

namespace mrclab {

struct Totals {
    int64_t lost, corrupted, dropped, trimmed, ecn_marked, overrun;
};

struct FaultReport {
    int64_t lost, corrupted;
};

struct Note {
    // At equal times an arrival is read before a loss. The order of the others does not matter.
    // ENTERED is for a cut that would have lost the packet, had another not been first.
    enum Kind : uint8_t { ARRIVED, ENTERED, LOST, CORRUPTED, DROPPED, TRIMMED, MARKED, OVERRUN, RESENT };

    Time time;
    Kind kind;
    uint32_t fault;  // for ENTERED, LOST and CORRUPTED
    Responder responder;
    uint32_t psn, link;
    Time period;  // for a cut: when the link went down
};

class Ledger {
public:
    void add_fault(bool cut) { faults_.push_back({cut}); }

    // Takes one window's notes, in whatever order the threads wrote them.
    void read(std::vector<Note>& notes) {
        std::sort(notes.begin(), notes.end(), [](const Note& a, const Note& b) {
            return std::tie(a.time, a.kind, a.psn) < std::tie(b.time, b.kind, b.psn);
        });
        for (const Note& note : notes) read(note);
        notes.clear();
    }

    const Totals& totals() const { return totals_; }

    // A row for each connection, link and kind of mishap: see `Kernel.mishaps` in kernel.py.
    void list_mishaps(std::vector<int64_t>& rows) const {
        for (const auto& [responder, connection] : connections_) {
            for (const auto& [key, each] : connection.mishaps) {
                begin_row(rows, responder);
                rows.insert(rows.end(), {key.first, key.second, each.count, each.first, each.last,
                                         each.first_psn, each.last_psn});
            }
        }
    }

    // See `Kernel.cut_packets`.
    void list_cut_packets(std::vector<int64_t>& rows) const {
        for (const auto& [responder, connection] : connections_) {
            for (const CutPacket& each : connection.cut) {
                begin_row(rows, responder);
                rows.insert(rows.end(), {each.fault, each.entered, each.lost, each.recovered, each.period});
            }
        }
    }

    // See `Kernel.resends`.
    void list_resends(std::vector<int64_t>& rows) const {
        for (const auto& [responder, connection] : connections_) {
            for (const auto [psn, count] : connection.resent) {
                begin_row(rows, responder);
                rows.insert(rows.end(), {psn, count});
            }
        }
    }

    FaultReport report(uint32_t fault) const { return faults_.at(fault).report; }

private:
    struct Account {
        bool cut;
        FaultReport report{};
    };

    struct CutPacket {
        uint32_t fault;
        bool lost;
        Time entered, recovered, period;
    };

    struct Mishaps {
        int64_t count = 0;
        Time first, last;
        uint32_t first_psn, last_psn;
    };

    struct Connection {
        std::map<std::pair<uint32_t, Note::Kind>, Mishaps> mishaps;  // by link
        Intervals arrived;                      // PSNs, unwrapped
        std::vector<CutPacket> cut;
        std::multimap<int64_t, size_t> owed;    // PSN to its place in `cut`, until an intact copy arrives
        std::map<uint32_t, int64_t> resent;     // how often, by PSN
        int64_t latest = 0;

        // The 24-bit PSN as the nearest number to the one seen before.
        int64_t unwrap(uint32_t psn) {
            const int64_t ahead = (psn - latest) & 0xFFFFFF;
            return latest += ahead < 0x800000 ? ahead : ahead - 0x1000000;
        }
    };

    static void begin_row(std::vector<int64_t>& rows, const Responder& responder) {
        int64_t address[2];
        std::memcpy(address, responder.address.data(), sizeof address);
        rows.insert(rows.end(), {address[0], address[1], responder.qp});
    }

    void remember(const Note& note) {
        Mishaps& each = connections_[note.responder].mishaps[{note.link, note.kind}];
        if (!each.count++ || note.time < each.first) each.first = note.time, each.first_psn = note.psn;
        if (each.count == 1 || note.time >= each.last) each.last = note.time, each.last_psn = note.psn;
    }

    void read(const Note& note) {
        if (note.kind >= Note::LOST && note.kind <= Note::OVERRUN) remember(note);
        switch (note.kind) {
            case Note::ARRIVED: return arrived(note);
            case Note::ENTERED: return entered(note);
            case Note::LOST: return ++totals_.lost, ++faults_[note.fault].report.lost, entered(note);
            case Note::CORRUPTED: ++totals_.corrupted, ++faults_[note.fault].report.corrupted; return;
            case Note::DROPPED: ++totals_.dropped; return;
            case Note::TRIMMED: ++totals_.trimmed; return;
            case Note::MARKED: ++totals_.ecn_marked; return;
            case Note::OVERRUN: ++totals_.overrun; return;
            case Note::RESENT: ++connections_[note.responder].resent[note.psn]; return;
        }
    }

    void entered(const Note& note) {
        if (!faults_[note.fault].cut) return;
        Connection& connection = connections_[note.responder];
        const int64_t psn = connection.unwrap(note.psn);
        // A needless resend leaves nothing to recover, and no further copy need ever come.
        const bool lost = note.kind == Note::LOST, owed = lost && !connection.arrived.contains(psn);
        if (owed) connection.owed.emplace(psn, connection.cut.size());
        // A packet that was on the wire when the link was cut went in at that moment.
        connection.cut.push_back(
            {note.fault, lost, std::max(note.time, note.period), owed ? NEVER : note.period, note.period});
    }

    void arrived(const Note& note) {
        Connection& connection = connections_[note.responder];
        const int64_t psn = connection.unwrap(note.psn);
        connection.arrived.add(psn, psn + 1);
        auto [debt, end] = connection.owed.equal_range(psn);
        for (; debt != end; debt = connection.owed.erase(debt))
            connection.cut[debt->second].recovered = note.time;
    }

    Totals totals_{};
    std::vector<Account> faults_;
    std::map<Responder, Connection> connections_;
};

}  // namespace mrclab

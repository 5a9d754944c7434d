// The Ethernet side of the shell around a NIC: per-port FIFOs and MACs.
#pragma once
#include <list>
#include <map>
#include <optional>

#include "capture.h"
#include "link.h"

namespace mrclab {

// All in bytes, for each port.
struct PortLimits {
    int64_t room;     // `port_room` is high while less data than this waits
    int64_t control;  // the queue of control frames
    int64_t receive;  // the receive FIFO
};

struct PortCounters {
    int64_t control_dropped, receive_dropped, uncabled;  // frames
};

class Ports {
public:
    static constexpr uint32_t MAX_PORTS = 16;

    struct Received {
        PacketPtr packet;
        uint32_t port;
        Time time;
    };

    Ports(uint32_t count, PortLimits limits, const char* capture) : limits_(limits), ports_(count) {
        if (capture) capture_.emplace(capture, count);
    }

    bool can_attach(uint32_t port) const { return port < ports_.size() && !ports_[port].link; }

    void attach(uint32_t port, Link& link) {
        ports_[port].link = &link;
        up_ |= 1u << port;
        room_ |= 1u << port;
    }

    void accept(Arrival arrival) {
        next_ = std::min(next_, arrival.time);
        inbox_.push(std::move(arrival));
    }

    void faults_changed(Time now) {
        link_change_ = now;
        next_ = std::min(next_, now);
    }

    // Queues a frame at `now`, up to which `advance` must have been called.
    void transmit(PacketPtr packet, uint32_t number, bool control, Time now, Outbox& out) {
        if (number >= ports_.size() || !ports_[number].link) {
            ++counters_.uncabled;
            return;
        }
        Port& port = ports_[number];
        if (port.due() == NEVER && port.free <= now) return send(std::move(packet), number, now, out);
        if (control && port.control.bytes + packet->length > limits_.control) {
            ++counters_.control_dropped;
            return;
        }
        (control ? port.control : port.data).push(std::move(packet));
        update_room(number);
        next_ = std::min(next_, port.free);
    }

    Time next() const { return next_; }

    // Does what happens up to and including `time`, in order, so that a capture is in order too.
    void advance(Time time, Outbox& out) {
        while (next_ <= time) {
            const Time now = next_;
            if (link_change_ == now) update_links(now);
            while (inbox_.next() == now) receive(inbox_.pop(), out);
            next_ = std::min(link_change_, inbox_.next());
            for (uint32_t number = 0; number < ports_.size(); ++number) {
                Port& port = ports_[number];
                if (port.due() == now) {
                    send((port.control.bytes ? port.control : port.data).pop(), number, now, out);
                    update_room(number);
                }
                next_ = std::min(next_, port.due());
            }
        }
    }

    // The frame that has waited longest in any receive FIFO. It takes up room there until `release`.
    const Received* received() const { return received_.empty() ? nullptr : &received_.front(); }

    void release() {
        ports_[received_.front().port].received_bytes -= received_.front().packet->length;
        received_.pop_front();
    }

    uint32_t up() const { return up_; }
    uint32_t room() const { return room_; }
    const PortCounters& counters() const { return counters_; }

    void flush_capture() {
        if (capture_) capture_->flush();
    }

private:
    struct Queue {
        std::list<PacketPtr> packets;
        int64_t bytes = 0;

        void push(PacketPtr packet) {
            bytes += packet->length;
            packets.push_back(std::move(packet));
        }

        PacketPtr pop() {
            PacketPtr packet = std::move(packets.front());
            packets.pop_front();
            bytes -= packet->length;
            return packet;
        }
    };

    struct Port {
        Link* link = nullptr;
        Time free = 0;
        Queue control, data;
        int64_t received_bytes = 0;

        Time due() const { return control.bytes || data.bytes ? free : NEVER; }
    };

    void send(PacketPtr packet, uint32_t number, Time now, Outbox& out) {
        if (capture_) capture_->record(*packet, number, Capture::OUTBOUND, now);
        if (packet->sent_as && is_resend(*packet->sent_as)) out.note(Note::RESENT, *packet, now);
        ports_[number].free = ports_[number].link->send(std::move(packet), now, out);
    }

    // RoCE has no flag for that, but sends in order from one port.
    bool is_resend(const Header& data) {
        if ((data.opcode & wire::TRANSPORT_MASK) == wire::MRC) return data.resend;
        const auto [newest, is_first] = newest_psns_.try_emplace(data.responder, data.psn);
        if (!is_first && ((newest->second - data.psn) & 0xFFFFFF) < 0x800000) return true;
        return newest->second = data.psn, false;
    }

    void receive(Arrival arrival, Outbox& out) {
        if (!arrival.link->delivers(arrival, out)) return;
        const Packet& packet = *arrival.packet;
        const uint32_t number = arrival.link->to.port;
        if (capture_) capture_->record(packet, number, Capture::INBOUND, arrival.time);
        if (ports_[number].received_bytes + packet.length > limits_.receive) {
            ++counters_.receive_dropped;
            return out.note(Note::OVERRUN, packet, arrival.time);
        }
        if (!packet.corrupted && !packet.trimmed) out.note(Note::ARRIVED, packet, arrival.time);
        ports_[number].received_bytes += packet.length;
        received_.push_back({std::move(arrival.packet), number, arrival.time});
    }

    void update_room(uint32_t number) {
        room_ = (room_ & ~(1u << number)) | uint32_t{ports_[number].data.bytes < limits_.room} << number;
    }

    void update_links(Time now) {
        up_ = 0;
        link_change_ = NEVER;
        for (uint32_t number = 0; number < ports_.size(); ++number) {
            if (const Link* link = ports_[number].link) {
                up_ |= uint32_t{link->up(now)} << number;
                link_change_ = std::min(link_change_, link->next_change(now));
            }
        }
    }

    Time next_ = NEVER, link_change_ = NEVER;
    uint32_t up_ = 0, room_ = 0;
    std::list<Received> received_;
    const PortLimits limits_;
    std::vector<Port> ports_;
    Inbox inbox_;
    std::map<Responder, uint32_t> newest_psns_;
    PortCounters counters_{};
    std::optional<Capture> capture_;
};

}  // namespace mrclab

"""What is judged, and why something may not have been. Sections are those of MRC 1.0."""

from enum import StrEnum


class Rule(StrEnum):
    """Each says what a breach is, its sections, and where a capture must be taken to show it."""

    ICRC = "icrc"
    """A wrong iCRC, unless a wrong FCS blames the link. Sections: 6.2.2.1. Shows: anywhere."""
    OPCODE = "opcode"
    """An opcode from 0xC0 to 0xDF that MRC lacks. Sections: 6.2.2. Shows: anywhere."""
    LENGTH = "length"
    """Frame, IP and UDP lengths that disagree without a trim; headers of the wrong size; no pad. Sections:
    6.2.2, 7.5.5. Shows: anywhere.
    """
    CHECKSUM = "checksum"
    """A UDP checksum. Sections: 7.5.5.2. Shows: anywhere."""
    FIELD = "field"
    """A reserved value, a credit count, an RNR or sequence NAK; a BTH that disagrees with the header after
    it. Sections: 6.2.2.1, 6.2.4, 6.4, 7.3, 7.5.5, 7.5.6. Shows: anywhere.
    """
    SRH = "srh"
    """A second routing header, or one that is no SRH. Sections: 9.2, 9.3.5. Shows: anywhere."""
    DSCP = "dscp"
    """A packet in the wrong class. Sections: 7.4.8, 7.5.5.1. Shows: anywhere."""
    PAYLOAD = "payload"
    """A size that does not fit the opcode, `dmalen` and the MTU. Sections: 6.3.5. Shows: anywhere."""
    MESSAGE = "message"
    """Packets of one message that disagree on address, key, length, place or RQMSN; a gap or overlap between
    messages. Sections: 6.2.2.2, 6.2.2.4. Shows: anywhere.
    """
    RESEND = "resend"
    """A PSN that comes again with other headers, or without `rtx`. Sections: 7.4.4. Shows: anywhere; on the
    same EV, at the requester.
    """
    WINDOW = "window"
    """A PSN beyond `cack_psn` and the MPR, or a SACK that has taken one. Sections: 6.3.1, 7.4.4. Shows: at
    either end; with a dynamic MPR, at the requester; the SACK, anywhere.
    """
    ACK_REQUEST = "ack-request"
    """A requester that goes idle after a message without AR. Sections: 7.5.2. Shows: at the requester."""
    SACK_STATE = "sack-state"
    """A SACK that contradicts itself or another, in whichever order they were made; `rcvd_bytes` that does
    not follow the packets' sizes. Sections: 7.5, 7.5.2.2, 7.5.4, 7.5.5.5, 8.3.1, 8.4. Shows: anywhere; too
    many bytes, at the responder.
    """
    CLAIM = "claim"
    """A SACK or ACK for a packet that had not been sent, or had not arrived whole. Sections: 7.5, 7.5.2.2.
    Shows: at either end; for a lost packet, at the responder.
    """
    ECHO = "echo"
    """An answer without its request's entropy, timestamp, `rtx`, mark, UDP length, identifier or kind of
    trim. Sections: 7.3, 7.4.6, 7.5.2.1, 7.5.2.3, 7.5.3, 7.5.5.6, 7.5.6.2. Shows: at either end; entropy,
    timestamp and length of a first transmission, anywhere.
    """
    MISSING_SACK = "missing-sack"
    """No SACK for a probe, or for an AR once all before it have arrived. Sections: 7.4.6, 7.5.2. Shows: at
    the responder.
    """
    MISSING_NACK = "missing-nack"
    """No NACK for a trim, from a responder that has NACKed another. Sections: 7.5.3. Shows: at the responder.
    """


class Gap(StrEnum):
    LINK_TYPE = "frames of a link type that is not Ethernet, Linux cooked, raw IP or loopback"
    SHORT = "frames that end before a BTH would"
    DAMAGED = "packets whose FCS is wrong too, so that a link has damaged them"
    NO_ICRC = "iCRCs beyond the snap length"
    CUT = "frames shorter than their IP packets, which may be trims or a mirror's work, without --dscp"
    NO_HEADER = "MRC headers beyond the snap length"
    NO_DSCP = "traffic classes, without --dscp"
    NO_MTU = "ends of messages that came before any packet had shown the MTU, without --mtu"
    NO_MPR = "windows of connections, without --mpr"
    EARLIER = "acknowledgements of packets that may be older than the capture"
    NO_TRIGGER = "echoes of packets that may be outside the capture"
    UNPAIRED = "packets that cannot be tied to one connection"
    REUSED = "jumps in a QP's numbers, each taken for a new connection"
    UNANSWERED = "requests whose answer may come after the capture, or whose QP may have been gone"
    NO_TRIM_NACKS = "trims without a NACK, on connections that may not have agreed on those"

"""A minimal MRC responder in Scapy, which imports nothing of mrclab.

    sudo mrclab run receive.yaml --backend mininet --dut h1 --endpoint "python responder.py"

It takes Writes over SRv6, and answers each packet and each probe with a SACK and an ACK. It sends no NACK, so
a trimmed packet is just a lost one, and it has neither immediates nor endpoint operations.
"""

import base64
import json
import os
import select
import socket
import struct
from collections.abc import Callable, Iterator
from typing import Any

from scapy.contrib.roce import AETH, BTH
from scapy.layers.inet import UDP
from scapy.layers.inet6 import IPv6
from scapy.layers.l2 import Ether
from scapy.packet import Packet, Raw, bind_layers

FIRST, MIDDLE, LAST, ONLY, ACK, SACK, PROBE = 0xC6, 0xC7, 0xC8, 0xCA, 0xD1, 0xDC, 0xDE
RTX, TIMESTAMPED = 0x20, 0x10  # in the seven bits that RoCE reserves (Table 6-3)
PSNS = 1 << 24
FULL_MEMBER = 0x8000
ETH_P_IPV6 = 0x86DD


class Qp:
    """PSNs here are plain integers that never wrap."""

    def __init__(self, told: dict[str, Any], place: Callable[[str, int, bytes], None]) -> None:
        self.told, self._place = told, place
        self._cack = told["psn"] - 1
        self._early: dict[int, bool] = {}  # whether each packet beyond the first hole ends a message
        self._messages = self._bytes = 0

    def answers(self, packet: Packet) -> Iterator[Packet]:
        """`packet` starts at its inner IP header."""
        bth, body = packet[BTH], bytes(packet[BTH].payload)
        if bth.opcode == PROBE:
            probe_id, timestamp = struct.unpack_from(">4xH6xH", body)
            yield self._sack(packet, self._cack, 0x02, probe_id, timestamp)
        elif bth.opcode in (FIRST, MIDDLE, LAST, ONLY):
            psn = self._cack + (bth.psn - self._cack + PSNS // 2) % PSNS - PSNS // 2
            if psn > self._cack + 128 * self.told["mpr"]:
                return
            stamped = bool(bth.resv7 & TIMESTAMPED)
            if (
                psn > self._cack
                and psn not in self._early
                and not self._accept(packet, psn, body[4 + 4 * stamped :])
            ):
                return
            timestamp = int.from_bytes(body[4:6]) * stamped
            yield self._sack(packet, max(self._cack, psn - 63), 0, psn - self._cack, timestamp)
        yield self._bth(ACK) / AETH(syndrome=0x1F, msn=self._messages)

    def _accept(self, packet: Packet, psn: int, rest: bytes) -> bool:
        address, key = struct.unpack_from(">QI", rest)
        payload = rest[16 : len(rest) - packet[BTH].padcount]
        for flow in self.told["flows"]:
            if key == flow["key"] and 0 <= address - flow["address"] <= flow["size"] - len(payload):
                self._place(flow["id"], address - flow["address"], payload)
                self._bytes += packet[UDP].len + 40  # 8.3.1
                self._early[psn] = packet[BTH].opcode in (LAST, ONLY)
                while self._cack + 1 in self._early:
                    self._cack += 1
                    self._messages += self._early.pop(self._cack)
                return True
        return False

    def _sack(self, packet: Packet, base: int, flags: int, trigger: int, timestamp: int) -> Packet:
        """7.5.5.5."""
        marked = any(layer.tc & 3 == 3 for layer in (packet, packet.underlayer) if isinstance(layer, IPv6))
        entropy = packet[UDP].sport << 16 | packet.fl & 0xFFFF
        bitmap = sum((base + bit <= self._cack or base + bit in self._early) << bit for bit in range(64))
        seth = struct.pack(
            ">xBHIHHI2xhQHHI",
            *(flags | marked << 5, trigger & 0xFFFF, entropy),
            *(self.told["peer_qp_number"] & 0xFFFF, self.told["qp_number"] & 0xFFFF),
            *(self._cack % PSNS, base - self._cack, bitmap),
            *(timestamp, len(self._early), -(-self._bytes // 256) % PSNS),
        )
        return self._bth(SACK, resv7=packet[BTH].resv7 & RTX) / Raw(seth)

    def _bth(self, opcode: int, **fields: int) -> Packet:
        return BTH(opcode=opcode, dqpn=self.told["peer_qp_number"], psn=self._cack % PSNS, **fields)


def request_in(data: bytes, own: dict[str, Any]) -> Packet | None:
    """From its inner IP header on; None if the frame is trimmed, damaged or of another partition."""
    frame, classes = Ether(data), own["code_points"]
    # Only the DSCP tells of a trim: a switch may leave the lengths, and some of the payload (7.5.3).
    if BTH not in frame or frame[IPv6].tc >> 2 in (classes["trimmed"], classes["trimmed_last_hop"]):
        return None
    packet = frame[UDP].underlayer
    again, key = packet.copy(), packet[BTH].pkey
    again[BTH].icrc = None
    matches = not (key ^ own["p_key"]) & ~FULL_MEMBER and (key | own["p_key"]) & FULL_MEMBER  # 6.3.1
    return packet if bytes(again) == bytes(packet) and (matches or packet[BTH].opcode == PROBE) else None


def framed(answer: Packet, own: dict[str, Any], peer: str, ev: dict[str, Any]) -> bytes:
    source_port = ev["entropy"] >> 16
    fields = {"src": own["address"], "tc": own["code_points"]["control"] << 2, "fl": source_port}
    headers = Ether(src=own["mac"], dst=own["gateway_mac"]) / IPv6(dst=ev["address"], **fields)
    udp = UDP(sport=source_port, dport=own["udp_port"], chksum=0)
    answer[BTH].pkey = own["p_key"]
    return bytes(headers / IPv6(dst=peer, **fields) / udp / answer)


def main() -> None:
    lab = socket.socket(socket.AF_UNIX)
    lab.connect(os.environ["MRCLAB_SOCKET"])

    def say(**message: Any) -> None:
        lab.sendall(json.dumps(message).encode() + b"\n")

    def place(flow: str, offset: int, data: bytes) -> None:
        say(event="placed", flow=flow, offset=offset, data=base64.b64encode(data).decode())

    offer = json.loads(lab.makefile().readline())
    if any(each["sends"] or not each["evs"][0]["address"] for each in offer["connections"]):
        raise SystemExit("This endpoint only receives, and only over SRv6")
    qps = {each["qp_number"]: Qp(each, place) for each in offer["connections"]}
    ports = [socket.socket(socket.AF_PACKET, socket.SOCK_RAW) for _ in offer["interfaces"]]
    for port, name in zip(ports, offer["interfaces"], strict=True):
        port.bind((name, ETH_P_IPV6))
    bind_layers(UDP, BTH, dport=offer["endpoint"]["udp_port"])
    say(event="ready")

    while True:
        for source in select.select([lab, *ports], [], [])[0]:
            data = source.recv(1 << 16)
            if source is lab:
                if not data:
                    return
                continue
            packet = request_in(data, offer["endpoint"])
            if packet is not None and (qp := qps.get(packet[BTH].dqpn)):
                # Back the way it came, which is known to work at least one way.
                near = [ev for ev in qp.told["evs"] if ports[ev["port"]] is source]
                ev = next((ev for ev in near if ev["entropy"] >> 16 == packet[UDP].sport), near[0])
                for answer in qp.answers(packet):
                    source.send(framed(answer, offer["endpoint"], qp.told["peer_address"], ev))


if __name__ == "__main__":
    main()

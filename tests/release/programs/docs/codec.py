from mrclab.packets import Opcode, Packet, Sack, Write, build, decode

frame = build(Packet("fd00::1", "fd00::2", Opcode.WRITE_ONLY, 7, 100, Write(0x1000, 9, 5), b"hello"))
write = decode(frame)
assert (write.qp, write.psn, write.header.rkey, write.payload, write.icrc_ok) == (7, 100, 9, b"hello", True)

sack = Sack(cack_psn=write.psn, entropy=write.entropy, spdcid=5, dpdcid=write.qp, rcvd_bytes=1)
reply = build(Packet(write.destination, write.source, Opcode.SACK, 5, write.psn, sack, dscp=48))

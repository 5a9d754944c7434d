-- A Wireshark dissector for OCP MRC 1.0. Clause and table numbers are those of its specification.
--
--     wireshark -X lua_script:mrc.lua out/h0.pcapng

local mrc = Proto("mrc", "Multipath Reliable Connection")

local ROCE_PORT, OTHER_PORT = 4791, 4971 -- 7.5.5.2 has both
local UDP_BYTES, ICRC_BYTES = 8, 4
local PSNS = 0x1000000

mrc.prefs.udp_port = Pref.uint("UDP port", ROCE_PORT, "The destination port of MRC, besides 4971")
mrc.prefs.check_icrc = Pref.bool("Check the iCRC", false, "It is slow on large captures")

local OPCODES = { -- Table 6-2
    [0xC6] = "Write First",
    [0xC7] = "Write Middle",
    [0xC8] = "Write Last",
    [0xC9] = "Write Last with Immediate",
    [0xCA] = "Write Only",
    [0xCB] = "Write Only with Immediate",
    [0xD1] = "ACK",
    [0xD8] = "Endpoint Request",
    [0xD9] = "Endpoint Response",
    [0xDC] = "SACK",
    [0xDD] = "NACK",
    [0xDE] = "Reliability Probe",
}
local SYNDROMES = {
    [0x1F] = "ACK",
    [0x61] = "NAK: invalid request",
    [0x62] = "NAK: remote access error",
    [0x63] = "NAK: remote operational error",
}
local MARKS = { [0] = "none", [1] = "skip once", [2] = "always skip" }
local NACK_REASONS = { -- Table 7-3
    [0x01] = "TRIMMED",
    [0x02] = "TRIMMED_LASTHOP",
    [0x06] = "NO_BITMAP",
    [0x07] = "NO_PKT_BUFFER",
    [0x0A] = "NO_RESOURCE",
    [0x0B] = "PSN_OOR_WINDOW",
    [0x19] = "UNEXP_EVENT",
}
local OPERATIONS = { [0] = "port status update", [1] = "EV probe" }

---- Headers. Each is a list of {bits, name, label}, in the order of the wire. A bare number is reserved.

local fields = {}

local function declare(field)
    fields[#fields + 1] = field
    return field
end

local function header(prefix, title, layout)
    local made = { name = prefix, members = {}, field = declare(ProtoField.none("mrc." .. prefix, title)) }
    local at = 0
    for _, row in ipairs(layout) do
        local bits = type(row) == "number" and row or row[1]
        if type(row) == "table" then
            local skipped = at % 8
            local bytes = math.ceil((skipped + bits) / 8)
            local spare = 8 * bytes - skipped - bits
            local mask = bits < 8 * bytes and bit.lshift(bit.lshift(1, bits) - 1, spare) or nil
            local make = ProtoField[(row.signed and "int" or "uint") .. 8 * bytes]
            local shown = row.hex and base.HEX or base.DEC
            table.insert(made.members, {
                name = row[2],
                field = declare(make(("mrc.%s.%s"):format(prefix, row[2]), row[3], shown, row.names, mask)),
                offset = (at - skipped) / 8,
                bytes = bytes,
                skipped = skipped,
                bits = bits,
                signed = row.signed,
            })
        end
        at = at + bits
    end
    made.bytes = at / 8
    return made
end

local BTH = header("bth", "Base Transport Header", { -- Table 6-3
    { 8, "opcode", "Opcode", hex = true, names = OPCODES },
    { 1, "solicited", "Solicited event" },
    { 1, "migration", "Migration request" },
    { 2, "pad", "Pad count" },
    { 4, "version", "Transport version" },
    { 16, "partition", "Partition key", hex = true },
    8,
    { 24, "destination_qp", "Destination QP" },
    { 1, "ack_request", "Acknowledgement request" },
    1,
    { 1, "rtx", "Retransmission" },
    { 1, "timestamped", "TSETH present" },
    4,
    { 24, "psn", "PSN" },
})
local METH = header("meth", "Message Extended Transport Header", { -- Table 6-8
    { 16, "rqmsn", "Receive queue MSN" },
    { 16, "msn", "MSN" },
})
local TSETH = header("tseth", "Timestamp Extended Transport Header", { -- Table 6-6
    { 16, "timestamp", "Timestamp" },
    { 1, "private_unit", "Resolution", names = { [0] = "128 ns", [1] = "private" } },
    11,
    { 4, "ftype", "Field type", names = { [1] = "timestamp" } },
})
local RETH = header("reth", "RDMA Extended Transport Header", { -- Table 6-5
    { 64, "address", "Virtual address", hex = true },
    { 32, "rkey", "Remote key", hex = true },
    { 32, "message_length", "Message length" },
})
local IMMDT = header("immdt", "Immediate Data", {
    { 32, "immediate", "Immediate", hex = true },
})
local AETH = header("aeth", "ACK Extended Transport Header", {
    { 8, "syndrome", "Syndrome", hex = true, names = SYNDROMES },
    { 24, "msn", "MSN" },
})
local SETH = header("seth", "SACK Extended Transport Header", { -- 7.5.5.5
    9,
    { 2, "m", "Path mark", names = MARKS },
    3,
    { 1, "probe_reply", "Probe reply" },
    1,
    { 16, "ack_psn_offset", "ACK PSN offset, or probe id", signed = true },
    { 32, "entropy", "Entropy", hex = true },
    { 16, "requester_qp", "Requester QP" },
    { 16, "responder_qp", "Responder QP" },
    8,
    { 24, "cack_psn", "Cumulative ACK PSN" },
    { 4, "cc_type", "CC type" },
    { 4, "cc_flags", "CC flags" },
    { 8, "mpr", "Maximum PSN range, in 128 packets" },
    { 16, "sack_offset", "SACK offset", signed = true },
    { 64, "bitmap", "Bitmap", hex = true },
})
local CC_STATE = header("cc", "Congestion Control State", {
    { 16, "timestamp", "Timestamp" },
    1,
    { 15, "ooo_count", "Packets out of order" },
    { 1, "restore_cwnd", "Restore window" },
    { 7, "cwnd_penalty", "Window penalty" },
    { 24, "rcvd_bytes", "Received, in 256 bytes" },
})
local NETH = header("neth", "NACK Extended Transport Header", { -- 7.5.5.6
    16,
    { 8, "reason", "Reason", hex = true, names = NACK_REASONS },
    { 8, "vendor", "Vendor information", hex = true },
    { 32, "entropy", "Entropy", hex = true },
    { 16, "requester_qp", "Requester QP" },
    { 16, "responder_qp", "Responder QP" },
    8,
    { 24, "psn", "PSN" },
    { 4, "cc_type", "CC type" },
    { 4, "cc_flags", "CC flags" },
    8,
    { 16, "timestamp", "Timestamp" },
})
local PETH = header("peth", "Probe Extended Transport Header", { -- 7.5.5.7; it ends in a TSETH's fields
    24,
    { 8, "vendor", "Vendor information", hex = true },
    { 16, "probe_id", "Probe id" },
    16,
    { 16, "requester_qp", "Requester QP" },
    { 16, "responder_qp", "Responder QP" },
})
local ERTH = header("erth", "Endpoint Request Transport Header", { -- 7.5.6.1; so does this
    14,
    { 2, "operation", "Operation", names = OPERATIONS },
    8,
    { 8, "vendor", "Vendor information", hex = true },
    { 32, "port_status", "Port status mask", hex = true },
    32,
})
local EETH = header("eeth", "Endpoint Response Transport Header", { -- 7.5.6.2
    12,
    { 2, "operation", "Operation", names = OPERATIONS },
    210,
    { 16, "timestamp", "Timestamp" },
    48,
})

local CONTROL_HEADERS = {
    [0xD1] = { AETH },
    [0xD8] = { ERTH, TSETH },
    [0xD9] = { EETH },
    [0xDC] = { SETH, CC_STATE },
    [0xDD] = { NETH },
    [0xDE] = { PETH, TSETH },
}

local function is_write(opcode)
    return 0xC6 <= opcode and opcode <= 0xCB
end

local function headers_after(bth)
    if not is_write(bth.opcode) then return CONTROL_HEADERS[bth.opcode] end
    local headers = bth.timestamped == 1 and { METH, TSETH, RETH } or { METH, RETH }
    if bth.opcode == 0xC9 or bth.opcode == 0xCB then table.insert(headers, IMMDT) end
    return headers
end

-- Shows the header if the capture holds all of it, and returns its values of up to 32 bits and its subtree.
local function show(it, tvb, at, tree)
    if at + it.bytes > tvb:len() then return nil end
    local subtree, values = tree:add(it.field, tvb(at, it.bytes)), {}
    for _, member in ipairs(it.members) do
        local range = tvb(at + member.offset, member.bytes)
        subtree:add(member.field, range)
        if member.bits <= 32 then
            values[member.name] = member.signed and range:int() or range:bitfield(member.skipped, member.bits)
        end
    end
    return values, subtree
end

---- What is worked out from the headers.

local ev = declare(ProtoField.uint32("mrc.ev", "Entropy value", base.HEX))
local trimmed = declare(ProtoField.none("mrc.trimmed", "Trimmed by a switch"))
local payload = declare(ProtoField.bytes("mrc.payload", "Payload"))
local payload_length = declare(ProtoField.uint32("mrc.payload_length", "Payload length"))
local ack_psn = declare(ProtoField.uint24("mrc.seth.ack_psn", "PSN that caused it"))
local probe_id = declare(ProtoField.uint16("mrc.seth.probe_id", "Probe id"))
local sacked_psn = declare(ProtoField.uint24("mrc.seth.sacked_psn", "PSN in the bitmap"))
local icrc = declare(ProtoField.uint32("mrc.icrc", "Invariant CRC", base.HEX))
mrc.fields = fields

local malformed = ProtoExpert.new("mrc.malformed", "Malformed", expert.group.MALFORMED, expert.severity.ERROR)
local bad_icrc = ProtoExpert.new("mrc.icrc.bad", "Bad iCRC", expert.group.CHECKSUM, expert.severity.ERROR)
mrc.experts = { malformed, bad_icrc }

local udp_length, flow_label = Field.new("udp.length"), Field.new("ipv6.flow")
local ipv4_source, ipv6_source = Field.new("ip.src"), Field.new("ipv6.src")

local function innermost(extractor)
    local found = { extractor() }
    return found[#found]
end

local function explain_sack(seth, tvb, at, tree)
    if seth.probe_reply == 1 then
        tree:add(probe_id, tvb(at + 2, 2)):set_generated()
    else
        tree:add(ack_psn, tvb(at + 2, 2), (seth.cack_psn + seth.ack_psn_offset) % PSNS):set_generated()
    end
    local bitmap = tvb(at + 20, 8)
    for index = 0, 63 do
        if bitmap:bitfield(63 - index, 1) == 1 then
            tree:add(sacked_psn, bitmap, (seth.cack_psn + seth.sack_offset + index) % PSNS):set_generated()
        end
    end
end

local function summary(seen)
    local bth = seen.bth
    local words = { OPCODES[bth.opcode] or ("Opcode 0x%02X"):format(bth.opcode) }
    local function say(text) words[#words + 1] = text or nil end
    local aeth, seth, endpoint = seen.aeth, seen.seth, seen.erth or seen.eeth
    say(("QP=%d PSN=%d"):format(bth.destination_qp, bth.psn))
    say(aeth and aeth.syndrome ~= 0x1F and SYNDROMES[aeth.syndrome])
    say(seen.neth and NACK_REASONS[seen.neth.reason])
    say(endpoint and OPERATIONS[endpoint.operation])
    say(seth and seth.probe_reply == 1 and "[probe reply]")
    say(seth and seth.m ~= 0 and ("[%s]"):format(MARKS[seth.m] or "reserved mark"))
    say(bth.ack_request == 1 and "[AR]")
    say(bth.rtx == 1 and "[RTX]")
    return table.concat(words, " ")
end

---- The iCRC is RoCEv2's: a CRC-32 from the inner IP header on, with ones in the fields that may change.

local CRC_TABLE = {}
for byte = 0, 255 do
    local rest = byte
    for _ = 1, 8 do
        rest = bit.bxor(bit.rshift(rest, 1), bit.band(rest, 1) == 1 and 0xEDB88320 or 0)
    end
    CRC_TABLE[byte] = rest
end

-- By offset: the class, the flow label, the hop limit and IPv4's checksum.
local IPV4_VARIANT = { [1] = 0xFF, [8] = 0xFF, [10] = 0xFF, [11] = 0xFF }
local IPV6_VARIANT = { [0] = 0x0F, [1] = 0xFF, [2] = 0xFF, [3] = 0xFF, [7] = 0xFF }

local function expected_icrc(tvb, over_ipv4)
    local source = innermost(over_ipv4 and ipv4_source or ipv6_source)
    local first = source.offset - (over_ipv4 and 12 or 8)
    local bth_at = tvb:offset() - first
    local covered = source.source:raw(first, bth_at + tvb:len() - ICRC_BYTES)
    -- And UDP's checksum, and the BTH's variant byte.
    local ones = { [bth_at - 2] = 0xFF, [bth_at - 1] = 0xFF, [bth_at + 4] = 0xFF }
    for at, mask in pairs(over_ipv4 and IPV4_VARIANT or IPV6_VARIANT) do ones[at] = mask end
    local rest = -1
    for at = -8, #covered - 1 do
        local byte = at < 0 and 0xFF or bit.bor(covered:byte(at + 1), ones[at] or 0)
        rest = bit.bxor(CRC_TABLE[bit.band(bit.bxor(rest, byte), 0xFF)], bit.rshift(rest, 8))
    end
    return bit.bnot(rest) % 0x100000000
end

---- The dissector.

local udp_ports = DissectorTable.get("udp.port")
local roce = udp_ports:get_dissector(ROCE_PORT)

-- Adds to `seen` those that the capture holds, and returns where the payload starts.
local function show_headers(tvb, tree, seen)
    local at = BTH.bytes
    for _, it in ipairs(headers_after(seen.bth) or {}) do
        local values, subtree = show(it, tvb, at, tree)
        if it == SETH and values then explain_sack(values, tvb, at, subtree) end
        seen[it.name], at = values, at + it.bytes
    end
    return at
end

function mrc.dissector(tvb, pinfo, root)
    -- MRC shares RoCE's port, and has the opcodes that start with the bits 110.
    if tvb:len() == 0 or tvb(0, 1):bitfield(0, 3) ~= 6 then
        return roce and roce:call(tvb, pinfo, root) or 0
    end
    pinfo.cols.protocol = "MRC"
    local tree, length = root:add(mrc, tvb()), tvb:reported_len()
    local seen = { bth = show(BTH, tvb, 0, tree) }
    if not seen.bth then
        if length < BTH.bytes then tree:add_proto_expert_info(malformed, "It ends within its BTH") end
        return tvb:len()
    end
    local payload_at = show_headers(tvb, tree, seen)
    local info, write = summary(seen), is_write(seen.bth.opcode)

    local over_ipv4 = not tostring(pinfo.net_src):find(":")
    local label = over_ipv4 and 0 or innermost(flow_label).value % 0x10000
    tree:add(ev, pinfo.src_port * 0x10000 + label):set_generated() -- Table 9-1

    -- A trim leaves the UDP length as it was (7.5.5.2), and cuts off the iCRC.
    local payload_bytes = length - payload_at - ICRC_BYTES - (write and seen.bth.pad or 0)
    if write and innermost(udp_length).value > UDP_BYTES + length then
        tree:add(trimmed):set_generated()
        info = info .. " [trimmed]"
    elseif not OPCODES[seen.bth.opcode] then
        tree:add_proto_expert_info(malformed, "MRC 1.0 has no such opcode")
    elseif payload_bytes < 0 or (payload_bytes > 0 and not write) then
        tree:add_proto_expert_info(malformed, "Its length does not fit its opcode")
    else
        if write then
            tree:add(payload_length, payload_bytes):set_generated()
            info = ("%s Len=%d"):format(info, payload_bytes)
        end
        if tvb:len() == length then
            if payload_bytes > 0 then tree:add(payload, tvb(payload_at, payload_bytes)) end
            local range = tvb(length - ICRC_BYTES)
            local item = tree:add_le(icrc, range)
            if mrc.prefs.check_icrc and range:le_uint() ~= expected_icrc(tvb, over_ipv4) then
                item:add_proto_expert_info(bad_icrc)
            end
        end
    end
    pinfo.cols.info = info
    return tvb:len()
end

local bound_port = ROCE_PORT
udp_ports:add(bound_port, mrc)
udp_ports:add(OTHER_PORT, mrc)

function mrc.prefs_changed()
    if bound_port ~= OTHER_PORT then udp_ports:remove(bound_port, mrc) end
    if bound_port == ROCE_PORT and roce then udp_ports:add(bound_port, roce) end
    bound_port = mrc.prefs.udp_port
    udp_ports:add(bound_port, mrc)
end

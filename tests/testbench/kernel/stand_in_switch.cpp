// A switch that does what the frame's destination MAC address says: {port, priority, action}.
#include <cstring>

#include "switch_abi.h"

namespace {

enum Action : uint8_t { FORWARD, DROP, MARK, TRIM, DECAPSULATE, DROP_AT_EGRESS, STAMP };

SwitchVerdict ingress(void*, SwitchPacket* packet, uint32_t port, uint64_t) {
    *static_cast<uint32_t*>(packet->state) = port;
    return {packet->data[2] == DROP ? -1 : packet->data[0], packet->data[1], packet->length};
}

bool egress(void*, SwitchPacket* packet, uint32_t enq_depth, uint32_t deq_depth, uint64_t) {
    uint8_t* data = packet->data;
    switch (data[2]) {
        case MARK: data[15] |= 0x30; break;
        case TRIM: packet->length = 122; break;
        case DECAPSULATE:
            packet->data = static_cast<uint8_t*>(std::memmove(data + 40, data, 14));
            packet->length -= 40;
            break;
        case STAMP:
            data[3] = *static_cast<uint32_t*>(packet->state), data[4] = enq_depth, data[5] = deq_depth;
            break;
    }
    return data[2] != DROP_AT_EGRESS;
}

}  // namespace

extern "C" const SwitchOps* stand_in_ops() {
    static constexpr SwitchOps ops{sizeof(uint32_t), ingress, egress};
    return &ops;
}

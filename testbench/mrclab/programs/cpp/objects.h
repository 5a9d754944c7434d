// The objects behind the handles of libibverbs, which the library for mrc.h shares.
#pragma once
#include <infiniband/verbs.h>

#include "runtime.h"

namespace mrclab {

struct Cq : ibv_cq {
    volatile int64_t waiting;  // the lab keeps it, so that an empty queue costs no call
};

struct Qp : ibv_qp {
    ibv_qp_init_attr created;
    ibv_qp_attr attributes;  // as last given
};

// The attributes that mrc.h adds, in the order of `_WISHES` in queue_pairs.py. Negative is not given.
struct MrcAttributes {
    int64_t mpr = -1, peer_mpr = -1, immediates = -1, peer_immediates = -1;
    int64_t timeout = -1, linear_retries = -1, exponential_retries = -1;
    int64_t dynamic_mpr = -1, trim_nack_dest = -1, service_time = -1;
    int64_t qps_per_peer = -1, send_peers = -1, remote_recv_peers = -1;
    int64_t ev_profile = -1, cc_profile = -1;
};

// In the order of `describe_device` in verbs.py.
struct DeviceFacts {
    int64_t ports, qps, regions, mtu, active_mtu, max_mpr, immediates, evs, explicit_evs, rate_gbps, guid, is_roce;
    int64_t most_requests, most_entries, most_pieces, most_inline_bytes, p_key;
    ibv_gid gid;
};

inline DeviceFacts device_facts() {
    DeviceFacts facts{};
    call("describe_device", &facts);
    return facts;
}

}  // namespace mrclab

// `ibv_modify_qp`, with those too.
extern "C" [[gnu::weak]] int mrclab_modify_qp(ibv_qp* qp, const ibv_qp_attr* attributes, int mask,
                                              const mrclab::MrcAttributes* more);

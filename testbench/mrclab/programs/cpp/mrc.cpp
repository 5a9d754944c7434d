// OCP's mrc.h, on top of our libibverbs.
#include <cstring>

#include "mrc_objects.h"

using namespace mrclab;

struct mrc_qp_hint {
    mrc_qp_hint_attr attributes;
    int users;
};

struct mrc_qp {
    ibv_qp* verbs;
    mrc_qp_init_attr created;
    mrc_qp_hint* hint;
};

namespace {

void copy_hint(mrc_qp_hint_attr& to, const mrc_qp_hint_attr& from, int mask) {
    if (mask & MRC_QP_HINT_NUM_QPS_PER_PEER) to.num_qps_per_peer = from.num_qps_per_peer;
    if (mask & MRC_QP_HINT_NUM_SEND_PEERS) to.num_send_peers = from.num_send_peers;
    if (mask & MRC_QP_HINT_NUM_REMOTE_RECV_PEERS) to.num_remote_recv_peers = from.num_remote_recv_peers;
}

MrcAttributes wishes_of(const mrc_qp_attr& given, int mask) {
    MrcAttributes wishes;
    // A requester's limits are those of its peer as a responder.
    if (mask & MRC_QP_MPR) wishes.peer_mpr = given.mpr.mpr;
    if (mask & MRC_QP_MPR_DEST) wishes.mpr = given.mpr.mpr_dest;
    if (mask & MRC_QP_MAX_WIMM) wishes.peer_immediates = given.wimm.max_wimm;
    if (mask & MRC_QP_MAX_WIMM_DEST) wishes.immediates = given.wimm.max_wimm_dest;
    if (mask & MRC_QP_TIMEOUT) wishes.timeout = given.timeout;
    if (mask & MRC_QP_RETRY_CNT)
        wishes.linear_retries = given.retry.linear_cnt, wishes.exponential_retries = given.retry.exp_cnt;
    if (mask & MRC_QP_EV_PROFILE_ID) wishes.ev_profile = given.profile.ev_profile_id & INT64_MAX;
    if (mask & MRC_QP_CC_PROFILE_ID) wishes.cc_profile = given.profile.cc_profile_id & INT64_MAX;
    if (mask & MRC_QP_CAP) {
        wishes.dynamic_mpr = bool(given.cap & MRC_QP_CAP_DYNAMIC_MPR);
        wishes.trim_nack_dest = !(given.cap & MRC_QP_CAP_TRIM_NACK_DEST_UNSUPPORTED);
        if (given.cap & MRC_QP_CAP_SVC_TIME_DEST_UNSUPPORTED) wishes.service_time = false;
    }
    if (mask & MRC_QP_HINT) {
        const mrc_qp_hint_attr hint = given.qp_hint ? given.qp_hint->attributes : mrc_qp_hint_attr{};
        wishes.qps_per_peer = hint.num_qps_per_peer, wishes.send_peers = hint.num_send_peers;
        wishes.remote_recv_peers = hint.num_remote_recv_peers;
    }
    return wishes;
}

void use_hint(mrc_qp& qp, mrc_qp_hint* hint) {
    if (qp.hint) --qp.hint->users;
    if ((qp.hint = hint)) ++hint->users;
}

bool is_in_the_lab() { return call("check_library", MRCLAB_DIGEST) >= 0; }

}  // namespace

extern "C" {

int mrc_query_device(ibv_context*, mrc_device_attr* to, int* supported) {
    *to = {}, *supported = false;
    if (!is_in_the_lab()) return 0;
    const DeviceFacts facts = device_facts();
    *supported = !facts.is_roce;
    to->mrc_protocol_version = MRC_PROTOCOL_VERSION_1;
    to->wimm_attr.max_wimm = to->wimm_attr.max_wimm_dest = facts.immediates;
    to->mpr_attr.max_mpr = facts.max_mpr, to->mpr_attr.mpr_resolution = 1;
    to->qp_attr.max_qp_hint = facts.qps;
    to->cap = MRC_DEVICE_CAP_TRIM_NACK | MRC_DEVICE_CAP_DYNAMIC_MPR | MRC_DEVICE_CAP_SVC_TIME;
    return 0;
}

int mrc_query_device_ex(ibv_context* verbs, mrc_context*, mrc_device_attr* to, int* supported) {
    return mrc_query_device(verbs, to, supported);
}

void mrc_query_version(uint32_t* current, uint32_t* oldest, uint32_t* vendor, uint32_t* oldest_vendor) {
    *current = MRC_API_CURRENT_VERSION, *oldest = MRC_API_LAST_SUPPORTED_VERSION;
    *vendor = MRC_VENDOR_API_CURRENT_VERSION, *oldest_vendor = MRC_VENDOR_API_LAST_SUPPORTED_VERSION;
}

mrc_context* mrc_create_context(ibv_context* verbs, mrc_context_attr* wanted) {
    if (!is_in_the_lab()) return error_of(-ENODEV), nullptr;
    if (device_facts().is_roce) return error_of(unsupported("mrc.h with the transport roce")), nullptr;
    const uint32_t version = wanted ? wanted->mrc_api_version_used : 0;
    return new mrc_context{verbs, !version || version >= MRC_API_VER(1, 0, 1)};
}

int mrc_destroy_context(mrc_context* context) { return delete context, 0; }

int mrc_create_comp_channel(mrc_context* context, mrc_comp_channel** to) {
    return *to = reinterpret_cast<mrc_comp_channel*>(ibv_create_comp_channel(context->verbs)), 0;
}

int mrc_get_comp_channel_fd(mrc_comp_channel* channel, int* to) { return *to = plain(channel)->fd, 0; }
int mrc_destroy_comp_channel(mrc_comp_channel* channel) { return ibv_destroy_comp_channel(plain(channel)); }

mrc_cq* mrc_create_cq(mrc_context* context, int entries, void* cq_context, mrc_comp_channel* channel, int vector) {
    return reinterpret_cast<mrc_cq*>(ibv_create_cq(context->verbs, entries, cq_context, plain(channel), vector));
}

int mrc_poll_cq(mrc_cq* cq, int room, ibv_wc* to) { return ibv_poll_cq(plain(cq), room, to); }
int mrc_destroy_cq(mrc_cq* cq) { return ibv_destroy_cq(plain(cq)); }
int mrc_req_notify_cq(mrc_cq* cq, int solicited_only) { return ibv_req_notify_cq(plain(cq), solicited_only); }
void mrc_ack_cq_events(mrc_cq* cq, unsigned count) { ibv_ack_cq_events(plain(cq), count); }

int mrc_get_cq_event(mrc_comp_channel* channel, mrc_cq** cq, void** cq_context) {
    return ibv_get_cq_event(plain(channel), reinterpret_cast<ibv_cq**>(cq), cq_context);
}

mrc_qp_hint* mrc_create_qp_hint(mrc_context*, mrc_qp_hint_init_attr* wanted) {
    return new mrc_qp_hint{wanted->attr, 0};
}

int mrc_destroy_qp_hint(mrc_qp_hint* hint) { return hint->users ? status_of(-EBUSY) : (delete hint, 0); }
int mrc_query_qp_hint(mrc_qp_hint* hint, mrc_qp_hint_attr* to, int mask) { return copy_hint(*to, hint->attributes, mask), 0; }

int mrc_modify_qp_hint(mrc_qp_hint* hint, mrc_qp_hint_attr* given, int mask) {
    if (hint->users) return status_of(unsupported("mrc_modify_qp_hint while QPs have the hint", EBUSY));
    return copy_hint(hint->attributes, *given, mask), 0;
}

mrc_qp* mrc_create_qp(mrc_context*, mrc_qp_init_attr* wanted) {
    if (!wanted->pd || wanted->protocol_version & ~MRC_PROTOCOL_VERSION_1) return error_of(-EINVAL), nullptr;
    auto* const qp = new mrc_qp{nullptr, *wanted, nullptr};
    ibv_cq* const receives = plain(wanted->recv_cq ? wanted->recv_cq : wanted->send_cq);
    ibv_qp_init_attr plain_qp{qp, plain(wanted->send_cq), receives, nullptr, wanted->cap, IBV_QPT_RC, wanted->sq_sig_all};
    return (qp->verbs = ibv_create_qp(wanted->pd, &plain_qp)) ? qp : (delete qp, nullptr);
}

int mrc_destroy_qp(mrc_qp* qp) {
    if (const int error = ibv_destroy_qp(qp->verbs)) return error;
    return use_hint(*qp, nullptr), delete qp, 0;
}

int mrc_modify_qp(mrc_qp* qp, ibv_qp_attr* verbs, int verbs_mask, mrc_qp_attr* given, int mask) {
    const ibv_qp_attr none{};
    const MrcAttributes wishes = given ? wishes_of(*given, mask) : MrcAttributes{};
    if (const int error = mrclab_modify_qp(qp->verbs, verbs ? verbs : &none, verbs_mask, &wishes)) return error;
    if (given && mask & MRC_QP_HINT) use_hint(*qp, given->qp_hint);
    return 0;
}

int mrc_query_qp(mrc_qp* qp, ibv_qp_attr* verbs, int verbs_mask, mrc_qp_attr* to, int, mrc_qp_init_attr* created) {
    ibv_qp_init_attr unused;
    if (verbs)
        if (const int error = ibv_query_qp(qp->verbs, verbs, verbs_mask, &unused)) return error;
    if (created) *created = qp->created;
    if (!to) return 0;
    MrcAttributes own;
    if (const int error = error_of(call("query_qp", qp->verbs->qp_num, &own))) return error;
    *to = {};
    to->mpr.mpr = own.peer_mpr, to->mpr.mpr_dest = own.mpr;
    to->wimm.max_wimm = own.peer_immediates, to->wimm.max_wimm_dest = own.immediates;
    to->timeout = own.timeout, to->retry.linear_cnt = own.linear_retries, to->retry.exp_cnt = own.exponential_retries;
    to->profile.ev_profile_id = own.ev_profile, to->profile.cc_profile_id = own.cc_profile, to->qp_hint = qp->hint;
    to->cap = own.dynamic_mpr * MRC_QP_CAP_DYNAMIC_MPR | !own.trim_nack_dest * MRC_QP_CAP_TRIM_NACK_DEST_UNSUPPORTED |
              !own.service_time * MRC_QP_CAP_SVC_TIME_DEST_UNSUPPORTED;
    return 0;
}

int mrc_get_qpn(mrc_qp* qp, uint32_t* to) { return *to = qp->verbs->qp_num, 0; }
int mrc_post_send(mrc_qp* qp, ibv_send_wr* first, ibv_send_wr** bad) { return ibv_post_send(qp->verbs, first, bad); }
int mrc_post_recv(mrc_qp* qp, ibv_recv_wr* first, ibv_recv_wr** bad) { return ibv_post_recv(qp->verbs, first, bad); }

int mrc_get_async_event(mrc_context* context, mrc_async_event* to) {
    ibv_async_event event;
    if (ibv_get_async_event(context->verbs, &event)) return -1;
    to->event_type = event.event_type;
    if (event.event_type == IBV_EVENT_PORT_ACTIVE || event.event_type == IBV_EVENT_PORT_ERR) {
        to->element.port_num = event.element.port_num;
    } else {
        to->element.qp = static_cast<mrc_qp*>(event.element.qp->qp_context);
    }
    return 0;
}

void mrc_ack_async_event(mrc_async_event*) {}
}

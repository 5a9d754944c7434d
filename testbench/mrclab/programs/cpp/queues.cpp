// libibverbs: completion queues and their channels, queue pairs, and work requests.
#include <endian.h>

#include <algorithm>
#include <iterator>

#include "provider.h"

using namespace mrclab;

namespace {

// What a processor takes for them. A request that follows another in a list needs no doorbell of its own.
constexpr int64_t POST_NS = 50, CHAINED_NS = 10, POLL_NS = 20;

int poll_cq(ibv_cq* handle, int room, ibv_wc* to) {
    if (!static_cast<Cq*>(handle)->waiting) return mrclab_poll_failed(), 0;
    struct {
        int64_t wr_id, status, qp_num, byte_len, is_receive, immediate;
    } entries[64];
    mrclab_spend(POLL_NS);
    int count = 0;
    while (count < room && static_cast<Cq*>(handle)->waiting) {
        const int64_t taken = call("poll_cq", handle->handle, std::min<int>(room - count, std::size(entries)), entries);
        if (taken < 0) return status_of(taken);
        for (int64_t n = 0; n < taken; ++n) {
            ibv_wc& wc = to[count++] = {};
            wc.wr_id = entries[n].wr_id, wc.status = static_cast<ibv_wc_status>(entries[n].status);
            wc.qp_num = entries[n].qp_num, wc.byte_len = entries[n].byte_len;
            wc.opcode = entries[n].is_receive ? IBV_WC_RECV_RDMA_WITH_IMM : IBV_WC_RDMA_WRITE;
            if (entries[n].immediate >= 0)
                wc.wc_flags = IBV_WC_WITH_IMM, wc.imm_data = htobe32(entries[n].immediate);
        }
    }
    return count;
}

int req_notify_cq(ibv_cq* cq, int solicited_only) { return error_of(call("arm_cq", cq->handle, solicited_only)); }

int64_t post_one(const Qp& qp, const ibv_send_wr& wr) {
    switch (wr.opcode) {
        case IBV_WR_RDMA_WRITE:
        case IBV_WR_RDMA_WRITE_WITH_IMM: break;
        case IBV_WR_SEND:
        case IBV_WR_SEND_WITH_IMM: return unsupported("IBV_WR_SEND");
        case IBV_WR_RDMA_READ: return unsupported("IBV_WR_RDMA_READ");
        default: return unsupported("a request other than RDMA Write");
    }
    const int64_t immediate = wr.opcode == IBV_WR_RDMA_WRITE ? -1 : int64_t{be32toh(wr.imm_data)};
    const bool signaled = qp.created.sq_sig_all || wr.send_flags & IBV_SEND_SIGNALED;
    return call("post_send", qp.qp_num, wr.wr_id, wr.sg_list, wr.num_sge, wr.wr.rdma.remote_addr, wr.wr.rdma.rkey,
                immediate, signaled, wr.send_flags & IBV_SEND_SOLICITED, wr.send_flags & IBV_SEND_INLINE);
}

template <class Request, class Post>
int post_list(Request* first, Request** bad, Post post) {
    for (Request* wr = first; wr; wr = wr->next) {
        mrclab_spend(wr == first ? POST_NS : CHAINED_NS);
        if (const int error = error_of(post(*wr))) return *bad = wr, error;
    }
    return 0;
}

int post_send(ibv_qp* qp, ibv_send_wr* first, ibv_send_wr** bad) {
    return post_list(first, bad, [&](const ibv_send_wr& wr) { return post_one(*static_cast<Qp*>(qp), wr); });
}

int post_recv(ibv_qp* qp, ibv_recv_wr* first, ibv_recv_wr** bad) {
    return post_list(first, bad, [&](const ibv_recv_wr& wr) { return call("post_recv", qp->qp_num, wr.wr_id); });
}

void remember(ibv_qp_attr& kept, const ibv_qp_attr& given, int mask) {
#define KEEP(BIT, FIELD) \
    if (mask & IBV_QP_##BIT) kept.FIELD = given.FIELD
    KEEP(ACCESS_FLAGS, qp_access_flags);
    KEEP(PKEY_INDEX, pkey_index);
    KEEP(PORT, port_num);
    KEEP(AV, ah_attr);
    KEEP(PATH_MTU, path_mtu);
    KEEP(TIMEOUT, timeout);
    KEEP(RETRY_CNT, retry_cnt);
    KEEP(RNR_RETRY, rnr_retry);
    KEEP(RQ_PSN, rq_psn);
    KEEP(MAX_QP_RD_ATOMIC, max_rd_atomic);
    KEEP(MIN_RNR_TIMER, min_rnr_timer);
    KEEP(SQ_PSN, sq_psn);
    KEEP(MAX_DEST_RD_ATOMIC, max_dest_rd_atomic);
    KEEP(DEST_QPN, dest_qp_num);
}

}  // namespace

void mrclab::add_queue_operations(verbs_context& extended) {
    ibv_context_ops& ops = extended.context.ops;
    ops.poll_cq = poll_cq, ops.req_notify_cq = req_notify_cq, ops.post_send = post_send, ops.post_recv = post_recv;
}

extern "C" {

ibv_comp_channel* ibv_create_comp_channel(ibv_context* context) {
    return new ibv_comp_channel{context, static_cast<int>(call("create_comp_channel")), 0};
}

int ibv_destroy_comp_channel(ibv_comp_channel* channel) {
    return released(channel, channel->refcnt ? -EBUSY : call("close_file", channel->fd));
}

ibv_cq* ibv_create_cq(ibv_context* context, int entries, void* cq_context, ibv_comp_channel* channel, int) {
    auto* const cq = new Cq{};
    const int64_t handle = call("create_cq", cq, &cq->waiting, entries, channel ? channel->fd : -1);
    if (error_of(handle)) return delete cq, nullptr;
    cq->context = context, cq->channel = channel, cq->cq_context = cq_context;
    cq->handle = handle, cq->cqe = entries;
    if (channel) ++channel->refcnt;
    return cq;
}

// The lab's queues grow as they must.
int ibv_resize_cq(ibv_cq* cq, int entries) { return cq->cqe = entries, 0; }

int ibv_destroy_cq(ibv_cq* cq) {
    const int64_t result = call("destroy_cq", cq->handle);
    if (result >= 0 && cq->channel) --cq->channel->refcnt;
    return released(static_cast<Cq*>(cq), result);
}

int ibv_get_cq_event(ibv_comp_channel* channel, ibv_cq** cq, void** cq_context) {
    const int64_t address = call("get_cq_event", channel->fd);
    if (status_of(address)) return -1;
    *cq = reinterpret_cast<ibv_cq*>(address);
    return *cq_context = (*cq)->cq_context, 0;
}

void ibv_ack_cq_events(ibv_cq* cq, unsigned count) { cq->comp_events_completed += count; }

ibv_qp* ibv_create_qp(ibv_pd* pd, ibv_qp_init_attr* wanted) {
    if (wanted->qp_type != IBV_QPT_RC) return error_of(unsupported("a QP other than IBV_QPT_RC")), nullptr;
    if (!wanted->send_cq || !wanted->recv_cq) return error_of(-EINVAL), nullptr;
    auto* const qp = new Qp{};
    const ibv_qp_cap& cap = wanted->cap;
    const int64_t number = call("create_qp", qp, pd->handle, wanted->send_cq->handle, wanted->recv_cq->handle,
                                cap.max_send_wr, cap.max_recv_wr, cap.max_send_sge, cap.max_inline_data);
    if (error_of(number)) return delete qp, nullptr;
    qp->context = pd->context, qp->qp_context = wanted->qp_context, qp->pd = pd;
    qp->send_cq = wanted->send_cq, qp->recv_cq = wanted->recv_cq;
    qp->handle = qp->qp_num = number, qp->state = IBV_QPS_RESET, qp->qp_type = IBV_QPT_RC;
    qp->created = *wanted, qp->attributes.cap = cap;
    return qp;
}

int mrclab_modify_qp(ibv_qp* handle, const ibv_qp_attr* given, int mask, const MrcAttributes* more) {
    auto* const qp = static_cast<Qp*>(handle);
    if (mask & (IBV_QP_ALT_PATH | IBV_QP_PATH_MIG_STATE)) return error_of(unsupported("IBV_QP_ALT_PATH"));
    const ibv_qp_state state = mask & IBV_QP_STATE ? given->qp_state : qp->state;
    if (mask & IBV_QP_CUR_STATE && given->cur_qp_state != qp->state) return error_of(-EINVAL);
    const auto of = [&](int bit, int64_t value) { return mask & bit ? value : -1; };
    const int64_t result =
        call("modify_qp", qp->qp_num, state, of(IBV_QP_AV, int64_t(&given->ah_attr.grh.dgid)),
             of(IBV_QP_DEST_QPN, given->dest_qp_num), of(IBV_QP_PATH_MTU, 128 << (given->path_mtu & 7)),
             of(IBV_QP_RQ_PSN, given->rq_psn & 0xFFFFFF), of(IBV_QP_SQ_PSN, given->sq_psn & 0xFFFFFF), more);
    if (result >= 0) qp->state = state, remember(qp->attributes, *given, mask);
    return error_of(result);
}

int ibv_modify_qp(ibv_qp* qp, ibv_qp_attr* attributes, int mask) {
    return mrclab_modify_qp(qp, attributes, mask, nullptr);
}

int ibv_query_qp(ibv_qp* handle, ibv_qp_attr* attributes, int, ibv_qp_init_attr* created) {
    auto* const qp = static_cast<Qp*>(handle);
    const int64_t state = call("query_qp", qp->qp_num, nullptr);
    if (state < 0) return error_of(state);
    *attributes = qp->attributes, *created = qp->created;
    attributes->qp_state = attributes->cur_qp_state = qp->state = static_cast<ibv_qp_state>(state);
    return 0;
}

// Packets are placed as they come.
int ibv_query_qp_data_in_order(ibv_qp*, ibv_wr_opcode, uint32_t) { return 0; }

int ibv_destroy_qp(ibv_qp* qp) { return released(static_cast<Qp*>(qp), call("destroy_qp", qp->qp_num)); }

const char* ibv_wc_status_str(ibv_wc_status status) {
    switch (status) {
        case IBV_WC_SUCCESS: return "success";
        case IBV_WC_LOC_LEN_ERR: return "local length error";
        case IBV_WC_LOC_QP_OP_ERR: return "local QP operation error";
        case IBV_WC_LOC_PROT_ERR: return "local protection error";
        case IBV_WC_WR_FLUSH_ERR: return "flushed";
        case IBV_WC_REM_INV_REQ_ERR: return "remote invalid request error";
        case IBV_WC_REM_ACCESS_ERR: return "remote access error";
        case IBV_WC_REM_OP_ERR: return "remote operation error";
        case IBV_WC_RETRY_EXC_ERR: return "transport retries exceeded";
        default: return "unknown";
    }
}
}

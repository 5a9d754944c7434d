// control [PEER]: OCP's API from one end to the other. The end that names its peer steers and writes.
#include <mrc_ctl.h>

#include "common.h"

enum { SIZE = 400000, PROFILE = 7, FORMAT = 3, CC = 9 };

static struct mrc_context* context;
static struct mrc_cq* cq;
static struct ibv_mr* mr;
static struct card peer;

static struct mrc_qp* connected(struct ibv_context* verbs, struct mrc_qp_attr more, int mask) {
    struct mrc_qp_init_attr wanted = {.send_cq = cq, .recv_cq = cq, .cap = {4, 1, 1, 1}, .sq_sig_all = 1, .pd = mr->pd};
    struct mrc_qp* qp = mrc_create_qp(context, &wanted);
    peer = (struct card){.rkey = mr->rkey, .address = (uintptr_t)mr->addr};
    CHECK(qp && !mrc_get_qpn(qp, &peer.qp_num) && !ibv_query_gid(verbs, 1, 0, &peer.gid));
    swap(&peer, sizeof peer);
    CHECK(!mrc_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_INIT}, IBV_QP_STATE, &more, mask));
    struct ibv_qp_attr attributes = ready_to_receive(peer);
    CHECK(!mrc_modify_qp(qp, &attributes, TO_RTR, &more, 0));
    attributes = (struct ibv_qp_attr){.qp_state = IBV_QPS_RTS, .sq_psn = 0xFFFFFE};
    CHECK(!mrc_modify_qp(qp, &attributes, IBV_QP_STATE | IBV_QP_SQ_PSN, &more, 0));
    return barrier(), qp;
}

static void transfer(struct mrc_qp* qp) {
    struct ibv_sge all = {(uintptr_t)mr->addr, SIZE, mr->lkey};
    struct ibv_send_wr wr = {.sg_list = &all, .num_sge = 1, .wr.rdma = {peer.address, peer.rkey}}, *bad;
    struct ibv_wc wc;
    CHECK(!mrc_post_send(qp, &wr, &bad));
    while (!mrc_poll_cq(cq, 1, &wc)) {}
    CHECK(wc.status == IBV_WC_SUCCESS);
}

static int operate(int id, enum mrc_ctl_ev_op op, struct mrc_ctl_ev_op_entry* entries, int count) {
    struct mrc_ctl_ev_profile_attr profile = {.ev_op = {op, entries, count}};
    return mrc_ctl_modify_ev_profile(context, id, &profile, MRC_CTL_EV_PROFILE_EV_OP) ? -errno : profile.ev_op.entry_count;
}

static int move(enum mrc_ctl_profile_state state) {
    struct mrc_ctl_ev_profile_attr profile = {.profile_state = state};
    return mrc_ctl_modify_ev_profile(context, PROFILE, &profile, MRC_CTL_EV_PROFILE_STATE) ? errno : 0;
}

int main(int argc, char** argv) {
    meet(argv[1]);
    struct ibv_context* verbs = open_device();
    CHECK((context = mrc_create_context(verbs, NULL)) && (cq = mrc_create_cq(context, 8, NULL, NULL, 0)));
    CHECK(mr = ibv_reg_mr(ibv_alloc_pd(verbs), calloc(SIZE, 1), SIZE, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));
    struct mrc_qp* plain = connected(verbs, (struct mrc_qp_attr){0}, 0);
    if (argc < 2) return connected(verbs, (struct mrc_qp_attr){0}, 0), barrier(), 0;

    struct mrc_ctl_ev_op_entry evs[4];
    CHECK(operate(0, MRC_CTL_EV_OP_QUERY_EV_ARRAY, evs, 3) == -E2BIG);
    CHECK(operate(0, MRC_CTL_EV_OP_QUERY_EV_ARRAY, evs, 4) == 4);

    // The way through spine 1 is dead from here on.
    struct mrc_ctl_ep_req probes[4] = {0};
    struct mrc_ctl_ep_rsp answers[4];
    int answered;
    for (int n = 0; n < 4; ++n)
        probes[n] = (struct mrc_ctl_ep_req){50 + n, .dgid = peer.gid, MRC_CTL_EV_FMT_MODE_SRV6, evs[n].ev};
    CHECK(mrc_ctl_ep_batch_send_wait(context, 0, MRC_CTL_EP_OP_EV_PROBE, probes, 4, 50000, answers, &answered));
    CHECK(errno == ETIMEDOUT && answered == 3);
    for (int n = 0; n < 3; ++n) CHECK(answers[n].req_id != 51 && answers[n].port == 1 && answers[n].rtt > 8000);

    struct mrc_ctl_ev_fmt_profile_attr format = {MRC_CTL_PROFILE_OFFLINE, .ev_fmt_mode = MRC_CTL_EV_FMT_MODE_SRV6};
    CHECK(!mrc_ctl_modify_ev_fmt_profile(context, FORMAT, &format, MRC_CTL_EV_FMT_PROFILE_STATE | MRC_CTL_EV_FMT_PROFILE_MODE));
    struct mrc_ctl_ev_profile_attr profile = {MRC_CTL_PROFILE_OFFLINE, 0, MRC_CTL_EV_MODE_EXP, FORMAT, 3, 1, MRC_CTL_EV_ASSUMED_BAD};
    CHECK(!mrc_ctl_modify_ev_profile(context, PROFILE, &profile, 0x7D) && move(MRC_CTL_PROFILE_ONLINE) == EINVAL);
    for (int n = 0; n < 3; ++n)
        CHECK(operate(PROFILE, MRC_CTL_EV_OP_REPLACE_EV, &(struct mrc_ctl_ev_op_entry){.ev_new = evs[n].ev}, 1) == 1);
    CHECK(!move(MRC_CTL_PROFILE_ONLINE));
    evs[2].state = MRC_CTL_EV_DENIED;
    CHECK(operate(PROFILE, MRC_CTL_EV_OP_MODIFY_EV_STATE, evs + 2, 1) == 1);
    CHECK(operate(PROFILE, MRC_CTL_EV_OP_MODIFY_EV_STATE, evs + 3, 1) == -ENOENT);

    struct mrc_ctl_cc_profile_attr cc = {0};
    CHECK(!mrc_ctl_query_cc_profile(context, 0, &cc, 0) && !strcmp(cc.algorithm, "uet-1.0-nscc"));
    struct mrc_ctl_cc_nscc_cfg tunables = *(const struct mrc_ctl_cc_nscc_cfg*)cc.cc_config;
    tunables.max_cwnd = 20000, cc.cc_config = &tunables;
    for (cc.profile_state = MRC_CTL_PROFILE_OFFLINE; cc.profile_state <= MRC_CTL_PROFILE_ONLINE; ++cc.profile_state)
        CHECK(!mrc_ctl_modify_cc_profile(context, CC, &cc, MRC_CTL_CC_PROFILE_STATE | MRC_CTL_CC_PROFILE_ALGORITHM | MRC_CTL_CC_PROFILE_CONFIG));

    struct mrc_comp_channel* events;
    CHECK(!mrc_create_comp_channel(context, &events));
    struct mrc_cq *news = mrc_ctl_create_ev_event_cq(context, 4, NULL, events, 0), *which;
    CHECK(news && !mrc_req_notify_cq(news, 0));
    const struct mrc_qp_attr more = {.timeout = 9, .profile = {PROFILE, CC}};
    struct mrc_qp* steered = connected(verbs, more, MRC_QP_TIMEOUT | MRC_QP_EV_PROFILE_ID | MRC_QP_CC_PROFILE_ID);
    struct mrc_qp_attr known;
    CHECK(!mrc_query_qp(steered, NULL, 0, &known, ~0, NULL) && known.timeout == 9 && known.profile.cc_profile_id == CC);
    const long began = now_ns();
    transfer(steered);
    CHECK(now_ns() - began > 8000L * SIZE / 20000);  // a window in each round trip

    struct mrc_ctl_ev_event event;
    CHECK(!mrc_get_cq_event(events, &which, &(void*){0}) && which == news && mrc_ctl_poll_ev_event(news, 1, &event) == 1);
    CHECK(event.profile_id == PROFILE && event.state == MRC_CTL_EV_ASSUMED_BAD && !memcmp(&event.ev, &evs[1].ev, sizeof event.ev));
    CHECK(operate(PROFILE, MRC_CTL_EV_OP_QUERY_EV_STATE, evs, 3) == 3);
    CHECK(evs[0].state == MRC_CTL_EV_GOOD && evs[1].state == MRC_CTL_EV_ASSUMED_BAD && evs[2].state == MRC_CTL_EV_DENIED);
    CHECK(move(MRC_CTL_PROFILE_OFFLINE) == EBUSY && !mrc_destroy_qp(steered) && !move(MRC_CTL_PROFILE_OFFLINE));

    struct mrc_ctl_port_attr port = {MRC_CTL_PORT_ADMIN_DISABLED};
    struct ibv_port_attr state;
    struct mrc_async_event change;
    CHECK(!mrc_ctl_modify_port(context, 1, &port, MRC_CTL_PORT_ADMIN_STATE) && !ibv_query_port(verbs, 1, &state));
    CHECK(state.state == IBV_PORT_DOWN && !mrc_get_async_event(context, &change));
    CHECK(change.event_type == IBV_EVENT_PORT_ERR && change.element.port_num == 1 && !mrc_destroy_qp(plain));
    barrier();
}

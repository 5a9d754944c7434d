// verbs CASE [PEER]: the end that names its peer writes.
#include <fcntl.h>
#include <poll.h>
#include <signal.h>

#include "common.h"

enum { SIZE = 40000, WRITABLE = IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE };
static const uint64_t IOVA = 0x8000000000000003;

static struct ibv_context* context;
static struct ibv_pd* pd;
static struct ibv_comp_channel* events;
static struct ibv_cq* cq;
static struct ibv_qp* qp;
static struct ibv_mr* mr;
static struct card peer;
static unsigned char* buffer;
static int writes;

static unsigned char pattern(int place) { return place * 7 + (place >> 8) + 1; }

static void connect_qp(void) {
    struct card own = {.qp_num = qp->qp_num, .rkey = mr->rkey, .address = IOVA};
    CHECK(!ibv_query_gid(context, 1, 3, &own.gid));
    peer = own, swap(&peer, sizeof peer);
    CHECK(!ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_INIT}, IBV_QP_STATE));
    struct ibv_qp_attr attributes = ready_to_receive(peer);
    CHECK(!ibv_modify_qp(qp, &attributes, TO_RTR));
    attributes = (struct ibv_qp_attr){.qp_state = IBV_QPS_RTS, .sq_psn = 0xFFFFFE};
    CHECK(!ibv_modify_qp(qp, &attributes, IBV_QP_STATE | IBV_QP_SQ_PSN));
    for (int n = 0; n < 4; ++n) CHECK(!ibv_post_recv(qp, &(struct ibv_recv_wr){.wr_id = 100 + n}, &(struct ibv_recv_wr*){0}));
    barrier();
}

static int post(uint64_t id, struct ibv_sge* pieces, int count, int to, int flags, int immediate) {
    struct ibv_send_wr wr = {.wr_id = id, .sg_list = pieces, .num_sge = count, .send_flags = flags}, *bad;
    wr.opcode = immediate < 0 ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_WRITE_WITH_IMM, wr.imm_data = htonl(immediate);
    wr.wr.rdma.remote_addr = peer.address + to, wr.wr.rdma.rkey = peer.rkey;
    return ibv_post_send(qp, &wr, &bad);
}

static struct ibv_sge* piece(int from, int size) {
    static struct ibv_sge one;
    return one = (struct ibv_sge){IOVA + from, size, mr->lkey}, &one;
}

static struct ibv_wc next(void) {
    struct ibv_wc wc;
    while (!ibv_poll_cq(cq, 1, &wc)) {}
    return wc;
}

static void data(void) {
    if (writes) {
        struct ibv_sge pieces[] = {*piece(1000, 3), *piece(1003, 0), *piece(1003, 8997)};
        unsigned char words[100];
        memcpy(words, buffer + 10000, 100);
        CHECK(!post(1, piece(0, 1000), 1, 0, 0, -1) && !post(2, pieces, 3, 1000, 0, -1));
        CHECK(!post(3, &(struct ibv_sge){(uintptr_t)words, 100, 0}, 1, 10000, IBV_SEND_INLINE, -1));
        memset(words, 0, 100);
        CHECK(!post(~0ull, piece(10100, SIZE - 10100), 1, 10100, IBV_SEND_SIGNALED, 0x11223344));
        struct ibv_wc wc = next();
        CHECK(wc.wr_id == ~0ull && wc.status == IBV_WC_SUCCESS && wc.opcode == IBV_WC_RDMA_WRITE);
        CHECK(!ibv_poll_cq(cq, 1, &wc));
    } else {
        const struct ibv_wc wc = next();
        CHECK(wc.wr_id == 100 && wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM && wc.wc_flags == IBV_WC_WITH_IMM);
        CHECK(ntohl(wc.imm_data) == 0x11223344 && wc.byte_len == SIZE - 10100 && wc.qp_num == qp->qp_num);
        for (int n = 0; n < SIZE; ++n) CHECK(buffer[n] == pattern(n));
        CHECK(!buffer[-1] && !buffer[SIZE]);
    }
}

static void reconnect(void) {
    data(), barrier();
    CHECK(!ibv_modify_qp(qp, &(struct ibv_qp_attr){.qp_state = IBV_QPS_RESET}, IBV_QP_STATE));
    if (!writes) memset(buffer, 0, SIZE);
    connect_qp(), data();
}

// Prints how many receives had completed at the first event.
static void solicited(void) {
    CHECK(!ibv_req_notify_cq(cq, 1));
    barrier();
    if (writes) {
        CHECK(!post(1, NULL, 0, 0, 0, 1) && !usleep(100) && !post(2, NULL, 0, 0, IBV_SEND_SOLICITED, 2));
        return;
    }
    struct ibv_cq* which;
    void* own;
    struct ibv_wc wc[4];
    CHECK(!fcntl(events->fd, F_SETFL, O_NONBLOCK) && ibv_get_cq_event(events, &which, &own) && errno == EAGAIN);
    CHECK(poll(&(struct pollfd){events->fd, POLLIN}, 1, 5) == 1);
    CHECK(!ibv_get_cq_event(events, &which, &own) && which == cq && own == &peer);
    printf("%d\n", ibv_poll_cq(cq, 4, wc));
    CHECK(poll(&(struct pollfd){events->fd, POLLIN}, 1, 1) == 0);
}

static void refused(void) {
    if (writes) {
        CHECK(!post(1, piece(0, 10), 1, SIZE - 9, 0, -1) && !post(2, piece(0, 1), 1, 0, 0, -1));
        int statuses[3] = {0};
        for (int n = 0; n < 6; ++n) {
            const struct ibv_wc wc = next();
            statuses[wc.wr_id < 100 ? wc.wr_id : 0] += wc.status;
        }
        CHECK(statuses[1] == IBV_WC_REM_ACCESS_ERR && statuses[2] == IBV_WC_WR_FLUSH_ERR);
        CHECK(statuses[0] == 4 * IBV_WC_WR_FLUSH_ERR);
    } else {
        struct ibv_async_event event;
        CHECK(!ibv_get_async_event(context, &event));
        CHECK(event.event_type == IBV_EVENT_QP_ACCESS_ERR && event.element.qp == qp && !buffer[SIZE - 9]);
    }
    struct ibv_qp_attr attributes;
    CHECK(!ibv_query_qp(qp, &attributes, IBV_QP_STATE, &(struct ibv_qp_init_attr){0}));
    CHECK(attributes.qp_state == IBV_QPS_ERR && attributes.dest_qp_num == peer.qp_num);
}

static void limits(void) {
    if (!writes) return;
    struct ibv_send_wr send = {.opcode = IBV_WR_SEND}, *bad;
    CHECK(ibv_post_send(qp, &send, &bad) == EOPNOTSUPP && bad == &send);
    CHECK(!ibv_create_srq(pd, &(struct ibv_srq_init_attr){0}) && errno == EOPNOTSUPP);
    CHECK(!ibv_create_cq_ex(context, &(struct ibv_cq_init_attr_ex){.cqe = 1}) && errno == EOPNOTSUPP);
    CHECK(!ibv_reg_mr(pd, (void*)4096, 10, 0) && errno == EFAULT);
    CHECK(!ibv_reg_mr(pd, "constant", 8, WRITABLE) && errno == EFAULT);
    CHECK(ibv_dealloc_pd(pd) == EBUSY && ibv_destroy_cq(cq) == EBUSY);
    CHECK(post(0, piece(0, 101), 1, 0, IBV_SEND_INLINE, -1) == EINVAL);
    for (int n = 0; n < 8; ++n) CHECK(!post(n, piece(0, 1), 1, 0, n == 7 ? IBV_SEND_SIGNALED : 0, -1));
    CHECK(post(8, piece(0, 1), 1, 0, 0, -1) == ENOMEM && next().wr_id == 7);
    struct ibv_sge pieces[] = {*piece(0, 1), *piece(SIZE, 1)};
    CHECK(!post(9, pieces, 2, 0, 0, -1));
    struct ibv_wc wc;
    while ((wc = next()).wr_id != 9) {}
    CHECK(wc.status == IBV_WC_LOC_PROT_ERR);
}

// Each kind of loop waits for one byte, and then prints the time since the start.
static void spins(void) {
    volatile unsigned char* flags = buffer;
    const long began = now_ns();
    for (int kind = 0; kind < 4; ++kind) {
        long rounds = 0;
        if (writes) {
            CHECK(!usleep(100) && !post(0, piece(0, 1), 1, 64 * kind + 40 * (kind == 2), 0, -1));
            continue;
        }
        if (kind == 0)
            while (!flags[0]) {}
        if (kind == 1)
            while (!flags[64]) ++rounds;
        for (int n = 0; kind == 2 && !flags[128 + n]; n = (n + 1) % 50) {}
        if (kind == 3)
            while (!flags[192]) now_ns();
        printf("%ld\n", now_ns() - began + (rounds < 0));
    }
}

// The writer polls its empty queue for a while by the clock, which it reads ever more rarely, and then writes.
static void paces(void) {
    for (int polls = 1; writes && polls <= 4096; polls *= 4) {
        const long until = now_ns() + 1000000;
        long left;
        while ((left = now_ns()) < until)
            for (int n = 0; n < polls; ++n) CHECK(!ibv_poll_cq(cq, 1, &(struct ibv_wc){0}));
        CHECK(!post(0, piece(0, 1), 1, 0, IBV_SEND_SIGNALED, -1) && !next().status);
        printf("%ld\n", now_ns() - left);
    }
}

// It reads registered memory for a long time, and is no spin.
static void computes(void) {
    const long began = now_ns();
    volatile unsigned char* bytes = buffer;
    unsigned sum = 0;
    for (int n = 0; n < 200000000; ++n) sum += bytes[n % 1024];
    for (volatile int n = 0; n < 100000000; ++n) {}
    printf("%u %ld\n", sum, now_ns() - began);
}

static void starves(void) { writes ? (void)next() : (void)({ while (!*(volatile unsigned char*)buffer) {} }); }

int main(int argc, char** argv) {
    meet(argv[2]), writes = argc > 2;
    CHECK((context = open_device()) && (pd = ibv_alloc_pd(context)) && (events = ibv_create_comp_channel(context)));
    CHECK(cq = ibv_create_cq(context, 16, &peer, events, 0));
    struct ibv_qp_init_attr wanted = {.send_cq = cq, .recv_cq = cq, .cap = {8, 4, 3, 1, 100}, .qp_type = IBV_QPT_RC};
    CHECK(qp = ibv_create_qp(pd, &wanted));
    buffer = (unsigned char*)calloc(SIZE + 2, 1) + 1;
    for (int n = 0; writes && n < SIZE; ++n) buffer[n] = pattern(n);
    CHECK(mr = ibv_reg_mr_iova(pd, buffer, SIZE, IOVA, WRITABLE));
    connect_qp();
#define CASE(name) \
    if (!strcmp(argv[1], #name)) name();
    CASE(data) CASE(reconnect) CASE(solicited) CASE(refused) CASE(limits) CASE(spins) CASE(computes) CASE(starves)
    CASE(paces)
    barrier();
    CHECK(!ibv_destroy_qp(qp) && !ibv_dereg_mr(mr) && !ibv_destroy_cq(cq) && !ibv_destroy_comp_channel(events));
    CHECK(!ibv_dealloc_pd(pd) && !ibv_close_device(context));
}

// One RC QP of the guest's only RDMA device, with one region, driven by the commands in `obey`.
// Every answer ends in the line "status 0". Numbers are decimal.
//
// usage: verbs OWN_GID REGION_BYTES

#include <arpa/inet.h>
#include <err.h>
#include <infiniband/verbs.h>
#include <inttypes.h>
#include <poll.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NEED(condition) ((condition) ? (void)0 : err(1, "%s", #condition))

enum {
    PORT = 1,
    DEPTH = 32,
    RNR_TIMER = 24,  // 40.96 ms
    RETRIES = 7,     // which Soft-RoCE takes as no limit, for timeouts as for RNR NAKs
};

static struct ibv_comp_channel *channel;
static struct ibv_cq *cq;
static struct ibv_mr *region;
static struct ibv_qp *qp;
static int gid_index;

static union ibv_gid gid_of(const char *text) {
    union ibv_gid gid;
    NEED(inet_pton(AF_INET6, text, gid.raw) == 1);
    return gid;
}

static void open_qp(union ibv_gid own, size_t size) {
    struct ibv_device **devices = ibv_get_device_list(NULL);
    struct ibv_context *context;
    struct ibv_pd *pd;
    NEED(devices && devices[0]);
    NEED(context = ibv_open_device(devices[0]));
    for (union ibv_gid gid;; gid_index++) {
        NEED(!ibv_query_gid(context, PORT, gid_index, &gid));
        if (!memcmp(&gid, &own, sizeof gid)) break;
    }
    NEED(pd = ibv_alloc_pd(context));
    NEED(region = ibv_reg_mr(pd, calloc(size, 1), size, IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE));
    NEED(channel = ibv_create_comp_channel(context));
    NEED(cq = ibv_create_cq(context, 2 * DEPTH, NULL, channel, 0));
    // A receive's completion has no flag for the solicited bit: only this event shows it.
    NEED(!ibv_req_notify_cq(cq, true));
    struct ibv_qp_init_attr wanted = {
        .send_cq = cq,
        .recv_cq = cq,
        .cap = {.max_send_wr = DEPTH, .max_recv_wr = DEPTH, .max_send_sge = 1, .max_recv_sge = 1},
        .qp_type = IBV_QPT_RC,
        .sq_sig_all = true,
    };
    NEED(qp = ibv_create_qp(pd, &wanted));
    printf("%u %" PRIuPTR " %u\n", qp->qp_num, (uintptr_t)region->addr, region->rkey);
}

static void connect_qp(const char *arguments) {
    char peer[INET6_ADDRSTRLEN];
    unsigned mtu;
    struct ibv_qp_attr attr = {
        .qp_state = IBV_QPS_INIT,
        .port_num = PORT,
        .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
        .ah_attr = {.is_global = true, .port_num = PORT, .grh = {.sgid_index = gid_index, .hop_limit = 64}},
        .min_rnr_timer = RNR_TIMER,
        .retry_cnt = RETRIES,
        .rnr_retry = RETRIES,
    };
    NEED(sscanf(arguments, "%45s %u %u %u %u %hhu %hhu", peer, &attr.dest_qp_num, &attr.sq_psn, &attr.rq_psn,
                &mtu, &attr.ah_attr.grh.traffic_class, &attr.timeout) == 7);
    attr.ah_attr.grh.dgid = gid_of(peer);
    attr.path_mtu = IBV_MTU_256 + __builtin_ctz(mtu / 256);
    NEED(!ibv_modify_qp(qp, &attr, IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS));
    attr.qp_state = IBV_QPS_RTR;
    NEED(!ibv_modify_qp(qp, &attr,
                        IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                            IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER));
    attr.qp_state = IBV_QPS_RTS;
    NEED(!ibv_modify_qp(qp, &attr,
                        IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY |
                            IBV_QP_MAX_QP_RD_ATOMIC));
}

static void post_write(const char *arguments) {
    struct ibv_sge source = {.lkey = region->lkey};
    struct ibv_send_wr request = {.sg_list = &source}, *refused;
    int64_t immediate;  // negative for none
    int solicited;
    NEED(sscanf(arguments, "%" SCNu64 " %" SCNu64 " %u %" SCNu64 " %u %" SCNd64 " %d", &request.wr_id,
                &source.addr, &source.length, &request.wr.rdma.remote_addr, &request.wr.rdma.rkey, &immediate,
                &solicited) == 7);
    request.num_sge = source.length > 0;
    request.opcode = immediate < 0 ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_WRITE_WITH_IMM;
    request.imm_data = htonl(immediate);
    request.send_flags = solicited ? IBV_SEND_SOLICITED : 0;
    NEED(!ibv_post_send(qp, &request, &refused));
}

static void post_receive(const char *arguments) {
    struct ibv_recv_wr request = {.wr_id = strtoull(arguments, NULL, 10)}, *refused;
    NEED(!ibv_post_recv(qp, &request, &refused));
}

static void print_completions(void) {
    struct ibv_wc wc;
    int found;
    while ((found = ibv_poll_cq(cq, 1, &wc)) > 0) {
        bool carried = wc.status == IBV_WC_SUCCESS && wc.opcode == IBV_WC_RECV_RDMA_WITH_IMM;
        printf("%" PRIu64 " %u %" PRId64 " %s\n", wc.wr_id, wc.byte_len,
               carried ? (int64_t)ntohl(wc.imm_data) : -1, ibv_wc_status_str(wc.status));
    }
    NEED(found == 0);
}

// The event is left unread, so the answer stays 1.
static void print_solicited(void) {
    printf("%d\n", poll(&(struct pollfd){.fd = channel->fd, .events = POLLIN}, 1, 0));
}

static void obey(const char *command, const char *arguments) {
    if (!strcmp(command, "connect")) connect_qp(arguments);
    else if (!strcmp(command, "write")) post_write(arguments);
    else if (!strcmp(command, "receive")) post_receive(arguments);
    else if (!strcmp(command, "poll")) print_completions();
    else if (!strcmp(command, "solicited")) print_solicited();
    else if (!strcmp(command, "load")) NEED(fread(region->addr, region->length, 1, stdin));
    else if (!strcmp(command, "dump")) NEED(fwrite(region->addr, region->length, 1, stdout));
    else errx(1, "no command %s", command);
}

int main(int count, char **words) {
    NEED(count == 3);
    open_qp(gid_of(words[1]), strtoul(words[2], NULL, 10));
    for (char line[256];;) {
        puts("status 0");
        fflush(stdout);
        NEED(fgets(line, sizeof line, stdin));
        char *arguments = line, *command = strsep(&arguments, " \n");
        if (!strcmp(command, "quit")) return 0;
        obey(command, arguments);
    }
}

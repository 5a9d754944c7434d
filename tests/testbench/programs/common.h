// What the test programs share: a QP, connected through a socket.
#include <arpa/inet.h>
#include <errno.h>
#include <infiniband/verbs.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define CHECK(holds) \
    if (!(holds)) fprintf(stderr, "line %d: %s (%s)\n", __LINE__, #holds, strerror(errno)), exit(9)

struct card {
    union ibv_gid gid;
    uint32_t qp_num, rkey;
    uint64_t address;
};

static int channel;

static inline long now_ns(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000L + time.tv_nsec;
}

// Without a peer's name, it listens.
static inline void meet(const char* peer) {
    struct addrinfo hints = {.ai_flags = AI_PASSIVE}, *found;
    CHECK(!getaddrinfo(peer, "7000", &hints, &found));
    channel = socket(found->ai_family, found->ai_socktype, 0);
    if (peer) {
        CHECK(!connect(channel, found->ai_addr, found->ai_addrlen));
    } else {
        CHECK(!bind(channel, found->ai_addr, found->ai_addrlen) && !listen(channel, 1));
        CHECK((channel = accept(channel, NULL, NULL)) >= 0);
    }
}

static inline void swap(void* data, size_t size) {
    CHECK(write(channel, data, size) == (ssize_t)size && recv(channel, data, size, MSG_WAITALL) == (ssize_t)size);
}

static inline void barrier(void) { swap(&(char){0}, 1); }

static inline struct ibv_context* open_device(void) { return ibv_open_device(ibv_get_device_list(NULL)[0]); }

static inline struct ibv_qp_attr ready_to_receive(struct card peer) {
    struct ibv_qp_attr attributes = {.qp_state = IBV_QPS_RTR, .path_mtu = IBV_MTU_1024, .rq_psn = 0xFFFFFE};
    attributes.dest_qp_num = peer.qp_num, attributes.ah_attr.grh.dgid = peer.gid;
    return attributes;
}

enum { TO_RTR = IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN };

// libibverbs: the device, its ports and its events, protection domains and memory regions.
#include <dlfcn.h>
#include <endian.h>

#include <algorithm>
#include <bit>
#include <cstdio>
#include <cstring>

#include "provider.h"

#undef ibv_query_port
#undef ibv_reg_mr
#undef ibv_reg_mr_iova

using namespace mrclab;

namespace {

// As many as a RoCE NIC has with one address of each version. Programs often ask for the last.
constexpr int GIDS = 4;

ibv_device the_device{{}, IBV_NODE_CA, IBV_TRANSPORT_IB, "mrc0", "uverbs0", "", ""};

struct Mr : ibv_mr {
    bool is_exposed;
};

ibv_mtu mtu_of(int64_t bytes) {
    return static_cast<ibv_mtu>(std::min<int>(std::bit_width(uint64_t(bytes)) - 8, IBV_MTU_4096));
}

int query_port(ibv_context*, uint8_t port, ibv_port_attr* to, size_t size) {
    const int64_t is_up = call("query_port", port);
    if (is_up < 0) return error_of(is_up);
    const DeviceFacts facts = device_facts();
    ibv_port_attr all{};
    all.state = is_up ? IBV_PORT_ACTIVE : IBV_PORT_DOWN;
    all.phys_state = is_up ? 5 : 3;  // LinkUp or Disabled
    all.max_mtu = mtu_of(facts.mtu), all.active_mtu = mtu_of(facts.active_mtu);
    all.gid_tbl_len = GIDS, all.pkey_tbl_len = 1, all.max_vl_num = 1, all.max_msg_sz = 1u << 31;
    all.link_layer = IBV_LINK_LAYER_ETHERNET, all.flags = IBV_QPF_GRH_REQUIRED;
    // One, four or eight lanes of 2.5, 10, 25, 50 or 100 Gb/s, as InfiniBand numbers them.
    const int64_t gbps = facts.rate_gbps, lanes = gbps >= 800 ? 8 : gbps >= 100 ? 4 : 1, lane = gbps / lanes;
    all.active_width = lanes == 8 ? 4 : lanes == 4 ? 2 : 1;
    all.active_speed = lane >= 100 ? 128 : lane >= 50 ? 64 : lane >= 25 ? 32 : lane >= 10 ? 4 : 1;
    std::memcpy(to, &all, std::min(size, sizeof all));
    return 0;
}

int query_device_ex(ibv_context* context, const ibv_query_device_ex_input*, ibv_device_attr_ex* to, size_t size) {
    std::memset(to, 0, size);
    return ibv_query_device(context, &to->orig_attr);
}

}  // namespace

extern "C" {

// Some programs load libibverbs by hand. The others' search path depends on who calls, so this must jump.
void* dlopen(const char* file, int mode) {
    static const auto open = reinterpret_cast<decltype(dlopen)*>(dlsym(RTLD_NEXT, "dlopen"));
    static Dl_info own;
    if (file && std::strstr(file, "libibverbs.so") && dladdr(&the_device, &own)) file = own.dli_fname;
    return open(file, mode);
}

ibv_device** ibv_get_device_list(int* count) {
    if (count) *count = 1;
    return new ibv_device* [2] { &the_device, nullptr };
}

void ibv_free_device_list(ibv_device** list) { delete[] list; }
const char* ibv_get_device_name(ibv_device* device) { return device->name; }
int ibv_get_device_index(ibv_device*) { return 0; }
__be64 ibv_get_device_guid(ibv_device*) { return htobe64(device_facts().guid); }
int ibv_fork_init() { return 0; }
ibv_fork_status ibv_is_fork_initialized() { return IBV_FORK_UNNEEDED; }

ibv_context* ibv_open_device(ibv_device* device) {
    auto* extended = new verbs_context{};
    extended->sz = sizeof *extended;
    extended->query_port = query_port, extended->query_device_ex = query_device_ex;
    ibv_context& context = extended->context;
    context.device = device, context.abi_compat = __VERBS_ABI_IS_EXTENDED, context.num_comp_vectors = 1;
    context.cmd_fd = -1, context.async_fd = static_cast<int>(call("open_device"));
    add_queue_operations(*extended);
    add_refusals(*extended);
    return &context;
}

int ibv_close_device(ibv_context* context) {
    call("close_file", context->async_fd);
    return delete verbs_get_ctx(context), 0;
}

int ibv_query_device(ibv_context*, ibv_device_attr* to) {
    const DeviceFacts facts = device_facts();
    *to = {};
    std::snprintf(to->fw_ver, sizeof to->fw_ver, "mrclab");
    to->node_guid = to->sys_image_guid = htobe64(facts.guid);
    to->max_mr_size = uint64_t{1} << 47, to->page_size_cap = 4096;
    to->max_qp = facts.qps, to->max_qp_wr = facts.most_requests, to->max_sge = facts.most_pieces;
    to->max_cq = to->max_pd = 1 << 15, to->max_cqe = facts.most_entries, to->max_mr = facts.regions;
    to->max_pkeys = 1, to->phys_port_cnt = facts.ports;
    return 0;
}

int ibv_query_port(ibv_context* context, uint8_t port, _compat_ibv_port_attr* to) {
    return query_port(context, port, reinterpret_cast<ibv_port_attr*>(to), offsetof(ibv_port_attr, flags));
}

int ibv_query_gid(ibv_context*, uint8_t port, int index, ibv_gid* to) {
    const DeviceFacts facts = device_facts();
    if (port < 1 || port > facts.ports || index < 0 || index >= GIDS) return status_of(-EINVAL);
    return *to = facts.gid, 0;
}

int _ibv_query_gid_ex(ibv_context* context, uint32_t port, uint32_t index, ibv_gid_entry* to, uint32_t, size_t) {
    *to = {{}, index, port, IBV_GID_TYPE_ROCE_V2, 0};
    return ibv_query_gid(context, port, index, &to->gid) ? errno : 0;
}

ssize_t _ibv_query_gid_table(ibv_context* context, ibv_gid_entry* to, size_t room, uint32_t, size_t size) {
    const size_t count = device_facts().ports * GIDS;
    if (room < count) return -EINVAL;
    for (size_t n = 0; n < count; ++n) _ibv_query_gid_ex(context, 1 + n / GIDS, n % GIDS, to + n, 0, size);
    return count;
}

int ibv_query_gid_type(ibv_context*, uint8_t, unsigned, int* type) { return *type = 1, 0; }  // RoCEv2

int ibv_query_pkey(ibv_context*, uint8_t, int index, __be16* to) {
    return index ? status_of(-EINVAL) : (*to = htobe16(device_facts().p_key), 0);
}

int ibv_get_pkey_index(ibv_context*, uint8_t, __be16 key) { return be16toh(key) == device_facts().p_key ? 0 : -1; }

int ibv_get_async_event(ibv_context* context, ibv_async_event* to) {
    int64_t event[2];
    if (status_of(call("get_async_event", context->async_fd, event))) return -1;
    to->event_type = static_cast<ibv_event_type>(event[0]);
    std::memcpy(&to->element, &event[1], sizeof to->element);  // a QP, or a port's number
    return 0;
}

void ibv_ack_async_event(ibv_async_event*) {}

ibv_pd* ibv_alloc_pd(ibv_context* context) {
    const int64_t handle = call("alloc_pd");
    return error_of(handle) ? nullptr : new ibv_pd{context, uint32_t(handle)};
}

int ibv_dealloc_pd(ibv_pd* pd) { return released(pd, call("dealloc_pd", pd->handle)); }

ibv_mr* ibv_reg_mr_iova2(ibv_pd* pd, void* address, size_t size, uint64_t iova, unsigned access) {
    const bool is_exposed = access & IBV_ACCESS_REMOTE_WRITE;
    if (is_exposed && !(access & IBV_ACCESS_LOCAL_WRITE)) return error_of(-EINVAL), nullptr;
    if (access & IBV_ACCESS_ON_DEMAND) return error_of(unsupported("IBV_ACCESS_ON_DEMAND")), nullptr;
    if (access & IBV_ACCESS_ZERO_BASED) iova = 0;
    const int64_t key = call("reg_mr", pd->handle, address, size, iova, is_exposed);
    if (error_of(key)) return nullptr;
    if (is_exposed) mrclab_expose(address, size, true);
    return new Mr{{pd->context, pd, address, size, uint32_t(key), uint32_t(key), uint32_t(key)}, is_exposed};
}

ibv_mr* ibv_reg_mr_iova(ibv_pd* pd, void* address, size_t size, uint64_t iova, int access) {
    return ibv_reg_mr_iova2(pd, address, size, iova, access);
}

ibv_mr* ibv_reg_mr(ibv_pd* pd, void* address, size_t size, int access) {
    return ibv_reg_mr_iova2(pd, address, size, reinterpret_cast<uint64_t>(address), access);
}

int ibv_dereg_mr(ibv_mr* handle) {
    auto* const mr = static_cast<Mr*>(handle);
    if (mr->is_exposed) mrclab_expose(mr->addr, mr->length, false);
    return released(mr, call("dereg_mr", mr->handle));
}
}

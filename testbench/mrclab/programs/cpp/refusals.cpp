// The rest of libibverbs, and the doors to librdmacm. Each fails with its errno, and one line that names it.
#include "provider.h"

using namespace mrclab;

namespace {

template <class Result>
Result refuse(const char* name) {
    const int error = error_of(unsupported(name));
    if constexpr (__is_same(Result, int)) return error;
    return {};
}

// Gives a field of the operations a function of its own type.
template <class Name, class Result, class... Arguments>
void fill(Result (*&field)(Arguments...), Name) {
    field = [](Arguments...) { return refuse<Result>(Name{}()); };
}

}  // namespace

void mrclab::add_refusals(verbs_context& extended) {
#define REFUSE(FIELD, NAME) fill(extended.FIELD, [] { return NAME; })
    REFUSE(create_qp_ex, "ibv_create_qp_ex");
    REFUSE(create_cq_ex, "ibv_create_cq_ex");
    REFUSE(create_srq_ex, "ibv_create_srq_ex");
    REFUSE(open_qp, "ibv_open_qp");
    REFUSE(open_xrcd, "ibv_open_xrcd");
    REFUSE(ibv_create_flow, "ibv_create_flow");
    REFUSE(create_wq, "ibv_create_wq");
    REFUSE(create_rwq_ind_table, "ibv_create_rwq_ind_table");
    REFUSE(create_counters, "ibv_create_counters");
    REFUSE(alloc_dm, "ibv_alloc_dm");
    REFUSE(alloc_td, "ibv_alloc_td");
    REFUSE(alloc_parent_domain, "ibv_alloc_parent_domain");
    REFUSE(alloc_null_mr, "ibv_alloc_null_mr");
    REFUSE(advise_mr, "ibv_advise_mr");
    REFUSE(modify_cq, "ibv_modify_cq");
    REFUSE(modify_qp_rate_limit, "ibv_modify_qp_rate_limit");
    REFUSE(query_rt_values, "ibv_query_rt_values_ex");
    REFUSE(context.ops.alloc_mw, "ibv_alloc_mw");
}

// No argument is looked at, so none is declared.
#define RETURNS(RESULT, NAME, VALUE)              \
    extern "C" RESULT refused_##NAME() asm(#NAME); \
    RESULT refused_##NAME() { return refuse<int>(#NAME), VALUE; }
#define NO_OBJECT(NAME) RETURNS(void*, NAME, nullptr)
#define ERRNO(NAME) RETURNS(int, NAME, errno)
#define MINUS_ONE(NAME) RETURNS(int, NAME, -1)

NO_OBJECT(ibv_create_ah)
NO_OBJECT(ibv_create_ah_from_wc)
NO_OBJECT(ibv_create_srq)
NO_OBJECT(ibv_import_device)
NO_OBJECT(ibv_import_dm)
NO_OBJECT(ibv_import_mr)
NO_OBJECT(ibv_import_pd)
NO_OBJECT(ibv_qp_to_qp_ex)
NO_OBJECT(ibv_reg_dmabuf_mr)
NO_OBJECT(rdma_create_event_channel)
NO_OBJECT(rdma_get_devices)
ERRNO(ibv_attach_mcast)
ERRNO(ibv_detach_mcast)
ERRNO(ibv_query_ece)
ERRNO(ibv_set_ece)
MINUS_ONE(ibv_init_ah_from_wc)
MINUS_ONE(ibv_rereg_mr)
MINUS_ONE(ibv_resolve_eth_l2_from_gid)
MINUS_ONE(rdma_create_ep)
MINUS_ONE(rdma_create_id)
MINUS_ONE(rdma_getaddrinfo)

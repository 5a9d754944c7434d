// OCP's mrc_ctl.h. It only translates: the profiles are the host's, and the lab keeps them (control.py).
#include <mrc_ctl.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <vector>

#include "mrc_objects.h"

using namespace mrclab;

namespace {

constexpr const char* NSCC = "uet-1.0-nscc";
constexpr int64_t ABSENT = -1;

// Each list is in the order of the lab's enumeration.
constexpr int STATES[] = {MRC_CTL_PROFILE_INIT, MRC_CTL_PROFILE_OFFLINE, MRC_CTL_PROFILE_ONLINE};
constexpr int FORMATS[] = {MRC_CTL_EV_FMT_MODE_SRV6, MRC_CTL_EV_FMT_MODE_STEV, MRC_CTL_EV_FMT_MODE_UDP};
constexpr int MODES[] = {MRC_CTL_EV_MODE_AUTO, MRC_CTL_EV_MODE_EXP, MRC_CTL_EV_MODE_GEN};
constexpr int EV_STATES[] = {MRC_CTL_EV_GOOD, MRC_CTL_EV_ASSUMED_BAD, MRC_CTL_EV_DENIED};

// Beyond the list, if the value is not in it.
template <size_t N>
int64_t index_in(const int (&list)[N], int value) {
    size_t index = 0;
    while (index < N && list[index] != value) ++index;
    return index;
}

template <class Enumeration, size_t N>
void set(Enumeration& to, const int (&list)[N], int64_t index) {
    to = static_cast<Enumeration>(list[index]);
}

struct Ev {  // as `_EV` in control.py
    uint8_t value[32];
    int64_t port, state;

    Ev() = default;
    Ev(const mrc_ctl_ev& ev, int wanted = MRC_CTL_EV_GOOD) : port(ev.port), state(index_in(EV_STATES, wanted)) {
        std::memcpy(value, ev.val, sizeof value);
    }
    void copy_to(mrc_ctl_ev& ev) const { std::memcpy(ev.val, value, sizeof value), ev.port = port; }
};

// The rest of a struct that the caller has not marked as given may be anything.
struct Given {
    int mask;
    int64_t operator()(int bit, int64_t value) const { return mask & bit ? value : ABSENT; }
};

// For an array that the caller supplies. Tells how long it must be.
int64_t fit(int& count, int64_t needed) {
    if (needed < 0) return needed;
    const bool fits = needed <= count;
    count = static_cast<int>(needed);
    return fits ? 0 : -E2BIG;
}

int64_t query_evs(uint64_t id, mrc_ctl_ev_profile_attr& profile) {
    auto& operation = profile.ev_op;
    std::vector<Ev> evs(std::max(operation.entry_count, 0));
    int64_t result;
    if (operation.op == MRC_CTL_EV_OP_QUERY_EV_ARRAY) {
        result = fit(operation.entry_count, call("list_evs", id, evs.data(), evs.size()));
    } else if (operation.op == MRC_CTL_EV_OP_QUERY_EV_STATE) {
        for (size_t n = 0; n < evs.size(); ++n) evs[n] = operation.entries[n].ev;
        result = call("query_evs", id, evs.data(), evs.size());
    } else {
        return -EINVAL;
    }
    for (int n = 0; result >= 0 && n < operation.entry_count; ++n)
        evs[n].copy_to(operation.entries[n].ev), set(operation.entries[n].state, EV_STATES, evs[n].state);
    return result;
}

int64_t operate_on_evs(uint64_t id, mrc_ctl_ev_profile_attr& profile) {
    const auto& operation = profile.ev_op;
    const bool replaces = operation.op == MRC_CTL_EV_OP_REPLACE_EV;
    if (!replaces && operation.op != MRC_CTL_EV_OP_MODIFY_EV_STATE) return query_evs(id, profile);
    for (int n = 0; n < operation.entry_count; ++n) {
        const mrc_ctl_ev_op_entry& entry = operation.entries[n];
        const int state = replaces && !entry.state ? MRC_CTL_EV_GOOD : entry.state;
        const Ev old(entry.ev, state), fresh(entry.ev_new, state);
        const int64_t result = replaces ? call("replace_ev", id, &old, &fresh, entry.flags & MRC_CTL_EV_OP_F_ALL_COPIES)
                                        : call("set_ev_state", id, &old);
        if (result < 0) return result;
    }
    return 0;
}

// Fields only describe explicit EVs, so the lab keeps them as the bytes that they are.
template <class Field>
int64_t operate_on_fields(const char* kind, uint64_t id, bool modifies, Field* fields, int& count) {
    if (count < 0) return -EINVAL;
    const int64_t size = call(modifies ? "store_fields" : "load_fields", kind, id, fields, count * sizeof(Field));
    return modifies ? size : fit(count, size < 0 ? size : size / int64_t{sizeof(Field)});
}

int64_t operate(uint64_t id, mrc_ctl_ev_profile_attr& profile, int mask, bool may_modify) {
    if (mask & MRC_CTL_EV_PROFILE_EV_OP && mask & MRC_CTL_EV_PROFILE_EV_FIELDS_OP) return -EINVAL;
    if (mask & MRC_CTL_EV_PROFILE_EV_OP) return may_modify ? operate_on_evs(id, profile) : query_evs(id, profile);
    if (!(mask & MRC_CTL_EV_PROFILE_EV_FIELDS_OP)) return 0;
    auto& operation = profile.ev_fields_op;
    const bool modifies = operation.op == MRC_CTL_EV_FIELDS_OP_MODIFY_FIELDS;
    return modifies && !may_modify ? -EINVAL : operate_on_fields("ev", id, modifies, operation.fields, operation.field_count);
}

int64_t operate(uint64_t id, mrc_ctl_ev_fmt_profile_attr& profile, int mask, bool may_modify) {
    if (!(mask & MRC_CTL_EV_FMT_PROFILE_OP)) return 0;
    auto& operation = profile.ev_fmt_op;
    const bool modifies = operation.op == MRC_CTL_EV_FMT_OP_MODIFY_FIELDS;
    return modifies && !may_modify ? -EINVAL
                                   : operate_on_fields("format", id, modifies, operation.fmt_fields, operation.fmt_field_count);
}

// A profile leaves ONLINE before the changes that come with that, and gets there after them.
template <class Profile, class Change>
int modify(const char* kind, uint64_t id, const Profile& profile, int64_t state, int64_t expected, Change change) {
    int64_t result = call("check_profile", kind, id, expected);
    const bool goes_online = state != ABSENT && profile.profile_state == MRC_CTL_PROFILE_ONLINE;
    if (result >= 0 && state != ABSENT && !goes_online) result = call("move_profile", kind, id, state);
    if (result >= 0) result = change();
    if (result >= 0 && goes_online) result = call("move_profile", kind, id, state);
    return status_of(result);
}

// In the order of `_NSCC_FIELDS` in control.py.
#define EACH_TUNABLE(DO)                                                                                     \
    DO(disable_qa) DO(adjust_bytes_threshold) DO(adjust_period_threshold) DO(base_rtt) DO(eta) DO(fi) DO(fi_scale) \
    DO(gamma) DO(max_md_jump) DO(max_cwnd) DO(qa_gate) DO(qa_threshold) DO(target_delay)

std::map<mrc_cq*, bool> event_queues;  // with `has_ev_states`

}  // namespace

extern "C" {

int mrc_ctl_query_device(ibv_context*, mrc_ctl_device_attr* to) {
    if (status_of(call("check_library", MRCLAB_DIGEST))) return -1;
    static const char* algorithms[] = {NSCC, nullptr};
    const DeviceFacts facts = device_facts();
    *to = {};
    to->mrc_ctl_protocol_version = MRC_CTL_PROTOCOL_VERSION_1;
    to->ev.ev_max_fmt_profiles = to->ev.ev_max_profiles = to->cc.cc_max_profiles = facts.qps;
    to->ev.ev_max_count = facts.explicit_evs, to->ev.ev_free_count = call("free_explicit_evs");
    to->ev.ev_max_count_profile = facts.evs, to->ev.ev_count_align = 1, to->ev.ev_max_width = 8 * MRC_CTL_EV_MAX_BYTES;
    to->ev.ev_fmt_mode_mask = FORMATS[0] | FORMATS[1] | FORMATS[2];
    to->ev.ev_mode_mask = MRC_CTL_EV_MODE_AUTO | (facts.explicit_evs ? MRC_CTL_EV_MODE_EXP : 0);
    to->cc.algorithms = algorithms;
    to->phy_port_mask = ((1u << facts.ports) - 1) << 1;
    to->opt_attr = MRC_CTL_OPT_CAP_EV_PROFILE_MODIFY_ONLINE | MRC_CTL_OPT_CAP_CC_PROFILE_MODIFY_ONLINE |
                   MRC_CTL_OPT_CAP_EV_EVENT | MRC_CTL_OPT_CAP_EP_OP_EV_PROBE;
    return 0;
}

int mrc_ctl_query_device_ex(ibv_context* verbs, mrc_context*, mrc_ctl_device_attr* to, int* supported) {
    return *supported = !mrc_ctl_query_device(verbs, to), 0;
}

void mrc_ctl_query_version(uint32_t* current, uint32_t* oldest, uint32_t* vendor, uint32_t* oldest_vendor) {
    *current = MRC_CTL_API_CURRENT_VERSION, *oldest = MRC_CTL_API_LAST_SUPPORTED_VERSION;
    *vendor = MRC_CTL_VENDOR_API_CURRENT_VERSION, *oldest_vendor = MRC_CTL_VENDOR_API_LAST_SUPPORTED_VERSION;
}

int mrc_ctl_query_port(mrc_context*, uint8_t port, mrc_ctl_port_attr* to, int) {
    const int64_t enabled = call("administer_port", port, ABSENT);
    to->port_admin_state = enabled > 0 ? MRC_CTL_PORT_ADMIN_ENABLED : MRC_CTL_PORT_ADMIN_DISABLED;
    return status_of(enabled);
}

int mrc_ctl_modify_port(mrc_context*, uint8_t port, mrc_ctl_port_attr* given, int mask) {
    const bool enabled = given->port_admin_state == MRC_CTL_PORT_ADMIN_ENABLED;
    return status_of(call("administer_port", port, Given{mask}(MRC_CTL_PORT_ADMIN_STATE, enabled)));
}

int mrc_ctl_modify_ev_fmt_profile(mrc_context*, uint64_t id, mrc_ctl_ev_fmt_profile_attr* p, int mask) {
    const Given given{mask};
    return modify("format", id, *p, given(MRC_CTL_EV_FMT_PROFILE_STATE, index_in(STATES, p->profile_state)),
                  given(MRC_CTL_EV_FMT_PROFILE_CUR_STATE, index_in(STATES, p->cur_profile_state)), [&] {
                      const int64_t format = given(MRC_CTL_EV_FMT_PROFILE_MODE, index_in(FORMATS, p->ev_fmt_mode));
                      const int64_t result = call("set_format", id, format);
                      return result < 0 ? result : operate(id, *p, mask, true);
                  });
}

int mrc_ctl_query_ev_fmt_profile(mrc_context*, uint64_t id, mrc_ctl_ev_fmt_profile_attr* to, int mask) {
    int64_t own[2];
    if (status_of(call("describe_format", id, own))) return -1;
    set(to->cur_profile_state, STATES, own[0]), set(to->ev_fmt_mode, FORMATS, own[1]);
    to->profile_state = to->cur_profile_state;
    return status_of(operate(id, *to, mask, false));
}

int mrc_ctl_modify_ev_profile(mrc_context*, uint64_t id, mrc_ctl_ev_profile_attr* p, int mask) {
    const Given given{mask};
    if (mask & MRC_CTL_EV_PROFILE_EVENT_MASK && p->ev_event_mask & ~(MRC_CTL_EV_GOOD | MRC_CTL_EV_ASSUMED_BAD))
        return status_of(-EINVAL);
    const int events = bool(p->ev_event_mask & MRC_CTL_EV_GOOD) | bool(p->ev_event_mask & MRC_CTL_EV_ASSUMED_BAD) << 1;
    return modify("ev", id, *p, given(MRC_CTL_EV_PROFILE_STATE, index_in(STATES, p->profile_state)),
                  given(MRC_CTL_EV_PROFILE_CUR_STATE, index_in(STATES, p->cur_profile_state)), [&] {
                      const int64_t result = call(
                          "set_ev_profile", id, given(MRC_CTL_EV_PROFILE_MODE, index_in(MODES, p->ev_mode)),
                          given(MRC_CTL_EV_PROFILE_FMT_ID, p->ev_fmt_profile_id), given(MRC_CTL_EV_PROFILE_COUNT, p->ev_count),
                          given(MRC_CTL_EV_PROFILE_MIN_ACTIVE, p->ev_min_active), given(MRC_CTL_EV_PROFILE_EVENT_MASK, events));
                      return result < 0 ? result : operate(id, *p, mask, true);
                  });
}

int mrc_ctl_query_ev_profile(mrc_context*, uint64_t id, mrc_ctl_ev_profile_attr* to, int mask) {
    int64_t own[6];
    if (status_of(call("describe_ev_profile", id, own))) return -1;
    set(to->cur_profile_state, STATES, own[0]), set(to->ev_mode, MODES, own[1]);
    to->profile_state = to->cur_profile_state;
    to->ev_fmt_profile_id = own[2], to->ev_count = own[3], to->ev_min_active = own[4];
    to->ev_event_mask = (own[5] & 1) * MRC_CTL_EV_GOOD | (own[5] >> 1) * MRC_CTL_EV_ASSUMED_BAD;
    return status_of(operate(id, *to, mask, false));
}

int mrc_ctl_modify_cc_profile(mrc_context*, uint64_t id, mrc_ctl_cc_profile_attr* p, int mask) {
    const Given given{mask};
    if (mask & MRC_CTL_CC_PROFILE_ALGORITHM && p->algorithm && std::strcmp(p->algorithm, NSCC)) return status_of(-EINVAL);
    std::vector<double> tunables;
    if (const auto* config = static_cast<const mrc_ctl_cc_nscc_cfg*>(p->cc_config); mask & MRC_CTL_CC_PROFILE_CONFIG && config) {
#define GIVE(NAME) tunables.push_back(config->NAME);
        EACH_TUNABLE(GIVE)
    }
    return modify("cc", id, *p, given(MRC_CTL_CC_PROFILE_STATE, index_in(STATES, p->profile_state)),
                  given(MRC_CTL_CC_PROFILE_CUR_STATE, index_in(STATES, p->cur_profile_state)), [&] {
                      return call("set_cc_profile", id, given(MRC_CTL_CC_PROFILE_ALGORITHM, bool(p->algorithm)), tunables.data());
                  });
}

int mrc_ctl_query_cc_profile(mrc_context*, uint64_t id, mrc_ctl_cc_profile_attr* to, int) {
    static std::map<uint64_t, mrc_ctl_cc_nscc_cfg> configs;  // the caller gets only a pointer
    double own[15];
    if (status_of(call("describe_cc_profile", id, own))) return -1;
    const double* next = own + 2;
#define TAKE(NAME) configs[id].NAME = *next++;
    EACH_TUNABLE(TAKE)
    set(to->cur_profile_state, STATES, static_cast<int64_t>(own[0]));
    to->profile_state = to->cur_profile_state;
    to->algorithm = own[1] ? NSCC : nullptr, to->cc_config = own[1] ? &configs[id] : nullptr;
    return 0;
}

mrc_cq* mrc_ctl_create_ev_event_cq(mrc_context* context, int entries, void* cq_context, mrc_comp_channel* channel,
                                   int vector) {
    mrc_cq* const cq = mrc_create_cq(context, entries, cq_context, channel, vector);
    if (cq) call("listen_to_evs", plain(cq)->handle), event_queues[cq] = context->has_ev_states;
    return cq;
}

int mrc_ctl_poll_ev_event(mrc_cq* cq, int room, mrc_ctl_ev_event* to) {
    struct {
        int64_t profile, dropped;
        Ev ev;
    } event;
    // Before API 1.0.1 an event ended with its count, and an array of them was closer.
    const bool has_state = event_queues[cq];
    const size_t stride = has_state ? sizeof *to : (offsetof(mrc_ctl_ev_event, drop_count) + 4 + 7) / 8 * 8;
    int count = 0;
    for (int64_t taken; count < room && (taken = call("take_ev_event", plain(cq)->handle, &event)); ++count) {
        if (taken < 0) return static_cast<int>(taken);
        auto& own = *reinterpret_cast<mrc_ctl_ev_event*>(reinterpret_cast<char*>(to) + count * stride);
        own.profile_id = event.profile, own.drop_count = event.dropped != 0;
        event.ev.copy_to(own.ev);
        if (has_state) set(own.state, EV_STATES, event.ev.state);
    }
    return count;
}

int mrc_ctl_ep_batch_send_wait(mrc_context*, uint8_t dscp, mrc_ctl_ep_op_type operation, mrc_ctl_ep_req* requests,
                               int count, uint32_t timeout_ns, mrc_ctl_ep_rsp* responses, int* answered) {
    if (count < 1) return status_of(-EINVAL);
    struct Request {  // as `_REQUEST` in control.py
        ibv_gid peer;
        int64_t format, port_status;
        Ev ev;
    };
    struct Response {
        int64_t request, port, rtt_ns;
    };
    std::vector<Request> sent;
    std::vector<Response> received(count);
    const bool is_update = operation == MRC_CTL_EP_OP_PORT_STATUS_UPDATE;
    for (const mrc_ctl_ep_req* each = requests; each != requests + count; ++each) {
        const int64_t status = is_update ? int64_t{each->op.port_status_update.port_status} : ABSENT;
        sent.push_back({each->dgid, index_in(FORMATS, each->ev_fmt_mode), status, each->req_ev});
    }
    *answered = 0;
    const int64_t result = call("exchange", sent.data(), count, dscp, timeout_ns, received.data());
    if (status_of(result)) return -1;
    for (; *answered < result; ++*answered) {
        const Response& each = received[*answered];
        responses[*answered] = {requests[each.request].req_id, uint8_t(each.port), unsigned(each.rtt_ns), true};
    }
    return result < count ? status_of(-ETIMEDOUT) : 0;
}
}

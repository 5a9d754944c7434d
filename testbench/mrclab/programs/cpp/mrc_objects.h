// The objects behind the handles of OCP's API. Its headers are the user's own.
#pragma once
#include <mrc.h>

#include "objects.h"

struct mrc_context {
    ibv_context* verbs;
    bool has_ev_states;  // the caller's EV events have room for one, as from API 1.0.1 on
};

namespace mrclab {

// Queues and channels are those of libibverbs under other names.
inline ibv_cq* plain(mrc_cq* cq) { return reinterpret_cast<ibv_cq*>(cq); }
inline ibv_comp_channel* plain(mrc_comp_channel* channel) { return reinterpret_cast<ibv_comp_channel*>(channel); }

}  // namespace mrclab

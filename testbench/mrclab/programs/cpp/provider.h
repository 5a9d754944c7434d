// What the parts of our libibverbs share.
#pragma once
#include "objects.h"

namespace mrclab {

void add_queue_operations(verbs_context& context);
void add_refusals(verbs_context& context);

// Frees a handle, unless the lab has refused to destroy what it stands for.
template <class Object>
int released(Object* object, int64_t result) {
    if (result >= 0) delete object;
    return error_of(result);
}

}  // namespace mrclab

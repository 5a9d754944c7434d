// NicOps for the Verilated harness.
#include <stdexcept>
#include <string>

#include "Vharness.h"
#include "nic/pins.h"
#include "verilated.h"

// By default these end the process, which is Python's.
void vl_fatal(const char* file, int line, const char*, const char* message) {
    throw std::runtime_error(std::string("the NIC model stopped at ") + (file ? file : "?") + ":" +
                             std::to_string(line) + ": " + message);
}
void vl_stop(const char* file, int line, const char* scope) {
    vl_fatal(file, line, scope, "$stop or a failed assertion");
}
void vl_finish(const char* file, int line, const char* scope) { vl_fatal(file, line, scope, "$finish"); }

namespace {

struct Model {
    static VerilatedContext* single_threaded(VerilatedContext& context) {
        context.threads(1);  // or each model starts a pool of its own
        return &context;
    }

    VerilatedContext context;
    Vharness top{single_threaded(context)};
    std::string fatal;

    // Verilator's destructors look for the context in a thread-local, which names the model made last.
    ~Model() { Verilated::threadContextp(&context); }
};

void* create() noexcept {
    try {
        return new Model;
    } catch (const std::exception&) {
        return nullptr;
    }
}

void destroy(void* self) noexcept { delete static_cast<Model*>(self); }

const char* cycle(void* self, const NicInputs* in, NicOutputs* out) noexcept {
    Model& model = *static_cast<Model*>(self);
    try {
        Verilated::threadContextp(&model.context);  // any thread may run any model
        drive(model.top, *in);
        model.top.clk = 0;
        model.top.eval_step();
        model.top.clk = 1;
        model.top.eval_step();
        sample(model.top, *out);
        return nullptr;
    } catch (const std::exception& error) {
        return (model.fatal = error.what()).c_str();
    }
}

}  // namespace

extern "C" __attribute__((visibility("default"))) const NicOps* mrcnic_ops() {
    static constexpr NicOps ops{sizeof(Vharness::rx_tdata), create, destroy, cycle};
    return &ops;
}

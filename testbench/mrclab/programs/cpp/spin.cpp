// Finds out whether a program that makes no call is spinning on memory, and lets it sleep if so.
//
// A nudge starts single steps. The wall clock decides when, but nothing else: the program's time stands while
// it spins, and it always falls asleep at the same instruction.
//
// A loop that repeats its registers and flags exactly can be ended only from outside. A loop that also counts
// its rounds might be computing. It is a spin if it lasts, and each round reads the same exposed addresses.
#include <time.h>

#include <algorithm>
#include <compare>
#include <iterator>

#include "process.h"

namespace mrclab {
namespace {

constexpr greg_t TRAP_FLAG = 0x100, ARITHMETIC_FLAGS = 0x8D5, WRITE_FAULT = 2;
constexpr int REGISTERS = 16, MOST_COUNTERS = 2;
// A counter in memory shows only in the parity flag, whose sequence never has the same part three times.
constexpr int ROUNDS = 3, FIRST_SEARCH = 32, LONGEST_LOOP = 1024;
constexpr int64_t PATIENCE_NS = 30'000'000;
constexpr int NONE = -1;

struct Step {
    uint64_t instruction, state;
    auto operator<=>(const Step&) const = default;
};

struct Range {
    uint64_t start, size;
    bool operator==(const Range&) const = default;
};

Range exposed[65536];
int exposed_count = 0;
bool is_hidden = false;

// Counting loops, by their lowest instruction.
uint64_t known_spins[64], suspect = 0;
unsigned known_count = 0;
int64_t suspected_at = 0;  // in processor time

enum class Phase { OFF, TRACING, PROBING, SETTLING } phase = Phase::OFF;
int64_t examined_at = -1;  // in the program's time
int search = FIRST_SEARCH, taken;
int exact_period, counting_period;  // in steps; 0 until found, and NONE once ruled out
Step steps[ROUNDS * LONGEST_LOOP + 1], resting_place;
greg_t first_registers[REGISTERS];
uint64_t reads[2];  // a digest of the addresses, for each of two rounds

uint64_t mixed(uint64_t digest, uint64_t word) { return (digest ^ word ^ digest >> 29) * 0x9E37'79B9'7F4A'7C15; }

Step step_of(const ucontext_t& context) {
    const greg_t* r = context.uc_mcontext.gregs;
    uint64_t state = r[REG_EFL] & ARITHMETIC_FLAGS;
    for (int each = 0; each < REGISTERS; ++each) state = mixed(state, r[each]);
    for (const auto& vector : context.uc_mcontext.fpregs->_xmm)
        for (const uint32_t word : vector.element) state = mixed(state, word);
    return {uint64_t(r[REG_RIP]), state};
}

void hide_exposed(bool hidden) {
    if (is_hidden == hidden) return;
    is_hidden = hidden;
    for (int each = 0; each < exposed_count; ++each) {
        const auto [start, size] = exposed[each];
        real(SYS_mprotect, start & ~4095, size + start % 4096, hidden ? PROT_NONE : PROT_READ | PROT_WRITE);
    }
}

void start_trace() { phase = Phase::TRACING, taken = exact_period = counting_period = 0, examined_at = now; }

void settle(int period) { phase = Phase::SETTLING, taken = 0, resting_place = *std::min_element(steps, steps + period); }

uint64_t counting_loop() { return std::min_element(steps, steps + counting_period)->instruction; }

bool has_lasted(uint64_t loop) {
    timespec used;
    real(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &used);
    const int64_t time = used.tv_sec * 1'000'000'000 + used.tv_nsec;
    const bool lasted = loop == suspect && time - suspected_at >= PATIENCE_NS;
    if (loop != suspect || lasted) suspect = loop, suspected_at = time;
    return lasted;
}

void trace(const Step& step, const greg_t* registers) {
    const int n = taken++;
    steps[n] = step;
    if (!n) return void(std::copy_n(registers, REGISTERS, first_registers));

    if (!exact_period && step == steps[0]) exact_period = n;
    if (exact_period ? exact_period > 0 && step != steps[n - exact_period] : n == search) exact_period = NONE;
    if (!counting_period && step.instruction == steps[0].instruction) {
        int changed = 0;
        for (int each = 0; each < REGISTERS; ++each) changed += registers[each] != first_registers[each];
        counting_period = changed <= MOST_COUNTERS ? n : NONE;
    }
    if (counting_period > 0 ? step.instruction != steps[n - counting_period].instruction : n >= search)
        counting_period = NONE;

    if (exact_period > 0) {
        if (n == ROUNDS * exact_period) settle(exact_period);
    } else if (counting_period > 0 && n >= 2 * counting_period && n % counting_period == 0) {
        if (std::count(known_spins, std::end(known_spins), counting_loop())) return settle(counting_period);
        if (!exact_period) return;
        phase = has_lasted(counting_loop()) ? Phase::PROBING : Phase::OFF;
        taken = 0, reads[0] = reads[1] = 0;
    }
    if ((exact_period == NONE && counting_period == NONE) || n == ROUNDS * LONGEST_LOOP) phase = Phase::OFF;
}

void probe(const Step& step) {
    if (step.instruction != steps[++taken % counting_period].instruction) return void(phase = Phase::OFF);
    if (taken < 2 * counting_period) return;
    if (!reads[0] || reads[0] != reads[1]) return void(phase = Phase::OFF);
    known_spins[known_count++ % std::size(known_spins)] = counting_loop();
    settle(counting_period);
}

void rest(const Step& step) {
    if (exact_period > 0 ? step != resting_place : step.instruction != resting_place.instruction) {
        if (++taken > LONGEST_LOOP) phase = Phase::OFF;
        return;
    }
    // A handler of the program's own must not run in single steps.
    const bool was_written = call("spin") > 0;
    was_written ? start_trace() : void(phase = Phase::OFF);
}

void go_on(ucontext_t& context) {
    greg_t* r = context.uc_mcontext.gregs;
    const auto* code = reinterpret_cast<const unsigned char*>(r[REG_RIP]);
    if (phase != Phase::OFF && (now != examined_at || (code[0] == 0x0F && code[1] == 0x05)))  // `syscall`
        phase = Phase::OFF;
    hide_exposed(phase == Phase::PROBING);
    r[REG_EFL] = phase == Phase::OFF ? r[REG_EFL] & ~TRAP_FLAG : r[REG_EFL] | TRAP_FLAG;
}

}  // namespace

void on_nudge(ucontext_t& context) {
    if (phase != Phase::OFF) return;
    if (now != examined_at) suspect = 0;
    search = now == examined_at ? std::min(2 * search, LONGEST_LOOP) : FIRST_SEARCH;
    start_trace();
    go_on(context);
}

void on_step(ucontext_t& context) {
    switch (phase) {
        case Phase::TRACING: trace(step_of(context), context.uc_mcontext.gregs); break;
        case Phase::PROBING: probe(step_of(context)); break;
        case Phase::SETTLING: rest(step_of(context)); break;
        case Phase::OFF: break;
    }
    go_on(context);
}

bool on_fault(const siginfo_t& info, ucontext_t& context) {
    if (!is_hidden) return false;
    hide_exposed(false);
    const auto address = reinterpret_cast<uint64_t>(info.si_addr);
    const auto holds = [&](const Range& range) { return address - range.start < range.size; };
    if (std::any_of(exposed, exposed + exposed_count, holds)) {
        uint64_t& digest = reads[taken / counting_period];
        digest = mixed(digest, address);
        if (context.uc_mcontext.gregs[REG_ERR] & WRITE_FAULT) phase = Phase::OFF;
    }
    return true;
}

}  // namespace mrclab

extern "C" void mrclab_expose(const void* address, uint64_t size, bool is_exposed) {
    using namespace mrclab;
    const Range range{reinterpret_cast<uint64_t>(address), size};
    if (is_exposed) {
        exposed[exposed_count++] = range;  // a NIC has no more regions
    } else {
        Range* const found = std::find(exposed, exposed + exposed_count, range);
        *found = exposed[--exposed_count];
    }
}

// The signals by which the runtime takes over: trapped system calls, `rdtsc`, and the steps of a spin.
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/times.h>
#include <time.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "process.h"

extern "C" void mrclab_return_from_signal();
asm(".text; mrclab_return_from_signal: mov $15, %eax; syscall");

namespace mrclab {
namespace {

// No real processor is so fast. perftest would take the rate in /proc/cpuinfo if it were close to ours.
constexpr int64_t CYCLES_PER_NS = 10;
constexpr uint64_t RESTORER = 0x0400'0000;

struct Action {  // as Linux has it
    void* handler;
    uint64_t flags;
    void (*restorer)();
    uint64_t mask;
};

constexpr uint64_t bit(int signal) { return uint64_t{1} << (signal - 1); }

uint64_t ours = bit(SIGSYS) | bit(SIGSEGV) | bit(SIGTRAP) | bit(NUDGE);
Action wanted[65];  // by the program, for those
int64_t pid;
uint64_t random_state;
alignas(16) char signal_stack[1 << 16];

uint64_t& mask_of(ucontext_t& context) { return reinterpret_cast<uint64_t&>(context.uc_sigmask); }

// The signal is the program's own affair after all, and comes again.
void surrender(int signal, bool comes_by_itself) {
    ours &= ~bit(signal);
    real(SYS_rt_sigaction, signal, &wanted[signal], 0, 8);
    if (!comes_by_itself) real(SYS_kill, real(SYS_getpid), signal);
}

long set_action(int signal, const Action* action, Action* old) {
    if (signal > 0 && signal <= 64 && ours & bit(signal)) {
        const Action before = wanted[signal];
        if (action) wanted[signal] = *action;
        if (old) *old = before;
        return 0;
    }
    Action copy = action ? *action : Action{};
    copy.mask &= ~ours;
    return real(SYS_rt_sigaction, signal, action ? &copy : nullptr, old, 8);
}

// Linux kills a process that traps with SIGSYS blocked.
long set_mask(uint64_t& mask, int how, const uint64_t* set, uint64_t* old) {
    const uint64_t before = mask;
    if (set && how != SIG_BLOCK && how != SIG_UNBLOCK && how != SIG_SETMASK) return -EINVAL;
    if (set) mask = (how == SIG_BLOCK ? mask | *set : how == SIG_UNBLOCK ? mask & ~*set : *set) & ~ours;
    if (old) *old = before;
    return 0;
}

long signal_self(int64_t process, int64_t signal) {
    if (process != pid && process != 0) return unsupported("a signal to another process", ESRCH);
    return real(SYS_kill, real(SYS_getpid), signal);
}

long fill_randomly(unsigned char* to, size_t size) {
    for (size_t each = 0; each < size; ++each) {  // Knuth's generator for MMIX
        random_state = random_state * 6364136223846793005 + 1442695040888963407;
        to[each] = random_state >> 56;
    }
    return static_cast<long>(size);
}

// The new image reads the cycle counter before it has our handler.
long execute(ucontext_t& context, long number, const int64_t* a) {
    call("catch_up");
    real(SYS_prctl, PR_SET_TSC, PR_TSC_ENABLE);
    real(SYS_rt_sigprocmask, SIG_SETMASK, &mask_of(context), 0, 8);
    const long failure = real(number, a[0], a[1], a[2], a[3], a[4]);
    real(SYS_prctl, PR_SET_TSC, PR_TSC_SIGSEGV);
    return failure;
}

// All its time counts as its own.
long tell_usage(rusage* to) {
    const int64_t microseconds = read_clock() / 1000;
    *to = {};
    to->ru_utime = {microseconds / 1'000'000, microseconds % 1'000'000};
    return 0;
}

long tell_times(tms* to) {
    const clock_t ticks = read_clock() / 10'000'000;
    if (to) *to = {ticks, 0, 0, 0};
    return ticks;
}

// It has core 0 alone, on whichever the lab really puts it.
long tell_cores(uint64_t* mask, size_t size) {
    if (size < sizeof *mask) return -EINVAL;
    return *mask = 1, sizeof *mask;
}

// With one thread there is nobody to wake, and a wait ends only by its timeout.
long use_futex(const int64_t* a) {
    constexpr int WAIT = 0, WAIT_BITSET = 9;
    const int operation = a[1] & 0x7F;
    if (operation != WAIT && operation != WAIT_BITSET) return 0;
    if (*(uint32_t*)a[0] != uint32_t(a[2])) return -EAGAIN;
    if (!has_begun()) return real(SYS_futex, a[0], a[1], a[2], a[3], a[4], a[5]);
    const long result = call("await_futex", a[1], a[3]);
    return result ? result : -ETIMEDOUT;
}

long serve(ucontext_t& context, long number, const int64_t* a) {
    switch (number) {
        case SYS_rt_sigaction: return set_action(a[0], (const Action*)a[1], (Action*)a[2]);
        case SYS_rt_sigprocmask: return set_mask(mask_of(context), a[0], (uint64_t*)a[1], (uint64_t*)a[2]);
        case SYS_getpid:
        case SYS_gettid: return pid;
        case SYS_getppid: return 1;
        case SYS_kill:
        case SYS_tkill: return signal_self(int(a[0]), a[1]);
        case SYS_tgkill: return signal_self(int(a[0]), a[2]);
        case 318: return fill_randomly((unsigned char*)a[0], a[1]);  // getrandom
        case SYS_clock_gettime: return clock_gettime(a[0], (timespec*)a[1]);
        case SYS_gettimeofday: return gettimeofday((timeval*)a[0], nullptr);
        case SYS_time: return time((time_t*)a[0]);
        case SYS_getrusage: return tell_usage((rusage*)a[1]);
        case SYS_times: return tell_times((tms*)a[0]);
        case SYS_sched_getaffinity: return tell_cores((uint64_t*)a[2], uint32_t(a[1]));
        case SYS_sched_setaffinity: return 0;
        case SYS_futex: return use_futex(a);
        case SYS_execve:
        case 322: return execute(context, number, a);  // execveat
        case SYS_exit:
        case SYS_exit_group: return call("catch_up"), real(SYS_exit_group, a[0]);
        default:
            if (!has_begun()) return -ENOSYS;  // PyTorch's imports try what this machine has
            return call("system_call", number, a[0], a[1], a[2], a[3], a[4], a[5]);
    }
}

void on_system_call(const siginfo_t& info, ucontext_t& context) {
    greg_t* r = context.uc_mcontext.gregs;
    const int64_t arguments[] = {r[REG_RDI], r[REG_RSI], r[REG_RDX], r[REG_R10], r[REG_R8], r[REG_R9]};
    const long number = r[REG_RAX];
    r[REG_RAX] = info.si_code > 0 ? serve(context, number, arguments) : number;
    if (r[REG_RAX] != INTERRUPTED) return;
    Action action;
    real(SYS_rt_sigaction, SIGALRM, 0, &action, 8);
    const bool restarts = action.flags & SA_RESTART || action.handler == SIG_IGN;
    r[REG_RAX] = restarts ? number : -EINTR;
    r[REG_RIP] -= restarts ? 2 : 0;
}

bool on_cycle_counter(const siginfo_t& info, ucontext_t& context) {
    greg_t* r = context.uc_mcontext.gregs;
    const auto* code = reinterpret_cast<const unsigned char*>(r[REG_RIP]);
    if (info.si_code != SI_KERNEL || uint64_t(r[REG_RIP]) >> 47 || code[0] != 0x0F) return false;
    const bool rdtscp = code[1] == 0x01 && code[2] == 0xF9;
    if (code[1] != 0x31 && !rdtscp) return false;
    const uint64_t cycles = CYCLES_PER_NS * read_clock(CLOCK_MONOTONIC);
    r[REG_RAX] = cycles & 0xFFFF'FFFF, r[REG_RDX] = cycles >> 32;
    if (rdtscp) r[REG_RCX] = 0;
    r[REG_RIP] += 2 + rdtscp;
    return true;
}

void handle(int signal, siginfo_t* info, ucontext_t* context) {
    if (signal == SIGSYS) on_system_call(*info, *context);
    if (signal == NUDGE) on_nudge(*context);
    if (signal == SIGTRAP) info->si_code == TRAP_TRACE ? on_step(*context) : surrender(signal, false);
    if (signal == SIGSEGV && !on_cycle_counter(*info, *context) && !on_fault(*info, *context))
        surrender(signal, info->si_code > 0);
}

[[gnu::constructor]] void start(int, char**, char** environment) {
    constexpr char NAME[] = "MRCLAB_PROCESS=";
    while (*environment && std::strncmp(*environment, NAME, sizeof NAME - 1)) ++environment;
    if (!*environment || !open_gate()) return;
    char* field = *environment + sizeof NAME - 1;
    const auto next = [&] {  // strtol needs the C library's locale
        uint64_t number = 0;
        for (; *field && *field++ != ' ';) number = 10 * number + field[-1] - '0';
        return number;
    };
    pid = next(), random_state = next();

    // A spin's examination may take the program's stack away for a moment.
    const stack_t stack{signal_stack, 0, sizeof signal_stack};
    real(SYS_sigaltstack, &stack, 0);
    const Action action{(void*)handle, SA_SIGINFO | SA_ONSTACK | SA_RESTART | RESTORER,
                        mrclab_return_from_signal, ~uint64_t{0}};
    for (const int signal : {SIGSYS, SIGSEGV, SIGTRAP, NUDGE}) real(SYS_rt_sigaction, signal, &action, 0, 8);
    real(SYS_prctl, PR_SET_TSC, PR_TSC_SIGSEGV);
    confine({SYS_rt_sigaction, SYS_rt_sigprocmask}, {});
    setvbuf(stdout, nullptr, _IOLBF, 0);  // or the last lines of a program that hangs would be lost
    if (next()) call("begin");
}

}  // namespace
}  // namespace mrclab

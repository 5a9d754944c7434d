// The filter that turns a program's system calls into SIGSYS, and the one way past it.
#pragma once
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#include <cstddef>
#include <cstdint>
#include <initializer_list>

namespace mrclab {

// The channel to the lab. Every descriptor above it is the lab's, and no real one gets so high.
constexpr int CHANNEL = 767;

// A filter outlasts `exec`, so the instruction that it lets through has the same address in every image.
constexpr uint64_t GATE = 0x2000'0000'0000;

inline long system_call_at(uint64_t code, long number, long a, long b, long c, long d, long e, long f) {
    register long r10 asm("r10") = d, r8 asm("r8") = e, r9 asm("r9") = f;
    asm volatile("lea -128(%%rsp), %%rsp; call *%[code]; lea 128(%%rsp), %%rsp"  // below the red zone
                 : "+a"(number)
                 : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9), [code] "b"(code)
                 : "rcx", "r11", "memory");
    return number;
}

// Returns -errno on failure, and leaves `errno` alone.
template <class... Arguments>
long real(long number, Arguments... arguments) {
    const long all[7] = {(long)arguments...};
    return system_call_at(GATE, number, all[0], all[1], all[2], all[3], all[4], all[5]);
}

inline bool open_gate() {
    auto* const wanted = reinterpret_cast<unsigned char*>(GATE);
    if (mmap(wanted, 4096, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != wanted) return false;
    wanted[0] = 0x0F, wanted[1] = 0x05, wanted[2] = 0xC3;  // syscall; ret
    return mprotect(wanted, 4096, PROT_READ | PROT_EXEC) == 0;
}

using Calls = std::initializer_list<uint32_t>;

// Traps the calls in `always`, and those in `on_our_files` if their first argument is one of the lab's.
inline bool confine(Calls always, Calls on_our_files) {
    constexpr uint32_t X32 = 0x4000'0000, RESUMES_AT = offsetof(seccomp_data, instruction_pointer);
    constexpr uint16_t LOAD = BPF_LD | BPF_W | BPF_ABS, IS = BPF_JMP | BPF_JEQ, FROM = BPF_JMP | BPF_JGE;
    constexpr sock_filter ALLOW{BPF_RET, 0, 0, SECCOMP_RET_ALLOW}, TRAP{BPF_RET, 0, 0, SECCOMP_RET_TRAP};
    sock_filter code[512];
    uint16_t length = 0;
    const auto add = [&](std::initializer_list<sock_filter> lines) {
        for (const sock_filter& line : lines) code[length++] = line;
    };
    add({{LOAD, 0, 0, offsetof(seccomp_data, arch)}, {IS, 1, 0, AUDIT_ARCH_X86_64}, TRAP});
    add({{LOAD, 0, 0, RESUMES_AT}, {IS, 0, 3, uint32_t(GATE + 2)}});
    add({{LOAD, 0, 0, RESUMES_AT + 4}, {IS, 0, 1, uint32_t(GATE >> 32)}, ALLOW});
    add({{LOAD, 0, 0, offsetof(seccomp_data, nr)}, {FROM, 0, 1, X32}, TRAP});
    for (const uint32_t number : always) add({{IS, 0, 1, number}, TRAP});
    for (const uint32_t number : on_our_files)
        add({{IS, 0, 4, number}, {LOAD, 0, 0, offsetof(seccomp_data, args)}, {FROM, 0, 1, CHANNEL}, TRAP, ALLOW});
    add({ALLOW});
    const sock_fprog filter{length, code};
    return real(SYS_prctl, PR_SET_NO_NEW_PRIVS, 1) == 0 &&
           real(SYS_prctl, PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter) == 0;
}

}  // namespace mrclab

// launcher CHANNEL LIBRARIES FILE ARGUMENT...
//
// Confines itself, and then becomes the program. So even one that never loads our libraries opens no port.
#include <signal.h>
#include <sys/personality.h>
#include <sys/resource.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "gate.h"
#include "trapped.h"  // written by build.py

using namespace mrclab;

static int fail(const char* what, int error) {
    std::fprintf(stderr, "mrclab: cannot %s: %s\n", what, std::strerror(error));
    return 127;
}

int main(int, char** arguments) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    // Addresses go on the wire. Where this is forbidden, the lab says so.
    personality(ADDR_NO_RANDOMIZE);

    const int given = std::atoi(arguments[1]);
    const rlimit files{CHANNEL, CHANNEL}, no_core{0, 0};
    if (given != CHANNEL && (dup2(given, CHANNEL) < 0 || close(given))) return fail("reach the lab", errno);
    setrlimit(RLIMIT_NOFILE, &files);
    setrlimit(RLIMIT_CORE, &no_core);
    setenv("LD_PRELOAD", arguments[2], true);

    if (!open_gate() || !confine({TRAPPED_ALWAYS}, {TRAPPED_ON_OUR_FILES}))
        return fail("filter system calls", ENOSYS);
    const int error = static_cast<int>(-real(SYS_execve, arguments[3], arguments + 4, environ));
    real(SYS_exit_group, fail("run the program", error));
}

"""The system calls of x86-64 Linux that a program may not make by itself."""


def _numbered(text: str) -> dict[int, str]:
    return {int(number): name for name, number in (each.split("=") for each in text.split())}


OF_THE_RUNTIME = _numbered(
    "getpid=39 execve=59 exit=60 kill=62 gettimeofday=96 getppid=110 gettid=186 tkill=200 time=201 "
    "getrusage=98 times=100 futex=202 sched_setaffinity=203 sched_getaffinity=204 clock_gettime=228 "
    "exit_group=231 tgkill=234 getrandom=318 execveat=322"
)
"""cpp/traps.cpp answers these without the lab."""
SERVED = _numbered(
    "poll=7 select=23 pause=34 nanosleep=35 alarm=37 setitimer=38 socket=41 connect=42 accept=43 sendto=44 "
    "recvfrom=45 sendmsg=46 recvmsg=47 shutdown=48 bind=49 listen=50 getsockname=51 getpeername=52 "
    "setsockopt=54 getsockopt=55 clone=56 clock_nanosleep=230 pselect6=270 ppoll=271 accept4=288"
)
ON_OUR_FILES = _numbered(
    "read=0 write=1 close=3 lseek=8 ioctl=16 readv=19 writev=20 dup=32 dup2=33 fcntl=72 dup3=292"
)
"""Trapped only for a descriptor of the lab's."""
REFUSED = _numbered(
    "socketpair=53 fork=57 vfork=58 rt_sigtimedwait=128 rt_sigsuspend=130 timer_create=222 epoll_wait=232 "
    "epoll_ctl=233 epoll_pwait=281 timerfd_create=283 recvmmsg=299 sendmmsg=307 io_uring_setup=425 "
    "epoll_pwait2=441"
)
"""They would wait in real time, or reach beyond the simulation."""
UNKNOWN = _numbered("clone3=435 close_range=436")
"""Callers expect an older Linux to lack these, and go on with another."""

NAMES = SERVED | ON_OUR_FILES | REFUSED | UNKNOWN


def header() -> str:
    """For the launcher's filter."""
    lists = {"ALWAYS": OF_THE_RUNTIME | SERVED | REFUSED | UNKNOWN, "ON_OUR_FILES": ON_OUR_FILES}
    return "".join(f"#define TRAPPED_{name} {', '.join(map(str, calls))}\n" for name, calls in lists.items())

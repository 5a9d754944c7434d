// system CASE [ARGUMENT]: what a program does besides verbs.
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <x86intrin.h>

#include "common.h"

static volatile sig_atomic_t rung;
static void ring(int signal) { rung = signal; }
static void* idle(void* nothing) { return nothing; }

int main(int argc, char** argv) {
#define CASE(name) if (!strcmp(argv[1], name))
    CASE("identity") {
        char name[20];
        long random;
        CHECK(!gethostname(name, sizeof name) && getrandom(&random, sizeof random, 0) == sizeof random);
        printf("%s %d %ld %ld %llu %p %s\n", name, getpid(), random, time(NULL), __rdtsc(), malloc(1), getenv("WORD"));
    }
    CASE("time") {
        const long began = now_ns();
        sleep(3), printf("%ld\n", (now_ns() - began) / 1000);
        select(0, NULL, NULL, NULL, &(struct timeval){0, 250}), printf("%ld\n", (now_ns() - began) / 1000);
        signal(SIGALRM, ring), alarm(2);
        CHECK(sleep(10) >= 7 && rung);
        rung = 0, alarm(1);
        while (!rung) {}
        printf("%ld\n", (now_ns() - began) / 1000);
        while (now_ns() - began < 7000000000) {}
        printf("%ld\n", (now_ns() - began) / 1000);
    }
    CASE("semaphore") {
        sem_t never;
        struct timespec deadline;
        struct rusage usage;
        sem_init(&never, 0, 0), clock_gettime(CLOCK_REALTIME, &deadline), deadline.tv_sec += 2;
        CHECK(sem_timedwait(&never, &deadline) && errno == ETIMEDOUT && !getrusage(RUSAGE_SELF, &usage));
        printf("%ld\n", usage.ru_utime.tv_sec);
        if (argc > 2) sem_wait(&never);
    }
    CASE("echo") {
        static char text[300000];
        meet(argv[2]);
        const long began = now_ns();
        if (argc > 2) {
            memset(text, 'x', sizeof text);
            CHECK(write(channel, text, sizeof text) == sizeof text && !shutdown(channel, SHUT_WR));
            CHECK(recv(channel, text, 1, MSG_DONTWAIT) < 0 && errno == EAGAIN);
            printf("%s", fgets(text, 99, fdopen(channel, "r")));
            printf("%ld\n", now_ns() - began);
        } else {
            long total = 0;
            for (long size; (size = read(channel, text, 70000));) total += size;
            dprintf(channel, "%ld\n", total);
        }
    }
    CASE("dial") {
        struct sockaddr_in to = {AF_INET, htons(atoi(argv[3])), {inet_addr(argv[2])}};
        CHECK(connect(socket(AF_INET, SOCK_STREAM, 0), (struct sockaddr*)&to, sizeof to));
        printf("%s\n", strerror(errno));
    }
    CASE("listen") {
        struct sockaddr_in own = {AF_INET, htons(atoi(argv[2]))};
        const int server = socket(AF_INET, SOCK_STREAM, 0);
        CHECK(!bind(server, (struct sockaddr*)&own, sizeof own) && !listen(server, 1));
        if (argc > 3) accept(server, NULL, NULL);
    }
    CASE("refused") {
        CHECK(fork() < 0 && pthread_create(&(pthread_t){0}, NULL, idle, NULL) && system("true"));
        CHECK(socket(AF_INET, SOCK_DGRAM, 0) < 0 && kill(1, 0) < 0 && !gethostbyname("elsewhere.invalid"));
    }
    CASE("exec") usleep(5), execv(argv[2], argv + 2);
    CASE("exit") return printf("so far\n"), fprintf(stderr, "no luck\n"), atoi(argv[2]);
    CASE("crash") *(volatile int*)(long)argc = 0;
    CASE("abort") abort();
    CASE("loop") for (;;) {}
    CASE("count") for (volatile long n = 0;; ++n) {}
    CASE("nap") for (;;) sleep(1);
}
